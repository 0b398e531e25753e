"""The norm balls of the sparse variants: how to project onto each, and how far it reaches."""

from collections.abc import Sequence
from typing import Protocol

import numpy as np
from scipy.optimize import brentq, minimize_scalar

from wauc_fast.common.arguments import as_choice, as_positive_number
from wauc_fast.common.arrays import Floats


class Ball(Protocol):
    def project(self, v: Floats) -> Floats: ...

    def support(self, direction: Floats) -> float:
        """The largest `direction @ w` in the ball, or a little more."""


def _shrunk(v: Floats, by: float) -> Floats:
    return v - v.clip(-by, by)


class GroupBall:
    """The sum of the groups' Euclidean norms is at most `radius`.

    One group of all the features makes the L2 ball, and one for each makes the L1 ball.
    """

    def __init__(self, group_of: np.ndarray, radius: float) -> None:
        self.group_of = group_of
        self.radius = radius

    def _norms(self, v: Floats) -> Floats:
        return np.sqrt(np.bincount(self.group_of, v * v))

    def project(self, v: Floats) -> Floats:
        norms = self._norms(v)
        excess = (np.cumsum(np.sort(norms)[::-1]) - self.radius) / np.arange(1, len(norms) + 1)
        kept = _shrunk(norms, max(excess.max(), 0))
        return v * np.divide(kept, norms, out=np.zeros_like(norms), where=kept > 0)[self.group_of]

    def support(self, direction: Floats) -> float:
        return float(self.radius * self._norms(direction).max())


class ElasticBall:
    """l1_ratio |w|_1 + (1 - l1_ratio) |w|^2 / 2 is at most `radius`."""

    def __init__(self, l1_ratio: float, radius: float) -> None:
        self.mix = l1_ratio
        self.radius = radius

    def project(self, v: Floats) -> Floats:
        def at(price: float) -> Floats:
            return _shrunk(v, price * self.mix) / (1 + price * (1 - self.mix))

        def excess(price: float) -> float:
            w = at(price)
            return float(self.mix * np.abs(w).sum() + (1 - self.mix) * w @ w / 2 - self.radius)

        if excess(0) <= 0:
            return v
        return at(brentq(excess, 0, np.abs(v).max() / self.mix, xtol=1e-15))

    def support(self, direction: Floats) -> float:
        def dual(price: float) -> float:  # an upper bound at any price
            over = _shrunk(direction, price * self.mix)
            return float(price * self.radius + over @ over / (2 * price * (1 - self.mix)))

        top = np.abs(direction).max() / self.mix
        return float(minimize_scalar(lambda u: dual(u * top), bounds=(0, 1)).fun) if top else 0.0


def _group_of(groups: Sequence[Sequence[int]] | None, features: int) -> np.ndarray:
    if groups is None or not all(np.ndim(group) == 1 for group in groups):
        raise ValueError(f"ball='group' needs groups, a list of lists of columns, not {groups!r}.")
    owner = np.arange(features)  # a feature in no group is a group of its own
    for number, group in enumerate(groups, features):
        for column in group:
            if not (isinstance(column, int | np.integer) and 0 <= column < features):
                raise ValueError(f"groups names the column {column!r}, but X has {features}.")
            if owner[column] >= features:
                raise ValueError(f"groups must not overlap, but column {column} is listed twice.")
            owner[column] = number
    return np.unique(owner, return_inverse=True)[1]


def make_ball(
    name: str, radius: float, l1_ratio: float, groups: Sequence[Sequence[int]] | None, features: int
) -> Ball:
    as_choice(name, "ball", ("l2", "l1", "elastic_net", "group"))
    radius = as_positive_number(radius, "radius")
    if name == "elastic_net":
        if not 0 <= l1_ratio <= 1:
            raise ValueError(f"l1_ratio must lie in [0, 1], but is {l1_ratio}.")
        if 0 < l1_ratio < 1:
            return ElasticBall(l1_ratio, radius)
        if l1_ratio == 0:
            return GroupBall(np.zeros(features, int), np.sqrt(2 * radius))
        name = "l1"
    if name == "group":
        return GroupBall(_group_of(groups, features), radius)
    if name == "l1":
        return GroupBall(np.arange(features), radius)
    return GroupBall(np.zeros(features, int), radius)
