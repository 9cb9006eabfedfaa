"""Is federating worth it? The federated model against others that see the rows directly."""

TRIALS = 10
SEEDS = 5
