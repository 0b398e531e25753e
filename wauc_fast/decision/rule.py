"""One fitted object that gives the threshold for any cost and any prior."""

import hashlib
import json
import math
import warnings
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any, Literal, Self

import numpy as np
from scipy.special import expit, logit

from wauc_fast.common.arguments import (
    as_amounts,
    as_positive_number,
    as_rate,
    as_reals,
    as_weights,
    labelled_scores,
    require_finite,
    warn_of_unaligned,
)
from wauc_fast.common.arrays import Array, ArrayLike, Floats, beside, float64, on_host, returned
from wauc_fast.common.atomic import FilePath, atomic_write
from wauc_fast.common.shapes import as_array, broadcast, columns_of, label_axis_of, unknown_labels
from wauc_fast.costs import Costs, CostsLike, as_costs
from wauc_fast.costs.labels import is_list_of_laws, laws_by_label, rates_by_label
from wauc_fast.decision import drift
from wauc_fast.decision.calibration import Curve, checked_curve, crossings
from wauc_fast.decision.drift import Fitted, PriorEstimate
from wauc_fast.decision.fitting import at_face_value, auc_if_reversed, fit_label
from wauc_fast.decision.pricing import RowPrices
from wauc_fast.decision.shapes import require_fitting_shape
from wauc_fast.metrics.core import working_copy

FORMAT = 3
#: One positive rate, one for each label, or None for those of the fitted rows.
Priors = ArrayLike | None
NO_LAW = (
    "cost must be one c, or one per row: a distribution of costs does not say which applies. "
    "From prices, c = cost_fn / (cost_fn + cost_fp)."
)


class DecisionRule:
    """Turns a model's logits into decisions, for any cost and any prior.

    It fits one rising curve from logits to log-odds. The threshold for a cost c is where that curve
    reaches -logit(c). With few rows, the curve stays near the identity.

    Fit it on logits that the model did not train on, unless the model is linear. With several
    labels it holds one rule for each, in `rules_`; then a `prior` may list one for each.

    >>> rule = DecisionRule().fit([0, 0, 1, 1], [-2.0, -1.0, 1.0, 2.0])
    >>> rule.predict([-0.5, 3.0], cost=0.5).tolist()
    [False, True]
    >>> rule.predict([-0.5, 3.0], cost=0.95).tolist()  # a miss costs 19 false alarms
    [True, True]
    """

    curve_: Curve
    #: The positive rate of the fitted rows, which `prior=None` stands for; or a list of them.
    prior_: Any
    #: The axis of the logits that holds the labels, or None if there is one label.
    label_dim_: int | None = None
    #: Whether the fitted logits had more than one element a row, as pixels or tokens do.
    elementwise_: bool = False
    #: How many axes those logits had, where that is known.
    logit_axes_: int | None = None
    rules_: list["DecisionRule"]
    #: How many independent rows of equal weight its fitted rows are worth. Where that is not known,
    #: their luck is not counted.
    rows_: float = math.inf
    #: Where `curve_` was fitted with rows weighted by their stakes: the curve without that.
    row_curve_: Curve | None = None
    #: Each class's quantiles of the fitted logits, where they are known: negatives, then positives.
    quantiles_: Floats | None = None
    #: Whether it is part of a classifier with a promise, of which it knows nothing itself.
    promised_: bool = False

    def fit(
        self,
        y_true: ArrayLike,
        logits: ArrayLike,
        *,
        sample_weight: ArrayLike | None = None,
        pos_label: object = None,
        label_dim: int | Literal["auto"] | None = "auto",
        ignore_index: int = -100,
    ) -> Self:
        """Fit the curve. Logits on which the positives surely rank lower are refused.

        Args:
            y_true: The labels, in the shape of the logits.
            logits: The model's scores. Higher is more likely positive.
            sample_weight: Weights that broadcast against the logits. One counts as that many
                repeats, once neither class's mean weight is under 1.
            pos_label: The positive label, unless the labels are 0/1, -1/+1 or bool.
            label_dim: The axis that holds the labels. With None, every element is a row of one
                label. "auto" reads a matrix as (rows, labels), and any other shape as one label.
            ignore_index: A label that marks a row to leave out, as NaN does.
        """
        warn_of_unaligned(y_true=y_true, logits=logits, sample_weight=sample_weight)
        y = as_array(y_true, "y_true")
        z = as_array(logits, "logits")
        axis = label_axis_of(z, label_dim)
        fitted = []
        lacking = []
        reversed_aucs = []
        for label, (own_y, own_z, weight) in enumerate(columns_of(y, z, sample_weight, axis)):
            kept = ~unknown_labels(own_y, ignore_index, pos_label) & (weight != 0)
            sample = own_y[kept], own_z[kept], weight[kept]
            try:
                if axis is not None and (sample[0] == sample[0][:1]).all():
                    lacking.append(label)
                    fitted.append(at_face_value(sample[0], pos_label))
                    continue
                if not kept.any():
                    raise ValueError("No row has a known label and any weight.")
                checked = labelled_scores(*sample, pos_label, "logits")
                fitted.append(fit_label(*checked))
                if (area := auc_if_reversed(*checked)) is not None:
                    reversed_aucs.append(area)
            except ValueError as error:
                raise (error if axis is None else ValueError(f"Label {label}: {error}")) from None
        if len(lacking) == len(fitted):
            raise ValueError("Only one class is present, or none, in every label.")
        # A wrong sign would reverse most labels. One alone is badly learnt, and its rule is flat.
        if 2 * len(reversed_aucs) > len(fitted) - len(lacking):
            raise ValueError(
                f"The logits rank the positives lowest, with an AUC of {max(reversed_aucs):.2f}. "
                "If a low score means a positive, negate the scores. Otherwise check pos_label."
            )
        if lacking:
            some = ", ".join(map(str, lacking[:10])) + (", ..." if len(lacking) > 10 else "")
            warnings.warn(
                f"Only one class is present, or none, in label {some}. Its logits are taken as "
                "they are, uncalibrated.",
                stacklevel=2,
            )
        self.logit_axes_ = z.ndim
        return self._holding(fitted, axis, elementwise=z.shape[1:] not in ((), (1,)))

    def _holding(self, fitted: list[Fitted], axis: int | None, elementwise: bool) -> Self:
        vars(self).pop("rules_" if axis is None else "curve_", None)
        vars(self).pop("row_curve_", None)
        self.label_dim_ = axis
        self.elementwise_ = elementwise
        if axis is None:
            ((self.curve_, self.prior_, self.rows_, self.quantiles_),) = fitted
        else:
            self.rules_ = [DecisionRule()._holding([each], None, False) for each in fitted]
            self.prior_ = [each.prior for each in fitted]
        return self

    def threshold(self, cost: CostsLike | Sequence[CostsLike], *, prior: Priors = None) -> Array:
        """The logit above which to flag: +inf flags nobody, and -inf everybody.

        Args:
            cost: One c, which gives a number; or several, which give an array. Several labels add
                a leading axis, and then it may list a `Costs` for each.
            prior: The positive rate in use, if it is not that of the fitted rows.
        """
        if self.label_dim_ is not None:
            own = zip(
                self.rules_, laws_by_label(cost, len(self.rules_)), self._priors(prior), strict=True
            )
            cuts = [rule.threshold(on_host(law), prior=rate) for rule, law, rate in own]
            return returned(np.array(cuts), cost) if len(set(map(np.size, cuts))) == 1 else cuts
        found = crossings(self.curve(prior=prior), -logit(as_costs(cost).values))
        single = np.isscalar(cost) or getattr(cost, "shape", None) == ()
        return returned(found[0] if single else found, cost)

    def predict(
        self, logits: ArrayLike, cost: ArrayLike | Costs | Sequence[Costs], *, prior: Priors = None
    ) -> Array:
        """Which rows to flag.

        Args:
            logits: The model's scores, shaped as in `fit`.
            cost: One c, or values that broadcast against the logits. With several labels it may
                also list a `Costs` for each, of one cost.
            prior: The positive rate in use, if it is not that of the fitted rows.
        """
        z = self._logits(logits)
        if self.label_dim_ is not None and is_list_of_laws(cost):
            laws = [as_costs(each) for each in laws_by_label(cost, len(self.rules_))]
            if max(map(len, laws)) > 1:
                raise TypeError(NO_LAW)
            by_label = np.reshape([law.values for law in laws], (-1, *[1] * (z.ndim - 1)))
            cost = np.moveaxis(by_label, 0, self.label_dim_)
        if self.label_dim_ is None and z.ndim == 1:
            return returned(z > beside(row_thresholds(self, cost, prior, len(z)), z), logits)
        c = vars(cost)["values"] if hasattr(cost, "cost_fn") else on_host(cost)
        if hasattr(cost, "cdf") or (hasattr(cost, "cost_fn") and len(c) > 1):
            raise TypeError(NO_LAW)
        c = np.asarray(c)
        if c.size > 1 or self.label_dim_ is not None:
            each = broadcast(c, z.shape, "cost")
            # Along an axis on which it only repeats, one threshold serves.
            axis = None if self.label_dim_ is None else self.label_dim_ % z.ndim
            c = each[
                tuple(slice(None if s or k == axis else 1) for k, s in enumerate(each.strides))
            ]
        cuts = self._by_label(c, prior, lambda rule, c, rate: rule.threshold(c, prior=rate))
        return returned(z > beside(cuts, z), logits)

    def band(
        self,
        cost_fn: ArrayLike,
        cost_fp: ArrayLike,
        review_cost: ArrayLike,
        *,
        prior: Priors = None,
    ) -> tuple[Array, Array]:
        """(low, high): clear a logit up to low, flag one above high, and review those between.

        Each price is a number, or one for each row. Where a review never pays, low and high are
        both the two-way threshold.

        Args:
            cost_fn: The price of a missed positive.
            cost_fp: The price of a false alarm.
            review_cost: The price of a review, which finds the truth.
            prior: The positive rate in use, if it is not that of the fitted rows.

        >>> rule = DecisionRule().fit([0, 0, 1, 1], [-2.0, -1.0, 1.0, 2.0])
        >>> [round(float(end), 2) for end in rule.band(10, 10, 1)]  # chances of 0.1 and 0.9
        [-2.2, 2.2]
        """
        given = {"cost_fn": cost_fn, "cost_fp": cost_fp, "review_cost": review_cost}
        given = {name: on_host(price) for name, price in given.items()}
        rows = max(map(np.size, given.values()))
        miss, alarm, review = (as_amounts(price, name, rows) for name, price in given.items())
        c = RowPrices(miss, alarm).shares
        pays = review < c * alarm  # c times cost_fp is the most that a two-way decision can lose
        with np.errstate(divide="ignore", invalid="ignore"):
            costs = np.where(pays, [1 - review / miss, review / alarm], c)
        low, high = (self.threshold(each, prior=prior) for each in costs)
        if any(map(np.ndim, given.values())):
            return low, high
        return returned(low[..., 0]), returned(high[..., 0])

    def probability(self, logits: ArrayLike, *, prior: Priors = None) -> Array:
        """The calibrated chance that each row is positive.

        Args:
            logits: The model's scores, shaped as in `fit`.
            prior: The positive rate in use, if it is not that of the fitted rows.
        """

        def chance(rule: DecisionRule, z: Floats, rate: float | None) -> Floats:
            return expit(np.interp(z, *rule.probability_curve(prior=rate)))

        return returned(self._by_label(on_host(self._logits(logits)), prior, chance), logits)

    def curve(self, *, prior: Priors = None) -> Curve:
        """The knots of the map from logits to log-odds. A change of prior only adds a constant.

        Args:
            prior: The positive rate in use, if it is not that of the fitted rows.
        """
        if self.label_dim_ is not None:
            raise ValueError("This DecisionRule has several labels. Ask each of its rules_.")
        if not hasattr(self, "curve_"):
            raise ValueError("This DecisionRule is not fitted. Call fit(y_true, logits) first.")
        shift = 0 if prior is None else logit(as_rate(prior, "prior")) - logit(self.prior_)
        return Curve(self.curve_.logits, self.curve_.log_odds + shift)

    def probability_curve(self, *, prior: Priors = None) -> Curve:
        """The curve of `probability`. It is `curve`, unless that one weighs rows by their prices.

        Args:
            prior: The positive rate in use, if it is not that of the fitted rows.
        """
        deciding = self.curve(prior=prior)
        if self.row_curve_ is None:
            return deciding
        shift = deciding.log_odds[0] - self.curve_.log_odds[0]
        return Curve(self.row_curve_.logits, self.row_curve_.log_odds + shift)

    def curves(self, *, prior: Priors = None) -> list[Curve]:
        """`curve` for each label.

        Args:
            prior: The positive rate in use, or one for each label.
        """
        if self.label_dim_ is None:
            return [self.curve(prior=prior)]
        pairs = zip(self.rules_, self._priors(prior), strict=True)
        return [rule.curve(prior=rate) for rule, rate in pairs]

    def estimate_prior(
        self, logits: ArrayLike, *, sample_weight: ArrayLike | None = None, level: float = 0.95
    ) -> PriorEstimate:
        """The positive rate among unlabelled rows, as `.prior` and `.interval`.

        `.prior` assumes that only the rate has changed, and `.mean_probability` that only the
        features have moved. Where the logits fit both, `.interval` holds both. Where they fit no
        new rate, it also warns and sets `.rows_changed`. With several labels, ask each of `rules_`.

        Args:
            logits: The model's scores on the new rows.
            sample_weight: How many rows each logit stands for.
            level: The share of all samples in which the interval holds the rate.
        """
        fitted = Fitted(self.probability_curve(), self.prior_, self.rows_, self.quantiles_)
        z = np.asarray(on_host(self._logits(logits))).ravel()
        weights = as_weights(1.0 if sample_weight is None else on_host(sample_weight), len(z))
        found = drift.estimate(fitted, z, weights, as_rate(level, "level"))
        if found.rows_changed is None:
            warnings.warn(drift.CANNOT_TEST, stacklevel=2)
        elif found.rows_changed:
            message = "The rows have changed: no positive rate explains these logits."
            warnings.warn(f"{message} {found.readings()}", stacklevel=2)
        return found

    def save(self, path: FilePath) -> None:
        """As JSON, to the last bit. docs/files.md describes the format.

        Args:
            path: The file to write, whole or not at all.
        """
        labels = [
            {name: values.tolist() for name, values in rule.curve()._asdict().items()}
            | {"prior": rule.prior_, "rows": rule.rows_ if rule.rows_ < math.inf else None}
            | ({"row_curve": np.array(rule.row_curve_).tolist()} if rule.row_curve_ else {})
            | {"quantiles": None if rule.quantiles_ is None else rule.quantiles_.tolist()}
            for rule in ([self] if self.label_dim_ is None else self.rules_)
        ]
        head = {"label_dim": self.label_dim_, "elementwise": self.elementwise_}
        saved = {"wauc_decision_rule": FORMAT, **head, "axes": self.logit_axes_, "labels": labels}
        with atomic_write(path) as stream:
            stream.write(json.dumps(saved | {"sha256": _checksum(saved)}).encode())

    @classmethod
    def load(cls, path: FilePath) -> Self:
        """Read what `save` wrote. A file that makes no sense as a rule is refused.

        Args:
            path: The file to read.
        """
        try:
            saved = json.loads(Path(path).read_bytes())
            version = saved["wauc_decision_rule"]
            if version > FORMAT:
                raise ValueError(
                    f"it has format {version}, and this release reads {FORMAT}. Upgrade wauc"
                )
            if (version > 1 or "sha256" in saved) and saved.pop("sha256") != _checksum(saved):
                raise ValueError("its checksum is wrong, so it has been changed since it was saved")
            fitted = [
                Fitted(
                    checked_curve(each["logits"], each["log_odds"]),
                    as_rate(each["prior"], "prior"),
                    as_positive_number(each["rows"], "rows") if each.get("rows") else math.inf,
                    checked_quantiles(each.get("quantiles")),
                )
                for each in saved["labels"]
            ]
            axis = saved["label_dim"]
            if not (len(fitted) == 1 if axis is None else fitted and type(axis) is int):
                raise ValueError(f"label_dim is {axis!r}, with {len(fitted)} labels")
            rule = cls()._holding(fitted, axis, bool(saved["elementwise"]))
            rule.logit_axes_ = saved.get("axes")
            if by_row := saved["labels"][0].get("row_curve"):
                rule.row_curve_ = checked_curve(*by_row)
            return rule
        except (ValueError, TypeError, KeyError, OverflowError, RecursionError) as error:
            reason = f"it lacks {error}" if isinstance(error, KeyError) else str(error).rstrip(".")
            raise ValueError(f"Cannot load {path} as a DecisionRule: {reason}.") from None

    def _priors(self, prior: Any) -> list[Any]:
        count = len(self.rules_)
        return [None] * count if prior is None else rates_by_label(prior, "prior", count)

    def _by_label(self, values: np.ndarray, prior: Priors, work: Callable[..., Floats]) -> Floats:
        """`work(rule, flat values, prior)` for each label's part of `values`, in their shape."""
        if self.label_dim_ is None:
            return work(self, values.ravel(), prior).reshape(values.shape)
        parts = zip(
            self.rules_, np.moveaxis(values, self.label_dim_, 0), self._priors(prior), strict=True
        )
        found = [work(rule, part.ravel(), rate).reshape(part.shape) for rule, part, rate in parts]
        return np.stack(found, self.label_dim_)

    def _logits(self, logits: Any) -> Array:
        z = as_array(working_copy(logits), "logits", host=False)
        labels = None if self.label_dim_ is None else len(self.rules_)
        require_fitting_shape(tuple(z.shape), self.label_dim_, labels, self.elementwise_)
        flat = require_finite(float64(as_reals(z.reshape(-1), "logits")), "logits")
        return flat if labels is None and z.shape[1:] in ((), (1,)) else flat.reshape(z.shape)


def _checksum(saved: dict[str, Any]) -> str:
    """Of the values, and not of how they are spaced or spelled."""
    values = json.loads(json.dumps(saved), parse_int=float)
    return hashlib.sha256(json.dumps(values, sort_keys=True).encode()).hexdigest()


def checked_quantiles(stored: Any) -> Floats | None:
    if stored is None:
        return None
    quantiles = np.array(stored, np.float64)
    shapes = (2, drift.QUANTILES), (2, drift.EQUAL_QUANTILES)
    if quantiles.shape not in shapes or not (np.diff(quantiles) >= 0).all():
        raise ValueError("the quantiles of its rule are not two rising lists")
    return quantiles


def rule_of_repeats(
    positive: np.ndarray,
    z: Floats,
    weights: Floats,
    times: np.ndarray | None = None,
    unit: np.ndarray | None = None,
) -> DecisionRule:
    """A rule for out-of-fold logits, which is flat if they are reversed.

    A row that was scored several `times` still counts once. Rows of one `unit` vary together.
    """
    kept = weights > 0
    sample = labelled_scores(positive, z, weights, None, "logits")
    own_times = 1.0 if times is None else times[kept]
    fitted = fit_label(*sample, own_times, None if unit is None else unit[kept])
    rule = DecisionRule()._holding([fitted], None, False)
    rule.logit_axes_ = 1
    return rule


def among_rows(by_stake: DecisionRule, by_row: DecisionRule) -> DecisionRule:
    """Decide as `by_stake` does. Probabilities and priors are still those among rows."""
    by_stake.prior_ = by_row.prior_
    by_stake.row_curve_ = by_row.curve_
    by_stake.quantiles_ = by_row.quantiles_
    by_stake.rows_ = by_row.rows_
    return by_stake


def row_thresholds(rule: DecisionRule, cost: Any, prior: Priors, rows: int) -> Floats:
    """One threshold, or one for each row."""
    thresholds = np.atleast_1d(rule.threshold(on_host(cost), prior=prior))
    if len(thresholds) > 1 and (hasattr(cost, "cost_fn") or hasattr(cost, "cdf")):
        raise TypeError(NO_LAW)
    if len(thresholds) not in (1, rows):
        raise ValueError(f"cost must be one number or one per row ({rows}), not {len(thresholds)}.")
    return thresholds
