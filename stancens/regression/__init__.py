"""From a formula and a data frame to a Stan program, its data and a fit."""
