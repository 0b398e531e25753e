"""`compare_runs`: methods that were each trained with several seeds."""

import re

import numpy as np
import pytest
import torch
from scipy import stats
from scipy.special import softmax

import wauc_ref
from benchmarks import seeds
from tests.decision import several_classes
from tests.tolerances import assert_close
from wauc_fast import CostMatrices, Costs, compare, compare_runs, multiclass_cost
from wauc_fast.decision.luck import seed_reach

COSTS = Costs.from_ratio_range(5, 20)


def sample(rows, seed=0, **gaps):
    """A run for each gap between the classes. All runs share nearly all of their noise."""
    rng = np.random.default_rng(seed)
    y = rng.random(rows) < 0.1
    common = rng.normal(size=rows)
    return y, {
        name: [common + 0.05 * rng.normal(size=rows) + gap * y for gap in own]
        for name, own in gaps.items()
    }


def quickly(y, runs, costs=COSTS, **options):
    return compare_runs(y, runs, costs, resamples=400, **options)


def width(interval):
    return interval[1] - interval[0]


@pytest.mark.parametrize("options", [{}, {"prior": 0.03}, {"groups": np.arange(1500) // 3}])
def test_with_no_luck_of_seeds_it_says_what_compare_does(options):
    y, runs = sample(1500, good=[2.0], poor=[1.2])
    expected = compare(y, {name: own[0] for name, own in runs.items()}, COSTS, **options)
    found = compare_runs(y, {name: own * 2 for name, own in runs.items()}, COSTS, **options)
    assert found.winner == expected.winner == "good"
    assert_close(found.trivial, expected.trivial)
    assert_close(found.methods["good"].by_seed, [expected.models["good"].cost] * 2)
    ours = found.differences[0]
    theirs = expected.differences[0]
    assert ours[:2] == theirs[:2]
    assert_close(ours.difference, theirs.difference)
    assert width(ours.interval) == pytest.approx(width(theirs.interval), rel=0.1)


def test_where_seeds_matter_most_the_interval_is_welchs_and_more_seeds_are_advised():
    y, runs = sample(20_000, a=[1.3, 2.4, 1.9], b=[1.1, 1.4, 1.7])
    found = quickly(y, runs)
    welch = stats.ttest_ind(*(own.by_seed for own in found.methods.values()), equal_var=False)
    assert_close(found.differences[0].interval, welch.confidence_interval(), 0.005)
    assert found.winner == "cannot tell"
    assert "luck of the seeds" in found.advice and "positives" not in found.advice
    # The textbook's count, for seeing the difference four times in five.
    variance = sum(np.var(own.by_seed, ddof=1) for own in found.methods.values())
    needed = variance * (2.8 / found.differences[0].difference) ** 2
    assert needed < int(re.search(r"about (\d+) seeds", found.advice)[1]) < 1.5 * needed + 2


def test_where_rows_matter_most_the_advised_positives_settle_it():
    gaps = {"a": [2.0] * 3, "b": [1.8] * 3}
    y, runs = sample(600, **gaps)
    found = quickly(y, runs)
    assert found.winner == "cannot tell" and "luck of the rows" in found.advice
    positives = int(re.search(r"about ([\d,]+) positives", found.advice)[1].replace(",", ""))
    assert y.sum() < positives < 30 * y.sum()
    assert quickly(*sample(10 * positives, seed=1, **gaps)).winner == "a"


def test_methods_that_are_surely_alike_need_nothing_more():
    y, runs = sample(50_000, a=[1.8])
    assert "choose on other grounds" in quickly(y, {"a": runs["a"] * 2, "b": runs["a"] * 2}).advice


@pytest.mark.parametrize("counts", [(2, 2), (2, 3), (2, 20), (3, 10)])
def test_the_seeds_part_covers_whatever_the_two_variances(counts):
    rng = np.random.default_rng(0)
    for ratio in 0.03, 0.1, 0.3, 1.0:
        first = rng.normal(size=(3000, counts[0]))
        second = ratio * rng.normal(size=(3000, counts[1]))
        variances = np.stack([first.var(axis=1, ddof=1), second.var(axis=1, ddof=1)], axis=1)
        reach = [seed_reach(own, counts, 0.95) for own in variances]
        held = int((np.abs(first.mean(axis=1) - second.mean(axis=1)) < reach).sum())
        assert stats.binomtest(held, 3000, 0.935, alternative="less").pvalue > 0.001


@pytest.mark.slow
def test_equal_methods_with_lucky_seeds_seldom_have_a_winner():
    """An interval over the rows alone names one in most such trials."""
    found = seeds.trials(seeds.SETTINGS["2 seeds, much luck"], range(25))
    assert sum(each["false winner"] for each in found) <= stats.binom.isf(0.001, 25, 0.05)


def test_a_winner_must_beat_every_other_and_a_lone_method_meets_no_model():
    y, runs = sample(1000, poor=[0.5, 0.5], good=[2.5, 2.5], equal=[2.5, 2.5])
    found = quickly(y, runs)
    assert found.winner == "cannot tell" and found.advice.startswith("good and equal")
    alone = quickly(torch.tensor(y), {"good": torch.tensor(np.array(runs["good"]))})
    assert alone.winner == "good" and alone.differences[0].second == "no model"
    lines = str(alone).splitlines()
    assert lines[2].split()[:2] == ["good", f"{alone.methods['good'].cost:.4g}"]
    assert lines[-2:] == ["Cheapest: good", alone.advice]


def test_copies_of_a_row_in_one_group_add_no_certainty():
    y, runs = sample(600, a=[2.0], b=[1.2])
    runs = {name: own * 2 for name, own in runs.items()}
    copies = {name: np.tile(own, 9) for name, own in runs.items()}
    grouped = quickly(np.tile(y, 9), copies, groups=np.tile(np.arange(600), 9))
    once = quickly(y, runs)
    assert width(grouped.differences[0].interval) > 0.8 * width(once.differences[0].interval)


def test_labels_agree_with_the_oracle_and_unknown_targets_are_left_out():
    rng = np.random.default_rng(0)
    y = 1.0 * (rng.random((20_000, 2)) < [0.1, 0.3])
    z = rng.normal(size=y.shape) + [1.0, 2.0] * y
    unknown = rng.random(y.shape) < 0.3
    y[unknown] = rng.choice([np.nan, -100], unknown.sum())
    z[unknown] = np.nan
    laws = [COSTS, Costs.from_ratios(2)]
    priors = [0.2, 0.1]
    found = quickly(y, {"a": [z, z]}, laws, prior=priors, label_dim=1)
    best = wauc_ref.expected_cost(y, z, laws, prior=priors, label_dim=1).mean()
    assert best < found.methods["a"].cost < 1.02 * best
    blind = wauc_ref.expected_cost(y, np.zeros(y.shape), laws, prior=priors, label_dim=1)
    assert_close(found.trivial, blind.mean())


def test_copies_of_a_label_or_of_a_pixel_add_no_certainty():
    y, runs = sample(1000, a=[2.0])
    once = quickly(y, {"a": runs["a"] * 2}).methods["a"]
    y, z = (np.tile(each[:, None, None], (1, 3, 4)) for each in (y, runs["a"][0]))
    copied = quickly(y, {"a": [z, z]}, label_dim=1).methods["a"]
    assert width(copied.interval) == pytest.approx(width(once.interval), rel=0.2)


def test_a_label_with_one_positive_is_left_out_by_name():
    y, runs = sample(300, a=[2.0])
    both = np.stack([y, np.arange(300) == 0], axis=1)
    z = np.stack(runs["a"] * 2, axis=1)
    with pytest.warns(UserWarning, match="leaves out label 1"):
        found = quickly(both, {"a": [z, z]}, label_dim=1)
    assert_close(found.methods["a"].cost, quickly(y, {"a": runs["a"] * 2}).methods["a"].cost)


@pytest.mark.parametrize("prior", [None, np.full(4, 0.25)])
def test_several_classes_cost_what_the_true_probabilities_do(prior):
    y, z = several_classes.sample(4000)
    poor = several_classes.evidence(y, np.random.default_rng(1), gap=1.0)
    law = CostMatrices([several_classes.MATRIX, several_classes.MATRIX**2], [2, 1])
    found = quickly(y, {"good": [3 * z, z + 1], "poor": [poor, poor]}, law, prior=prior)
    shares = np.bincount(y) / len(y) if prior is None else prior
    best = multiclass_cost(y, softmax(z + np.log(shares), axis=1), law, prior=prior)
    assert found.methods["good"].cost == pytest.approx(best, rel=0.05)
    assert found.winner == "good"
    assert_close(found.trivial, law.weights @ (shares @ law.matrices).min(axis=1))


def test_several_classes_in_groups_with_a_class_of_one_row_and_a_class_of_none():
    y, z = several_classes.sample(300, prior=[0.6, 0.4, 0, 0])
    y[0] = 2
    found = quickly(y, {"a": [z, z]}, CostMatrices(1 - np.eye(4)), groups=np.arange(300) // 5)
    assert found.winner == "a"


Y, RUNS = sample(50, a=[2.0, 2.0])
Z = RUNS["a"][0]


@pytest.mark.parametrize(
    ("runs", "options", "message"),
    [
        ([Z, Z], {}, "map each method"),
        ({"a": [Z, Z], "b": [Z]}, {}, r"runs\['b'\].*two seeds"),
        ({"a": Z}, {}, "two seeds"),
        ({"a": np.column_stack([Z, Z])}, {}, "transpose"),
        ({"a": [Z, Z], "b": [Z, Z[1:]]}, {}, r"runs\['b'\]\[1\] has shape \(49,\).*\(50,\)"),
        ({"a": [Z[1:], Z[1:]]}, {}, "length 49"),
        ({"a": [Z, np.append(Z[1:], np.nan)]}, {}, r"runs\['a'\]\[1\].*entry 49 is NaN"),
        ({"a": np.zeros((2, 50, 3))}, {}, "label_dim.*CostMatrices"),
        ({"a": np.zeros((2, 50, 3))}, {"costs": CostMatrices(np.eye(2))}, r"\(rows, 2\)"),
        ({"a": np.full((2, 50, 2), np.nan)}, {"costs": CostMatrices(np.eye(2))}, "NaN"),
        ({"a": np.zeros((2, 50, 2))}, {"costs": CostMatrices([np.eye(2)] * 50)}, "not paired"),
        ({"a": [Z, Z]}, {"groups": [1, 2]}, "groups has length 2"),
        ({"no model": [Z, Z]}, {}, "cannot be called"),
    ],
)
def test_bad_input_is_named(runs, options, message):
    with pytest.raises((TypeError, ValueError), match=message):
        compare_runs(Y, runs, **{"costs": COSTS} | options)
