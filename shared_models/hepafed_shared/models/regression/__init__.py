"""Generalized linear models from sums: by Newton's method, or by noised steps under privacy."""
