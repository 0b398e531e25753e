"""One fitted object that gives the threshold for any cost and any prior."""

from typing import Any, Self

import numpy as np
from scipy.special import expit, logit

from wauc_fast.arrays import Array, Floats, beside, float64, on_host, returned
from wauc_fast.costs import as_costs
from wauc_fast.decision.calibration import Curve, fit_curve
from wauc_fast.inputs import as_rate, as_reals, labelled_scores, require_finite
from wauc_fast.metrics.core import working_copy


class DecisionRule:
    """Thresholds that minimise a smoothed cost, drawn toward -logit(c) where rows are few.

    Fit it on logits that the model did not train on, unless the model is linear.
    """

    curve_: Curve
    #: The positive rate of the fitted rows, which `prior=None` stands for.
    prior_: float

    def fit(
        self, y_true: Any, logits: Any, *, sample_weight: Any = None, pos_label: object = None
    ) -> Self:
        """A weight counts as that many repeats, once neither class's mean weight is under 1."""
        positive, z, weights = labelled_scores(y_true, logits, sample_weight, pos_label, "logits")
        self.curve_ = fit_curve(positive, z, weights / min(lighter_mean(positive, weights), 1))
        self.prior_ = float(weights[positive].sum() / weights.sum())
        return self

    def threshold(self, cost: Any, *, prior: float | None = None) -> Any:
        """A number for one c, or an array for several. +inf flags nobody, -inf everybody."""
        (logits, log_odds), needed = self.curve(prior=prior), -logit(as_costs(cost).values)
        after = np.searchsorted(log_odds, needed, "right")
        right = after.clip(1, len(logits) - 1)
        rise = np.maximum(log_odds[right] - log_odds[right - 1], 1e-300)
        along = (needed.clip(log_odds[0], log_odds[-1]) - log_odds[right - 1]) / rise
        inside = logits[right - 1] + along * (logits[right] - logits[right - 1])
        found = np.select([after == 0, after == len(logits)], [-np.inf, np.inf], inside)
        single = np.isscalar(cost) or getattr(cost, "shape", None) == ()
        return returned(found[0] if single else found, cost)

    def predict(self, logits: Any, cost: Any, *, prior: float | None = None) -> Array:
        """Which rows to flag. `cost` is one c, or one for each row."""
        z = self._logits(logits)
        return returned(z > beside(row_thresholds(self, cost, prior, len(z)), z), logits)

    def probability(self, logits: Any, *, prior: float | None = None) -> Array:
        """The calibrated chance that each row is positive."""
        curve = self.curve(prior=prior)
        return returned(expit(np.interp(on_host(self._logits(logits)), *curve)), logits)

    def curve(self, *, prior: float | None = None) -> Curve:
        """The knots of the map from logits to log-odds. A change of prior only adds a constant."""
        if not hasattr(self, "curve_"):
            raise ValueError("This DecisionRule is not fitted. Call fit(y_true, logits) first.")
        shift = 0 if prior is None else logit(as_rate(prior, "prior")) - logit(self.prior_)
        return Curve(self.curve_.logits, self.curve_.log_odds + shift)

    def _logits(self, logits: Any) -> Array:
        return require_finite(float64(as_reals(working_copy(logits), "logits")), "logits")


def lighter_mean(positive: np.ndarray, weights: Floats) -> float:
    """Smoothing counts rows, so no class may weigh less than its number of them."""
    return float(min(weights[positive].mean(), weights[~positive].mean()))


def row_thresholds(rule: DecisionRule, cost: Any, prior: float | None, rows: int) -> Floats:
    """One threshold, or one for each row."""
    thresholds = np.atleast_1d(rule.threshold(on_host(cost), prior=prior))
    if len(thresholds) > 1 and (hasattr(cost, "cost_fn") or hasattr(cost, "cdf")):
        raise TypeError(
            "cost must be one c, or one per row: a distribution of costs does not say which "
            "applies. From prices, c = cost_fn / (cost_fn + cost_fp)."
        )
    if len(thresholds) not in (1, rows):
        raise ValueError(f"cost must be one number or one per row ({rows}), not {len(thresholds)}.")
    return thresholds
