"""A strongly convex surrogate for Eq. (6). It follows the cost, but is not cost-optimal."""

from dataclasses import dataclass

import numpy as np
from scipy.special import expit

from wauc_ref.inner.objective import Objective, Task, softplus
from wauc_ref.inputs import Floats, positive_number
from wauc_ref.kernels import logistic


@dataclass(frozen=True, kw_only=True)
class Softplus:
    """a mean psi(t - s+) + b mean psi(s- - t) + (ridge / 2)(t - 1/2)^2, over all real t.

    Here psi(x) = ln(1 + exp(sharpness x)) / sharpness, a = c pi and b = (1 - c)(1 - pi). It is
    strongly convex.

    Args:
        sharpness: How sharply psi bends.
        ridge: The weight of the pull toward 1/2, which is the least that the curvature can be.

    >>> problem = WAUCProblem(0.9, prior=0.1, inner=Softplus())
    """

    sharpness: float = 6.0
    ridge: float = 0.1

    def __post_init__(self) -> None:
        positive_number(self.sharpness, "sharpness")
        positive_number(self.ridge, "ridge")

    def objective(self, task: Task) -> Objective:
        """The problem for one cost on some scores.

        Args:
            task: The scores of each class, and the prices of the two mistakes.
        """
        return SoftplusObjective(self, task)


class SoftplusObjective(Objective):
    domain = (-np.inf, np.inf)
    convex = True

    def __init__(self, settings: Softplus, task: Task) -> None:
        self.task = task
        self.kappa = settings.sharpness
        self.ridge = settings.ridge
        self.lipschitz = self.kappa / 4 + self.ridge  # since a + b <= 1
        # The data's share of the slope lies in (-b, a), and the ridge must balance it.
        self.bracket = (0.5 - task.miss_price / self.ridge, 0.5 + task.alarm_price / self.ridge)

    def value(self, threshold: float) -> float:
        task = self.task
        misses = task.shares[0] @ softplus(threshold - task.positives, self.kappa)
        alarms = task.shares[1] @ softplus(task.negatives - threshold, self.kappa)
        ridge = self.ridge / 2 * (threshold - 0.5) ** 2
        return float(task.miss_price * misses + task.alarm_price * alarms + ridge)

    def slope(self, threshold: float) -> float:
        task = self.task
        misses = task.shares[0] @ expit(self.kappa * (threshold - task.positives))
        alarms = task.shares[1] @ expit(self.kappa * (task.negatives - threshold))
        ridge = self.ridge * (threshold - 0.5)
        return float(task.miss_price * misses - task.alarm_price * alarms + ridge)

    def cross(self, threshold: float) -> tuple[Floats, Floats]:
        def by(scores: Floats, price: float) -> Floats:
            return -price * self.kappa * logistic(self.kappa * (scores - threshold))

        task = self.task
        up, down = self.task.shares
        return up * by(task.positives, task.miss_price), down * by(task.negatives, task.alarm_price)

    def curvature(self, threshold: float) -> float:
        return float(self.ridge - sum(part.sum() for part in self.cross(threshold)))

    def bound(self, low: float, high: float) -> float:
        middle = (low + high) / 2
        return self.value(middle) - abs(self.slope(middle)) * (high - low) / 2
