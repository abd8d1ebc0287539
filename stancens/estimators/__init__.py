"""Estimators that are not the posterior of a likelihood. The core knows nothing of them."""
