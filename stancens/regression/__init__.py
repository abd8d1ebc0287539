"""`Regression`: from a formula and a table to a submodel."""
