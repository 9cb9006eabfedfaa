"""`hepafed site console`."""
