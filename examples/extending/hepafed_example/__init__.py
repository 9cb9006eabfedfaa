"""A model kind and an analysis, added to hepafed from outside it."""
