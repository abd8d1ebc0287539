"""Censored quantile regression: a working likelihood from the data, and a correction of its posterior."""
