"""What `wauc demo` found, as a table and as a picture."""

from typing import Any, NamedTuple

import numpy as np
from matplotlib.figure import Figure
from scipy import stats

from wauc_fast import Costs, DecisionRule, auc, expected_cost
from wauc_fast.common.arrays import Floats
from wauc_fast.common.atomic import atomic_write

#: A missed positive costs from LOW to HIGH false alarms.
LOW = 5
HIGH = 20
TEST_SHARE = 0.3
BASELINE = "BCEWithLogitsLoss"


class Trained(NamedTuple):
    """A rule fitted on one split's training rows, and that split's held-out rows."""

    rule: DecisionRule
    labels: np.ndarray
    logits: Floats

    def cost(self, costs: Costs, thresholds: Any = None) -> float:
        cuts = self.rule.threshold(costs) if thresholds is None else thresholds
        return expected_cost(self.labels, self.logits, costs, thresholds=cuts)


def margin(by_split: Floats) -> float:
    """Half a 95% interval. Splits share rows, so it is widened as Nadeau and Bengio (2003) say."""
    splits = len(by_split)
    variance = by_split.var(ddof=1) * (1 / splits + TEST_SHARE / (1 - TEST_SHARE))
    return float(stats.t.ppf(0.975, splits - 1) * np.sqrt(variance))


def _against(name: str, paid: Floats, other: Floats) -> str:
    """In percent of the other's mean cost."""
    change = 100 * (paid - other) / other.mean()
    low = change.mean() - margin(change)
    high = change.mean() + margin(change)
    verdict = "cheaper" if high < 0 else "dearer" if low > 0 else "no clear difference"
    return f"  {name:<19}{change.mean():+5.0f}% ({low:+.0f}% to {high:+.0f}%): {verdict}"


def summary(models: dict[str, list[Trained]], costs: Costs) -> str:
    paid = {name: np.array([m.cost(costs) for m in each]) for name, each in models.items()}
    at_half = {name: np.array([m.cost(costs, 0.0) for m in each]) for name, each in models.items()}
    lines = [
        "Held-out cost, in false alarms a row, with 95% intervals:",
        f"{'':<19}{'deciding by cost':>18}{'cutting at 0.5':>20}{'AUC':>8}",
    ]
    for name, each in models.items():
        cells = (f"{own.mean():.3f} +- {margin(own):.3f}" for own in (paid[name], at_half[name]))
        area = np.mean([auc(model.labels, model.logits) for model in each])
        lines.append("{:<19}{:>18}{:>20}{:8.3f}".format(name, *cells, area))
    y = models[BASELINE][0].labels
    lines += [f"{'trivial rule':<19}{expected_cost(y, 0 * y, costs):9.3f}"]
    lines += ["The trivial rule flags everybody or nobody.", ""]
    lines += ["Deciding by cost, against a cut at probability 0.5:"]
    lines += [_against(name, paid[name], at_half[name]) for name in models]
    lines += [f"Each loss against {BASELINE}, both deciding by cost:"]
    lines += [_against(name, paid[name], paid[BASELINE]) for name in models if name != BASELINE]
    lines += ["The scores of WAUCLoss are no probabilities, so a cut at 0.5 means nothing for it."]
    return "\n".join(lines)


def draw(models: dict[str, list[Trained]], path: str) -> None:
    figure = Figure(figsize=(7, 4), layout="constrained")
    ax = figure.subplots()
    ratios = np.geomspace(1, 50, 30)
    laws = [Costs.from_ratios(ratio) for ratio in ratios]

    def curve(each: list[Trained], cut: float | None = None) -> Floats:
        return np.mean([[model.cost(law, cut) for law in laws] for model in each], axis=0)

    for name, each in models.items():
        ax.plot(ratios, curve(each), label=name)
    ax.plot(ratios, curve(models[BASELINE], 0.0), "k:", label=f"{BASELINE}, cut at 0.5")
    prior = models[BASELINE][0].labels.mean()
    ax.plot(ratios, np.minimum(ratios * prior, 1 - prior), "k--", label="no model")
    ax.axvspan(LOW, HIGH, color="0.92", zorder=0, label="costs trained for")
    ax.set(xscale="log", ylim=(0, None), ylabel="held-out cost (false alarms per row)")
    ax.set_xlabel("cost of a missed positive, in false alarms")
    ax.set_xticks([1, 2, 5, 10, 20, 50], ["1", "2", "5", "10", "20", "50"])
    ax.legend(frameon=False)
    with atomic_write(path) as stream:
        figure.savefig(stream, format="png", dpi=110)
