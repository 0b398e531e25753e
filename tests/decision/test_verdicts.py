"""`compare` with groups, deployed cut-offs, money, capacity and segments; and decision curves."""

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from matplotlib.figure import Figure
from scipy import stats
from scipy.special import expit

import wauc_fast
import wauc_ref
from benchmarks import coverage
from tests.samples import binormal, tied_scores, weights_for
from tests.tolerances import assert_close
from wauc_fast import Costs, DecisionRule, compare, expected_cost, realised_cost
from wauc_fast.decision.bootstrap import interval, skewed_interval

COSTS = Costs.from_ratio_range(5, 20)
Y, Z = binormal(4000, 0.1, gap=1.8)
#: The true chance of each row.
P = expit(1.8 * Z + np.log(1 / 9))
AMOUNTS = np.random.default_rng(1).lognormal(2, 1, len(Y))


@given(tied_scores, st.none() | st.floats(0.01, 0.99), st.data())
def test_net_benefit_agrees_with_the_oracle(sample, prior, data):
    y, p = sample
    cuts = [0, 0.125, 0.3, 0.5, 0.99]
    options = {"prior": prior, "sample_weight": data.draw(st.none() | weights_for(y))}
    expected = wauc_ref.net_benefit(y, p, cuts, **options)
    for wrap in np.asarray, torch.tensor:
        assert_close(wauc_fast.net_benefit(wrap(y), wrap(p), cuts, **options), expected)


def test_net_benefit_by_hand(package):
    y = [1, 1, 0, 0, 0]
    p = [0.9, 0.2, 0.6, 0.2, 0.1]
    assert_close(package.net_benefit(y, p, 0.2), 1 / 5 - 1 / 5 / 4)  # a tie is not treated
    assert_close(package.net_benefit(y, [1] * 5, [0, 0.5]), [2 / 5, 2 / 5 - 3 / 5])
    for chance, cut, message in (
        (p, 1, "thresholds"),
        (p, np.nan, "thresholds"),
        ([2] * 5, 0.5, "sigmoid"),
    ):
        with pytest.raises(ValueError, match=message):
            package.net_benefit(y, chance, cut)


def test_ten_copies_of_each_row_are_no_more_evidence():
    y = Y[:600].repeat(10)
    z = Z[:600].repeat(10)
    group = np.arange(600).repeat(10)
    once, copied, grouped = (
        compare(*each[:2], COSTS, groups=each[2]).models["m"]
        for each in [(Y[:600], {"m": Z[:600]}, None), (y, {"m": z}, None), (y, {"m": z}, group)]
    )
    for name in "interval", "auc_interval":
        width = np.ptp(getattr(once, name))
        assert np.ptp(getattr(copied, name)) < width / 2
        assert np.ptp(getattr(grouped, name)) == pytest.approx(width, rel=0.25)


@pytest.mark.slow
def test_equal_models_seldom_have_a_winner_among_groups():
    trials = [coverage.trial(3000, 0.1, seed, 10) for seed in range(60)]
    assert stats.binomtest(sum(t["no difference"] for t in trials), 60, 0.95).pvalue > 0.001


def test_deployed_cut_offs_cost_what_the_oracle_says():
    each = np.linspace(0.3, 0.02, len(COSTS))
    found = compare(
        Y,
        {"one": P, "each": P, "bayes": P},
        COSTS,
        cuts={"one": 0.5, "each": each},
        probability=True,
    )
    for name, cuts in ("one", 0.5), ("each", each), ("bayes", 1 - COSTS.values):
        own = found.models[name].deployed
        assert_close(own.cost, wauc_ref.expected_cost(Y, P, COSTS, thresholds=cuts))
        assert own.interval[0] < own.cost < own.interval[1]
    counts = found.models["one"].deployed.confusion
    assert counts == tuple(
        ((Y == y) & ((P > 0.5) == f)).sum() for y, f in [(1, 1), (1, 0), (0, 1), (0, 0)]
    )
    law = stats.beta(8, 2)
    assert_close(
        compare(Y, {"m": P}, law, cuts=0.2).models["m"].deployed.cost,
        expected_cost(Y, P, law, thresholds=0.2),
    )


def test_shrunk_probabilities_rank_as_well_and_cost_more():
    found = compare(Y, {"true": P, "shrunk": P / 20}, COSTS, probability=True)
    true, shrunk = found.models.values()
    assert true.cost == shrunk.cost and found.deployed_differences[0].interval[1] < 0
    assert true.deployed.saving_interval[0] < 0 < shrunk.deployed.saving_interval[0]
    assert true.calibration.interval[0] < 1 < true.calibration.interval[1]
    assert_close(shrunk.calibration.observed_over_expected, 20 * Y.mean() / P.mean())
    assert_close(true.calibration.observed[-1], Y[np.argsort(P)[-400:]].mean(), 1 / 400)
    assert "as deployed" in str(found)


def test_money_is_the_headline():
    found = compare(Y, {"m": P}, cost_fn=AMOUNTS, cost_fp=1, probability=True)
    bayes = realised_cost(Y, P > 1 / (1 + AMOUNTS), AMOUNTS, 1)
    assert found.unit == "money" and found.winner == "m"
    assert_close(found.models["m"].deployed.cost, bayes)
    assert found.models["m"].cost == pytest.approx(bayes, rel=0.05)
    assert_close(found.trivial, realised_cost(Y, Y.mean() > 1 / (1 + AMOUNTS), AMOUNTS, 1))
    with pytest.raises(ValueError, match="cost_fn and cost_fp"):
        compare(Y, {"m": P}, Costs.from_amounts(AMOUNTS, 10))


def test_capacity():
    blunt = Z + np.random.default_rng(0).normal(size=len(Z))
    found = compare(Y, {"sharp": Z, "blunt": blunt, "tied": 1.0 * (Z > 0)}, COSTS, capacity=0.05)
    top = found.models["sharp"].at_capacity
    assert (Z > top.cutoff).sum() == 200
    assert_close([top.flagged, top.caught], [0.05, (Z[Y == 1] > top.cutoff).mean()])
    assert_close(top.cost, expected_cost(Y, Z, COSTS, thresholds=top.cutoff))
    assert found.capacity_differences[0].interval[1] < 0 < found.caught_differences[0].interval[0]
    assert found.models["tied"].at_capacity[:3] == (np.inf, 0, 0)


def test_segments_add_up_and_weights_are_repeats():
    weights = np.arange(len(Y)) % 3
    region = np.where(AMOUNTS > 10, "large", "small")
    model = compare(Y, {"m": P}, COSTS, cuts=0.1, segments=region, sample_weight=weights).models[
        "m"
    ]
    for segment in model.segments:
        own = region == segment.name
        expected = expected_cost(Y[own], P[own], COSTS, thresholds=0.1, sample_weight=weights[own])
        assert_close(segment.cost, expected)
    assert sum(model.deployed.confusion) == weights.sum()


@pytest.mark.parametrize("scores", [[0.1, 0.2, 0.3, 0.7, 0.8, 0.9], np.round(Z), 1 + 1e-7 * Z])
def test_each_operating_point_describes_its_own_cut_off(scores):
    y = Y if len(scores) > 6 else np.arange(6) // 3
    scores = np.array(scores)
    for point in compare(y, {"m": scores}, COSTS).models["m"].operating_points:
        flagged = scores > point.cutoff
        assert_close([point.flagged, point.caught], [flagged.mean(), flagged[y == 1].mean()])


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"groups": np.zeros(len(Y))}, "one group"),
        ({"groups": Y}, "rows are all in one group"),
        ({"groups": [None, *range(len(Y) - 1)]}, "groups is missing in 1 row"),
        ({"cost_fn": -AMOUNTS, "cost_fp": 1}, "cost_fn must not be negative"),
        ({"cost_fn": AMOUNTS}, "go together"),
        ({"cuts": {"other": 1}}, "other"),
        ({"cuts": [1, 2]}, "one number"),
        ({"probability": True}, "does not hold probabilities"),
        ({"capacity": 2}, "capacity"),
    ],
)
def test_bad_input_is_named(options, message):
    with pytest.raises(ValueError, match=message):
        compare(Y, {"m": Z}, COSTS, **options)


def test_a_polars_frame():
    frame = pytest.importorskip("polars").DataFrame({"a": Z, "y": Y})
    assert (
        compare(frame["y"], frame[["a"]], COSTS).models["a"].cost
        == compare(Y, {"a": Z}, COSTS).models["a"].cost
    )


def test_the_plots():
    left, right = Figure().subplots(2)
    found = compare(Y, {"m": P}, COSTS, probability=True)
    assert_close(
        wauc_fast.plot_calibration(found, left).lines[0].get_ydata(),
        found.models["m"].calibration.observed,
    )
    model, everybody, nobody = wauc_fast.plot_decision_curve(Y, {"m": P}, [0.1, 0.5], right).lines
    assert_close(model.get_ydata(), wauc_ref.net_benefit(Y, P, [0.1, 0.5]))
    assert_close([everybody.get_ydata()[1], nobody.get_ydata()[1]], [2 * Y.mean() - 1, 0])


def test_a_rule_on_skewed_scores_costs_what_one_on_their_logarithms_does():
    y, z = binormal(100_000, 0.1, gap=1.8, seed=1)
    plain, skewed = (
        expected_cost(y, f(z), COSTS, thresholds=DecisionRule().fit(Y, f(Z)).threshold(COSTS))
        for f in (lambda z: z, lambda z: np.exp(3 * z))
    )
    assert skewed < 1.01 * plain


@pytest.mark.filterwarnings("ignore:The rows have changed")
def test_a_new_prior_is_found_from_unlabelled_scores():
    covered = []
    for seed in range(40):
        rule = DecisionRule().fit(*binormal(1500, 0.1, gap=1.8, seed=seed))
        found = rule.estimate_prior(binormal(20_000, 0.3, gap=1.8, seed=100 + seed)[1])
        covered.append(found.interval[0] < 0.3 < found.interval[1])
        assert np.ptp(found.interval) < 0.15
    assert stats.binomtest(sum(covered), 40, 0.95).pvalue > 0.001
    assert DecisionRule().fit(Y, 0 * Z).estimate_prior(Z).interval == (0, 1)
    assert rule.estimate_prior(Z[Y == 0] - 1).interval[0] == 0


@pytest.mark.parametrize(
    ("costs", "ratios"),
    [
        (Costs.from_ratio_range(5, 20), [5, 8.75, 12.5, 16.25, 20]),
        (Costs.from_ratios([125]), [125]),
        (Costs.from_ratios([33.3, 2.25]), [2.25, 33.3]),
    ],
)
def test_the_operating_points_are_at_the_ratios_that_were_asked_for(costs, ratios):
    y, scores = binormal(300, 0.2)
    points = compare(y, {"m": scores}, costs).models["m"].operating_points
    assert [point.ratio for point in points] == ratios


@pytest.mark.slow
def test_a_segment_of_few_groups_has_a_wide_interval_and_a_warning():
    rng = np.random.default_rng(0)
    group = np.arange(200).repeat(5)
    held = 0
    for seed in range(100):
        y, score = (rng.random((2, 200)) < 0.5)[:, group]
        options = {"groups": group, "cuts": 0.5, "segments": group < 6, "resamples": 200}
        with pytest.warns(UserWarning, match="under 20 groups"):
            found = compare(y, {"m": 1.0 * score}, 0.5, random_state=seed, **options)
        low, high = found.models["m"].segments[1].interval
        held += low <= 0.25 <= high
    assert held >= 90


@pytest.mark.parametrize("scale", [1, -1, 1e200])
def test_an_interval_reaches_into_the_long_tail_as_far_as_scipys_bca(scale):
    values = stats.lognorm(1.5).ppf((np.arange(100) + 0.5) / 100)
    theirs = stats.bootstrap([values], np.mean, n_resamples=100_000, rng=0)
    draws = np.append(values.mean(), theirs.bootstrap_distribution)
    plain_low, plain_high = interval(draws, 0.95)
    low, high = np.sort(skewed_interval(draws * scale, 0.95) / scale)
    assert low == pytest.approx(plain_low)
    assert high - plain_high == pytest.approx(theirs.confidence_interval.high - plain_high, rel=0.1)


def test_a_cost_that_never_varies_has_an_interval_of_one_point():
    assert skewed_interval(np.full(50, 0.25), 0.95).tolist() == [0.25, 0.25]


def test_one_dear_miss_stretches_the_interval_upwards():
    y = np.arange(400) < 100
    prices = np.append(300.0, np.ones(399))
    scores = np.where(np.arange(400) < 20, 0.0, y)
    found = compare(y, {"m": scores}, cost_fn=prices, cost_fp=1, cuts=0.5).models["m"].deployed
    # The row is drawn a Poisson(1) number of times, and the plain 97.5% point of that is 3.
    assert found.interval[1] > 3.5 * 300 / 400
