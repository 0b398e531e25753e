"""Eq. (12), with P and N eliminated in closed form.

One family covers both readings of the equation's unbalanced brackets. With u = score - threshold,
each row pays  A psi(u) - rho P u + M psi(P - 1),  where A = M', and rho is M' in the appendix's
reading and 1 in the literal one.
"""

import math
from dataclasses import dataclass
from typing import ClassVar, Literal

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import entr, expit, logit

from wauc_ref.costs import Costs
from wauc_ref.inner.objective import GAP, Objective, Task, softplus
from wauc_ref.inputs import Floats, one_of, positive_number, read_sample
from wauc_ref.kernels import logistic


@dataclass(frozen=True, kw_only=True)
class Penalized:
    """Eq. (12) with any constants. Pass it as `inner`.

    The defaults give accurate thresholds, but break Theorem 5.3's condition and are not convex.

    Args:
        gap_weight: M', the weight of each row's gap between its indicator and its margin.
        bound_weight: M, the weight of the penalties on a threshold or an indicator above 1.
        sharpness: kappa, how sharply the softplus psi bends.
        reading: Of the equation's unbalanced brackets. In the "appendix" reading M' multiplies the
            whole gap; in the "literal" one, only psi.

    >>> Penalized(sharpness=100.0).bound_weight
    3.0
    """

    gap_weight: float = 1.0
    bound_weight: float = 3.0
    sharpness: float = 50.0
    reading: str = "appendix"

    def __post_init__(self) -> None:
        for name in "gap_weight", "bound_weight", "sharpness":
            positive_number(getattr(self, name), name)
        one_of(self.reading, "reading", ("appendix", "literal"))

    def objective(self, task: Task) -> Objective:
        """The problem for one cost on some scores.

        Args:
            task: The scores of each class, and the prices of the two mistakes.
        """
        return PenalizedObjective(self, task)


@dataclass(frozen=True, kw_only=True)
class ConvexPenalized:
    """Eq. (12) in the setting of Theorem 5.3: it is strongly convex, and needs no damping.

    The constants are those of `Penalized`, in the appendix's reading. They must meet the theorem's
    condition, M'^2 < 6 M^2 kappa^2 e^(3 kappa) / (e^kappa + 1)^6. The few that meet it and may
    still leave the problem non-convex are refused too.

    Its thresholds hardly follow the cost: every c gets nearly the same. So it trains a ranking,
    and the costs come in when the cut-offs are chosen.

    Args:
        gap_weight: M', as in `Penalized`.
        bound_weight: M, as in `Penalized`.
        sharpness: kappa, as in `Penalized`.

    >>> problem = WAUCProblem(0.9, prior=0.1, inner=ConvexPenalized())
    """

    gap_weight: float = 1.6
    bound_weight: float = 10
    sharpness: float = 2
    reading: ClassVar[str] = "appendix"

    def __post_init__(self) -> None:
        A, M, kappa = (positive_number(value, name) for name, value in vars(self).items())
        bend = float(logistic(np.asarray(kappa)))  # e^kappa / (e^kappa + 1)^2
        limit = M * math.sqrt(6 * kappa**2 * bend**3)
        if not A < limit:
            raise ValueError(
                f"Theorem 5.3's condition needs gap_weight below {limit:.4g} for bound_weight="
                f"{M:g} and sharpness={kappa:g}, but it is {A:g}. Penalized takes any constants."
            )
        if not least_curvature(A, M, kappa) > 0:
            raise ValueError(
                f"{self} meets Theorem 5.3's condition, which does not make Eq. (12) convex for "
                "so small a sharpness or bound_weight. Raise bound_weight."
            )

    def objective(self, task: Task) -> Objective:
        """The problem for one cost on some scores.

        Args:
            task: The scores of each class, and the prices of the two mistakes.
        """
        return PenalizedObjective(self, task)


def least_curvature(A: float, M: float, kappa: float) -> float:
    """A bound on the curvature from below, for all scores, costs and thresholds in [0, 1]."""
    q = kappa * float(logistic(np.asarray(kappa)))  # the least psi''
    total = (M + 2 * A) * q
    for share in (1 + A) / M, A / M:  # the largest z / M of a positive, and of a negative
        if share >= 1:
            return -math.inf
        if share > expit(-kappa):  # that class's P or N can leave zero, and then bends it down
            total -= A**2 / (M * min(q, kappa * share * (1 - share)))
    return total


def coupling(settings: Penalized | ConvexPenalized) -> float:
    """rho, the weight of the product of P and the margin."""
    return settings.gap_weight if settings.reading == "appendix" else 1.0


def printed_value(settings: Penalized, task: Task, threshold: float, P: Floats, N: Floats) -> float:
    """Eq. (12) in all its variables."""
    kappa = settings.sharpness
    M = settings.bound_weight
    caught, alarms = task.means(P, N)
    total = task.miss_price * (1 - caught) + task.alarm_price * alarms
    sides = zip((task.positives, task.negatives), (P, N), task.shares, strict=True)
    for scores, indicators, shares in sides:
        margins = scores - threshold
        gaps = settings.gap_weight * softplus(margins, kappa)
        gaps -= coupling(settings) * indicators * margins
        total += float(shares @ (gaps + M * softplus(indicators - 1, kappa)))
    return float(total + M * softplus(threshold - 1, kappa))


class PenalizedObjective(Objective):
    """R = U + V, where U is convex in the threshold and V, the minimum over P and N, is concave."""

    domain = (0.0, np.inf)

    def __init__(self, settings: Penalized | ConvexPenalized, task: Task) -> None:
        self.task = task
        self.rho = coupling(settings)
        self.A = settings.gap_weight
        self.M = settings.bound_weight
        self.kappa = settings.sharpness
        self.lipschitz = (self.M + 2 * self.A) * self.kappa / 4
        self.convex = isinstance(settings, ConvexPenalized)
        # Beyond this the penalty on the threshold outweighs every pull upward.
        self.bracket = (0.0, 1 + max(0.0, np.log(2 * self.A / self.M)) / self.kappa)
        # A bound is a few roundings of terms no larger than the constants times this reach.
        reach = 1 + self.bracket[1] + 1 / self.kappa
        self.rounding = 8 * math.ulp(1.0) * float((1 + self.M + 2 * self.A + 2 * self.rho) * reach)
        largest = max(pull.max() for pull in self._pulls(0.0))
        if not self.M > largest:
            raise ValueError(
                "Eq. (12) is unbounded below: it needs M > max(a + rho max s+, rho max s- - b) = "
                f"{largest:.6g}, but bound_weight is {self.M:g}. Any bound_weight above "
                f"{self.rho + 1:g} suffices."
            )

    def _margins(self, threshold: float) -> tuple[Floats, Floats]:
        return self.task.positives - threshold, self.task.negatives - threshold

    def _pulls(self, threshold: float) -> tuple[Floats, Floats]:
        """z for each row: its P or N minimises -z p + M psi(p - 1) over p >= 0."""
        u, v = self._margins(threshold)
        return self.task.miss_price + self.rho * u, self.rho * v - self.task.alarm_price

    def _active(self, pull: Floats) -> tuple[Floats, Floats]:
        """Which rows leave p = 0, and z / M for them (1/2, a harmless stand-in, for the rest)."""
        active = pull / self.M > expit(-self.kappa)
        return active, np.where(active, pull / self.M, 0.5)

    def _indicator(self, pull: Floats) -> Floats:
        active, share = self._active(pull)
        return np.where(active, np.maximum(0, 1 + logit(share) / self.kappa), 0)

    def _indicator_slope(self, pull: Floats) -> Floats:
        active, share = self._active(pull)
        return np.where(active, 1 / (self.kappa * self.M * share * (1 - share)), 0)

    def indicators(self, threshold: float) -> tuple[Floats, Floats]:
        """The optimal P and N."""
        for_positives, for_negatives = self._pulls(threshold)
        return self._indicator(for_positives), self._indicator(for_negatives)

    def _convex(self, threshold: float) -> float:
        gaps = sum(self.task.means(*(softplus(u, self.kappa) for u in self._margins(threshold))))
        wall = softplus(threshold - 1, self.kappa)
        return float(self.task.miss_price + self.M * wall + self.A * gaps)

    def _convex_slope(self, threshold: float) -> float:
        gaps = sum(self.task.means(*(expit(self.kappa * u) for u in self._margins(threshold))))
        return float(self.M * expit(self.kappa * (threshold - 1)) - self.A * gaps)

    def _concave(self, threshold: float) -> float:
        total = 0.0
        for pull, shares in zip(self._pulls(threshold), self.task.shares, strict=True):
            active, share = self._active(pull)
            interior = -pull + self.M / self.kappa * (entr(share) + entr(1 - share))
            total += float(shares @ np.where(active, interior, self.M * softplus(-1.0, self.kappa)))
        return float(total)

    def value(self, threshold: float) -> float:
        return self._convex(threshold) + self._concave(threshold)

    def slope(self, threshold: float) -> float:
        P, N = self.indicators(threshold)
        return float(self._convex_slope(threshold) + self.rho * sum(self.task.means(P, N)))

    def cross(self, threshold: float) -> tuple[Floats, Floats]:
        # The second term is what holding P and N fixed would lose.
        sides = self._margins(threshold), self._pulls(threshold), self.task.shares
        by_positive, by_negative = (
            (
                -self.A * self.kappa * logistic(self.kappa * margins)
                + self.rho**2 * self._indicator_slope(pull)
            )
            * shares
            for margins, pull, shares in zip(*sides, strict=True)
        )
        return by_positive, by_negative

    def curvature(self, threshold: float) -> float:
        # Rows enter only through score - threshold, so raising it is lowering every score.
        wall = self.M * self.kappa * logistic(np.asarray(self.kappa * (threshold - 1)))
        return float(wall - sum(part.sum() for part in self.cross(threshold)))

    def bound(self, low: float, high: float) -> float:
        # U lies above its tangent, and that tangent plus V is concave, so least at an end.
        middle = (low + high) / 2
        height = self._convex(middle)
        slope = self._convex_slope(middle)
        return min(height + slope * (end - middle) + self._concave(end) for end in (low, high))


@dataclass(frozen=True)
class PenalizedSolution:
    """A global minimiser of Eq. (12). P and N follow the order of their class's rows."""

    threshold: float
    value: float
    lower_bound: float
    P: Floats
    N: Floats


def read_task(
    y_true: ArrayLike, y_score: ArrayLike, cost: float, prior: float | None, pos_label: object
) -> Task:
    sample = read_sample(y_true, y_score, pos_label=pos_label)
    sample.require_unit_scores("the inner problem")
    values = Costs(cost).values
    rate = float(sample.prior(prior))
    if len(values) != 1:
        raise ValueError(f"cost must be one number, but has {len(values)}.")
    positives = sample.positives.astype(float)
    negatives = sample.negatives.astype(float)
    return Task(positives, negatives, values[0] * rate, (1 - values[0]) * (1 - rate))


def solve_inner(
    y_true: ArrayLike,
    y_score: ArrayLike,
    cost: float,
    *,
    gap_weight: float,
    bound_weight: float,
    sharpness: float,
    reading: Literal["appendix", "literal"] = "appendix",
    prior: float | None = None,
    gap: float = GAP,
    pos_label: object = None,
) -> PenalizedSolution:
    """Solve Eq. (12) globally for one cost, until `value - lower_bound <= gap`.

    `lower_bound` allows for rounding, by about 4e-15 (1 + M + 2 M' + 2 rho) for a large kappa. A
    `gap` under twice that allowance can be exceeded by as much.

    Args:
        y_true: (n,) labels of two classes.
        y_score: (n,) scores in [0, 1].
        cost: One c, the weight of a missed positive.
        gap_weight: M', as in `Penalized`.
        bound_weight: M, as in `Penalized`.
        sharpness: kappa, as in `Penalized`.
        reading: As in `Penalized`.
        prior: The positive rate in deployment. By default it is the sample's.
        gap: How far the value may be from its certified lower bound.
        pos_label: The positive class, if the labels do not say.

    >>> y, score = [0, 0, 1, 0, 1], [0.1, 0.2, 0.4, 0.6, 0.8]
    >>> found = solve_inner(y, score, 0.5, gap_weight=1, bound_weight=3, sharpness=50)
    >>> bool(found.value - found.lower_bound <= 1e-9)
    True
    """
    settings = Penalized(
        gap_weight=gap_weight, bound_weight=bound_weight, sharpness=sharpness, reading=reading
    )
    objective = PenalizedObjective(settings, read_task(y_true, y_score, cost, prior, pos_label))
    minimum = objective.minimise(positive_number(gap, "gap"))
    return PenalizedSolution(*minimum, *objective.indicators(minimum.threshold))
