"""From a regression's program and rows to a posterior."""
