"""Decisions by cost around anybody's classifier."""

import warnings
from numbers import Integral
from typing import Any, Self

import numpy as np
from scipy.sparse import issparse
from sklearn import get_config
from sklearn.base import MetaEstimatorMixin, clone
from sklearn.model_selection import StratifiedGroupKFold, StratifiedKFold, check_cv
from sklearn.utils import get_tags, indexable
from sklearn.utils.metadata_routing import MetadataRouter, MethodMapping, process_routing
from sklearn.utils.validation import check_is_fitted, has_fit_parameter

from wauc_fast.common import legacy
from wauc_fast.common.arguments import as_weights
from wauc_fast.common.arrays import ArrayLike, Floats, TableLike
from wauc_fast.common.sklearn_internals import safe_indexing
from wauc_fast.costs import CostsLike
from wauc_fast.decision.pricing import row_prices, warn_of_hidden_stakes
from wauc_fast.decision.promise import held_for, read_promise
from wauc_fast.decision.rule import among_rows, rule_of_repeats
from wauc_fast.decision.splits import as_codes, groups_by_class
from wauc_fast.estimators.deciding import DecidesByCost
from wauc_fast.estimators.labels import as_labels, binary_classes

# Programs import these from here, and pickled searches name the first.
from wauc_fast.estimators.scoring import _cost_of_scores as _cost_of_scores
from wauc_fast.estimators.scoring import cost_scorer as cost_scorer

#: Arguments of `fit` that add to each row's score, which a prediction from X alone would leave out.
OFFSETS = {"init_score", "base_margin", "baseline", "offset"}


def _raw_logits(model: Any, X: Any) -> Floats:
    """For the second class, from the sharpest output that the model has. It may be infinite."""
    if hasattr(model, "decision_function"):
        return np.asarray(model.decision_function(X), dtype=np.float64).reshape(-1)
    if not hasattr(model, "predict_proba"):
        raise TypeError(f"{model!r} gives no scores: it needs decision_function or predict_proba.")
    # A probability rounds to 1 long before its logarithm, or the other class's, gives out.
    with np.errstate(divide="ignore"):
        if hasattr(model, "predict_log_proba"):
            logs = np.asarray(model.predict_log_proba(X), dtype=np.float64)
        else:
            logs = np.log(np.asarray(model.predict_proba(X), dtype=np.float64))
    return logs[:, 1] - logs[:, 0]


def _takes_weights(model: Any) -> bool:
    """A search hands them on to the model inside it."""
    searched = hasattr(model, "refit") and _takes_weights(getattr(model, "estimator", None))
    return searched or has_fit_parameter(model, "sample_weight")


def _rows_of(values: Any, rows: np.ndarray) -> Any:
    return values.tocsr()[rows] if issparse(values) else safe_indexing(values, rows)


class CostThresholdClassifier(MetaEstimatorMixin, DecidesByCost):
    """Gives any classifier a `predict` for every cost and prior.

    The rule is fitted on the out-of-fold scores of `cv`, and `estimator_` on all the rows. If `cv`
    has a single split, that split's model is kept, so that the thresholds are its own. With
    `cv="prefit"` the estimator is used as it is, and `fit` must get rows that it has not seen.

    `costs`, `pos_label` and the promises are as in `CostSpaceClassifier`. Under "prefit" a promise
    is made on all the rows.

    >>> from sklearn.linear_model import LogisticRegression
    >>> X = np.random.default_rng(0).normal(size=(200, 2))
    >>> y = X[:, 0] > 1
    >>> model = CostThresholdClassifier(LogisticRegression(), Costs.from_ratios(10)).fit(X, y)
    >>> model.predict([[-1.0, 0.0], [2.0, 0.0]]).tolist()
    [False, True]
    """

    def __init__(
        self,
        estimator: Any,
        costs: CostsLike | None = None,
        *,
        cv: Any = 5,
        pos_label: object = None,
        recall: float | None = None,
        false_positive_rate: float | None = None,
        precision: float | None = None,
        confidence: float = 0.95,
    ) -> None:
        self.estimator, self.costs, self.cv, self.pos_label = estimator, costs, cv, pos_label
        self.recall, self.false_positive_rate = recall, false_positive_rate
        self.precision, self.confidence = precision, confidence

    def fit(
        self,
        X: TableLike,
        y: ArrayLike,
        sample_weight: ArrayLike | None = None,
        *,
        groups: ArrayLike | None = None,
        cost_fn: ArrayLike | None = None,
        cost_fp: ArrayLike | None = None,
        **params: Any,
    ) -> Self:
        """`params` go to the estimator's `fit`.

        `groups` go to the splitter; if `cv` is a number, its folds keep each group together.
        `cost_fn` and `cost_fp` are each row's own prices. The rule is then calibrated with each row
        weighted by their sum. The estimator is trained as it would be without them.
        """
        for name, value in params.items():
            if name.rpartition("__")[2] in OFFSETS and value is not None:
                raise ValueError(
                    f"{name} adds to each row's score, but predictions would leave it out. Make it "
                    "a column of X, or fit a DecisionRule on the whole scores."
                )
        y, promise = as_labels(y), read_promise(self)
        self.__dict__.pop("rule_", None)  # a failed refit must not leave half of each model
        X, _ = indexable(X, y)
        self.classes_, positive = binary_classes(y, self.pos_label)
        weights = as_weights(1.0 if sample_weight is None else sample_weight, len(y))
        prices = row_prices(cost_fn, cost_fp, len(y))
        self._read_costs(prices, weights)
        group = None if groups is None else as_codes(groups, "groups", len(y))[0]
        if group is not None:
            groups_by_class(group, positive)
            params["groups"] = groups
        prefit = isinstance(self.cv, str) and self.cv == "prefit"
        held = np.full(len(y), prefit)
        if promise and not prefit:
            if get_tags(self).input_tags.pairwise:
                raise ValueError("A promise around a precomputed kernel needs cv='prefit'.")
            held = held_for(promise, positive, weights, group, np.random.default_rng(0))
        if prefit:
            check_is_fitted(self.estimator)
            if list(getattr(self.estimator, "classes_", self.classes_)) != list(self.classes_):
                raise ValueError(f"The estimator's classes are not those of y, {self.classes_}.")
            self.estimator_, rows, raw = (
                self.estimator,
                np.arange(len(y)),
                _raw_logits(self.estimator, X),
            )
        else:
            given = params if sample_weight is None else params | {"sample_weight": weights}
            rows, raw = self._cross_validate(X, y, group, held, *self._routed(given))
        finite = raw[np.isfinite(raw)]
        self.limits_ = finite.min(initial=0) - 1, finite.max(initial=0) + 1
        self.guarantee_ = None
        if promise:
            seen = self._finite(raw) if prefit else self._logits(_rows_of(X, np.flatnonzero(held)))
            own = positive[held], weights[held], None if group is None else group[held]
            self.guarantee_ = self._make_promise(promise, seen, *own)
        times, logits, weights = np.bincount(rows)[rows], self._finite(raw), weights[rows]
        self.rule_ = rule_of_repeats(positive[rows], logits, weights, times)
        if prices is not None:
            stakes = weights * (stake := prices.cost_fn + prices.cost_fp)[rows] / stake.mean()
            by_stake = rule_of_repeats(positive[rows], logits, stakes, times)
            self.rule_ = among_rows(by_stake, self.rule_)
            chance = self.rule_.probability(logits)
            warn_of_hidden_stakes(chance, weights / times, self.rule_.prior_)
        for name in "n_features_in_", "feature_names_in_":
            if hasattr(self.estimator_, name):
                setattr(self, name, getattr(self.estimator_, name))
        return self

    def _routed(self, params: dict[str, Any]) -> tuple[dict[str, Any], dict[str, Any]]:
        if get_config()["enable_metadata_routing"]:
            own = (
                {"groups": params.pop("groups")}
                if self._splits_itself() and "groups" in params
                else {}
            )
            routed = process_routing(self, "fit", **params)
            return routed.estimator.fit, routed.splitter.split | own
        if "sample_weight" in params and not _takes_weights(self.estimator):
            raise ValueError(
                f"{type(self.estimator).__name__}.fit takes no sample_weight. Enable metadata "
                "routing, and say with set_fit_request which of its steps should get it."
            )
        return {k: v for k, v in params.items() if k != "groups"}, {"groups": params.get("groups")}

    def _splits_itself(self) -> bool:
        return self.cv is None or isinstance(self.cv, Integral)

    def _cross_validate(
        self,
        X: Any,
        y: np.ndarray,
        group: np.ndarray | None,
        unseen: np.ndarray,
        for_fit: dict[str, Any],
        for_split: dict[str, Any],
    ) -> tuple[np.ndarray, Floats]:
        def fitted(rows: np.ndarray) -> Any:
            if len(np.unique(y[rows])) < 2:
                raise ValueError(
                    "One fold trains on only one class. Use fewer folds, or more rows."
                )
            own = {
                name: _rows_of(value, rows) if _has_rows(value, len(y)) else value
                for name, value in for_fit.items()
            }
            return clone(self.estimator).fit(part(rows, rows), y[rows], **own)

        def part(rows: np.ndarray, trained: np.ndarray) -> Any:
            """The columns of a precomputed kernel are rows too."""
            own = _rows_of(X, rows)
            return (
                safe_indexing(own, trained, axis=1) if get_tags(self).input_tags.pairwise else own
            )

        held, raw, splitter = [], [], check_cv(self.cv, y, classifier=True)
        if self._splits_itself():  # shuffled, since the rows may be sorted
            kind = StratifiedKFold if for_split.get("groups") is None else StratifiedGroupKFold
            splitter = kind(splitter.get_n_splits(), shuffle=True, random_state=0)
        everything = np.arange(len(y))
        splits = [
            [everything[side][~unseen[side]] for side in split]
            for split in splitter.split(X, y, **for_split)
        ]
        splits = [split for split in splits if len(split[1])]
        if group is not None and any(np.isin(group[b], group[a]).any() for a, b in splits):
            warnings.warn(
                "cv puts rows of one group on both sides of a split, so the cut-offs may be far "
                "too confident. Give cv a number, or a splitter such as StratifiedGroupKFold.",
                UserWarning,
                stacklevel=3,
            )
        for train, test in splits:
            self.estimator_ = fitted(train)
            held.append(test)
            raw.append(_raw_logits(self.estimator_, part(test, train)))
        if len(held) > 1 and unseen.any():
            self.estimator_ = fitted(everything[~unseen])
        elif len(held) > 1 or get_tags(self).input_tags.pairwise:
            self.estimator_ = clone(self.estimator).fit(X, y, **for_fit)
        return np.concatenate(held), np.concatenate(raw)

    def _finite(self, raw: Floats) -> Floats:
        low, high = self.limits_
        return self._order * np.nan_to_num(raw, nan=np.nan, neginf=low, posinf=high)

    def _logits(self, X: Any) -> Floats:
        return self._finite(_raw_logits(self.estimator_, X))

    def __setstate__(self, state: dict[str, Any]) -> None:
        super().__setstate__(legacy.PROMISE | state)

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "rule_")

    def get_metadata_routing(self) -> MetadataRouter:
        router = MetadataRouter(owner=type(self).__name__).add_self_request(self)
        router.add(
            estimator=self.estimator, method_mapping=MethodMapping().add(caller="fit", callee="fit")
        )
        return router.add(
            splitter=self.cv, method_mapping=MethodMapping().add(caller="fit", callee="split")
        )

    def __sklearn_tags__(self) -> Any:
        tags, inner = super().__sklearn_tags__(), get_tags(self.estimator).input_tags
        tags.input_tags.sparse, tags.input_tags.allow_nan = inner.sparse, inner.allow_nan
        tags.input_tags.pairwise = inner.pairwise
        return tags


def _has_rows(value: Any, rows: int) -> bool:
    return (
        len(value) == rows
        if isinstance(value, list)
        else getattr(value, "shape", ())[:1] == (rows,)
    )
