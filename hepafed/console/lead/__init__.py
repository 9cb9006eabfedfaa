"""`hepafed coordinator console`."""
