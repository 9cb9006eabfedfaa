"""Many runs of one study: comparisons of models, ablations and sweeps."""
