"""The predictions that both classifiers make from their logits and their `DecisionRule`."""

import warnings
from typing import Any

import numpy as np
from sklearn.base import ClassifierMixin
from sklearn.utils.validation import check_is_fitted

from wauc_fast.common.arguments import as_amounts, as_rate
from wauc_fast.common.arrays import ArrayLike, Floats, TableLike, on_host
from wauc_fast.costs import Costs, CostsLike, as_costs, single_cost
from wauc_fast.decision import review
from wauc_fast.decision.pricing import RowPrices, row_prices
from wauc_fast.decision.promise import ONE_CUT_OFF, Guarantee, Promise, guarantee
from wauc_fast.decision.rule import DecisionRule, row_thresholds
from wauc_fast.estimators.copying import CopiesItsCosts

# `decision_function` must stay finite and keep its order when a threshold is infinite.
FAR = 1e7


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
        costs = prices.law(weights) if prices and self.costs is None else self.costs
        self.default_cost_, self.costs_ = single_cost(costs), as_costs(costs)
        self.priced_ = prices is not None and bool(np.ptp(prices.shares))
        return self.costs_

    def _make_promise(
        self,
        promise: Promise,
        logits: Floats,
        positive: np.ndarray,
        weights: Floats,
        group: np.ndarray | None,
    ) -> Guarantee:
        """On the logits of rows that the model has not seen."""
        kept = weights > 0
        sides = {"recall": [positive], "false_positive_rate": [~positive]}.get(promise.rate, [kept])
        if any(np.ptp(weights[kept & side]) for side in sides if (kept & side).any()):
            warnings.warn("The promise counts rows, and not their weights.", stacklevel=3)
        if positive[kept].all() or not positive[kept].any():
            raise ValueError("The rows for the promise have only one class. More rows are needed.")
        own = None if group is None else group[kept]
        return guarantee(promise, positive[kept], logits[kept], own)

    @property
    def labels_(self) -> np.ndarray:
        """The negative class, and then the positive one."""
        return self.classes_[:: self._order]

    def logits(self, X: TableLike) -> Floats:
        """The scores that `rule_` decides by. Higher is more likely positive."""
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

    def _thresholds(self, cost: Any, prior: float | None, rows: int) -> Floats:
        cuts = row_thresholds(self.rule_, self.default_cost_ if cost is None else cost, prior, rows)
        if (kept := self.guarantee_) is None:
            return cuts
        if kept.promise.rate == "precision" and prior is not None:
            message = "The precision was promised at training's positive rate, not at a new one."
            warnings.warn(message, stacklevel=4)
        if kept.promise.rate == "precision" and hasattr(cost, "__getitem__") and np.ndim(cost):
            warnings.warn(ONE_CUT_OFF, stacklevel=4)
            cuts = row_thresholds(self.rule_, self.default_cost_, prior, rows)
        return kept.keeping(cuts)

    def predict(
        self, X: TableLike, cost: CostsLike | None = None, prior: float | None = None
    ) -> np.ndarray:
        """The cheapest label for each row, by a cut-off that keeps any promise.

        `cost` is c = cost_fn / (cost_fn + cost_fp): one number, or one for each row. None is for
        when it is never known, and decides at the mean prices. `prior` is a new positive rate.
        """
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

        Each price is a number, or one for each row. A review is taken to find the truth, also for
        a promise. With `capacity`, at most that share is reviewed, where it saves most.
        """
        logits = self.logits(X)
        if (prices := row_prices(cost_fn, cost_fp, len(logits))) is None:
            raise ValueError("triage needs cost_fn and cost_fp.")
        c = prices.shares if np.ndim(cost_fn) or np.ndim(cost_fp) else prices.shares[0]
        flagged = logits > self._thresholds(c, prior, len(logits))
        chance = self.rule_.probability(logits, prior=prior)
        price = as_amounts(on_host(review_cost), "review_cost", len(logits))
        saving = review.review_saving(chance, flagged, prices, price)
        share = None if capacity is None else as_rate(capacity, "capacity")
        return review.ACTIONS[review.actions(saving, flagged, share)]

    def decision_function(
        self, X: TableLike, cost: CostsLike | None = None, prior: float | None = None
    ) -> Floats:
        """The logit minus the threshold: above zero where `predict` gives `classes_[1]`."""
        logits, thresholds = self._margins(X, cost, prior)
        return self._order * (logits - np.nan_to_num(thresholds, posinf=FAR, neginf=-FAR))

    def predict_proba(self, X: TableLike, prior: float | None = None) -> Floats:
        """Calibrated probabilities. Costs do not enter, so `predict` is not their argmax."""
        check_is_fitted(self, "rule_")
        chance = self.rule_.probability(self._logits(X), prior=prior)
        return np.column_stack([1 - chance, chance][:: self._order])

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.classifier_tags.multi_class = False
        return tags
