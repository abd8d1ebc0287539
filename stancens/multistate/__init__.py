"""Competing risks and multi-state models."""
