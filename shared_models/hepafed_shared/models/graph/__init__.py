"""The comorbidity graphs, built from sums."""
