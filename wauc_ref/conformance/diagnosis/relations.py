"""Found against expected, across cases: a factor, a sign, a complement, an order.

These need no list of bugs. A relation is stated only if it gives every wrong answer.
"""

from collections.abc import Callable, Iterator
from dataclasses import replace
from itertools import permutations
from typing import NamedTuple

import numpy as np
from scipy.special import entr, expit, logit

from wauc_ref.conformance.diagnosis.observed import Observed, costs_of, positives_of
from wauc_ref.conformance.judging import close, read_result, tolerance_for, truth
from wauc_ref.conformance.tolerances import METRIC, Tolerance
from wauc_ref.inputs import Floats

#: A relation that is fitted to fewer different answers than this could be chance.
FEWEST = 3
#: How nearly two cases must agree on a factor for it to be tried on all of them.
SAME_FACTOR = 2e-3
DEFAULTS = {
    "wauc": {"bandwidth": 0.2, "sigmoid_slope": 7},
    "sacc": {"bandwidth": 0.2, "sigmoid_slope": 7},
    "cost": {"slope": 2.5, "temperature": 0.015, "bce_weight": 0.2},
}
FORMS: dict[str, Callable[[Floats], Floats]] = {
    "has the wrong sign": np.negative,
    "is the complement, 1 - the right value": lambda x: 1 - x,
    "is in reverse order": lambda x: x[::-1],
    "is sorted": np.sort,
    "is sorted, largest first": lambda x: np.sort(x)[::-1],
    "lacks its first entry": lambda x: x[1:],
    "lacks its last entry": lambda x: x[:-1],
    "lacks its first and last entries": lambda x: x[1:-1],
    "is shifted by one entry": lambda x: np.roll(x, 1),
    "is shifted back by one entry": lambda x: np.roll(x, -1),
    "has its mean in every entry": lambda x: np.full_like(x, x.mean()),
    "has its first value in every entry": lambda x: np.full_like(x, x[0]),
    "has its mean taken off": lambda x: x - x.mean(),
    "is scaled to length 1": lambda x: x / np.linalg.norm(x),
    "is the absolute value": np.abs,
    "is flipped when below 1/2: max(x, 1 - x)": lambda x: np.maximum(x, 1 - x),
    "is clipped to [0, 1]": lambda x: x.clip(0, 1),
    "is never below 1/2": lambda x: x.clip(0.5, None),
    "is the reciprocal": lambda x: 1 / x,
    "is the square": np.square,
    "is the square root": np.sqrt,
    "is the sigmoid of the right value": expit,
    "is the logit of the right value": logit,
}


def _quantities(each: Observed) -> dict[str, float]:
    """What a factor may be, in one case."""
    given = each.case.arguments
    positive = positives_of(each.case.arguments)
    weights = np.array(given.get("sample_weight", given.get("row_weights", [1] * len(positive))))
    rows = len(positive)
    up = positive.sum()
    down = (~positive).sum()
    prior = given.get("prior", weights @ positive / weights.sum())
    found = {
        "the number of rows": rows,
        "the rows' total weight": weights.sum(),
        "the number of positives": up,
        "the number of negatives": down,
        "the positives' weight": weights @ positive,
        "the negatives' weight": weights @ ~positive,
        "the number of pairs": up * down,
        "the pairs' weight": (weights @ positive) * (weights @ ~positive),
        "the number of rows less one": rows - 1,
        "the number of rows plus one": rows + 1,
        "the number of rows squared": rows**2,
        "the total weight squared": weights.sum() ** 2,
        "the root of the number of rows": rows**0.5,
        "the prior": prior,
        "1 - the prior": 1 - prior,
        "the prior's entropy": entr(prior) + entr(1 - prior),
    }
    if "costs" in given:
        costs = costs_of(given)
        form = given["costs"]
        trivial = np.minimum(costs.cost_fn * prior, costs.cost_fp * (1 - prior))
        kept = costs.weights @ (trivial > 0) if "grid_size" in given else 1
        law, weighted = (isinstance(form, dict) and key in form for key in ("law", "weights"))
        found["the number of costs"] = 1 if law else len(costs)
        found["the sum of the costs' weights"] = sum(form["weights"]) if weighted else 1
        found["the trivial rule's cost"] = costs.weights @ trivial / kept
    if "fpr_range" in given:
        low, high = given["fpr_range"]
        found |= {"the range's width": high - low, "the range's upper end": high}
    if "inner_batches" in given:
        found["the number of inner batches"] = len(given["inner_batches"])
    settings = DEFAULTS.get(each.case.operation[:4], {}) | given | given.get("neumann", {})
    named = {k: v for k, v in settings.items() if type(v) in (int, float) and k != "prior"}
    if "bce_weight" in named:
        named["1 - bce_weight"] = 1 - named["bce_weight"]
    return found | named


class Split(NamedTuple):
    """The right value is `base` plus the sum of `terms`."""

    base: Floats | float
    terms: dict[str, Floats]


def _changed(each: Observed, part: str, **arguments: float) -> Floats:
    case = replace(each.case, arguments=each.case.arguments | arguments)
    return read_result(case.operation, truth(case).value)[part]


def _splits(each: Observed, part: str) -> Iterator[Split]:
    """The same ways, in the same order, for every case of an operation."""
    given = each.case.arguments
    right = each.expected[part]
    yield Split(0, {part: right})
    yield Split(1, {f"1 - {part}": right - 1})
    if part == "parameters" or ("state" in given and part in ("result", "inner")):
        start = np.array(given["parameters" if part == "parameters" else "state"])
        step = right - start
        yield Split(start, {f"the step in {part}": step})
    if part == "parameters":
        decay = -given["step_size"] * given.get("weight_decay", 0) * start
        yield Split(start, {"the gradient's step": step - decay, "the weight decay": decay})
        bias = np.arange(len(start)) == len(start) - 1
        yield Split(start, {"the weights' step": step * ~bias, "the bias's step": step * bias})
    if part in ("gradient", "total", "direct", "implicit"):
        up = positives_of(given)
        sides = {"positives": right * up, "negatives": right * ~up}
        yield Split(0, {f"the {side}' {part}": values for side, values in sides.items()})
    if part == "total" and each.case.operation == "wauc_hypergradient":
        yield Split(0, {f"the {name} term": each.expected[name] for name in ("direct", "implicit")})
    if part in ("gradient", "total") and each.case.operation.startswith("cost_space"):
        entropy = given.get("bce_weight", 0.2) * _changed(each, part, bce_weight=1)
        yield Split(0, {"the cost term": right - entropy, "the cross-entropy term": entropy})


def _fitted(found: Floats, split: Split) -> Floats:
    """Each term's factor in one case, or NaN where the case cannot tell."""
    matrix = np.array(list(split.terms.values())).T
    factors = np.full(len(split.terms), np.nan)
    present = np.abs(matrix).max(axis=0) > 1e-9
    if present.any() and np.isfinite(matrix).all() and np.isfinite(found).all():
        fit, _, rank, _ = np.linalg.lstsq(matrix[:, present], found - split.base, rcond=1e-7)
        factors[present] = fit if rank == present.sum() else np.nan
    return factors


def _number(value: float) -> str:
    return f"{value:.12g}" if 0 < abs(value - 1) < 1e-3 else f"{value:.4g}"


def _candidates(columns: dict[str, Floats]) -> Iterator[tuple[str, Floats, bool]]:
    """Simplest first: a wording, the factor in each case, and whether a constant may join it."""
    for free in False, True:
        for name, values in columns.items():
            yield f"is multiplied by {name}", values, free
            yield f"is divided by {name}", 1 / values, free
        if not free:
            for (above, a), (below, b) in permutations(columns.items(), 2):
                yield f"is multiplied by {above} over {below}", a / b, False


def _named(factors: Floats, columns: dict[str, Floats]) -> tuple[str, Floats] | None:
    """A rule for a term's factor, in words (none if it is 1) and in each case."""
    known = np.isfinite(factors)
    ones = np.ones(len(factors))

    def fits(values: Floats) -> bool:
        near = np.isclose(factors[known], values[known], rtol=SAME_FACTOR, atol=1e-7)
        return bool(near.mean() > 0.7)  # the check on every case comes afterwards

    if known.sum() < FEWEST:
        return "", ones
    constant = float(np.median(factors[known]))
    if fits(constant * ones):
        for wording, value in ("", 1), ("has the wrong sign", -1), ("is missing", 0):
            if abs(constant - value) < 1e-11:
                return wording, value * ones
        if np.allclose(factors[known], constant, rtol=SAME_FACTOR):
            return f"is {_number(constant)} times the right value", constant * ones
    best = None
    for wording, values, free in _candidates(columns):
        constant = float(np.median((factors / values)[known])) if free else 1
        if fits(constant * values):
            near = np.isclose(factors, constant * values, rtol=SAME_FACTOR).sum()
            if best is None or near > best[0]:
                said = f"{wording}, and by {_number(constant)}" if free else wording
                best = near, said, constant * values
    return best and best[1:]


def _all_fit(wrong: list[Observed], part: str, predicted: list[Floats]) -> bool:
    """Within the tolerance, and much nearer than the right value is."""
    for each, values in zip(wrong, predicted, strict=True):
        found = each.found[part]
        right = each.expected[part]
        if found.shape != values.shape:
            return False
        differs = found != values  # equal infinities fit
        pair = found[differs], values[differs]
        error = np.abs(found - right).max() if found.shape == right.shape else np.inf
        relative, absolute = tolerance_for(each.case)
        size = np.abs(values[np.isfinite(values)]).max(initial=0)
        allowed = np.fmin(3 * (relative * size + absolute), error / 2)
        if not (np.isfinite(pair).all() and close(*pair, Tolerance(0, allowed))):
            return False
    return True


def _factors(wrong: list[Observed], part: str) -> Iterator[tuple[str, list[Floats]]]:
    measured = [_quantities(each) for each in wrong]
    columns = {
        name: np.array([each[name] for each in measured], dtype=float)
        for name in measured[0]
        if all(name in each for each in measured)
    }
    for splits in zip(*(_splits(each, part) for each in wrong), strict=False):
        fitted = np.array([_fitted(e.found[part], s) for e, s in zip(wrong, splits, strict=True)])
        rules = [rule for column in fitted.T if (rule := _named(column, columns))]
        if len(rules) == fitted.shape[1]:
            worded = zip(splits[0].terms, rules, strict=True)
            by_case = zip(splits, np.transpose([values for _, values in rules]), strict=True)
            yield (
                "; ".join(f"{term} {wording}" for term, (wording, _) in worded if wording),
                [split.base + by @ list(split.terms.values()) for split, by in by_case],
            )


def _proposals(wrong: list[Observed], part: str) -> Iterator[tuple[str, list[Floats]]]:
    """Each relation, with the answers that it would give."""
    right = [each.expected[part] for each in wrong]
    found = [each.found[part] for each in wrong]
    for wording, form in FORMS.items():
        yield f"{part} {wording}", [form(values) for values in right]
    for other in wrong[0].expected:
        if other != part:
            yield f"{part} is what {other} should be", [each.expected[other] for each in wrong]
    for digits in range(10):
        yield f"{part} is rounded to {digits} decimals", [x.round(digits) for x in right]
        unit = 10**digits
        yield f"{part} is cut off at {digits} decimals", [np.trunc(x * unit) / unit for x in right]
    if any(len(a) != len(b) for a, b in zip(found, right, strict=True)):
        return
    x = np.concatenate(right)
    y = np.concatenate(found)
    if np.ptp(y) == 0:
        yield f"{part} is {_number(y[0])} wherever it is wrong", found
    yield from _factors(wrong, part)
    low = y.min()
    high = y.max()
    yield f"{part} is capped at {_number(high)}", [each.clip(None, high) for each in right]
    yield f"{part} is never below {_number(low)}", [each.clip(low, None) for each in right]
    yield f"{part} is clipped to [{low:.4g}, {high:.4g}]", [each.clip(low, high) for each in right]
    finite = np.isfinite(x - y)
    x = x[finite]
    y = y[finite]
    if len(np.unique(x.round(6))) >= FEWEST:
        offset = float(np.median(y - x))
        yield f"{part} is off by a constant, {offset:+.4g}", [each + offset for each in right]
        (slope, offset), *_ = np.linalg.lstsq(np.c_[x, np.ones(len(x))], y)
        wording = f"{part} is {_number(slope)} times the right value, {offset:+.4g}"
        yield wording, [slope * each + offset for each in right]


def relation(failures: list[Observed], part: str) -> str | None:
    """How one part's wrong values follow from the right ones, if they do."""
    wrong = [each for each in failures if part in each.wrong]
    if len({each.expected[part].round(9).tobytes() for each in wrong}) < FEWEST:
        return None
    for wording, predicted in _proposals(wrong, part):
        if wording and _all_fit(wrong, part, predicted):
            return wording
    return None


def roughly(found: Floats, expected: Floats) -> bool:
    """Whether they agree to single precision."""
    if found.shape != expected.shape or not np.isfinite(expected[found != expected]).all():
        return False
    finite = np.isfinite(expected)
    return close(found[finite], expected[finite], METRIC["float32"])


def size_of_errors(failures: list[Observed], part: str) -> str | None:
    pairs = [(e.found[part], e.expected[part]) for e in failures if part in e.wrong]
    if any(len(found) != len(right) for found, right in pairs):
        counts = {np.sign(len(found) - len(right)) for found, right in pairs} - {0}
        many = (
            "too few" if counts == {-1} else "too many" if counts == {1} else "the wrong number of"
        )
        return f"the result has {many} entries"
    errors = np.concatenate([(found - right)[found != right] for found, right in pairs])
    if not len(errors):
        return None
    if all(roughly(*pair) for pair in pairs):
        return f"{part} is right to single precision: it is off by at most {abs(errors).max():.2g}"
    way = "too high" if errors.min() > 0 else "too low" if errors.max() < 0 else "off"
    return f"where {part} is wrong it is {way}, by up to {np.abs(errors).max():.2g}"
