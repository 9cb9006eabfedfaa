"""The graph model with its parts added one by one, as in its paper."""
