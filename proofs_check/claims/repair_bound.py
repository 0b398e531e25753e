from collections.abc import Iterator

import numpy as np
import sympy as sp

import wauc_ref
from proofs_check.algebra import kappa, psi
from proofs_check.claim import OURS, Evidence, Finding, Verdict, claim
from proofs_check.comparisons import Below, Equal, Near, in_all, sign_of
from wauc_ref.inner.penalized import PenalizedObjective, read_task
from wauc_ref.inputs import Floats


def epsilon(inner: wauc_ref.Penalized) -> float:
    return float((2 * inner.gap_weight + 3 * inner.bound_weight) * np.log(2) / inner.sharpness)


@claim(
    OURS,
    "Eq. (12) nears the least cost when kappa >> M",
    Verdict.HOLDS,
    statement="""In the appendix's reading with M > M' + 1, a global minimiser t in [0, 1] costs at
    most eps = (2 M' + 3 M) ln 2 / kappa more than the best threshold there, plus the price of the
    positives in (t - a / M', t] and of the negatives in (t, t + b / M').""",
    corrected="""With relu in place of psi each row pays its price capped by a ramp, which is never
    more than its true cost. The five psi terms add between 0 and eps. Scores shared between the
    classes always lie on a ramp, and can keep the excess from vanishing.""",
)
def check() -> Iterator[Finding]:
    size = sp.Symbol("size", positive=True)
    yield Finding(
        Evidence.SYMBOLIC,
        "psi(x) - relu(x) = psi(-|x|), which is positive, and at most psi(0) = ln 2 / kappa.",
        Equal("e^(kappa times it)", sp.exp(kappa * (psi(size) - size)), sp.exp(kappa * psi(-size))),
        sign_of("its slope in |x|", psi(-size).diff(size), -1),
        Equal("psi(0)", psi(0), sp.log(2) / kappa),
    )
    drawn = list(_drawn())
    added = np.concatenate([_added_shares(*each) for each in drawn])
    yield Finding(
        Evidence.NUMERICAL,
        "On 60 drawn problems, at 11 thresholds each, Eq. (12) exceeds the capped ramps by between "
        "0 and eps. No smaller eps would do: some come close to it.",
        in_all("thresholds within those limits", [0 <= share <= 1 for share in added]),
        Below("the largest share of eps", added.max(), 1),
    )
    pair = (
        np.array([0.25, 0.3]),
        0.5,
        wauc_ref.Penalized(gap_weight=2, bound_weight=4, sharpness=12),
    )
    yield Finding(
        Evidence.SOLVER,
        "The bound on the cost holds on them. It needs its eps: for a positive at 0.3, a negative "
        "at 0.25, c = 1/2, M' = 2, M = 4 and kappa = 12, the excess is 1/4 with no row on a ramp.",
        in_all("problems within it", [_excess_share(*each) <= 1 for each in [*drawn, pair]]),
        Near("the share of eps that the pair uses", _excess_share(*pair), 0.27, 0.01),
    )
    tied = wauc_ref.solve_inner(
        [1, 0], [0.5, 0.5], 0.5, gap_weight=10, bound_weight=20, sharpness=1e5
    )
    yield Finding(
        Evidence.SOLVER,
        "For one positive and one negative at 0.5 the minimum is near 0; the cost is 1/4.",
        Below("the minimum", tied.value, 0.00016),
        Equal("the cost", wauc_ref.expected_cost([1, 0], [0.5, 0.5], 0.5), 0.25),
    )


def _drawn() -> Iterator[tuple[Floats, float, wauc_ref.Penalized]]:
    """The scores are a negative's and a positive's in turn."""
    rng = np.random.default_rng(0)
    y = np.arange(20) % 2
    for _ in range(60):
        gap = rng.choice([2, 10, 100])
        ratio = rng.choice([0.001, 5, 100, 2000])
        inner = wauc_ref.Penalized(gap_weight=gap, bound_weight=2 * gap, sharpness=gap * ratio)
        yield rng.beta(2 + 2 * y, 4 - 2 * y), rng.random(), inner


def _objective(s: Floats, c: float, inner: wauc_ref.Penalized) -> PenalizedObjective:
    return PenalizedObjective(inner, read_task(np.arange(len(s)) % 2, s, c, None, None))


def _added_shares(s: Floats, c: float, inner: wauc_ref.Penalized) -> Floats:
    """What psi adds to the capped ramps, over eps."""
    t = np.linspace(0, 1, 11)
    objective = _objective(s, c, inner)
    misses = np.clip(inner.gap_weight * (t - s[1::2, None]), 0, c / 2)
    alarms = np.clip(inner.gap_weight * (s[::2, None] - t), 0, (1 - c) / 2)
    added = np.array(list(map(objective.value, t))) - (misses + alarms).mean(axis=0)
    return np.round(added / epsilon(inner), 9)  # far from every score, 0 but for rounding


def _excess_share(s: Floats, c: float, inner: wauc_ref.Penalized) -> float:
    """The excess cost that the rows on a ramp do not explain, over eps."""
    t = _objective(s, c, inner).minimise().threshold
    a = c / 2
    b = (1 - c) / 2
    gap = inner.gap_weight
    y = np.arange(len(s)) % 2
    excess = wauc_ref.expected_cost(y, s, c, thresholds=t) - wauc_ref.expected_cost(y, s, c)
    ramps = a * np.mean((t - a / gap < s[1::2]) & (s[1::2] <= t))
    ramps += b * np.mean((t < s[::2]) & (s[::2] < t + b / gap))
    return float((excess - ramps) / epsilon(inner))
