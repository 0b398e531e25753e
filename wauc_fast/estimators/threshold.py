"""Decisions by cost around anybody's classifier."""

import warnings
from copy import deepcopy
from dataclasses import replace
from numbers import Integral
from typing import Any, Self

import numpy as np
import pandas as pd
from scipy.sparse import issparse
from sklearn import get_config
from sklearn.base import BaseEstimator, MetaEstimatorMixin, clone
from sklearn.model_selection import TimeSeriesSplit, check_cv
from sklearn.pipeline import Pipeline
from sklearn.utils import Tags, get_tags, indexable
from sklearn.utils.metadata_routing import (
    MetadataRouter,
    MethodMapping,
    get_routing_for_object,
    process_routing,
)
from sklearn.utils.validation import check_is_fitted, has_fit_parameter

from wauc_fast.common import legacy
from wauc_fast.common.arguments import as_weights, labelled_scores, warn_of_unaligned
from wauc_fast.common.arrays import ArrayLike, Floats, TableLike
from wauc_fast.common.sklearn_internals import safe_indexing
from wauc_fast.costs import CostsLike
from wauc_fast.decision.copies import copy_sets
from wauc_fast.decision.fitting import auc_if_reversed
from wauc_fast.decision.pricing import row_prices
from wauc_fast.decision.promise import held_for, read_promise
from wauc_fast.decision.rule import among_rows, rule_of_repeats
from wauc_fast.decision.splits import Layout, given_layout
from wauc_fast.estimators.deciding import DecidesByCost
from wauc_fast.estimators.labels import as_labels, binary_classes

# Searches that version 0.1 pickled name this function here.
from wauc_fast.estimators.scoring import _cost_of_scores as _cost_of_scores
from wauc_fast.tabular.screening import PYTHON_REMEDIES, screen

#: The rows to train on, and those to score.
Split = tuple[np.ndarray, np.ndarray]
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


def _searches_by_group(model: Any) -> bool:
    """Whether it is a search whose own splitter, such as `GroupKFold`, needs the groups."""
    if not (hasattr(model, "param_grid") or hasattr(model, "param_distributions")):
        return False
    return bool(get_routing_for_object(getattr(model, "cv", None)).consumes("split", ["groups"]))


def _rows_of(values: Any, rows: np.ndarray) -> TableLike:
    return values.tocsr()[rows] if issparse(values) else safe_indexing(values, rows)


def _settled(fitted: Any) -> BaseEstimator:
    """An unfitted copy in which every search is replaced by what it chose.

    Folds that searched on their own could choose differently, and their scores would then be on
    different scales from one another and from the final model's.
    """
    settled = clone(fitted)
    if settled is fitted:  # a frozen model is never trained again
        return fitted
    if hasattr(fitted, "best_estimator_"):
        return _settled(fitted.best_estimator_)
    if isinstance(fitted, Pipeline):
        name, last = fitted.steps[-1]
        settled.steps[-1] = name, _settled(last)
    for tried, chosen in ("Cs", "C_"), ("alphas", "alpha_"):  # of the models that tune themselves
        if hasattr(fitted, tried) and hasattr(fitted, chosen):
            settled.set_params(**{tried: np.ravel(getattr(fitted, chosen))[:1].tolist()})
    return settled


def _screened(X: Any, given: Layout) -> Layout:
    """The estimator chooses its own columns, so an id can only be pointed out."""
    if not isinstance(X, pd.DataFrame):
        return given.joined(copy_sets(X, given.positive))
    found = screen(X, given)
    for k in found.ids:
        warnings.warn(
            f"Column {X.columns[k]!r} is an id. Make sure that the estimator leaves it out.",
            stacklevel=3,
        )
    for text in replace(found, ids=[]).warnings(X, *PYTHON_REMEDIES):
        warnings.warn(text, stacklevel=3)
    return found.layout


class CostThresholdClassifier(MetaEstimatorMixin, DecidesByCost):
    """Gives any classifier a `predict` for every cost and prior.

    The rule is fitted on out-of-fold scores, and `estimator_` on all the rows. A search is run
    once, and the folds use what it chose. Copies of a row stay on one side of every split.

    Args:
        estimator: A classifier with `decision_function` or `predict_proba`.
        costs: The distribution of costs. It may be left out if `fit` gets each row's own prices.
        cv: A number of folds, or a splitter. If that has a single split, its model is kept, so
            that the thresholds are its own. With "prefit", a copy of the fitted estimator is used
            as it is, and `fit` must get rows that it has not seen.
        pos_label: The class whose miss costs `cost_fn`. It is needed unless the labels are 0/1,
            -1/+1, bool, or yes/no.
        recall: A recall to promise, as in `CostSpaceClassifier`. Under "prefit" a promise is made
            on all the rows.
        false_positive_rate: A false-positive rate to promise instead.
        precision: A precision to promise instead.
        confidence: The share of all samples in which the promise must hold.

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
        self.estimator = estimator
        self.costs = costs
        self.cv = cv
        self.pos_label = pos_label
        self.recall = recall
        self.false_positive_rate = false_positive_rate
        self.precision = precision
        self.confidence = confidence

    def fit(
        self,
        X: TableLike,
        y: ArrayLike,
        sample_weight: ArrayLike | None = None,
        *,
        groups: ArrayLike | None = None,
        time: ArrayLike | None = None,
        cost_fn: ArrayLike | None = None,
        cost_fp: ArrayLike | None = None,
        **params: Any,
    ) -> Self:
        """Fit the estimator and its rule, and make any promise.

        Args:
            X: The rows, in any form that the estimator takes.
            y: The labels, (rows,).
            sample_weight: Each row's weight, for the estimator, the rule and a promise.
            groups: Each row's customer, patient or the like, whose rows stay on one side of every
                split. A splitter gets them too.
            time: Each row's date, or a number. Rows are then judged, and a promise is made, only
                by models that trained on earlier ones. It needs `cv` to be a number.
            cost_fn: Each row's own price of a miss. The cut-offs then weigh each row by the sum of
                its two prices. The estimator and `predict_proba` are as they would be without.
            cost_fp: Each row's own price of a false alarm.
            **params: For the estimator's `fit`.
        """
        for name, value in params.items():
            if name.rpartition("__")[2] in OFFSETS and value is not None:
                raise ValueError(
                    f"{name} adds to each row's score, but predictions would leave it out. Make it "
                    "a column of X, or fit a DecisionRule on the whole scores."
                )
        by_row = {"groups": groups, "time": time, "cost_fn": cost_fn, "cost_fp": cost_fp}
        warn_of_unaligned(X=X, y=y, sample_weight=sample_weight, **by_row)
        y = as_labels(y)
        promise = read_promise(self)
        self.__dict__.pop("rule_", None)  # a failed refit must not leave half of each model
        X, _ = indexable(X, y)
        self.classes_, positive = binary_classes(y, self.pos_label)
        weights = as_weights(1.0 if sample_weight is None else sample_weight, len(y))
        prices = row_prices(cost_fn, cost_fp, len(y))
        self._read_costs(prices, weights)
        prefit = isinstance(self.cv, str) and self.cv == "prefit"
        if time is not None and not (prefit or self._splits_itself()):
            raise ValueError("time makes its own splits, so cv must be a number.")
        if isinstance(self.cv, TimeSeriesSplit):
            time = np.arange(len(y))
        layout = _screened(X, given_layout(positive, groups, time))
        if groups is not None:
            params["groups"] = groups
        if prefit:
            held = np.ones(len(y), bool)
            rows = np.arange(len(y))
            raw = self._adopt(X, positive, weights)
        else:
            if promise and get_tags(self).input_tags.pairwise:
                raise ValueError("A promise around a precomputed kernel needs cv='prefit'.")
            trained, held = held_for(promise, layout, weights, np.random.default_rng(0))
            given = params if sample_weight is None else params | {"sample_weight": weights}
            for_fit, for_split = self._routed(given)
            splits = self._splits(X, y, layout, trained, for_split)
            rows, raw = self._cross_validate(X, y, splits, trained, for_fit)
        finite = raw[np.isfinite(raw)]
        self.limits_ = finite.min(initial=0) - 1, finite.max(initial=0) + 1
        logits = self._finite(raw)
        self.guarantee_ = None
        if promise:
            seen = logits if prefit else self._logits(_rows_of(X, np.flatnonzero(held)))
            self.guarantee_ = self._make_promise(promise, layout.of(held), seen, weights[held])
        repeats = np.bincount(rows)[rows], layout.units[rows]
        self.rule_ = rule_of_repeats(positive[rows], logits, weights[rows], *repeats)
        if prices is not None:
            stake = prices.cost_fn + prices.cost_fp
            stakes = (weights * stake / stake.mean())[rows]
            by_stake = rule_of_repeats(positive[rows], logits, stakes, *repeats)
            self.rule_ = among_rows(by_stake, self.rule_)
        self.rule_.promised_ = promise is not None
        for name in "n_features_in_", "feature_names_in_":
            if hasattr(self.estimator_, name):
                setattr(self, name, getattr(self.estimator_, name))
        return self

    def _adopt(self, X: Any, positive: np.ndarray, weights: Floats) -> Floats:
        """Keep a copy of the fitted estimator, which its owner may train again, and score `X`."""
        check_is_fitted(self.estimator)
        if list(getattr(self.estimator, "classes_", self.classes_)) != list(self.classes_):
            raise ValueError(f"The estimator's classes are not those of y, {self.classes_}.")
        self.estimator_ = deepcopy(self.estimator)
        raw = _raw_logits(self.estimator_, X)
        checked = labelled_scores(positive, self._order * raw.clip(-1e300, 1e300), weights, None)
        if (area := auc_if_reversed(*checked)) is not None:
            raise ValueError(
                f"The estimator ranks the positives lowest, with an AUC of {area:.2f}. Check that "
                "it was trained on labels that mean the same as these."
            )
        return raw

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
        for_split = {"groups": params.get("groups")}
        if _searches_by_group(self.estimator):
            return params, for_split
        return {k: v for k, v in params.items() if k != "groups"}, for_split

    def _splits_itself(self) -> bool:
        return self.cv is None or isinstance(self.cv, Integral)

    def _splits(
        self, X: Any, y: np.ndarray, layout: Layout, trained: np.ndarray, for_split: dict[str, Any]
    ) -> list[Split]:
        """Of the `trained` rows."""
        splitter = check_cv(self.cv, y, classifier=True)
        if self._splits_itself():
            rows = np.flatnonzero(trained)
            folds = layout.of(rows).folds(splitter.get_n_splits(), np.random.default_rng(0))
            splits = [(rows[own], rows[folds.fold == k]) for k, own in enumerate(folds.trained)]
            if np.intersect1d(*splits[0]).size:
                raise ValueError("One class has a single row, so none can be held out.")
            return splits
        splits = []
        for sides in splitter.split(X, y, **for_split):
            train, test = (np.arange(len(y))[side][trained[side]] for side in sides)
            unseen = layout.unseen_by(train, test)
            if layout.grouped and 2 * len(unseen) < len(train):
                raise ValueError(
                    "cv puts rows of one group on both sides of a split, so the cut-offs would be "
                    "far too confident. Give cv a number, with time= if the order matters; or a "
                    "splitter such as StratifiedGroupKFold."
                )
            if len(test):
                splits.append((unseen, test))
        return splits

    def _cross_validate(
        self,
        X: Any,
        y: np.ndarray,
        splits: list[Split],
        trained: np.ndarray,
        for_fit: dict[str, Any],
    ) -> tuple[np.ndarray, Floats]:
        """Fit `estimator_`. Return the rows that were held out, and their scores."""
        pairwise = get_tags(self).input_tags.pairwise

        def part(rows: np.ndarray, columns: np.ndarray) -> TableLike:
            """The columns of a precomputed kernel are rows too."""
            own = _rows_of(X, rows)
            return safe_indexing(own, columns, axis=1) if pairwise else own

        def fitted(model: Any, rows: np.ndarray, params: dict[str, Any]) -> BaseEstimator:
            if len(np.unique(y[rows])) < 2:
                raise ValueError(
                    "One fold trains on only one class. Give cv a number, or use more rows."
                )
            own = {
                name: _rows_of(value, rows) if _has_rows(value, len(y)) else value
                for name, value in params.items()
            }
            return clone(model).fit(part(rows, rows), y[rows], **own)

        if len(splits) == 1 and not (pairwise or self._splits_itself()):
            ((train, test),) = splits
            self.estimator_ = fitted(self.estimator, train, for_fit)
            return test, _raw_logits(self.estimator_, part(test, train))
        if trained.all():
            self.estimator_ = clone(self.estimator).fit(X, y, **for_fit)
        else:
            self.estimator_ = fitted(self.estimator, np.flatnonzero(trained), for_fit)
        settled = _settled(self.estimator_)
        if hasattr(self.estimator_, "best_estimator_"):  # the groups were for the search's folds
            for_fit = {name: value for name, value in for_fit.items() if name != "groups"}
        raw = [_raw_logits(fitted(settled, a, for_fit), part(b, a)) for a, b in splits]
        return np.concatenate([test for _, test in splits]), np.concatenate(raw)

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

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        inner = get_tags(self.estimator).input_tags
        tags.input_tags.sparse = inner.sparse
        tags.input_tags.allow_nan = inner.allow_nan
        tags.input_tags.pairwise = inner.pairwise
        return tags


def _has_rows(value: Any, rows: int) -> bool:
    return (
        len(value) == rows
        if isinstance(value, list)
        else getattr(value, "shape", ())[:1] == (rows,)
    )
