"""Gradient-boosted trees from histograms, on top of the spline model."""
