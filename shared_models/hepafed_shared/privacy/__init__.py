"""Masks, noise and the privacy budget."""
