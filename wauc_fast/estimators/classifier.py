"""A classifier for tables, trained for a distribution of costs."""

from typing import Any, Self

import numpy as np
import pandas as pd
from sklearn.utils.validation import check_array, check_is_fitted, validate_data

from wauc_fast.arrays import Floats
from wauc_fast.estimators import saving
from wauc_fast.estimators.deciding import DecidesByCost
from wauc_fast.estimators.encoding import Column, encode, fit_columns, offsets
from wauc_fast.estimators.labels import as_labels, binary_classes
from wauc_fast.estimators.scorers import Blend, Scorecard
from wauc_fast.files import FilePath
from wauc_fast.inputs import as_choice, as_weights, refuse_one_class
from wauc_fast.settings import Penalized

#: With this many rows, `progress=None` shows a bar.
MANY_ROWS = 100_000
# Rows are encoded, and then scored, in blocks that keep the memory flat.
ENCODED_CELLS, SCORED_ROWS = 2**22, 2048


class CostSpaceClassifier(DecidesByCost):
    """Takes numbers, categories and missing values, and decides for any cost and any prior.

    `model` is "linear", a scorecard with `coef_`; "network"; or "auto", which blends those two and
    boosted trees by their out-of-fold cost, as `blend_` shows. `loss` is "cost_space", or the
    paper's "wauc" with the inner problem `inner`. `device` is where torch trains; predictions need
    only NumPy. `progress=None` shows a bar from 100,000 rows.
    """

    columns_: list[Column]
    _blend: Blend

    def __init__(
        self,
        costs: Any,
        *,
        model: str = "auto",
        loss: str = "cost_space",
        inner: Any = None,
        device: Any = "cpu",
        pos_label: object = None,
        progress: bool | None = None,
        random_state: Any = None,
    ) -> None:
        self.costs, self.model, self.loss, self.inner = costs, model, loss, inner
        self.device, self.pos_label = device, pos_label
        self.progress, self.random_state = progress, random_state

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Only the ratios between weights matter."""
        from tqdm.auto import tqdm

        from wauc_fast.common.devices import as_device
        from wauc_fast.estimators.blending import fit_blend, member_names, total_steps
        from wauc_fast.estimators.task import TRAINED_ROWS, Task, thinned

        as_choice(self.model, "model", ("auto", "linear", "network"))
        if (
            as_choice(self.loss, "loss", ("cost_space", "wauc")) != "wauc"
            and self.inner is not None
        ):
            raise ValueError("inner is an inner problem of the paper's loss. It needs loss='wauc'.")
        device, y, seed = as_device(self.device), as_labels(y), self.random_state
        rng = np.random.default_rng(seed.randint(2**31) if hasattr(seed, "randint") else seed)
        self.__dict__.pop("rule_", None)  # a failed refit must not leave half of each model
        table, costs = self._table(X, reset=True), self._read_costs()
        if len(table) != len(y):
            raise ValueError(
                f"X and y have inconsistent numbers of samples: {len(table)}, {len(y)}."
            )
        self.classes_, positive = binary_classes(y, self.pos_label)
        weights = as_weights(1.0 if sample_weight is None else sample_weight, len(y))
        rows = np.flatnonzero(weights)
        if positive[rows].all() or not positive[rows].any():
            refuse_one_class(bool(positive[rows].any()))
        rows, weights = thinned(rows, positive, weights / weights[rows].mean(), TRAINED_ROWS, rng)
        self.columns_ = fit_columns(table, rows)
        matrix = encode(self.columns_, table, rows, np.float32)
        if not matrix.size:
            raise ValueError("No column is of use: each holds text that is different in every row.")

        shown = len(y) >= MANY_ROWS if self.progress is None else self.progress
        with tqdm(desc="Training", unit=" steps", disable=not shown, leave=False) as bar:
            inner = Penalized() if self.inner is None else self.inner
            task = Task(
                matrix, positive[rows], weights, costs, self.loss, inner, device, rng, bar.update
            )
            names = member_names(task, self.model)
            bar.reset(total_steps(task, names))
            self._blend, held_out = fit_blend(task, names)
        self.rule_ = task.rule(held_out)
        return self

    @property
    def blend_(self) -> dict[str, float]:
        """Each member's share of the logit."""
        check_is_fitted(self, "rule_")
        return dict(self._blend.shares)

    @property
    def terms_(self) -> list[str]:
        """What each of `coef_` multiplies: a column, "column=level" or "column=(missing)"."""
        check_is_fitted(self, "rule_")
        return [term for column in self.columns_ for term in column.outputs]

    @property
    def coef_(self) -> Floats:
        """The scorecard, in the columns' own units. A missing number counts as their median."""
        return self._scorecard()[None, :-1]

    @property
    def intercept_(self) -> Floats:
        weights = self._scorecard()
        return weights[-1:] - weights[:-1] @ offsets(self.columns_)

    def save(self, path: FilePath) -> None:
        """One file, written atomically, with no pickle in it."""
        check_is_fitted(self, "rule_")
        saving.save(self, path)

    @classmethod
    def load(cls, path: FilePath) -> Self:
        """Loading runs no code from the file. A damaged or newer one raises ValueError."""
        return saving.load(cls, path)

    def _scorecard(self) -> Floats:
        check_is_fitted(self, "rule_")
        member, *others = self._blend.members.values()
        if others or not isinstance(member, Scorecard):
            raise AttributeError("Only model='linear' has coef_ and intercept_.")
        return self._order * member.weights

    def _table(self, X: Any, reset: bool) -> pd.DataFrame:
        if hasattr(X, "columns") and not isinstance(X, pd.DataFrame):  # Polars or Arrow
            X = X.to_pandas()
        if isinstance(X, pd.DataFrame):
            if 0 in X.shape:
                raise ValueError(f"X has shape {X.shape}, but needs a row and a column at least.")
        else:
            mixed = isinstance(X, list | tuple)  # NumPy would turn their numbers into text
            X = check_array(
                X, dtype=object if mixed else None, ensure_all_finite=False, input_name="X"
            )
        validate_data(self, X, reset=reset, skip_check_array=True)
        return pd.DataFrame(X, copy=False)

    def _logits(self, X: Any) -> Floats:
        table = self._table(X, reset=False)
        logits: list[Floats] = []
        step = max(SCORED_ROWS, ENCODED_CELLS // max(len(self.terms_), 1))
        for start in range(0, len(table), step):
            matrix = encode(self.columns_, table, np.arange(start, min(start + step, len(table))))
            blocks = np.split(matrix, range(SCORED_ROWS, len(matrix), SCORED_ROWS))
            logits += map(self._blend.logits, blocks)
        return np.concatenate(logits)

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "rule_")

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = True
        return tags
