"""An answer beside the oracle's, and what can be said of the cases in which it is wrong."""

from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np

import wauc_ref
from wauc_ref.conformance.case import Answer, Arguments, Case
from wauc_ref.conformance.judging import Result, read_result, truth, wrong_parts
from wauc_ref.conformance.operations import prepared
from wauc_ref.costs import Costs, finite_costs
from wauc_ref.inputs import Mask, positive_rows


class Observed(NamedTuple):
    case: Case
    found: Result
    expected: Result
    #: The names of the parts that are wrong.
    wrong: list[str]
    #: Whether the implementation seems to compute in single precision.
    rough: bool = False


def observed(answered: list[tuple[Case, Answer]]) -> Iterator[Observed]:
    """Those of the answers that are well-formed results to valid questions."""
    for case, answer in answered:
        if answer.kind == "result" and not case.refused:
            try:
                found = read_result(case.operation, answer.value)
                expected = read_result(case.operation, truth(case).value)
            except ValueError:
                continue
            yield Observed(case, found, expected, list(wrong_parts(case, found, expected)))


def costs_of(given: Arguments) -> Costs:
    return finite_costs(prepared(wauc_ref, given["costs"], "", "costs"))


def positives_of(given: Arguments) -> Mask:
    batch = given.get("outer_batch", given)
    if "target" in batch:
        return np.array(batch["target"]) > 0.5
    return positive_rows(batch["y_true" if "y_true" in batch else "y"], given.get("pos_label"))


def _of_scores(scores: Any, positive: Mask, given: Arguments) -> dict[str, Any]:
    gaps = np.diff(np.unique(scores))
    return {
        "tied scores": len(gaps) < len(scores) - 1,
        "a tie between the classes": np.isin(scores[positive], scores[~positive]).any(),
        "scores outside [0, 1]": scores.min() < 0 or scores.max() > 1,
        "a ranking worse than chance": np.sign(scores[positive, None] - scores[~positive]).sum()
        < 0,
        "negative scores": scores.min() < 0,
        "scores beyond +-15": np.abs(scores).max() > 15,
        "scores less than 1e-4 apart": gaps.min(initial=1) < 1e-4,
        "a threshold equal to a score": np.isin(given.get("thresholds", []), scores).any(),
        "a negative with the highest score": scores[~positive].max(initial=-np.inf) >= scores.max(),
        "a positive with the lowest score": scores[positive].min(initial=np.inf) <= scores.min(),
    }


def _of_costs(given: Arguments) -> dict[str, Any]:
    form = given["costs"] if isinstance(given["costs"], dict) else {}
    if "law" in form:
        return {"a law of costs": True, f"a {form['law']} law": True}
    costs = costs_of(given)
    return {
        "a list of costs, not a law": True,
        "several costs": len(costs) > 1,
        "more than 100 costs": len(costs) > 100,
        "costs that are not in rising order": (np.diff(costs.values) <= 0).any(),
        "a cost of 0 or 1": np.isin(costs.values, (0, 1)).any(),
        "weights on the costs": "weights" in form,
        "costs as ratios": "ratios" in form,
        "costs as amounts": "cost_fn" in form,
        "costs as ratios or amounts": "ratios" in form or "cost_fn" in form,
    }


def traits(case: Case) -> list[str]:
    """What a valid case has, each as it reads after "cases with". The simplest come first."""
    given = case.arguments
    positive = positives_of(case.arguments)
    settings = given | given.get("inner", {}) | given.get("neumann", {})
    has: dict[str, Any] = dict.fromkeys(settings, True)
    has |= {f"{name} {value!r}": True for name, value in settings.items() if type(value) is str}
    has |= {f"no {name}": name not in given for name in OPTIONAL}
    weights = np.array(given.get("sample_weight", given.get("row_weights", [1])))
    stated = given.get("thresholds", given.get("state", []))
    thresholds = np.array([] if stated == "observed" else stated).ravel()
    has |= {
        "only one class": positive.all() or not positive.any(),
        "an inner batch of one class": any(
            len(set(b["target"])) == 1 for b in given.get("inner_batches", [])
        ),
        "more than 100 rows": len(positive) > 100,
        "more than 1,000 rows": len(positive) > 1000,
        "classes of unequal size": 2 * positive.sum() != len(positive),
        "labels other than 0 and 1": not set(given.get("y_true", [])) <= {0, 1},
        "a row of weight zero": (weights == 0).any(),
        "weights that are not whole": (weights % 1 != 0).any(),
        "a threshold outside (0, 1)": ((thresholds <= 0) | (thresholds >= 1)).any(),
        "an infinite threshold": np.isinf(thresholds).any(),
        "several inner batches": len(given.get("inner_batches", [])) > 1,
        "a price for each row": any(np.ndim(given.get(name, 0)) for name in ("cost_fn", "cost_fp")),
    }
    if "y_score" in given or "logits" in given:
        has |= _of_scores(np.array(given.get("y_score", given.get("logits"))), positive, given)
    if "costs" in given:
        has |= _of_costs(given)
    if "fpr_range" in given:
        ends = np.array(given["fpr_range"]) * (~positive).sum()
        has["a range that starts above 0"] = ends[0] > 0
        has["a range that ends between two negatives"] = not np.allclose(ends, ends.round())
        has["a range that ends exactly on a negative"] = np.isclose(ends[1], ends[1].round())
    return [name for name, holds in has.items() if holds]


#: Arguments with a default, which a client may have got wrong.
OPTIONAL = (
    *("prior", "thresholds", "scale", "normalize", "bandwidth", "kernel", "sigmoid_slope", "state"),
    *("neumann", "sampling_prior", "slope", "temperature", "bce_weight", "bound", "solved_on"),
)


def scope(failed: list[Case], passed: list[Case]) -> str | None:
    """The simplest one or two traits that every failing case has, and few passing cases."""
    others = [traits(case) for case in passed if not case.refused]
    first, *rest = map(traits, failed)
    shared = [name for name in first if all(name in each for each in rest)]
    chosen = []
    left = others
    for _ in range(2):
        passing = {name: sum(name in each for each in left) for name in shared}
        # A narrower trait that spares only a case or two more is no better than a simpler one.
        limit = min(passing.values(), default=0) + min(2, len(failed) // 5)
        best = next((name for name in shared if passing[name] <= limit), "")
        narrowed = [each for each in left if best in each]
        if best and len(narrowed) < len(left) * 2 / 3:  # less would often be chance
            chosen.append(best)
            left = narrowed
    if not chosen or (len(failed) < 3 and (left or len(chosen) > 1)):  # so would this
        return None
    return (
        f"only cases with {' and '.join(chosen)} fail: {len(failed)} of those "
        f"{len(failed) + len(left)} do, and the other {len(others) - len(left)} cases pass"
    )
