"""The kinds of model, the steps that every fit shares, and the bundle on disk."""
