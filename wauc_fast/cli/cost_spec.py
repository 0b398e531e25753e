"""`--costs SPEC`, and the law that it names in words."""

import math
import os
from contextlib import ExitStack
from typing import Any, NamedTuple

import numpy as np

from wauc_fast.cli.messages import BadInput, notice, quoted, some
from wauc_fast.cli.tables.options import ReadOptions
from wauc_fast.cli.tables.table import Table
from wauc_fast.costs import Costs

FORMS = "0.9, ratio:10, ratio:5,20, beta:2,4, uniform:0.5,1, normal:0.5,1 or a file of costs"
SHARE = "The share c of the two costs that falls on a missed positive, FN / (FN + FP),"
UNITS = {
    "false alarms": "false alarms per row",
    "money": "money per row",
    "normalized cost": "normalized units per row (a miss and a false alarm together cost 1)",
}


class Law(NamedTuple):
    costs: Any
    words: str

    @property
    def unit(self) -> str:
        return UNITS[getattr(self.costs, "unit", "normalized cost")]


def _from_file(path: str) -> Law:
    with ExitStack() as stack:
        table = Table(
            path, ["c", "cost", "ratio", "cost_fn", "cost_fp", "weight"], ReadOptions(), stack
        )
        forms = [["cost_fn", "cost_fp"], ["ratio"], ["c"], ["cost"]]
        if len(table.names) == 1:
            forms.append(table.names)
        form = next((each for each in forms if all(map(table.named, each))), None)
        if form is None:
            raise table.lacks(["c"], "--costs needs c, ratio, or cost_fn and cost_fp")
        used = [table.find(name, "--costs") for name in form]
        if table.named("weight"):
            used.append(table.find("weight", "--costs"))
        parts = []
        if unused := [quoted(name) for k, name in enumerate(table.names) if k not in used]:
            notice(f"{path}: columns not used: {some(unused)}. Probabilities go in 'weight'.")
        for chunk in table.held(len(used)):
            parts.append([table.prices(chunk, k) for k in used])
            if len(form) == 2:
                table.refuse(
                    chunk, used[0], parts[-1][0] + parts[-1][1] == 0, "and cost_fp are both zero."
                )
            elif form != ["ratio"]:
                table.refuse(
                    chunk,
                    used[0],
                    parts[-1][0] > 1,
                    "is above 1. For ratios FN:FP, call the column 'ratio'.",
                )
    read = np.concatenate(parts, axis=1)
    make: Any = (
        Costs.from_amounts if len(form) == 2 else Costs.from_ratios if form == ["ratio"] else Costs
    )
    costs = make(*read[: len(form)], weights=read[-1] if len(used) > len(form) else None)
    return Law(
        costs,
        f"{SHARE} takes the {len(costs):,} values in {path}, from {costs.values.min():.3g} to "
        f"{costs.values.max():.3g}.",
    )


def _named(kind: str, numbers: list[float]) -> Law:
    if kind == "ratio" and len(numbers) == 1:
        return Law(
            Costs.from_ratios(numbers),
            f"A missed positive costs as much as {numbers[0]:g} false alarms.",
        )
    if kind == "" and len(numbers) == 1:
        if not 0 <= numbers[0] < 1:
            raise ValueError(
                f"c lies in [0, 1], and 1 would flag everybody. For a ratio FN:FP, "
                f"write ratio:{abs(numbers[0]):g}."
            )
        return Law(Costs(numbers), f"{SHARE} is {numbers[0]:g}.")
    if kind not in ("ratio", "beta", "uniform", "normal") or len(numbers) != 2:
        raise ValueError(f"it must be like {FORMS}.")
    a, b = numbers
    if kind == "ratio":
        return Law(
            Costs.from_ratio_range(a, b),
            f"A missed positive costs as much as {a:g} to {b:g} false alarms, all equally likely.",
        )
    from scipy import stats

    if kind == "beta" and min(a, b) > 0:
        return Law(
            stats.beta(a, b), f"{SHARE} follows Beta({a:g}, {b:g}), with mean {a / (a + b):.3g}."
        )
    if kind == "uniform" and 0 <= a < b <= 1:
        return Law(
            stats.uniform(a, b - a), f"{SHARE} is equally likely anywhere from {a:g} to {b:g}."
        )
    if kind == "normal" and b > 0:
        costs = Costs.from_distribution(stats.norm(a, b), clip=True)
        return Law(
            costs,
            f"{SHARE} is normal with mean {a:g} and standard deviation {b:g}, clipped to [0, 1].",
        )
    needs = {"beta": "two positive numbers", "uniform": "0 <= low < high <= 1"}
    raise ValueError(f"{kind} needs {needs.get(kind, 'a positive standard deviation')}.")


def read_costs(spec: str, flag: str = "--costs") -> Law:
    kind, _, rest = spec.rpartition(":")
    try:
        numbers = [float(part) for part in rest.split(",")]
    except ValueError:
        numbers = []
    if not numbers and os.path.exists(spec):
        return _from_file(spec)
    try:
        return _named(kind.strip().lower(), numbers if all(map(math.isfinite, numbers)) else [])
    except ValueError as error:
        raise BadInput(f"{flag} {spec}: {error}") from None
