"""The predictions that both classifiers make from their logits and their `DecisionRule`."""

import warnings
from typing import Any

import numpy as np
from scipy.special import expit
from sklearn.base import ClassifierMixin
from sklearn.utils import Tags
from sklearn.utils.validation import check_is_fitted

from wauc_fast.common.arguments import as_amounts, as_rate, as_weights
from wauc_fast.common.arrays import ArrayLike, Floats, TableLike, on_host
from wauc_fast.costs import Costs, CostsLike, as_costs, refuse_row_amounts, single_cost
from wauc_fast.decision import review
from wauc_fast.decision.pricing import RowPrices, row_prices
from wauc_fast.decision.promise import ONE_CUT_OFF, Guarantee, Promise, guarantee
from wauc_fast.decision.rule import DecisionRule, row_thresholds
from wauc_fast.decision.splits import Layout
from wauc_fast.estimators.copying import CopiesItsCosts
from wauc_fast.metrics.cost import expected_cost

# `decision_function` must stay finite and keep its order when a threshold is infinite.
FAR = 1e7
#: Each price that a model stores is the mean of at least this many rows' own.
ROWS_A_PRICE = 10


class DecidesByCost(ClassifierMixin, CopiesItsCosts):
    costs: Any
    pos_label: object
    costs_: Costs
    classes_: np.ndarray
    rule_: DecisionRule
    #: The c of the mean prices, which `cost=None` decides by.
    default_cost_: float
    #: Whether it was fitted on rows with prices of their own, which differ.
    priced_: bool = False
    #: The promise that every decision keeps, and its cut-off on `logits`, if one was asked for.
    guarantee_: Guarantee | None = None

    def _logits(self, X: Any) -> Floats:
        """Higher for the positive class."""
        raise NotImplementedError

    def _read_costs(self, prices: RowPrices | None, weights: Floats) -> Costs:
        if self.costs is None and prices is None:
            raise ValueError(
                "Give the classifier costs, or give fit each row's cost_fn and cost_fp."
            )
        if prices is None:
            refuse_row_amounts(self.costs, len(weights))
        costs = prices.law(weights, ROWS_A_PRICE) if prices and self.costs is None else self.costs
        self.default_cost_ = single_cost(costs)
        self.costs_ = as_costs(costs)
        self.priced_ = prices is not None and bool(np.ptp(prices.shares))
        return self.costs_

    def _make_promise(
        self, promise: Promise, layout: Layout, logits: Floats, weights: Floats
    ) -> Guarantee:
        """On the logits of rows that the model has not seen."""
        kept = weights > 0
        if not layout.has_both_classes(kept):
            raise ValueError("The rows for the promise have only one class. More rows are needed.")
        return guarantee(promise, layout.of(kept), logits[kept], weights[kept])

    @property
    def labels_(self) -> np.ndarray:
        """The negative class, and then the positive one."""
        return self.classes_[:: self._order]

    def logits(self, X: TableLike) -> Floats:
        """The scores that `rule_` decides by. Higher is more likely positive.

        Args:
            X: The rows, with the columns of `fit`.
        """
        check_is_fitted(self, "rule_")
        return self._logits(X)

    @property
    def _order(self) -> int:
        """1 if the positive class comes second, and -1 if it comes first."""
        return 1 if self.pos_label is None or self.pos_label == self.classes_[1] else -1

    def _margins(self, X: Any, cost: Any, prior: float | None) -> tuple[Floats, Floats]:
        check_is_fitted(self, "rule_")
        logits = self._logits(X)
        return logits, self._thresholds(cost, prior, len(logits))

    def _kept(self, cuts: Floats, prior: float | None) -> Floats:
        """The nearest cut-offs that keep any promise at this positive rate."""
        if self.guarantee_ is None:
            return cuts
        self.guarantee_.promise.require_prior(prior, self.guarantee_.prior or self.rule_.prior_)
        return self.guarantee_.keeping(cuts)

    def _thresholds(self, cost: Any, prior: float | None, rows: int) -> Floats:
        default = np.array([self.default_cost_])
        cuts = row_thresholds(self.rule_, default if cost is None else cost, prior, rows)
        by_row = hasattr(cost, "__getitem__") and np.ndim(cost)
        if by_row and self.guarantee_ and self.guarantee_.promise.rate == "precision":
            warnings.warn(ONE_CUT_OFF, stacklevel=4)
            cuts = row_thresholds(self.rule_, default, prior, rows)
        return self._kept(cuts, prior)

    def _expected_cost(
        self, X: Any, y: Any, costs: Costs, prior: float | None, sample_weight: Any
    ) -> float:
        """Of its own decisions, each at the cut-off that it has for that cost."""
        logits = self.logits(X)
        cuts = self._kept(self.rule_.threshold(costs, prior=prior), prior)
        options = {"prior": prior, "sample_weight": sample_weight, "pos_label": self.labels_[1]}
        return float(expected_cost(y, logits, costs, thresholds=cuts, **options))

    def score(self, X: TableLike, y: ArrayLike, sample_weight: ArrayLike | None = None) -> float:
        """The share of the trivial rule's cost that its decisions save: 1 at best, 0 for no gain.

        A search that has no `scoring` therefore chooses by cost. Accuracy would choose a model
        that flags nobody.

        Args:
            X: The rows, with the columns of `fit`.
            y: Their labels.
            sample_weight: Their weights.
        """
        check_is_fitted(self, "rule_")
        cost = self._expected_cost(X, y, self.costs_, None, sample_weight)
        positive = np.ravel(on_host(y)) == self.labels_[1]
        weights = as_weights(1.0 if sample_weight is None else sample_weight, len(positive))
        rate = float(np.average(positive, weights=weights))
        trivial = expected_cost([0, 1], [0, 0], self.costs_, prior=rate)
        return float(1 - cost / trivial) if trivial else 0.0

    def predict(
        self, X: TableLike, cost: CostsLike | None = None, prior: float | None = None
    ) -> np.ndarray:
        """The cheapest label for each row, by a cut-off that keeps any promise.

        Args:
            X: The rows, with the columns of `fit`.
            cost: c = cost_fn / (cost_fn + cost_fp): one number, or one for each row. None is for
                when it is never known, and decides at the mean prices.
            prior: The positive rate now, if it is not that of training. Under a promised
                precision, a lower one is refused.
        """
        if cost is None and self.priced_:
            warnings.warn(
                "This model was fitted on each row's own prices, and one cut-off for all rows may "
                "lose far more. Pass cost=cost_fn / (cost_fn + cost_fp); or, if the prices are "
                "not known, cost=model.default_cost_.",
                stacklevel=2,
            )
        logits, thresholds = self._margins(X, cost, prior)
        return self.labels_[(logits > thresholds).astype(int)]

    def triage(
        self,
        X: TableLike,
        cost_fn: ArrayLike,
        cost_fp: ArrayLike,
        review_cost: ArrayLike,
        *,
        prior: float | None = None,
        capacity: float | None = None,
    ) -> np.ndarray:
        """The cheapest of "clear", "review" and "flag" for each row.

        Each price is a number, or one for each row.

        Args:
            X: The rows, with the columns of `fit`.
            cost_fn: The price of a missed positive.
            cost_fp: The price of a false alarm.
            review_cost: The price of a review. It is taken to find the truth, also for a promise.
            prior: The positive rate now, if it is not that of training.
            capacity: The greatest share of the rows to review. The reviews go where they save most.
        """
        logits = self.logits(X)
        if (prices := row_prices(cost_fn, cost_fp, len(logits))) is None:
            raise ValueError("triage needs cost_fn and cost_fp.")
        c = prices.shares if np.ndim(cost_fn) or np.ndim(cost_fp) else np.array(prices.shares[0])
        flagged = logits > self._thresholds(c, prior, len(logits))
        chance = expit(np.interp(logits, *self.rule_.curve(prior=prior)))  # as `flagged` has it
        price = as_amounts(on_host(review_cost), "review_cost", len(logits))
        saving = review.review_saving(chance, flagged, prices, price)
        share = None if capacity is None else as_rate(capacity, "capacity")
        return review.ACTIONS[review.actions(saving, flagged, share)]

    def decision_function(
        self, X: TableLike, cost: CostsLike | None = None, prior: float | None = None
    ) -> Floats:
        """The logit minus the threshold: above zero where `predict` gives `classes_[1]`.

        Args:
            X: The rows, with the columns of `fit`.
            cost: As in `predict`.
            prior: As in `predict`.
        """
        logits, thresholds = self._margins(X, cost, prior)
        return self._order * (logits - np.nan_to_num(thresholds, posinf=FAR, neginf=-FAR))

    def predict_proba(self, X: TableLike, prior: float | None = None) -> Floats:
        """Calibrated probabilities. Costs do not enter, so `predict` is not their argmax.

        Args:
            X: The rows, with the columns of `fit`.
            prior: The positive rate now, if it is not that of training.
        """
        check_is_fitted(self, "rule_")
        chance = self.rule_.probability(self._logits(X), prior=prior)
        return np.column_stack([1 - chance, chance][:: self._order])

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.classifier_tags.multi_class = False
        return tags
