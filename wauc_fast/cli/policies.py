"""What a promise costs, and what a review saves, on the rows that a command judges."""

import math
from argparse import Namespace
from collections.abc import Callable
from decimal import ROUND_CEILING, ROUND_FLOOR, Context
from typing import Any, NamedTuple

import numpy as np
from scipy.special import expit

from wauc_fast.cli.cases import Cases
from wauc_fast.common.arrays import Floats
from wauc_fast.costs import mean_cost
from wauc_fast.decision import review
from wauc_fast.decision.crossfit import Ranked
from wauc_fast.decision.fitting import lighter_mean
from wauc_fast.decision.pricing import LawPrices, Policy, Prices, RowPrices
from wauc_fast.decision.promise import guarantee, read_promise
from wauc_fast.decision.splits import Layout, as_codes


class Decider(NamedTuple):
    """How one model decides."""

    policy: Policy
    #: From the policy's scores to probabilities.
    chance: Callable[[Floats], Floats]
    #: The same with each row weighed by its stake, where a model decides by that.
    chance_by_stake: Callable[[Floats], Floats] | None = None


def of_model(model: Any, logits: Floats) -> Decider:
    rule = model.rule_
    return Decider(
        Policy(logits, rule.threshold, model.guarantee_, model.default_cost_),
        lambda z: expit(np.interp(z, *rule.probability_curve())),
        (lambda z: expit(np.interp(z, *rule.curve()))) if rule.row_curve_ else None,
    )


def of_scores(cases: Cases, scores: Floats, prices: Prices, options: Namespace) -> Decider:
    """Probabilities are taken as they are. Other scores are calibrated on these rows."""
    weights = np.ones(len(scores)) if cases.weight is None else cases.weight
    kept = np.flatnonzero(weights)
    own = cases.of(kept)
    found = None
    if promise := read_promise(options):
        group = None if own.group is None else as_codes(own.group, "--group", len(kept))[0]
        promise.require_prior(options.prior, float(np.average(cases.positive, weights=weights)))
        layout = Layout(own.positive, group, group is not None)
        found = guarantee(promise, layout, scores[kept], own.weight)
    own_prices = prices.mean if isinstance(prices, LawPrices) else prices.law(weights)
    mean = float(own_prices.shares) if isinstance(own_prices, RowPrices) else mean_cost(own_prices)
    if options.probability:
        return Decider(Policy(scores, lambda c: 1 - c, found, mean), lambda p: p)
    counts = weights[kept] / lighter_mean(own.positive, weights[kept])
    ranked = Ranked.of(own.positive, scores[kept], counts)
    odds = ranked.log_odds(ranked.counts(own.positive, counts), options.prior)
    return Decider(
        Policy(scores, lambda c: ranked.cuts(odds, c), found, mean),
        lambda z: expit(odds[np.searchsorted(ranked.tops[:-1], z)]),
    )


def shares_of(cases: Cases, prior: float) -> Floats:
    """Each row's share of a population with this positive rate."""
    weights = np.ones(len(cases.positive)) if cases.weight is None else cases.weight
    worth = [1 - prior, prior] / np.bincount(cases.positive, weights)
    return weights * worth[cases.positive.astype(np.intp)]


def promise_figures(
    policy: Policy, y: np.ndarray, shares: Floats, prices: Prices
) -> dict[str, Any]:
    assert policy.guarantee is not None
    (paid, _), (free, _) = (p.paid(prices, y) for p in (policy, policy._replace(guarantee=None)))
    flagged = policy.scores > policy.guarantee.threshold

    def share(part: np.ndarray, whole: np.ndarray) -> float | None:
        return (
            float(shares[part & whole].sum() / shares[whole].sum()) if shares[whole].any() else None
        )

    return policy.guarantee.promise._asdict() | {
        "cutoff": policy.guarantee.threshold,
        "recall": share(flagged, y),
        "false_positive_rate": share(flagged, ~y),
        "precision": share(y, flagged),
        "cost": float(shares @ paid),
        "cost_without": float(shares @ free),
    }


def review_figures(
    decider: Decider, cases: Cases, shares: Floats, prices: Prices, capacity: float | None
) -> dict[str, Any]:
    """Under a law of costs, at its mean prices."""
    own = prices.mean if isinstance(prices, LawPrices) else prices
    y = cases.positive
    assert cases.review_cost is not None
    scores = decider.policy.scores
    flagged = scores > decider.policy.cuts(own.shares, by_row=own is prices)
    chance = (decider.chance_by_stake or decider.chance)(scores)
    saving = review.review_saving(chance, flagged, own, cases.review_cost)
    action = review.actions(saving, flagged, capacity, shares)
    two_way = own.paid(y, flagged)
    paid = np.where(action == review.REVIEW, cases.review_cost, two_way)
    sums = (np.bincount(action, shares * each, 3) for each in (1, y / (shares @ y), paid))
    return {
        "actions": {
            name: dict(
                zip(("share", "share_of_positives", "cost"), map(float, figures), strict=True)
            )
            for name, *figures in zip(review.ACTIONS.tolist(), *sums, strict=True)
        },
        "cost": float(shares @ paid),
        "cost_without": float(shares @ two_way),
    }


def safely_rounded(decider: Decider, *, in_chances: bool) -> float:
    """The promise's cut-off lies at a score, so rounding must leave it on the safe side.

    It is given in full if rounding would change which of the scores it flags.
    """
    kept = decider.policy.guarantee
    assert kept is not None
    if not np.isfinite(cut := kept.threshold):
        return cut
    scores = decider.policy.scores
    flagged = scores > cut
    if in_chances:
        scores = decider.chance(scores)
        cut = float(decider.chance(np.array(cut)))
    rounding = ROUND_CEILING
    if kept.promise.rate == "recall":
        rounding = ROUND_FLOOR
        cut = math.nextafter(cut, -math.inf) if in_chances else cut
    rounded = float(Context(12, rounding).create_decimal(repr(cut)))
    return rounded if ((scores > rounded) == flagged).all() else cut
