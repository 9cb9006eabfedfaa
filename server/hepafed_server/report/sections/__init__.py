"""Each section of the report, worded and drawn from typed results."""
