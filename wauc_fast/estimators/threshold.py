"""Decisions by cost around anybody's classifier, and a scorer to choose among classifiers."""

from typing import Any, Self

import numpy as np
from scipy.special import logit
from sklearn import get_config
from sklearn.base import MetaEstimatorMixin, clone
from sklearn.metrics import make_scorer
from sklearn.model_selection import check_cv
from sklearn.utils import _safe_indexing, get_tags, indexable
from sklearn.utils.metadata_routing import MetadataRouter, MethodMapping, process_routing
from sklearn.utils.validation import check_is_fitted, has_fit_parameter

from wauc_fast.arrays import Floats
from wauc_fast.costs import costs_or_law
from wauc_fast.decision.rule import DecisionRule
from wauc_fast.estimators.deciding import DecidesByCost
from wauc_fast.estimators.labels import as_labels, binary_classes
from wauc_fast.inputs import as_weights
from wauc_fast.metrics.cost import expected_cost


def _raw_logits(model: Any, X: Any) -> Floats:
    """For the second class. A probability of 0 or 1 gives an infinite one."""
    if hasattr(model, "decision_function"):
        return np.asarray(model.decision_function(X), dtype=np.float64).reshape(-1)
    if not hasattr(model, "predict_proba"):
        raise TypeError(f"{model!r} gives no scores: it needs decision_function or predict_proba.")
    return np.asarray(logit(np.asarray(model.predict_proba(X), dtype=np.float64)[:, 1]))


class CostThresholdClassifier(MetaEstimatorMixin, DecidesByCost):
    """Gives any classifier a `predict` for every cost and prior.

    The rule is fitted on the out-of-fold scores of `cv`, and `estimator_` on all the rows. If `cv`
    has a single split, that split's model is kept, so that the thresholds are its own. With
    `cv="prefit"` the estimator is used as it is, and `fit` must get rows that it has not seen.
    """

    def __init__(
        self, estimator: Any, costs: Any, *, cv: Any = 5, pos_label: object = None
    ) -> None:
        self.estimator, self.costs, self.cv, self.pos_label = estimator, costs, cv, pos_label

    def fit(self, X: Any, y: Any, sample_weight: Any = None, **params: Any) -> Self:
        """`params` go to the estimator's `fit`, and `groups` to the splitter."""
        X, y = indexable(X, as_labels(y))
        self._read_costs()
        self.classes_, positive = binary_classes(y, self.pos_label)
        weights = as_weights(1.0 if sample_weight is None else sample_weight, len(y))
        if isinstance(self.cv, str) and self.cv == "prefit":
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
            rows, raw = self._cross_validate(X, y, *self._routed(given))
        finite = raw[np.isfinite(raw)]
        self.limits_ = finite.min(initial=0) - 1, finite.max(initial=0) + 1
        self.rule_ = DecisionRule().fit(
            positive[rows], self._finite(raw), sample_weight=weights[rows]
        )
        for name in "n_features_in_", "feature_names_in_":
            if hasattr(self.estimator_, name):
                setattr(self, name, getattr(self.estimator_, name))
        return self

    def _routed(self, params: dict[str, Any]) -> tuple[dict[str, Any], dict[str, Any]]:
        if get_config()["enable_metadata_routing"]:
            routed = process_routing(self, "fit", **params)
            return routed.estimator.fit, routed.splitter.split
        if "sample_weight" in params and not has_fit_parameter(self.estimator, "sample_weight"):
            raise ValueError(
                f"{type(self.estimator).__name__}.fit takes no sample_weight. Enable metadata "
                "routing, and say with set_fit_request which of its steps should get it."
            )
        return {k: v for k, v in params.items() if k != "groups"}, {"groups": params.get("groups")}

    def _cross_validate(
        self, X: Any, y: np.ndarray, for_fit: dict[str, Any], for_split: dict[str, Any]
    ) -> tuple[np.ndarray, Floats]:
        def fitted(rows: np.ndarray) -> Any:
            if len(np.unique(y[rows])) < 2:
                raise ValueError(
                    "One fold trains on only one class. Use fewer folds, or more rows."
                )
            own = {
                name: _safe_indexing(value, rows) if _has_rows(value, len(y)) else value
                for name, value in for_fit.items()
            }
            return clone(self.estimator).fit(_safe_indexing(X, rows), y[rows], **own)

        held, raw = [], []
        for train, test in check_cv(self.cv, y, classifier=True).split(X, y, **for_split):
            self.estimator_ = fitted(train)
            held.append(test)
            raw.append(_raw_logits(self.estimator_, _safe_indexing(X, test)))
        if len(held) > 1:
            self.estimator_ = clone(self.estimator).fit(X, y, **for_fit)
        return np.concatenate(held), np.concatenate(raw)

    def _finite(self, raw: Floats) -> Floats:
        low, high = self.limits_
        return self._order * np.nan_to_num(raw, nan=np.nan, neginf=low, posinf=high)

    def _logits(self, X: Any) -> Floats:
        return self._finite(_raw_logits(self.estimator_, X))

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
        return tags


def _has_rows(value: Any, rows: int) -> bool:
    return (
        len(value) == rows
        if isinstance(value, list)
        else getattr(value, "shape", ())[:1] == (rows,)
    )


def _cost_of_scores(
    y_true: Any,
    y_score: Any,
    *,
    pos_label: object = None,
    sample_weight: Any = None,
    **options: Any,
) -> float:
    positive = np.unique(y_true)[-1] if pos_label is None else pos_label
    return float(
        expected_cost(y_true, y_score, pos_label=positive, sample_weight=sample_weight, **options)
    )


def cost_scorer(costs: Any, *, prior: float | None = None, pos_label: object = None) -> Any:
    """Minus the expected cost, for `scoring=`.

    Its thresholds are the best on the rows being scored. That is fair between models, but it is an
    optimistic figure: report the one from `compare`.
    """
    costs_or_law(costs)  # a search would turn the error into NaN scores
    return make_scorer(
        _cost_of_scores,
        response_method=("decision_function", "predict_proba"),
        greater_is_better=False,
        costs=costs,
        prior=prior,
        pos_label=pos_label,
    )
