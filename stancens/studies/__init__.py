"""Work that takes many fits: calibration, and a fit for each subset of a table."""
