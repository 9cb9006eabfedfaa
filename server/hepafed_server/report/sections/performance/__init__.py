"""The sections on how well the models do."""
