"""A finished model in use: risks and their reasons, with no federation and no GPU."""
