"""Fit a censored regression to real data, print its summary and LOO, and save a plot.

The data are 69 patients of the Stanford heart transplant programme, as shipped with statsmodels:
Miller, R. (1976). Least squares regression with censored data. Biometrika 63(3), 449-464.
"""

from statsmodels.datasets import heart

import stancens as sc

# "censors" is 1 for a death, and 0 for a patient who was alive when last seen.
patients = heart.load_pandas().data.rename(columns={"survival": "days", "censors": "died"})

model = sc.Regression("survival(days, died) ~ age", patients, family="lognormal")
print(model, end="\n\n")

fit = model.fit(seed=1)
print(fit.summary().round(3), fit.diagnostics, fit.loo(), sep="\n\n")

fit.plot_survival().savefig("quickstart.png", dpi=120)
print("\nSaved quickstart.png")
