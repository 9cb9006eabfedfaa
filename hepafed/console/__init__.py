"""The steward's and the lead's pages. Each is a view over the functions that the commands call."""
