"""Diagnostics of a population model that respect censoring."""
