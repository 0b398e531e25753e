"""Test partial AUC under each loss, less cross-entropy's, on tables and on images."""

import argparse
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path

import pandas as pd
import torch
from torch import Tensor, nn

from benchmarks.experiment import Results, Row, parser, show
from benchmarks.images.tasks import Images
from benchmarks.losses import libauc_losses, tuning
from benchmarks.losses.tuning import Learner, Part, Parts, Trial, with_adamw
from benchmarks.tables import group_of, split, tables
from wauc_fast import PartialAUCLoss, partial_auc

RANGES = (0.0, 0.05), (0.02, 0.05)
HIDDEN = (16,)
BASELINE = "BCE"


def _ours(trials: list[Trial], _: int, **options: str) -> Learner:
    losses = [PartialAUCLoss(span, label_dim=1, **options) for span in RANGES]

    def total(logits: Tensor, target: Tensor) -> Tensor:
        return sum(loss(logits[..., k], target[..., k]) for k, loss in enumerate(losses))

    return with_adamw(total, trials)


#: Each is called with the trials and the number of training rows. Ours train a copy for each
#: range; the others know of no range, and one model serves both.
OURS: dict[str, Callable[[list[Trial], int], Learner]] = {
    "focused": _ours,
    "tight": partial(_ours, surrogate="tight"),
}
METHODS = {BASELINE: lambda trials, _: with_adamw(nn.BCEWithLogitsLoss(), trials), **OURS}
if libauc_losses.INSTALLED:
    METHODS["pAUC-DRO"] = libauc_losses.pauc_dro
    METHODS["pAUC-DRO, Lambda 0.3"] = partial(libauc_losses.pauc_dro, temperature=0.3)


def measure(parts: Parts, loss: str, seed: int, steps: int) -> list[Row]:
    rows, columns = parts.train.x.shape
    trials = tuning.trials_of(columns, HIDDEN, len(RANGES) if loss in OURS else 1, seed)
    looks = tuning.train(trials, METHODS[loss](trials, rows), parts, steps, seed)
    found = []
    for goal, span in enumerate(RANGES):
        choice = tuning.chosen(
            looks, goal, lambda z, span=span: -partial_auc(parts.validation.y, z, span)
        )
        area = partial_auc(parts.test.y, choice.test, span)
        found.append({"range": str(list(span)), "rate": choice.rate, "pAUC": area})
    return found


def tasks(options: argparse.Namespace, seed: int) -> Iterator[tuple[str, str, Parts]]:
    """Each with its group and its name. A seed splits a table anew, but not the images."""
    for name, table in tables(options.data):
        yield group_of(name), name, tuning.parts_of(split(table, seed, tuning.MOST_ROWS), seed)
    if options.images:
        images = Images(options.images, "cifar10", options.results, True, torch.device("cpu"))
        for name in images.tasks:
            yield "images", name, Parts(*map(Part, images.inputs, images.labels(name)))


def report(frame: pd.DataFrame) -> None:
    for span, own in frame.groupby("range"):
        areas = own.pivot_table("pAUC", ["group", "task"], "loss", sort=False)
        show(f"Test partial AUC on {span}", areas)
        gains = areas.drop(columns=BASELINE).sub(areas[BASELINE], axis=0)
        of_tables = gains.drop(index="images", errors="ignore")
        for group, part in [*gains.groupby("group"), ("all tables", of_tables)]:
            summary = part.agg(["mean", "sem", "min"]).T
            summary["se of focused less it"] = part.rsub(part["focused"], axis=0).sem()
            show(f"Less {BASELINE}'s, on {span}: {group}", summary, 4)


def main(arguments: list[str] | None = None) -> None:
    made = parser(__doc__)
    made.add_argument("--images", type=Path, help="a folder with cifar10_lt.npz")
    options = made.parse_args(arguments)
    results = Results("partial_auc", options)
    steps = tuning.STEPS if options.data or options.images else tuning.LOOKS
    for seed in range(options.seeds):
        for group, name, parts in tasks(options, seed):
            for loss in METHODS:
                key = {"group": group, "task": name, "seed": seed, "loss": loss}
                results.run(key, measure, parts, loss, seed, steps)
    report(results.frame())


if __name__ == "__main__":
    main()
