"""Logistic, Cox and linear regression on all eligible patients, from sums over sites."""
