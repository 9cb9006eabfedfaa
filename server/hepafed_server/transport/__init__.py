"""How queries reach the sites, and how their sums are collected and journalled."""
