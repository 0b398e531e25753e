"""Figure 3 of the WAUC paper: WAUC-Gau as beta, T or the bandwidth moves from its default."""

from matplotlib.figure import Figure

from benchmarks.experiment import show
from benchmarks.images.runs import Runs, image_parser

SWEEPS = {
    "sigmoid_slope": ("beta", [1, 3, 5, 7, 10]),
    "inner_steps": ("T", [1, 3, 5, 10]),
    "bandwidth": ("bandwidth m", [0.1, 0.2, 0.3, 0.4, 0.5]),
}
SHOWN = ["WAUC", "cost / trivial"]


def main(arguments: list[str] | None = None) -> None:
    options = image_parser(__doc__).parse_args(arguments)
    runs = Runs(options)
    figure = Figure(figsize=(9, 4.6), layout="constrained")
    for name, (_, values) in SWEEPS.items():
        for value in values:
            runs.run(["WAUC-Gau"], tuned=False, **{name: value})
    frame = runs.results.frame().eval("share = `cost normal` / `trivial normal`")
    frame = frame.rename(columns={"share": SHOWN[1]})
    panels = figure.subplots(2, 3, sharex="col", sharey="row").T
    for (name, (title, _)), axes in zip(SWEEPS.items(), panels, strict=True):
        show(
            f"{title} (WAUC is always measured at bandwidth 0.2)", frame.groupby(name)[SHOWN].mean()
        )
        for ax, figure_name in zip(axes, SHOWN, strict=True):
            for task, own in frame.dropna(subset=name).groupby("task", sort=False):
                (line,) = ax.plot(own.groupby(name)[figure_name].mean(), label=task)
                ax.scatter(own[name], own[figure_name], 8, color=line.get_color())
            ax.set(xlabel=title, ylabel=figure_name)
            ax.label_outer()
    figure.legend(handles=panels[0, 0].lines, loc="outside upper center", ncols=3, frameon=False)
    figure.savefig(options.results / "sensitivity.png", dpi=100)


if __name__ == "__main__":
    main()
