"""The report's section on the treatment comparison."""
