"""A classifier for tables, trained for a distribution of costs."""

import math
import warnings
from collections.abc import Iterator
from typing import TYPE_CHECKING, Any, Literal, Self

import numpy as np
import pandas as pd
from scipy.sparse import issparse
from sklearn.utils import Tags
from sklearn.utils.validation import check_array, check_is_fitted, validate_data

from wauc_fast.common import legacy
from wauc_fast.common.arguments import (
    as_choice,
    as_positive_number,
    as_weights,
    refuse_one_class,
    warn_of_unaligned,
)
from wauc_fast.common.arrays import ArrayLike, Floats, TableLike
from wauc_fast.common.atomic import FilePath
from wauc_fast.costs import CostsLike
from wauc_fast.decision.pricing import row_prices
from wauc_fast.decision.promise import held_for, read_promise
from wauc_fast.decision.splits import Layout, given_layout
from wauc_fast.estimators.deciding import DecidesByCost
from wauc_fast.estimators.labels import as_labels, binary_classes
from wauc_fast.losses.problems import INNER_SETTINGS, InnerSettings, own_settings
from wauc_fast.tabular import model_file
from wauc_fast.tabular.encoding import Column, encode, fit_columns, offsets, typical_row
from wauc_fast.tabular.members import Blend, Scorecard
from wauc_fast.tabular.reasons import parts_of
from wauc_fast.tabular.screening import PYTHON_REMEDIES, screen
from wauc_fast.tabular.unlike import warn_of_unlike

if TYPE_CHECKING:
    import torch

#: With this many rows, `progress=None` shows a bar.
MANY_ROWS = 100_000
# Rows are encoded, and then scored, in blocks that keep the memory flat.
ENCODED_CELLS = 2**22
SCORED_ROWS = 2048
DENSE_CELLS = 2**29


class CostSpaceClassifier(DecidesByCost):
    """Takes numbers, categories and missing values, and decides for any cost and any prior.

    It does not learn from ids, and keeps copies of a row on one side of every split.

    Args:
        costs: The distribution of costs. It may be left out if `fit` gets each row's own prices.
        model: "linear", a scorecard with `coef_`; "network"; or "auto", which blends those two and
            boosted trees by their out-of-fold cost, as `blend_` shows.
        loss: "cost_space", or the paper's "wauc".
        inner: For "wauc": the inner problem, if it is not the default of `WAUCLoss`.
        bandwidth: For "wauc": the kernel's width, if it is not the default of `WAUCLoss`.
        device: Where torch trains. Predictions need only NumPy.
        pos_label: The class whose miss costs `cost_fn`. It is needed unless the labels are 0/1,
            -1/+1, bool, or yes/no.
        progress: Whether to show a bar. None shows one from 100,000 rows.
        random_state: A seed or a generator, which makes a fit repeat.
        recall: A recall to promise, as in `guaranteed_threshold`. A promise is made on a quarter
            of the rows or more, which the model then does not train on. See `guarantee_`.
        false_positive_rate: A false-positive rate to promise instead.
        precision: A precision to promise instead.
        confidence: The share of all samples in which the promise must hold.

    >>> X = np.random.default_rng(0).normal(size=(200, 2))
    >>> y = X[:, 0] > 1
    >>> model = CostSpaceClassifier(Costs.from_ratio_range(5, 20), model="linear", random_state=0)
    >>> model.fit(X, y).predict([[-1.0, 0.0], [2.0, 0.0]]).tolist()
    [False, True]
    """

    columns_: list[Column]
    #: For `wauc predict`: the column, or the number, that gave `cost_fn` and `cost_fp` in training.
    price_columns_: dict[str, str] | None = None
    _blend: Blend

    def __init__(
        self,
        costs: CostsLike | None = None,
        *,
        model: Literal["auto", "linear", "network"] = "auto",
        loss: Literal["cost_space", "wauc"] = "cost_space",
        inner: InnerSettings | None = None,
        bandwidth: float | None = None,
        device: "str | torch.device" = "cpu",
        pos_label: object = None,
        progress: bool | None = None,
        random_state: int | np.random.RandomState | np.random.Generator | None = None,
        recall: float | None = None,
        false_positive_rate: float | None = None,
        precision: float | None = None,
        confidence: float = 0.95,
    ) -> None:
        self.costs = costs
        self.model = model
        self.loss = loss
        self.inner = inner
        self.bandwidth = bandwidth
        self.device = device
        self.pos_label = pos_label
        self.progress = progress
        self.random_state = random_state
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
    ) -> Self:
        """Train the model and its rule, and make any promise.

        Args:
            X: A (rows, columns) array or data frame.
            y: The labels, (rows,).
            sample_weight: Each row's weight. Only the ratios between them matter.
            groups: Each row's customer, patient or the like, whose rows stay on one side of every
                split. Without it, a column that evidently names such groups is used.
            time: Each row's date, or a number. Rows are then judged, and a promise is made, only
                by models that trained on earlier ones.
            cost_fn: Each row's own price of a miss. Rows are then weighted by the sum of their two
                prices, raised to the power `stake_power_` that loses least money out of fold. That
                takes three fits.
            cost_fp: Each row's own price of a false alarm.
        """
        from tqdm.auto import tqdm

        from wauc_fast.common.devices import as_device
        from wauc_fast.tabular.blending import fit_blend, member_names, total_steps
        from wauc_fast.tabular.stakes import fit_for_money, powers_for
        from wauc_fast.tabular.task import TRAINED_ROWS, Task, thinned

        as_choice(self.model, "model", ("auto", "linear", "network"))
        paper = self._paper_settings()
        promise = read_promise(self)
        device = as_device(self.device)
        by_row = {"groups": groups, "time": time, "cost_fn": cost_fn, "cost_fp": cost_fp}
        warn_of_unaligned(X=X, y=y, sample_weight=sample_weight, **by_row)
        y = as_labels(y)
        seed = self.random_state
        rng = np.random.default_rng(
            seed.randint(2**31) if isinstance(seed, np.random.RandomState) else seed
        )
        self.__dict__.pop("rule_", None)  # a failed refit must not leave half of each model
        table = self._table(X, reset=True)
        if len(table) != len(y):
            raise ValueError(
                f"X and y have inconsistent numbers of samples: {len(table)}, {len(y)}."
            )
        self.classes_, positive = binary_classes(y, self.pos_label)
        weights = as_weights(1.0 if sample_weight is None else sample_weight, len(y))
        prices = row_prices(cost_fn, cost_fp, len(y))
        costs = self._read_costs(prices, weights)
        layout, ids = _screened(table, positive, groups, time)
        trained, held = held_for(promise, layout, weights, rng)
        rows = np.flatnonzero(weights * trained)
        if positive[rows].all() or not positive[rows].any():
            refuse_one_class(bool(positive[rows].any()))
        rows, scaled = thinned(rows, positive, weights / weights[rows].mean(), TRAINED_ROWS, rng)
        self.columns_ = fit_columns(table, rows, layout.unit)
        for k in ids:
            self.columns_[k] = Column(self.columns_[k].name, levels=[])
        matrix = encode(self.columns_, table, rows, np.float32)
        if not matrix.size:
            raise ValueError(
                "No column is of use: each holds text, and no value has enough rows (10, from 5 "
                "groups) to learn from."
            )

        shown = len(y) >= MANY_ROWS if self.progress is None else self.progress
        with tqdm(desc="Training", unit=" steps", disable=not shown, leave=False) as bar:
            settings = costs, self.loss, paper, device, rng, bar.update
            task = Task(matrix, positive[rows], scaled, *settings, layout.of(rows), self.columns_)
            names = member_names(self.model)
            prices = prices and prices.of(rows)
            bar.reset(total_steps(task, names) * len(powers_for(prices)))
            fitted = fit_for_money(task, prices, lambda each: fit_blend(each, names))
        self._blend, rule, self.stake_power_ = fitted
        self.guarantee_ = None
        self.__dict__.pop("price_columns_", None)
        if promise:
            logits = self._scored(table[held])
            self.guarantee_ = self._make_promise(promise, layout.of(held), logits, weights[held])
        rule.promised_ = promise is not None
        self.rule_ = rule
        self.__dict__.pop("feature_importances_", None)
        if self.model == "linear":
            spread = self._parts(matrix[:: len(matrix) // SCORED_ROWS + 1]).std(axis=0)
            #: One for each column, where `coef_` has one for each term.
            self.feature_importances_ = spread / (spread.sum() or 1)
        return self

    def explain(self, X: TableLike) -> pd.DataFrame:
        """Each column's part of each row's logit. With `baseline_`, a row's parts add up to it.

        The logit is that of `logits`, so a part above zero makes the positive class likelier. Parts
        are measured from a typical row, in which each number is its median and each category its
        commonest level. The columns take their values one at a time, in their order and in reverse,
        and the two steps are averaged.

        Args:
            X: The rows, with the columns of `fit`.
        """
        check_is_fitted(self, "rule_")
        table = self._table(X, reset=False)
        parts = list(map(self._parts, self._encoded(table)))
        names = [column.name for column in self.columns_]
        return pd.DataFrame(np.concatenate(parts), table.index, names)

    @property
    def baseline_(self) -> float:
        """The logit of the typical row of `explain`."""
        check_is_fitted(self, "rule_")
        return float(self._blend.logits(typical_row(self.columns_)[None])[0])

    @property
    def blend_(self) -> dict[str, float]:
        """Each member's share of the logit."""
        check_is_fitted(self, "rule_")
        return dict(self._blend.shares)

    @property
    def terms_(self) -> list[str]:
        """What each of `coef_` multiplies: a column, "column=level" or "column=(missing)".

        In a column of numbers, "column=999" is a code, at which the number counts as its median.
        """
        check_is_fitted(self, "rule_")
        return [term for column in self.columns_ for term in column.outputs]

    @property
    def coef_(self) -> Floats:
        """The scorecard, in the columns' units, within `caps_`. A missing number is its median."""
        return self._scorecard()[None, :-1]

    @property
    def intercept_(self) -> Floats:
        """The scorecard's constant, as (1,)."""
        weights = self._scorecard()
        return weights[-1:] - weights[:-1] @ offsets(self.columns_)

    @property
    def caps_(self) -> dict[str, tuple[float, float]]:
        """For each term that had outliers in training: the scorecard clips it to this range."""
        if (caps := self._only_scorecard().caps) is None:
            return {}
        ends = zip(self.terms_, *(caps + offsets(self.columns_)).tolist(), strict=True)
        return {term: (low, high) for term, low, high in ends if np.isfinite([low, high]).any()}

    def save(self, path: FilePath) -> None:
        """One file, written atomically, with no pickle in it.

        Args:
            path: The file to write.
        """
        check_is_fitted(self, "rule_")
        model_file.save(self, path)

    @classmethod
    def load(cls, path: FilePath) -> Self:
        """Loading runs no code from the file. A damaged or newer one raises ValueError.

        Args:
            path: A file that `save` or `wauc train` wrote.
        """
        model = model_file.load(cls, path)
        model.rule_.promised_ = model.guarantee_ is not None
        return model

    def _paper_settings(self) -> dict[str, Any]:
        """The arguments for `WAUCLoss` that were given, checked before any training."""
        given: dict[str, Any] = {}
        if self.inner is not None:
            given["inner"] = own_settings(self.inner)
        if self.bandwidth is not None:
            given["bandwidth"] = as_positive_number(self.bandwidth, "bandwidth")
        if as_choice(self.loss, "loss", ("cost_space", "wauc")) != "wauc" and given:
            name = next(iter(given))
            raise ValueError(f"{name} is a setting of the paper's loss. It needs loss='wauc'.")
        return given

    def _scorecard(self) -> Floats:
        return self._only_scorecard().weights * self._order

    def _only_scorecard(self) -> Scorecard:
        check_is_fitted(self, "rule_")
        member, *others = self._blend.members.values()
        if others or not isinstance(member, Scorecard):
            raise AttributeError("Only model='linear' has coef_ and intercept_.")
        return member

    def _table(self, X: Any, reset: bool) -> pd.DataFrame:
        if hasattr(X, "columns") and not isinstance(X, pd.DataFrame):  # Polars or Arrow
            X = X.to_pandas()
        if issparse(X):
            if math.prod(X.shape) > DENSE_CELLS:
                raise ValueError(
                    f"X is sparse with shape {X.shape}, but the models are dense, and hold "
                    f"{DENSE_CELLS:,} cells at most. Select columns first, or use "
                    "CostThresholdClassifier around a sparse model."
                )
            X = X.toarray()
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
        logits = self._scored(table)
        warn_of_unlike(self.columns_, table)
        return logits

    def _scored(self, table: pd.DataFrame) -> Floats:
        return np.concatenate(list(map(self._blend.logits, self._encoded(table))))

    def _encoded(self, table: pd.DataFrame) -> Iterator[Floats]:
        terms = sum(len(column.outputs) for column in self.columns_)
        step = max(SCORED_ROWS, ENCODED_CELLS // max(terms, 1))
        for start in range(0, len(table), step):
            matrix = encode(self.columns_, table, np.arange(start, min(start + step, len(table))))
            yield from np.split(matrix, range(SCORED_ROWS, len(matrix), SCORED_ROWS))

    def _parts(self, matrix: Floats) -> Floats:
        edges = np.cumsum([0, *(len(column.outputs) for column in self.columns_)])
        return parts_of(self._blend, matrix, typical_row(self.columns_), edges)

    def __setstate__(self, state: dict[str, Any]) -> None:
        state = legacy.classifier_state(state)
        # A rule from before version 0.3 lacks `promised_`, and `WAUCLoss` had other defaults then.
        if state["loss"] == "wauc" and "rule_" in state and "promised_" not in vars(state["rule_"]):
            state["inner"] = state["inner"] or INNER_SETTINGS["penalized"]()
            state["bandwidth"] = state["bandwidth"] or 0.2
        super().__setstate__(state)

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "rule_")

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = tags.input_tags.sparse = True
        return tags


def _screened(
    table: pd.DataFrame, positive: np.ndarray, groups: Any, time: Any
) -> tuple[Layout, list[int]]:
    """What the splits must respect, and the positions of the columns that are ids."""
    if isinstance(groups, Layout):  # `wauc train` has screened its whole file already
        return groups, []
    found = screen(table, given_layout(positive, groups, time))
    for text in found.warnings(table, *PYTHON_REMEDIES):
        warnings.warn(text, stacklevel=3)
    return found.layout, found.ids
