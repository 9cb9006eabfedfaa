"""The one primitive: a typed query, and the sum of the sites' answers."""
