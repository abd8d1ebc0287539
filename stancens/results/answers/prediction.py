"""`Prediction`: the fitted distribution of some rows, ready for questions."""

from typing import Any

from .cases import Cases
from .estimates import Answer, Report
from .questions import Question
from .sampling import sample_members, sample_rows


class Prediction:
    """The distribution of the true outcome, before censoring and truncation. `fit.predict` returns one.

    Each method returns a data frame with the posterior median as `estimate`, and a central interval as
    `lower` and `upper`. `prob=` sets the interval's mass, and `draws=True` returns the draws as a DataArray.
    `t` is a number, a list of numbers, or the name of a column that holds a time for each row.

    When rows are averaged, each answer is that of their mixture: the population's median is the value that
    half of it exceeds, and its hazard is that among its survivors.
    """

    def __init__(self, cases: Cases, average: bool, by: Any, report: Report, seed: int) -> None:
        self._cases, self._average, self._by = cases, average or by is not None, by
        self._report, self._seed = report, seed
        cases.parameters  # noqa: B018 - unusable rows are refused here, not at the first question

    def mean(self, *, prob: float | None = None, draws: bool | None = None) -> Answer:
        """The latent mean, which ignores limits. Where tails are too heavy for one, it warns."""
        return self._ask("mean", prob, draws)

    def median(self, *, prob: float | None = None, draws: bool | None = None) -> Answer:
        """The median."""
        return self._ask("median", prob, draws)

    def quantile(self, q: Any, *, prob: float | None = None, draws: bool | None = None) -> Answer:
        """The value below which the outcome lies with probability `q`: a number, or a list of them."""
        return self._ask("quantile", prob, draws, q=q)

    def cdf(self, t: Any, *, prob: float | None = None, draws: bool | None = None) -> Answer:
        """P(Y <= t)."""
        return self._ask("cdf", prob, draws, t=t)

    def survival(
        self, t: Any, given: Any = None, *, prob: float | None = None, draws: bool | None = None
    ) -> Answer:
        """P(Y > t), or P(Y > t | Y > given). `given` is a number, a column's name or a value for each row."""
        return self._ask("survival", prob, draws, t=t, given=given)

    def hazard(self, t: Any, *, prob: float | None = None, draws: bool | None = None) -> Answer:
        """The density at `t`, divided by P(Y > t)."""
        return self._ask("hazard", prob, draws, t=t)

    def rmst(self, t: Any, *, prob: float | None = None, draws: bool | None = None) -> Answer:
        """The restricted mean E[min(Y, t)]: the area under the survival curve up to `t`."""
        return self._ask("rmst", prob, draws, t=t)

    def recorded_mean(
        self, left: Any = None, right: Any = None, *, prob: float | None = None, draws: bool | None = None
    ) -> Answer:
        """The mean of what would be recorded, with a value past a limit counted as that limit.

        A limit is a number, a column's name or a value for each row. One left out is the formula's.
        """
        return self._ask("recorded_mean", prob, draws, left=left, right=right)

    def uncensored_mean(
        self, left: Any = None, right: Any = None, *, prob: float | None = None, draws: bool | None = None
    ) -> Answer:
        """The mean given that the value lies between the limits, which are as in `recorded_mean`."""
        return self._ask("uncensored_mean", prob, draws, left=left, right=right)

    def prob_censored(
        self, left: Any = None, right: Any = None, *, prob: float | None = None, draws: bool | None = None
    ) -> Answer:
        """The chance that the value lies past either limit. They are as in `recorded_mean`."""
        return self._ask("prob_censored", prob, draws, left=left, right=right)

    def sample(
        self,
        *,
        recorded: bool = False,
        seed: int | None = None,
        prob: float | None = None,
        draws: bool | None = None,
    ) -> Answer:
        """Posterior predictive draws: the table's interval is for a new outcome, not for its mean.

        Args:
            recorded: Clip the draws at the formula's limits, as the data were.
            seed: For the random numbers. By default the fit's, so that a repeated call gives the same draws.
            prob: The mass of the interval.
            draws: Return the draws themselves.
        """
        limits, report = self._cases.limits() if recorded else {}, self._report.unless(prob, draws)
        seed = self._seed if seed is None else seed
        if self._average:
            return sample_members(self._cases, self._by, limits, seed, report)
        return sample_rows(self._cases, limits, seed, report)

    def __repr__(self) -> str:
        name, rows = self._cases.response.observed.name, len(self._cases.frame)
        methods = ", ".join(f".{method}()" for method in vars(Prediction) if not method.startswith("_"))
        scope = "averaged over" if self._average else "for"
        return f"Prediction of {name} {scope} {rows:,} rows. Ask for {methods}"

    def _ask(self, name: str, prob: float | None, draws: bool | None, **arguments: Any) -> Answer:
        question, report = Question.read(self._cases, name, **arguments), self._report.unless(prob, draws)
        if self._average:
            return question.by_population(self._cases, self._by, report)
        return question.by_row(self._cases, report)
