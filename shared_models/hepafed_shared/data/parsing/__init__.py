"""From text cells to the numbers, levels and dates that the study declares."""
