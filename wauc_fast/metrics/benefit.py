"""Net benefit, the measure of decision curve analysis (Vickers and Elkin 2006)."""

import numpy as np
from numpy.typing import ArrayLike

from wauc_fast.common.arguments import as_reals
from wauc_fast.common.arrays import Figure, beside, float64, on_host, returned
from wauc_fast.metrics.core import rank, require_unit_scores


def net_benefit(
    y_true: ArrayLike,
    probability: ArrayLike,
    thresholds: ArrayLike,
    *,
    prior: float | None = None,
    sample_weight: ArrayLike | None = None,
    pos_label: object = None,
    validate: bool = True,
) -> Figure:
    """TP / n - FP / n * t / (1 - t), for each threshold probability t.

    A row is treated if its probability is greater than t, which is the right rule at c = 1 - t.
    Treating nobody has a net benefit of 0; for treating everybody, pass probabilities of 1.

    Args:
        y_true: (n,) labels.
        probability: (n,) chances of being positive.
        thresholds: Values of t in [0, 1). One number gives one number.
        prior: The positive rate, if it is not the sample's.
        sample_weight: (n,). A weight counts as that many repeats of its row.
        pos_label: The positive label, unless the labels are 0/1, -1/+1 or bool.
        validate: False skips the checks of values, which saves waiting for a device.

    >>> net_benefit([0, 0, 1, 1], [0.1, 0.6, 0.4, 0.9], [0.2, 0.5]).tolist()
    [0.4375, 0.0]
    """
    cuts = float64(as_reals(np.atleast_1d(on_host(thresholds)), "thresholds"))
    if (outside := ~((cuts >= 0) & (cuts < 1))).any():
        raise ValueError(f"thresholds must lie in [0, 1), but one is {cuts[outside][0]:g}.")
    ranking = rank(y_true, probability, sample_weight, pos_label, validate)
    if validate:
        require_unit_scores(ranking, "probability", "net_benefit")
    t = beside(cuts, ranking.positives.scores)
    rate = ranking.prior(prior)
    missed, alarms = ranking.error_rates(t)
    benefit = rate.positive * (1 - missed) - rate.negative * alarms * t / (1 - t)
    return returned(benefit if np.ndim(on_host(thresholds)) else benefit[0], probability, y_true)
