"""Eq. (6) with sigmoids for indicators: smooth and close to the cost, but not convex."""

from dataclasses import dataclass

import numpy as np
from scipy.special import expit

from wauc_ref.inner.objective import Objective, Task
from wauc_ref.inputs import Floats, positive_number
from wauc_ref.kernels import KERNELS, logistic

# The largest size of the sigmoid's second derivative.
SIGMOID_BEND = 1 / (6 * np.sqrt(3))


@dataclass(frozen=True, kw_only=True)
class Sigmoid:
    """a mean sigmoid(slope (t - s+)) + b mean sigmoid(slope (s- - t)), over t in [0, 1].

    Here a = c pi and b = (1 - c)(1 - pi), and s+ and s- are each class's scores. It is not convex.

    Args:
        slope: How steeply the sigmoids rise, for each unit of the score.

    >>> problem = WAUCProblem(0.9, prior=0.1, inner=Sigmoid(slope=10.0))
    """

    slope: float = 7.0

    def __post_init__(self) -> None:
        positive_number(self.slope, "slope")

    def objective(self, task: Task) -> Objective:
        """The problem for one cost on some scores.

        Args:
            task: The scores of each class, and the prices of the two mistakes.
        """
        return SigmoidObjective(self, task)


class SigmoidObjective(Objective):
    domain = bracket = (0.0, 1.0)

    def __init__(self, settings: Sigmoid, task: Task) -> None:
        self.task = task
        self.beta = settings.slope
        self.lipschitz = self.beta**2 * SIGMOID_BEND  # since a + b <= 1

    def _scaled(self, threshold: float) -> tuple[Floats, Floats]:
        task = self.task
        return self.beta * (task.positives - threshold), self.beta * (task.negatives - threshold)

    def value(self, threshold: float) -> float:
        u, v = self._scaled(threshold)
        misses, alarms = self.task.means(expit(-u), expit(v))
        return float(self.task.miss_price * misses + self.task.alarm_price * alarms)

    def slope(self, threshold: float) -> float:
        u, v = self._scaled(threshold)
        near_positives, near_negatives = self.task.means(logistic(u), logistic(v))
        balance = self.task.miss_price * near_positives - self.task.alarm_price * near_negatives
        return float(self.beta * balance)

    def cross(self, threshold: float) -> tuple[Floats, Floats]:
        u, v = self._scaled(threshold)
        bend = KERNELS["logistic"].derivative
        return (
            self.task.miss_price * self.beta**2 * bend(u) * self.task.shares[0],
            -self.task.alarm_price * self.beta**2 * bend(v) * self.task.shares[1],
        )

    def curvature(self, threshold: float) -> float:
        return float(-sum(part.sum() for part in self.cross(threshold)))

    def bound(self, low: float, high: float) -> float:
        # Taylor's bound is tight near a minimum. The other, which uses that misses only rise and
        # alarms only fall with the threshold, is tight on the plateaus of a steep sigmoid.
        middle = (low + high) / 2
        radius = (high - low) / 2
        task = self.task
        bend = (task.miss_price + task.alarm_price) * self.lipschitz
        taylor = self.value(middle) - abs(self.slope(middle)) * radius - bend * radius**2 / 2
        misses, alarms = task.means(expit(-self._scaled(low)[0]), expit(self._scaled(high)[1]))
        return max(taylor, task.miss_price * misses + task.alarm_price * alarms)
