"""Is federating worth it? The federated model against others that see the rows directly."""
