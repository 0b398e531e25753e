"""One fitted object that gives the cheapest action for any cost matrix and any priors."""

import json
from pathlib import Path
from typing import Any, Self

import numpy as np

from wauc_fast.common.arguments import as_positive_number, as_rate, warn_of_unaligned
from wauc_fast.common.arrays import Array, ArrayLike, Floats, returned
from wauc_fast.common.atomic import FilePath, atomic_write
from wauc_fast.common.classes import (
    all_finite,
    as_class_prior,
    as_class_table,
    as_classes,
    as_numbers,
    first_improper_row,
)
from wauc_fast.costs.matrices import (
    Matrices,
    cheapest_actions,
    only_matrix,
    read_matrices,
    require_matrix_for,
)
from wauc_fast.decision.class_drift import MOST_CLASSES, ClassPriors, confusion_of, estimated_priors
from wauc_fast.decision.rule import _checksum as checksum
from wauc_fast.decision.scaling import Scaling, chances, fit_scaling

FORMAT = 1
#: Logits are reversed if their tie to the classes is this many standard errors below zero.
SURELY_REVERSED = 4.0
#: A row of logits may sum to 1 by chance, but this many different rows do not.
NO_COINCIDENCE = 5
TAKE_LOGS = " For probabilities p, pass np.log(p.clip(1e-6))."


class MulticlassRule:
    """Turns a model's logits for several classes into probabilities, and into the cheapest action.

    The probabilities are `softmax(logits / temperature_ + biases_)`. Fit it on logits that the
    model did not train on. Tensors in give tensors out, but the work is done on the host.

    Attributes:
        temperature_: One number, above 1 if the model is too sure of itself.
        biases_: (classes,).
        prior_: (classes,). The shares of the fitted rows, which `prior=None` stands for. They are
            the mean probabilities, so a class that had no rows still has a small share.
        confusion_: (classes, classes), for `estimate_prior`. Row k is the sum of the probabilities,
            at even shares, over the fitted rows of class k. None beyond 2,000 classes.

    >>> logits = [[2, 0, 0], [0, 2, 0], [0, 0, 2], [2, 1, 0], [2, 1, 0]]
    >>> rule = MulticlassRule().fit([0, 1, 2, 0, 1], logits)
    >>> matrix = [[0, 1, 1, 0.3], [1, 0, 1, 0.3], [9, 9, 0, 0.3]]  # the last action is a review
    >>> rule.predict([[6, 0, 0], [1, 1, 1]], matrix).tolist()
    [0, 3]
    """

    temperature_: float
    biases_: Floats
    prior_: Floats
    confusion_: Floats | None

    def fit(self, y_true: ArrayLike, logits: ArrayLike) -> Self:
        """Calibrate. A class may have few rows, or none.

        Args:
            y_true: (rows,) classes, numbered from 0 in the order of the logits' columns.
            logits: (rows, classes) logits or log-probabilities.
        """
        warn_of_unaligned(y_true=y_true, logits=logits)
        z = logits_to_fit(logits, "logits")
        y = as_classes(y_true, *z.shape)
        if (y == y[0]).all():
            raise ValueError(f"Only one class is present: every row is of class {y[0]}.")
        _refuse_reversed(y, z)
        scaling = fit_scaling(y, z)
        self.temperature_, self.biases_, self.prior_ = scaling
        self.confusion_ = confusion_of(y, z, scaling) if z.shape[1] <= MOST_CLASSES else None
        return self

    def probability(self, logits: ArrayLike, *, prior: ArrayLike | None = None) -> Array:
        """(rows, classes): the calibrated chance of each class.

        Args:
            logits: (rows, classes).
            prior: (classes,) shares that sum to 1, if they are not those of the fitted rows.
        """
        scaling = scaling_of(self, prior)
        return returned(scaling.probabilities(self._logits(logits)), logits)

    def predict(
        self, logits: ArrayLike, matrix: ArrayLike | Matrices, *, prior: ArrayLike | None = None
    ) -> Array:
        """(rows,): the column of each row's cheapest action, and the first where several tie.

        Args:
            logits: (rows, classes).
            matrix: (classes, actions), or (rows, classes, actions) to give each row its own.
            prior: (classes,) shares that sum to 1, if they are not those of the fitted rows.
        """
        scaling = scaling_of(self, prior)
        z = self._logits(logits)
        prices = read_matrices(only_matrix(matrix), "matrix", "rows")
        require_matrix_for(prices.shape, *z.shape)
        actions = np.empty(len(z), np.int64)
        for rows, block in chances(z, scaling.temperature, scaling.biases):
            actions[rows] = cheapest_actions(block, prices if prices.ndim == 2 else prices[rows])
        return returned(actions, logits)

    def estimate_prior(self, logits: ArrayLike, *, level: float = 0.95) -> ClassPriors:
        """The classes' shares among unlabelled rows, as `.prior` and `.interval`.

        It assumes that only the shares have changed, and not what each class looks like.

        Args:
            logits: (rows, classes), of the new rows.
            level: How often each class's interval should hold its share.
        """
        scaling = scaling_of(self)
        z = self._logits(logits)
        if not len(z):
            raise ValueError("logits is empty.")
        if self.confusion_ is None:
            raise ValueError(
                f"Priors can be estimated for at most {MOST_CLASSES:,} classes. Count a labelled "
                "sample, or join classes."
            )
        return estimated_priors(z, scaling, self.confusion_, as_rate(level, "level"))

    def save(self, path: FilePath) -> None:
        """Write the rule as JSON, to the last bit.

        Args:
            path: The file. One that is there is replaced whole, or not at all.
        """
        scaling = scaling_of(self)
        saved = {
            "wauc_multiclass_rule": FORMAT,
            "temperature": scaling.temperature,
            "biases": scaling.biases.tolist(),
            "prior": scaling.prior.tolist(),
            "confusion": None if self.confusion_ is None else self.confusion_.tolist(),
        }
        with atomic_write(path) as stream:
            stream.write(json.dumps(saved | {"sha256": checksum(saved)}).encode())

    @classmethod
    def load(cls, path: FilePath) -> Self:
        """Read what `save` wrote. A file that has changed since is refused.

        Args:
            path: The file.
        """
        try:
            return cls._from_saved(json.loads(Path(path).read_bytes()))
        except (ValueError, TypeError, KeyError, OverflowError, RecursionError) as error:
            reason = f"it lacks {error}" if isinstance(error, KeyError) else str(error).rstrip(".")
            raise ValueError(f"Cannot load {path} as a MulticlassRule: {reason}.") from None

    @classmethod
    def _from_saved(cls, saved: dict[str, Any]) -> Self:
        if "wauc_decision_rule" in saved:
            raise ValueError("it holds a DecisionRule. Use DecisionRule.load")
        if (version := saved["wauc_multiclass_rule"]) > FORMAT:
            raise ValueError(
                f"it has format {version}, and this release reads {FORMAT}. Upgrade wauc"
            )
        if saved.pop("sha256") != checksum(saved):
            raise ValueError("its checksum is wrong, so it has been changed since it was saved")
        rule = cls()
        rule.temperature_ = as_positive_number(saved["temperature"], "temperature")
        rule.biases_ = all_finite(as_numbers(saved["biases"], "biases"), "biases")
        rule.prior_ = as_numbers(saved["prior"], "prior")
        if rule.biases_.ndim != 1 or rule.biases_.shape != rule.prior_.shape:
            raise ValueError("it needs one bias and one prior for each class")
        if not as_class_prior(rule.prior_, len(rule.biases_)).all():
            raise ValueError("a class has a prior of 0")
        rule.confusion_ = None
        if saved["confusion"] is not None:
            rule.confusion_ = all_finite(as_numbers(saved["confusion"], "confusion"), "confusion")
            if rule.confusion_.shape != (len(rule.biases_),) * 2:
                raise ValueError("its confusion needs a row and a column for each class")
        return rule

    def _logits(self, logits: ArrayLike) -> np.ndarray:
        z = as_class_table(logits, "logits", len(self.biases_))
        if _are_probabilities(z) and len(np.unique(z[:1000], axis=0)) >= NO_COINCIDENCE:
            raise ValueError(f"logits holds probabilities: each row sums to 1.{TAKE_LOGS}")
        return z


def scaling_of(rule: MulticlassRule, prior: ArrayLike | None = None) -> Scaling:
    """The rule's numbers, moved to `prior` if one is given."""
    if not hasattr(rule, "biases_"):
        raise ValueError("This MulticlassRule is not fitted. Call fit(y_true, logits) first.")
    scaling = Scaling(rule.temperature_, rule.biases_, rule.prior_)
    if prior is None:
        return scaling
    shares = as_class_prior(prior, len(rule.biases_))
    return Scaling(scaling.temperature, scaling.biases_at(shares), shares)


def logits_to_fit(logits: Any, name: str, classes: int | None = None) -> np.ndarray:
    """A temperature cannot turn probabilities into logits, so they are refused."""
    z = all_finite(as_class_table(logits, name, classes), name, TAKE_LOGS)
    if _are_probabilities(z):
        raise ValueError(f"{name} holds probabilities: each row sums to 1.{TAKE_LOGS}")
    return z


def _are_probabilities(z: np.ndarray) -> bool:
    """Votes of 0 and 1 are not counted, since they serve as logits."""
    return first_improper_row(z) is None and not np.isin(z, (0, 1)).all()


def _refuse_reversed(y: np.ndarray, z: np.ndarray) -> None:
    """By the score test at an infinite temperature, where the rule would ignore the logits."""
    shares = np.bincount(y, minlength=z.shape[1]) / len(y)
    means = z.mean(axis=0, dtype=np.float64)
    lead = z[np.arange(len(y)), y] - means[y] - (np.einsum("rk,k->r", z, shares) - means @ shares)
    if lead.sum() < -SURELY_REVERSED * np.linalg.norm(lead):
        raise ValueError(
            "A class's logit is lower in its own rows than in the others. Check that y_true "
            "numbers the logits' columns in their order, and negate distances or losses."
        )
