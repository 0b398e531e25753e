"""Three actions: clear, review or flag (Chow 1970). A review is taken to find the truth."""

import numpy as np

from wauc_fast.common.arrays import Floats
from wauc_fast.decision.pricing import RowPrices

ACTIONS = np.array(["clear", "review", "flag"])
CLEAR, REVIEW, FLAG = range(3)


def review_saving(chance: Floats, flagged: np.ndarray, prices: RowPrices, cost: Floats) -> Floats:
    """What reviewing each row is expected to save over its two-way decision."""
    return np.where(flagged, (1 - chance) * prices.cost_fp, chance * prices.cost_fn) - cost


def actions(
    saving: Floats, flagged: np.ndarray, capacity: float | None, weights: Floats | None = None
) -> np.ndarray:
    """Indices into `ACTIONS`. Within `capacity`, the reviews go where they save most."""
    least = 0.0 if capacity is None else max(0.0, first_left_out(saving, capacity, weights))
    return np.where(saving > least, REVIEW, FLAG * flagged)


def first_left_out(values: Floats, share: float, weights: Floats | None = None) -> float:
    """The highest value that does not fit into the top `share`. Ties fit together, or not."""
    order = np.argsort(-values)
    reached = np.cumsum(np.ones(len(values)) if weights is None else weights[order])
    fits = np.searchsorted(reached, share * reached[-1] * (1 + 1e-12), "right")
    return float(np.append(values[order], -np.inf)[fits])
