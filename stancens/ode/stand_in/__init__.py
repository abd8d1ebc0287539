"""A polynomial for each unit, which stands in for the solver while NUTS runs."""
