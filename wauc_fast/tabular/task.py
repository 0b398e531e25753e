"""What the members of a blend share: folds, batches, the loss, and how to judge."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
import torch
from scipy.special import logit

from wauc_fast.common.arrays import Floats
from wauc_fast.costs import Costs, at_most
from wauc_fast.decision.rule import DecisionRule, rule_of_repeats
from wauc_fast.decision.splits import Folds, Layout
from wauc_fast.losses.cost_space import CostSpaceLoss
from wauc_fast.losses.wauc import WAUCLoss
from wauc_fast.tabular.encoding import Column

FOLDS = 5
#: Of each class, at most this many rows train the models, and this many choose their settings.
TRAINED_ROWS = 250_000
JUDGED_ROWS = 20_000
#: A step of `WAUCLoss` grows with its costs, so a larger sample gives way to this many quantiles.
WAUC_COSTS = 50


def thinned(
    rows: np.ndarray, positive: np.ndarray, weights: Floats, most: int, rng: np.random.Generator
) -> tuple[np.ndarray, Floats]:
    """At most `most` rows of each class, with weights that make up for the rest."""
    sides = [rows[positive[rows] == side] for side in (False, True)]
    kept = [rng.permutation(side)[:most] if len(side) > most else side for side in sides]
    scale = [weights[a].sum() / weights[b].sum() for a, b in zip(sides, kept, strict=True)]
    chosen = np.sort(np.concatenate(kept))
    return chosen, weights[chosen] * np.where(positive[chosen], scale[1], scale[0])


@dataclass(frozen=True)
class Task:
    """One model is trained for each fold, on the other folds, and all of them at once."""

    X: np.ndarray
    positive: np.ndarray
    weights: Floats
    costs: Costs
    loss: str
    #: The options of `WAUCLoss`, if that is the loss.
    paper_settings: dict[str, Any]
    device: torch.device
    rng: np.random.Generator
    #: Told of each step of training, or of a number of them.
    tick: Callable[..., object]
    #: The groups, copies and times that the folds respect. None if there are none.
    layout: Layout | None = None
    #: What `X` encodes.
    columns: Sequence[Column] = ()

    @cached_property
    def prior(self) -> float:
        return float(self.weights[self.positive].sum() / self.weights.sum())

    @cached_property
    def rarer(self) -> int:
        return int(min(self.positive.sum(), (~self.positive).sum()))

    @property
    def people(self) -> np.ndarray | None:
        """Each row's group or set of copies. A model stores nothing that few of them share."""
        return None if self.layout is None else self.layout.unit

    @cached_property
    def _split(self) -> Folds:
        return (self.layout or Layout(self.positive)).folds(FOLDS, self.rng)

    @property
    def folds(self) -> int:
        return len(self._split.trained)

    @property
    def fold(self) -> np.ndarray:
        """The fold that judges each row, or -1 for none."""
        return self._split.fold

    def draw(self) -> None:
        """Draw the folds and the judged rows now, before training can shift the generator."""
        vars(self).update(_split=self._split, judged=self.judged)

    def with_inputs(self, X: np.ndarray) -> "Task":
        """The same folds and the same judged rows."""
        other = replace(self, X=X)
        vars(other).update(_split=self._split, judged=self.judged)
        return other

    def training_rows(self, fold: int) -> np.ndarray:
        return self._split.trained[fold]

    def thinned(self, rows: np.ndarray) -> tuple[np.ndarray, Floats]:
        return thinned(rows, self.positive, self.weights, JUDGED_ROWS, self.rng)

    @cached_property
    def judged(self) -> tuple[np.ndarray, Floats]:
        return self.thinned(np.flatnonzero(self.fold >= 0))

    def out_of_fold(self, score: Callable[[int, np.ndarray], Floats]) -> Floats:
        """The judged rows' logits, each from the model that did not train on it."""
        rows = self.judged[0]
        logits = np.empty(len(self.judged[0]))
        for fold in range(self.folds):
            held = self.fold[rows] == fold
            logits[held] = score(fold, rows[held])
        return logits

    def rule(self, logits: Floats) -> DecisionRule:
        rows, weights = self.judged
        # A rule is stored, so none of its knots and quantiles may be one row's exact score.
        step = 2.0 ** np.floor(np.log2(np.clip(logits.std() / 100, 1e-12, 0.01)))
        rounded = step * np.round(logits / step)
        unit = None if self.people is None else self.people[rows]
        return rule_of_repeats(self.positive[rows], rounded, weights, unit=unit)

    def row_costs(self, logits: Floats) -> Floats:
        """What each judged row costs. Decisions are smoothed, so few rows can tell models apart."""
        rows, weights = self.judged
        grid = np.linspace(-20, 20, 161)
        needed = -logit(self.costs.values)
        odds = np.interp(logits, *self.rule(logits).curve())
        groups = np.array_split(np.argsort(needed), min(len(needed), 64))
        paid = np.zeros((2, len(grid)))
        for group in groups:
            flagged = (1 + np.tanh(grid - np.median(needed[group].clip(-40, 40)))) / 2
            share = self.costs.weights[group]
            paid += [
                share @ self.costs.cost_fp[group] * flagged,
                share @ self.costs.cost_fn[group] * (1 - flagged),
            ]
        alarm, miss = (np.interp(odds, grid, each) for each in paid)
        return self.by_group(np.where(self.positive[rows], miss, alarm) * weights)

    def by_group(self, values: Floats) -> Floats:
        """The judged rows' values as independent ones: a group's rows vary together."""
        if self.people is None:
            return values
        group = np.unique(self.people[self.judged[0]], return_inverse=True)[1]
        return np.asarray(np.bincount(group, values), float)

    def batches(self, size: int, positives: int) -> Iterator[tuple[torch.Tensor, torch.Tensor]]:
        """Inputs of shape (folds, size, columns), drawn by weight, and their flat target."""
        pools = []
        for fold in range(self.folds):
            rows = self.training_rows(fold)
            for side, count in (True, positives), (False, size - positives):
                pool = rows[self.positive[rows] == side]
                pools.append((pool, np.cumsum(self.weights[pool]), count))
        target = (torch.arange(size, device=self.device) < positives).float().repeat(self.folds)
        while True:
            # One draw from each equal slice of the weight varies less than independent draws.
            drawn = [
                pool[
                    np.searchsorted(
                        mass, (np.arange(n) + self.rng.random(n)) * (mass[-1] / n)
                    ).clip(max=len(pool) - 1)
                ]
                for pool, mass, n in pools
            ]
            yield torch.from_numpy(self.X[np.concatenate(drawn).reshape(self.folds, size)]), target

    def criterion(self, sampling_prior: float, bce_weight: float = 0.2) -> torch.nn.Module:
        if self.loss == "wauc":
            costs = at_most(self.costs, WAUC_COSTS)
            return WAUCLoss(costs, self.prior, distributed=False, **self.paper_settings)
        return CostSpaceLoss(
            self.costs,
            self.prior,
            sampling_prior=sampling_prior,
            bce_weight=bce_weight,
            inner_step_size=0.2,
            distributed=False,
            shift_logits=False,  # the models start calibrated, and must stay so
        )


def trust(row_costs: list[Floats]) -> Floats:
    """A weight for each candidate, by how many standard errors it costs above the cheapest.

    Where the rows cannot tell candidates apart, averaging them beats picking the lucky one.
    """
    excess = np.array(row_costs) - min(row_costs, key=np.sum)
    error = excess.std(axis=1) * np.sqrt(excess.shape[1])
    weights = np.exp(-((excess.sum(axis=1) / np.maximum(error, 1e-300)) ** 2) / 2)
    return weights / weights.sum()
