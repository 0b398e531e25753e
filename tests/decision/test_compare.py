import numpy as np
import pytest
from matplotlib.figure import Figure
from scipy import stats
from scipy.special import expit

from benchmarks import coverage
from wauc_fast import Costs, compare, expected_cost, plot_cost_curves, plot_roc_hull

COSTS = Costs.from_ratio_range(5, 20)


def sample(rows=4000, seed=0):
    rng = np.random.default_rng(seed)
    y = rng.random(rows) < 0.1
    noise = rng.normal(size=(2, rows))
    return y, noise[0] + 1.8 * y, noise[1] + 0.9 * y


def test_the_figures_are_those_of_the_population():
    y, good, _ = sample(200_000)
    found = compare(y, {"good": good}, COSTS, prior=0.05, level=0.999)
    model = found.models["good"]
    truth = coverage.least_cost(1.8, 0.05)
    assert model.interval[0] < truth < model.interval[1] < 1.1 * model.interval[0]
    assert model.optimistic == expected_cost(y, good, COSTS, prior=0.05) < model.cost
    assert found.trivial == pytest.approx(np.minimum(COSTS.cost_fn * 0.05, 0.95).mean())
    assert (found.winner, found.unit) == ("good", "false alarms")

    def paid(ratio, at):
        cut = 0.9 + np.log(19 / at) / 1.8
        return ratio * 0.05 * stats.norm.cdf(cut - 1.8) + 0.95 * stats.norm.sf(cut)

    ratios = COSTS.cost_fn
    assert model.one_threshold == pytest.approx(paid(ratios, 12.5).mean(), rel=0.02)
    assert model.worst_regret == pytest.approx(
        (paid(ratios, 12.5) - paid(ratios, ratios)).max(), rel=0.15
    )
    np.testing.assert_allclose(model.curve, paid(found.ratios, found.ratios), rtol=0.03)
    for point in model.operating_points:
        assert point.cutoff == pytest.approx(0.9 + np.log(19 / point.ratio) / 1.8, abs=0.06)
        assert point.caught == pytest.approx((good[y] > point.cutoff).mean(), abs=0.005)


@pytest.mark.slow
def test_useless_scores_look_useful_only_to_the_optimistic_figure():
    found = [
        compare(y, {"noise": good - 1.8 * y}, COSTS)
        for y, good, _ in (sample(300, k) for k in range(20))
    ]
    assert np.mean([each.models["noise"].optimistic / each.trivial for each in found]) < 0.96
    assert np.mean([each.models["noise"].cost / each.trivial for each in found]) > 0.99


def test_a_better_model_wins_and_a_twin_cannot_be_told_apart():
    y, good, poor = sample()
    assert compare(y, {"poor": poor, "good": good}, COSTS).winner == "good"
    twins = compare(y, {"logits": good, "chances": expit(good), "poor": poor}, COSTS)
    assert twins.winner == "cannot tell" and twins.differences[0].interval == (0, 0)
    assert [each.winner for each in twins.stretches] == ["cannot tell"]
    assert "Cheapest overall: cannot tell" in str(twins)


def test_crossing_curves_give_each_model_its_range():
    y, good, _ = sample(20_000)
    noise = good - 1.8 * y
    scores = {
        "precise": np.where(y, 3 * noise + 2, noise),
        "thorough": np.where(y, noise / 3 + 1, noise),
    }
    stretches = compare(y, scores, Costs.from_ratio_range(2, 60)).stretches
    assert [each.winner for each in stretches if each.low < 60] == [
        "precise",
        "cannot tell",
        "thorough",
    ]


@pytest.mark.slow
@pytest.mark.exhaustive
def test_the_intervals_cover():
    trials = [coverage.trial(500, 0.1, seed) for seed in range(300)]
    for name in "cost", "difference", "no difference":
        held = sum(bool(t[name]) for t in trials)
        assert stats.binomtest(held, len(trials), 0.95, alternative="less").pvalue > 0.001


def test_with_plenty_of_events_an_interval_is_as_wide_as_the_textbooks():
    y, good, _ = sample(20_000)
    paid = np.where(y, 12.5 * (good <= 1), good > 1)
    # At the default 2,000 resamples, their own noise moves a width by up to 6%.
    found = compare(y, {"m": good}, Costs.from_ratios(12.5), cuts=1, resamples=10_000)
    low, high = found.models["m"].deployed.interval
    assert high - low == pytest.approx(2 * 1.96 * stats.sem(paid), rel=0.05)


@pytest.mark.parametrize(
    ("y", "scores", "message"),
    [
        ([0, 0, 1, 1], [1, 2, 3, 4], "map at least one"),
        ([0, 0, 1, 1], {"a": [1, 2, np.nan, 4]}, "scores..a.. must be finite"),
        ([0, 0, 0, 1], {"a": [1, 2, 3, 4]}, "two rows of each class"),
    ],
)
def test_bad_input_is_named(y, scores, message):
    with pytest.raises((TypeError, ValueError), match=message):
        compare(y, scores, COSTS)


@pytest.mark.parametrize(("scores", "share"), [([0, 0, 0, 1, 1, 1], 0), ([3] * 6, 1)])
def test_perfect_and_constant_scores_on_a_few_rows(scores, share):
    found = compare([0, 0, 0, 1, 1, 1], {"a": scores}, stats.beta(20, 2))
    assert found.models["a"].cost == pytest.approx(share * found.trivial, rel=1e-3)


def test_the_plots_draw_the_figures_and_keep_names_as_text(tmp_path):
    y, good, _ = sample()
    found = compare(y, {r"_$\oops$": good}, COSTS)
    figure = Figure()
    curves, roc = figure.subplots(2)
    assert plot_cost_curves(found, curves) is curves and plot_roc_hull(y, good, COSTS, roc) is roc
    figure.savefig(tmp_path / "both.png")
    np.testing.assert_array_equal(curves.lines[0].get_ydata(), found.models[r"_$\oops$"].curve)
    assert curves.get_legend().get_texts()[0].get_text() == r"_$\oops$"
    fpr, tpr = roc.collections[0].get_offsets().T
    paid = COSTS.cost_fn[:, None] * y.mean() * (1 - tpr) + (1 - y.mean()) * fpr
    assert paid.min(axis=1).mean() == pytest.approx(expected_cost(y, good, COSTS))


def test_weights_that_undo_sampling_are_a_change_of_prior():
    y, good, _ = sample(1000)
    costs = Costs.from_ratios(500)
    weights = np.where(y, 1e-3, 0.1)
    weighted = compare(y, {"m": good}, costs, sample_weight=weights)
    told = compare(y, {"m": good}, costs, prior=np.average(y, weights=weights)).models["m"]
    assert abs(weighted.models["m"].cost - told.cost) < np.ptp(told.interval) / 4
    assert weighted.winner == "m"
