"""What to do where the optimum is w = 0, which gives every row the same score.

That happens if no direction lifts the positives' mean above the mean of the negatives within the
range. A wider range takes in lower negatives, and on [0, 1] any difference of the means is enough.
"""

from typing import NamedTuple

import numpy as np

from wauc_fast.metrics.ranking import partial_auc
from wauc_fast.svm.cutting_plane import Solution
from wauc_fast.svm.oracle import Oracle

Span = tuple[float, float]

#: A solution is nearly zero if its objective is within this share of the objective at zero.
NEARLY_ZERO = 0.01
#: Up to this share it may still be zero for most rows, lifting only a few by some rare feature.
DOUBTFUL = 0.1
#: Such a solution gives way only to one whose training partial AUC is this much higher.
CLEARLY_BETTER = 0.02
#: A smaller gain is rounding, and so is the direction of the w that has it.
ROUNDING = 1e-14
#: Scores, as shares of the largest, count as tied if they agree to this many decimals.
DECIMALS = 12


class Fit(NamedTuple):
    fpr_range: Span
    solution: Solution
    #: The share by which its objective is below that of w = 0.
    gain: float

    @property
    def ranks(self) -> bool:
        return self.gain > ROUNDING


def wider_ranges(fpr_range: Span) -> list[Span]:
    """[0, 2 beta], [0, 4 beta] and so on, up to [0, 1]."""
    ranges = [fpr_range]
    while ranges[-1] != (0, 1):
        ranges.append((0.0, min(2 * ranges[-1][1], 1.0)))
    return ranges[1:]


def best_ranking(fits: list[Fit], oracle: Oracle) -> Fit:
    """By the training partial AUC within the range of the first, which is the one asked for."""
    ranking = [fit for fit in fits if fit.ranks]
    if not ranking and not fits[-1].solution.converged:
        raise ValueError(
            "The solver stopped before it found any weights that rank. Standardise the features, "
            "or raise max_iter."
        )
    if not ranking:
        raise ValueError(
            "No linear score ranks these rows: the two classes have the same mean in every column, "
            "as far as this C or radius can tell. Standardise the features, or add others."
        )
    if len(ranking) == 1:
        return ranking[0]
    positive = np.zeros(oracle.X.shape[0], bool)
    positive[oracle.positives] = True
    scores = [oracle.scores(fit.solution.coef) for fit in ranking]
    # Weights that should be zero keep a trace of rounding, which may order the rows well by luck.
    rounded = [np.round(each / np.abs(each).max(), DECIMALS) for each in scores]
    areas = [partial_auc(positive, each, fits[0].fpr_range) for each in rounded]
    if fits[0].gain >= NEARLY_ZERO:
        areas[0] += CLEARLY_BETTER
    return ranking[int(np.argmax(areas))]
