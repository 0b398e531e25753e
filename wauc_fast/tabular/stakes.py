"""Training on each row's own prices, by weighting it with what is at stake.

Where the features show the weight cost_fn + cost_fp, it leaves the best probability as it is, and
spends a model's capacity where the money is. It also wastes rows, so the money that is lost out of
fold chooses how much of it to use.
"""

from collections.abc import Callable
from copy import deepcopy
from dataclasses import replace

import numpy as np
from scipy.special import expit, logit

from wauc_fast.common.arrays import Floats
from wauc_fast.decision.pricing import RowPrices
from wauc_fast.decision.rule import DecisionRule, among_rows
from wauc_fast.tabular.members import Blend
from wauc_fast.tabular.task import Task

#: The stake is raised to one of these. The first is no weighting.
POWERS = 0.0, 0.5, 1.0
#: No row's stake counts for less than this share of the mean, or for more than this quantile.
LEAST_STAKE = 0.01
TOP_QUANTILE = 0.999


def powers_for(prices: RowPrices | None) -> tuple[float, ...]:
    return POWERS if prices is not None and np.ptp(prices.cost_fn + prices.cost_fp) else POWERS[:1]


def fit_for_money(
    task: Task, prices: RowPrices | None, fit: Callable[[Task], tuple[Blend, Floats]]
) -> tuple[Blend, DecisionRule, float]:
    """The model, its rule, and the power of the stake that its rows were weighted by."""
    if prices is None or len(powers_for(prices)) == 1:
        blend, held_out = fit(task)
        return blend, task.rule(held_out), 0.0
    stake = prices.cost_fn + prices.cost_fp
    least = LEAST_STAKE * stake.mean()
    stake = stake.clip(least, max(least, np.quantile(stake, TOP_QUANTILE)))
    fitted = []
    lost = []
    plain = task
    for power in POWERS:
        weights = task.weights * stake**power
        # With the same generator, every power has the same folds and judges the same rows.
        own = replace(task, weights=weights / weights.mean(), rng=deepcopy(task.rng))
        own.draw()
        blend, held_out = fit(own)
        rule = own.rule(held_out)
        if power:
            rule = among_rows(rule, plain.rule(held_out))
        else:
            plain = own
        fitted.append((blend, rule, power))
        lost.append(_money(plain, prices, np.interp(held_out, *rule.curve())))
    # A weighting must save more than its standard error, so that luck seldom picks one.
    excess = np.array(lost) - lost[0]
    errors = excess.std(axis=1) * np.sqrt(excess.shape[1])
    best = np.argmin(np.where(excess.sum(axis=1) < -errors, excess.sum(axis=1), 0))
    return fitted[best]


def _money(task: Task, prices: RowPrices, log_odds: Floats) -> Floats:
    """What each judged row loses. Decisions are smoothed, so few rows can tell models apart."""
    rows, weights = task.judged
    own = prices.of(rows)
    flagged = expit(4 * (log_odds + logit(own.shares)))
    lost = np.where(task.positive[rows], own.cost_fn * (1 - flagged), own.cost_fp * flagged)
    return task.by_group(lost * weights)
