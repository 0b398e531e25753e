"""A scorer with which scikit-learn's searches choose among classifiers by cost."""

from typing import Any, Self

import numpy as np
from sklearn.metrics import make_scorer
from sklearn.pipeline import Pipeline
from sklearn.utils.metadata_routing import MetadataRequest

from wauc_fast.costs import CostsLike, as_costs, costs_or_law
from wauc_fast.costs.laws import faithful_copy, is_distribution
from wauc_fast.decision.comparison import compare
from wauc_fast.estimators.deciding import DecidesByCost
from wauc_fast.estimators.labels import as_labels, binary_classes


def _cost_of_scores(
    y_true: Any,
    y_score: Any,
    *,
    costs: Any,
    prior: float | None = None,
    pos_label: object = None,
    sample_weight: Any = None,
) -> float:
    """Cross-fitted: each row is decided by cut-offs that were chosen without it."""
    _, positive = binary_classes(as_labels(y_true), pos_label)
    scores = {"model": np.asarray(y_score)}
    found = compare(positive, scores, costs, prior=prior, sample_weight=sample_weight, resamples=20)
    return found.models["model"].cost


def _own_classifier(model: Any) -> tuple[DecidesByCost | None, list[Any]]:
    """A classifier of ours inside any pipelines and searches, and the steps that lead to it."""
    if hasattr(model, "best_estimator_"):
        return _own_classifier(model.best_estimator_)
    if isinstance(model, Pipeline):
        own, steps = _own_classifier(model[-1])
        # A sampler changes the rows of training, and has no part in predictions.
        return own, [step for _, step in model.steps[:-1] if hasattr(step, "transform")] + steps
    return (model if isinstance(model, DecidesByCost) else None), []


def _own_positive_class(model: Any) -> object:
    """That of the classifier itself, inside any pipelines, searches and other wrappers."""
    if (named := getattr(model, "pos_label", None)) is not None:
        return named
    if hasattr(model, "steps"):
        return _own_positive_class(model.steps[-1][1])
    inner = (getattr(model, name, None) for name in ("best_estimator_", "estimator"))
    return next((_own_positive_class(each) for each in inner if each is not None), None)


class CostScorer:
    def __init__(self, costs: Any, prior: float | None, pos_label: object) -> None:
        self.costs = costs
        self.prior = prior
        self.pos_label = pos_label
        self._routing = self._scorer(pos_label)

    def _scorer(self, pos_label: object) -> Any:
        return make_scorer(
            _cost_of_scores,
            response_method=("decision_function", "predict_proba"),
            greater_is_better=False,
            costs=faithful_copy(self.costs) if is_distribution(self.costs) else self.costs,
            prior=self.prior,
            pos_label=pos_label,
        )

    def __call__(self, estimator: Any, X: Any, y_true: Any, sample_weight: Any = None) -> float:
        positive = _own_positive_class(estimator) if self.pos_label is None else self.pos_label
        own, steps = _own_classifier(estimator)
        if own is not None and positive in (None, own.labels_[1]):
            for step in steps:
                X = step.transform(X)
            costs = faithful_copy(self.costs) if is_distribution(self.costs) else self.costs
            return -own._expected_cost(X, y_true, as_costs(costs), self.prior, sample_weight)
        return self._scorer(positive)(estimator, X, y_true, sample_weight=sample_weight)

    def _accept_sample_weight(self) -> bool:
        """scikit-learn asks this of each scorer in a dict."""
        return True

    def set_score_request(self, **requests: Any) -> Self:
        self._routing.set_score_request(**requests)
        return self

    def get_metadata_routing(self) -> MetadataRequest:
        return self._routing.get_metadata_routing()

    def __repr__(self) -> str:
        return f"cost_scorer({self.costs!r}, prior={self.prior}, pos_label={self.pos_label!r})"


def cost_scorer(
    costs: CostsLike, *, prior: float | None = None, pos_label: object = None
) -> CostScorer:
    """Minus the expected cost, for `scoring=`. No row is decided by a cut-off chosen on it.

    Our classifiers are scored at their own cut-offs. Any other has none for these costs, so its
    cost is cross-fitted within the scored rows, as in `compare`.

    Args:
        costs: The distribution of costs.
        prior: The positive rate in use, if it is not that of the scored rows.
        pos_label: The positive class. By default it is the scored model's own.

    >>> from sklearn.linear_model import LogisticRegression
    >>> from sklearn.model_selection import cross_val_score
    >>> X = np.random.default_rng(0).normal(size=(200, 2))
    >>> y = X[:, 0] > 1
    >>> scorer = cost_scorer(Costs.from_ratios(10))
    >>> cost = -cross_val_score(LogisticRegression(), X, y, scoring=scorer).mean()
    >>> bool(cost < (~y).mean() / 2)  # under half of what flagging everybody costs
    True
    """
    costs_or_law(costs)  # a search would turn the error into NaN scores
    return CostScorer(costs, prior, pos_label)
