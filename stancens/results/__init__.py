"""What is computed from a model and its draws."""
