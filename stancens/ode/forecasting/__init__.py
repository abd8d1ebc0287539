"""Fits for new units, from their measurements and a population that is already fitted."""
