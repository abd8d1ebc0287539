"""A survival analysis from start to end: choose a family, then ask the fit for what a paper reports.

The data are 69 patients of the Stanford heart transplant programme, as shipped with statsmodels:
Miller, R. (1976). Least squares regression with censored data. Biometrika 63(3), 449-464.
"""

import pandas as pd
from statsmodels.datasets import heart

import stancens as sc


def show(title, table):
    print(f"\n{title}\n{table.round(3).to_string()}")


patients = heart.load_pandas().data.rename(columns={"survival": "days", "censors": "died"})
fits = {
    family: sc.Regression("survival(days, died) ~ age", patients, family=family).fit(seed=1)
    for family in ("weibull", "lognormal")
}
show("Which family predicts better?", sc.compare(fits))
fit = fits["weibull"]  # LOO cannot tell them apart, and this one has hazard ratios
show("Parameters", fit.summary())
show("Effect of one more year of age", fit.effects())

new = pd.DataFrame({"age": [35, 55]}, index=["aged 35", "aged 55"])
prediction = fit.predict(new)
show("Median survival in days", prediction.median())
show("Chance of living 1 and 3 years", prediction.survival([365, 1095]))
show("Chance of living 3 years, having lived 1", prediction.survival(1095, given=365))
show("Days lived in the first 3 years, at 55 against 35", fit.contrast("age", 35, 55, "rmst", t=1095))
show("Median survival of the whole cohort", fit.predict(average=True).median())
show("Day of death of the first patients who were censored", fit.impute().head(3))

age_group = pd.cut(patients["age"], [0, 50, 100], labels=["up to 50", "over 50"])
fit.plot_survival(by=age_group).savefig("survival_curves.png", dpi=120)
fit.plot_effect("age").savefig("survival_by_age.png", dpi=120)
fit.plot_coefficients().savefig("survival_coefficients.png", dpi=120)
print("\nSaved survival_curves.png, survival_by_age.png and survival_coefficients.png")
