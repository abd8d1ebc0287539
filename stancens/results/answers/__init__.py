"""Predictions, imputed values and effects, for rows and for populations."""
