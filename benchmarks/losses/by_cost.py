"""Test cost under each loss, over cross-entropy's, for models of three sizes."""

import argparse
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd
from matplotlib.figure import Figure
from torch import Tensor, nn

from benchmarks.experiment import Results, Row, mean_and_margin, parser, show
from benchmarks.losses import entropies, libauc_losses, tuning
from benchmarks.losses.tuning import Learner, Looks, Parts, Trial, with_adamw
from benchmarks.tables import cost_laws, group_of, split, tables
from wauc_fast import Costs, CostSpaceLoss, DecisionRule, WAUCLoss, expected_cost

#: The widths of the hidden layers.
SIZES = {"linear": (), "4 units": (4,), "48-48 units": (48, 48)}
BASELINE = "BCE"
#: This share of the trivial rule's cost is added to both sides of a ratio. Otherwise a nearly
#: separable table, where one mistake more doubles the cost, would decide the mean.
CUSHION = 0.01


class Method(NamedTuple):
    #: From the trials, the laws and the training labels.
    learner: Callable[[list[Trial], list[Costs], np.ndarray], Learner]
    #: Otherwise one model serves every law.
    uses_costs: bool


def _blind(loss: Callable[[Tensor, Tensor], Tensor]) -> Method:
    return Method(lambda trials, *_: with_adamw(loss, trials), uses_costs=False)


def _weighted(kind: Callable[[list[Costs]], nn.Module]) -> Method:
    return Method(lambda trials, laws, _: with_adamw(kind(laws), trials), uses_costs=True)


def _ours(kind: Callable[..., nn.Module]) -> Method:
    def learner(trials: list[Trial], laws: list[Costs], y: np.ndarray) -> Learner:
        labels = laws * len(trials)
        loss = kind(labels, [y.mean()] * len(labels))
        return with_adamw(lambda z, target: loss(z.flatten(1), target.flatten(1)), trials)

    return Method(learner, uses_costs=True)


METHODS = {
    BASELINE: _blind(nn.BCEWithLogitsLoss()),
    "CostSpaceLoss": _ours(CostSpaceLoss),
    "WAUCLoss": _ours(WAUCLoss),
    "cost-weighted BCE": _weighted(entropies.CostWeighted),
    "tailored proper loss": _weighted(entropies.Tailored),
    "focal BCE": _blind(entropies.focal),
}
if libauc_losses.INSTALLED:
    METHODS["LibAUC AUCM"] = Method(lambda trials, *_: libauc_losses.aucm(trials), False)
    METHODS["LibAUC pAUC-DRO"] = Method(
        lambda trials, _, y: libauc_losses.pauc_dro(trials, len(y)), False
    )


def measure(parts: Parts, method: Method, seed: int, steps: int) -> list[Row]:
    """The validation rows choose the step size and the look, and then fit the `DecisionRule`."""
    laws = cost_laws(parts.train.y.mean())
    columns = parts.train.x.shape[1]
    copies = len(laws) if method.uses_costs else 1
    trials = [
        trial
        for hidden in SIZES.values()
        for trial in tuning.trials_of(columns, hidden, copies, seed)
    ]
    learner = method.learner(trials, list(laws.values()), parts.train.y)
    looks = tuning.train(trials, learner, parts, steps, seed)
    rows = []
    for size, *own in zip(SIZES, *(np.split(each, len(SIZES)) for each in looks), strict=True):
        for goal, (law, costs) in enumerate(laws.items()):
            error = partial(expected_cost, parts.validation.y, costs=costs)
            choice = tuning.chosen(Looks(*own), goal, error)
            thresholds = DecisionRule().fit(parts.validation.y, choice.validation).threshold(costs)
            cost = expected_cost(parts.test.y, choice.test, costs, thresholds=thresholds)
            trivial = expected_cost(parts.test.y, 0 * choice.test, costs)
            rows.append(
                {"size": size, "law": law, "rate": choice.rate, "cost": cost, "trivial": trivial}
            )
    return rows


def log_ratios(frame: pd.DataFrame) -> pd.DataFrame:
    """Of each loss's cost to the baseline's, averaged over a table's laws and splits."""
    logs = frame.assign(log=np.log(frame.cost + CUSHION * frame.trivial))
    by_table = logs.pivot_table("log", ["group", "size", "table"], "loss", sort=False)
    return by_table.drop(columns=BASELINE).sub(by_table[BASELINE], axis=0)


def draw(ratios: pd.DataFrame, path: Path) -> None:
    groups = ratios.groupby("group")
    figure = Figure(figsize=(10, 4.2), layout="constrained")
    (panels,) = figure.subplots(1, len(groups), sharey=True, squeeze=False)
    for axes, (group, own) in zip(panels, groups, strict=True):
        mean, margin = mean_and_margin(own.groupby("size", sort=False))
        saving, least, most = (100 * (1 - np.exp(mean + k * margin)) for k in (0, 1, -1))
        offsets = np.linspace(-0.3, 0.3, len(ratios.columns))
        for loss, offset, marker in zip(ratios, offsets, "os^vDPX", strict=False):
            errors = saving[loss] - least[loss], most[loss] - saving[loss]
            places = np.arange(len(saving)) + offset
            axes.errorbar(places, saving[loss], errors, fmt=marker, label=loss)
        axes.axhline(0, color="grey", linewidth=0.8)
        axes.set_xticks(range(len(saving)), saving.index)
        axes.set_title(f"{own.index.unique('table').size} tables, {group}")
    panels[0].set_ylabel("Test cost saved over BCE (%), with 95% intervals")
    figure.legend(*panels[0].get_legend_handles_labels(), loc="outside right center", frameon=False)
    figure.savefig(path, dpi=90)


def report(frame: pd.DataFrame, options: argparse.Namespace) -> None:
    ratios = log_ratios(frame)
    for size in SIZES:
        show(f"{size}: test cost over {BASELINE}'s", np.exp(ratios.xs(size, level="size")))
    chosen = pd.crosstab([frame["size"], frame.loss], frame.rate, normalize="index")
    show("How often each step size was chosen", chosen, 2)
    for group, own in [*ratios.groupby("group"), ("all", ratios)]:
        by_size = own.groupby("size", sort=False)
        table = pd.concat({"ratio": np.exp(by_size.mean()).T, "se": by_size.sem().T}, axis=1)
        show(f"Geometric means and standard errors over the tables: {group}", table)
    draw(ratios, options.results / "losses.png")


def main(arguments: list[str] | None = None) -> None:
    options = parser(__doc__, seeds=2).parse_args(arguments)
    results = Results("losses", options)
    steps = tuning.STEPS if options.data else tuning.LOOKS
    for seed in range(options.seeds):
        for name, table in tables(options.data):
            parts = tuning.parts_of(split(table, seed, tuning.MOST_ROWS), seed)
            for loss, method in METHODS.items():
                key = {"table": name, "seed": seed, "loss": loss}
                results.run(key, measure, parts, method, seed, steps)
    frame = results.frame()
    report(frame.assign(group=frame.table.map(group_of)), options)


if __name__ == "__main__":
    main()
