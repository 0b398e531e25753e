"""The metrics in small steps, so that a suspect can replace one step."""

from typing import Any, NamedTuple

import numpy as np

from wauc_ref.conformance.case import Arguments
from wauc_ref.costs import Costs, finite_costs
from wauc_ref.inputs import Floats, Mask, positive_rows
from wauc_ref.kernels import KERNELS


class Rows(NamedTuple):
    s: Floats
    positive: Mask
    w: Floats
    #: The case's other arguments.
    given: Arguments


class Stepwise:
    """Right as it stands, on valid input without a law. A slip replaces one of its steps."""

    tie, bandwidth, reach = 0.5, 0.2, np.inf

    def rows(self, y: Any, s: Any, given: Arguments) -> Rows:
        w = np.array(given.get("sample_weight", np.ones(len(y))), dtype=float)
        positive, kept = positive_rows(y, given.get("pos_label")), self.kept(w)
        return Rows(np.array(s, dtype=float)[kept], positive[kept], w[kept], given)

    def kept(self, w: Floats) -> Mask:
        return w > 0

    def up(self, r: Rows) -> Floats:
        """Each row's share of the positives."""
        return r.w * r.positive / (r.w @ r.positive)

    def down(self, r: Rows) -> Floats:
        return r.w * ~r.positive / (r.w @ ~r.positive)

    def above(self, r: Rows) -> Floats:
        """For each row, the share of positives that score higher."""
        return ((r.s > r.s[:, None]) + self.tie * (r.s == r.s[:, None])) @ self.up(r)

    def auc(self, y: Any, s: Any, **given: Any) -> Any:
        r = self.rows(y, s, given)
        return self.down(r) @ self.above(r)

    def weighted_auc(self, y: Any, s: Any, weight: Any, **given: Any) -> Any:
        r = self.rows(y, s, given)
        area, mass = self.weighted(r, weight)
        return area / mass if given.get("normalize", True) else area

    def weighted(self, r: Rows, p: Any) -> tuple[Any, Any]:
        return self.down(r) @ (p(r.s) * self.above(r)), self.mass(r, p(r.s))

    def mass(self, r: Rows, density: Floats) -> Any:
        return self.down(r) @ density

    def between(self, low: Floats, high: Floats) -> Floats:
        return np.where(low / 2 + high / 2 < high, low / 2 + high / 2, low)

    def candidates(self, r: Rows) -> Floats:
        """From flagging nobody to flagging everybody."""
        levels = np.unique(r.s)
        return np.r_[np.inf, self.between(levels[:-1], levels[1:])[::-1], -np.inf]

    def rates(self, r: Rows, thresholds: Floats) -> tuple[Floats, Floats]:
        flagged = r.s > thresholds[:, None]
        return flagged @ self.down(r), flagged @ self.up(r)

    def curve(self, r: Rows) -> tuple[Floats, Floats]:
        return self.rates(r, self.candidates(r))

    def height(self, left: Floats, right: Floats, along: Floats) -> Floats:
        return left + along * (right - left)

    def area(self, x: Floats, y: Floats, low: float, high: float) -> Any:
        ends = x.clip(low, high)
        widths = np.where(np.diff(x) > 0, np.diff(x), 1)  # a vertical step has no area
        along = ((ends[1:] + ends[:-1]) / 2 - x[:-1]) / widths
        return np.diff(ends) @ self.height(y[:-1], y[1:], along)

    def mcclish(self, area: float, low: float, high: float) -> float:
        return standardised(area, (high**2 - low**2) / 2, high - low)

    def partial_auc(self, y: Any, s: Any, span: Any, **given: Any) -> Any:
        area = self.area(*self.curve(self.rows(y, s, given)), *span)
        scales = {"raw": area, "normalized": area / (span[1] - span[0])}
        return scales.get(given.get("scale", "normalized"), self.mcclish(area, *span))

    def prior(self, r: Rows) -> Any:
        return r.given.get("prior", r.w @ r.positive / r.w.sum())

    def prices(self, r: Rows, costs: Costs) -> tuple[Floats, Floats]:
        """Of the false negative rate, and of the false positive rate."""
        return costs.cost_fn * self.prior(r), costs.cost_fp * (1 - self.prior(r))

    def paid(self, a: Any, b: Any, fpr: Floats, tpr: Floats) -> Any:
        return a * (1 - tpr) + b * fpr

    def choice(self, paid: Floats, costs: Costs) -> Any:
        """For each cost, a row of `paid`, the lowest of the best thresholds."""
        best = paid <= paid.min(axis=1, keepdims=True) * (1 + 1e-12) + 1e-15
        return paid.shape[1] - 1 - best[:, ::-1].argmax(axis=1)

    def search(self, r: Rows, costs: Costs) -> Floats:
        a, b = self.prices(r, costs)
        paid = self.paid(a[:, None], b[:, None], *self.curve(r))
        return self.candidates(r)[self.choice(paid, costs)]

    def decided(self, y: Any, s: Any, costs: Any, given: Arguments) -> tuple[Rows, Costs, Floats]:
        if hasattr(costs, "cdf"):
            raise NotImplementedError("A law takes no part in this diagnosis.")
        r, costs = self.rows(y, s, given), finite_costs(costs)
        thresholds = given["thresholds"] if "thresholds" in given else self.search(r, costs)
        return r, costs, np.broadcast_to(thresholds, len(costs))

    def mean(self, costs: Costs, values: Floats) -> Any:
        return costs.weights @ values

    def optimal_thresholds(self, y: Any, s: Any, costs: Any, **given: Any) -> Any:
        return self.decided(y, s, costs, given)[2]

    def expected_cost(self, y: Any, s: Any, costs: Any, **given: Any) -> Any:
        r, costs, thresholds = self.decided(y, s, costs, given)
        return self.mean(costs, self.paid(*self.prices(r, costs), *self.rates(r, thresholds)))

    def trivial(self, r: Rows, costs: Costs) -> Any:
        return np.minimum(*self.prices(r, costs))

    def share(self, costs: Costs, paid: Floats, trivial: Floats) -> Any:
        return self.mean(costs, paid) / self.mean(costs, trivial)

    def h_measure(self, y: Any, s: Any, costs: Any, **given: Any) -> Any:
        r, costs, thresholds = self.decided(y, s, costs, given)
        paid = self.paid(*self.prices(r, costs), *self.rates(r, thresholds))
        return 1 - self.share(costs, paid, self.trivial(r, costs) + 0 * paid)

    def centre(self, thresholds: Floats) -> Floats:
        return thresholds.clip(0, 1)

    def in_kernel(self, r: Rows) -> Floats:
        return self.down(r)

    def height_at(self, r: Rows, thresholds: Floats) -> Floats:
        return self.rates(r, thresholds)[1]

    def product(self, costs: Costs, tpr: Floats, density: Floats) -> Any:
        return self.mean(costs, tpr * density)

    def wauc(self, y: Any, s: Any, costs: Any, **given: Any) -> Any:
        r, costs, thresholds = self.decided(y, s, costs, given)
        m, kernel = given.get("bandwidth", self.bandwidth), KERNELS[given.get("kernel", "gaussian")]
        offsets = (r.s - self.centre(thresholds)[:, None]) / m
        density = kernel.density(offsets) * (np.abs(offsets) <= self.reach) / m
        return self.product(costs, self.height_at(r, thresholds), density @ self.in_kernel(r))

    def drops(self, bulge: float) -> bool:
        return bulge <= 1e-13

    def roc_hull(self, y: Any, s: Any, **given: Any) -> Any:
        r, hull = self.rows(y, s, given), list[int]()
        x, z = self.curve(r)
        for k in range(len(x)):
            while len(hull) > 1:
                i, j = hull[-2:]
                if not self.drops((z[j] - z[i]) * (x[k] - x[i]) - (x[j] - x[i]) * (z[k] - z[i])):
                    break
                hull.pop()
            hull.append(k)
        caught, alarms = self.prior(r) * np.diff(z[hull]), (1 - self.prior(r)) * np.diff(x[hull])
        edges = np.r_[0, alarms / (caught + alarms), 1]
        parts = x[hull], z[hull], self.candidates(r)[hull], edges[:-1], edges[1:]
        return tuple(part[self.listed(np.diff(edges))] for part in parts)

    def listed(self, widths: Floats) -> Any:
        """Which vertices to return, from the widths of their ranges of c."""
        return slice(None)

    def lost(self, positive: Mask, flagged: Mask, fn: Any, fp: Any) -> Any:
        return fn * (positive & ~flagged) + fp * (~positive & flagged)

    def realised_cost(self, y: Any, flagged: Any, fn: Any, fp: Any, **given: Any) -> Any:
        lost = self.lost(positive_rows(y, given.get("pos_label")), flagged == 1, fn, fp)
        return np.average(lost, weights=given.get("sample_weight"))


def standardised(area: float, chance: float, perfect: float) -> float:
    return (1 + (area - chance) / (perfect - chance)) / 2
