"""Estimators. Each is a function of sums, and knows nothing of studies or pages."""
