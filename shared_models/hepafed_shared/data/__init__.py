"""From a hospital's export to checked patients."""
