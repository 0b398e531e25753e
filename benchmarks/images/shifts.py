"""The paper's two promises: low cost when the prior shifts, and when the cost law does."""

from benchmarks.experiment import show
from benchmarks.images.runs import LAWS, SHIFTS, Runs, image_parser

BLIND_TO_COSTS = ["plain BCE", "SqAUC*"]
TRAINED_FOR_COSTS = ["WAUC-Gau", "CostSpaceLoss"]


def main(arguments: list[str] | None = None) -> None:
    runs = Runs(image_parser(__doc__).parse_args(arguments))
    runs.run(BLIND_TO_COSTS)
    for law in LAWS:
        runs.run(TRAINED_FOR_COSTS, law)
    frame = runs.results.frame().set_index(["method", "law"])
    pairs = {f"{word} x{s}": f"trivial x{s}" for s in SHIFTS for word in ("told", "not told")}
    pairs |= {f"cost {law}": f"trivial {law}" for law in LAWS}
    shares = (
        (frame[list(pairs)] / frame[list(pairs.values())].to_numpy())
        .groupby(level=[0, 1], sort=False)
        .mean()
    )
    show(
        "Cost over the trivial rule's at a multiple of the prior, with the rule told of it or not",
        shares.filter(like="told").xs("normal", level="law"),
    )
    show(
        "The same under each test law, by the law that was trained and tuned for",
        shares.filter(like="cost"),
    )


if __name__ == "__main__":
    main()
