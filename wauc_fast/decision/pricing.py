"""What each row's mistakes cost: the same law for every row, or the row's own prices."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from scipy.special import logit

from wauc_fast.common.arguments import as_amounts
from wauc_fast.common.arrays import Floats, on_host
from wauc_fast.costs import Costs, costs_or_law, refuse_row_amounts, single_cost
from wauc_fast.decision.promise import Guarantee

#: A continuous law, or the prices of many rows, is stood for by this many quantiles.
LAW_NODES = 2000


class RowPrices(NamedTuple):
    """The price of missing each row, if it is positive; and of flagging it, if it is negative."""

    cost_fn: Floats
    cost_fp: Floats

    @property
    def shares(self) -> Floats:
        """Each row's c. Where nothing is at stake it is 0, which flags nobody."""
        return self.cost_fn / np.where(self.cost_fn > 0, self.cost_fn + self.cost_fp, 1)

    def saving(self, chance: Floats) -> Floats:
        """What flagging each row is expected to save."""
        return chance * self.cost_fn - (1 - chance) * self.cost_fp

    def of(self, rows: np.ndarray) -> "RowPrices":
        return RowPrices(self.cost_fn[rows], self.cost_fp[rows])

    def paid(self, positive: np.ndarray, flagged: np.ndarray) -> Floats:
        return np.where(positive, self.cost_fn * ~flagged, self.cost_fp * flagged)

    def paid_at(self, positive: np.ndarray, log_odds: Floats) -> Floats:
        """When each row is decided by its own prices."""
        return self.paid(positive, log_odds > -logit(self.shares))

    def law(self, weights: Floats | None = None, least_rows: int = 1) -> Costs:
        """The prices as a distribution: the mean prices of at most `LAW_NODES` runs of rising c.

        Each run has `least_rows` rows or more, so that a stored law need hold nobody's own prices.
        """
        mass = np.ones(len(self.cost_fn)) if weights is None else weights
        rows = np.flatnonzero((self.cost_fn + self.cost_fp > 0) & (mass > 0))
        if not len(rows):
            raise ValueError("cost_fn and cost_fp are zero in every row, so nothing is at stake.")
        rows = rows[np.argsort(self.shares[rows], kind="stable")]
        nodes = min(LAW_NODES, max(1, len(rows) // least_rows))
        starts = np.arange(nodes) * len(rows) // nodes
        total, fn, fp = (np.add.reduceat((mass * each)[rows], starts) for each in (1, *self))
        return Costs.from_amounts(fn / total, fp / total, weights=total)


def row_prices(cost_fn: Any, cost_fp: Any, rows: int) -> RowPrices | None:
    if cost_fn is None and cost_fp is None:
        return None
    if cost_fn is None or cost_fp is None:
        raise ValueError("cost_fn and cost_fp go together. Each is a number, or one for each row.")
    named = (cost_fn, "cost_fn"), (cost_fp, "cost_fp")
    return RowPrices(*(as_amounts(on_host(price), name, rows) for price, name in named))


class LawPrices(NamedTuple):
    """Each decision's cost is drawn from `law`, whatever the row, and is known when it is made."""

    law: Costs
    #: The mean prices, at which a cut-off that does not follow the cost is paid for.
    mean: RowPrices

    def paid(self, positive: np.ndarray, flagged: np.ndarray) -> Floats:
        return self.mean.paid(positive, flagged)

    def paid_at(self, positive: np.ndarray, log_odds: Floats) -> Floats:
        return self.paid_beyond(positive, log_odds, -logit(self.law.values))

    def paid_beyond(self, positive: np.ndarray, scores: Floats, cuts: Floats) -> Floats:
        """When each cost has its own cut-off."""
        order = np.argsort(cuts)
        law = self.law
        flagging = np.searchsorted(cuts[order], scores)
        alarms = np.append(0, (law.weights * law.cost_fp)[order].cumsum())
        misses = np.append((law.weights * law.cost_fn)[order][::-1].cumsum()[::-1], 0)
        return np.where(positive, misses[flagging], alarms[flagging])


Prices = RowPrices | LawPrices


class Policy(NamedTuple):
    """Decisions whose cut-off on `scores` follows the cost, as far as a promise lets it."""

    scores: Floats
    #: From values of c to their cheapest cut-offs.
    cheapest: Callable[[Floats], Floats]
    guarantee: Guarantee | None = None
    #: The c of the mean prices, which stands in for the rows' own under a promised precision.
    mean_cost: float = 0.5

    def cuts(self, c: Floats, *, by_row: bool = False) -> Floats:
        alike = by_row and self.guarantee and self.guarantee.promise.rate == "precision"
        cuts = self.cheapest(np.atleast_1d(self.mean_cost if alike else c))
        return self.guarantee.keeping(cuts) if self.guarantee else cuts

    def paid(self, prices: Prices, positive: np.ndarray) -> tuple[Floats, np.ndarray]:
        """Each row's cost, and whether it is flagged: under a law, at the mean prices."""
        if isinstance(prices, RowPrices):
            flagged = self.scores > self.cuts(prices.shares, by_row=True)
            return prices.paid(positive, flagged), flagged
        paid = prices.paid_beyond(positive, self.scores, self.cuts(prices.law.values))
        return paid, self.scores > self.cuts(prices.mean.shares)


def law_prices(costs: Any, rows: int) -> LawPrices:
    law = costs_or_law(costs)
    if not isinstance(law, Costs):
        c = np.array(single_cost(costs))
        return LawPrices(Costs.from_distribution(costs, size=LAW_NODES), RowPrices(c, 1 - c))
    refuse_row_amounts(law, rows)
    return LawPrices(law, RowPrices(law.weights @ law.cost_fn, law.weights @ law.cost_fp))
