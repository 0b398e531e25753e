"""Guaranteed cut-offs, the review band, drift, and intervals where events are few."""

import json
import pickle
from pathlib import Path

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats
from scipy.special import expit

import wauc_ref
from benchmarks import coverage, promises
from tests.samples import binormal
from tests.tolerances import assert_close
from wauc_fast import Costs, DecisionRule, compare, expected_cost, guaranteed_threshold

STORED = Path(__file__).parents[1] / "stored"
BOTH = pytest.mark.parametrize("find", [guaranteed_threshold, wauc_ref.guaranteed_threshold])


def fewest_successes(trials, chance):
    """A right method falls under this once in a thousand runs."""
    return stats.binom.ppf(0.001, trials, chance)


@given(
    st.integers(0, 2**32),
    st.sampled_from(["recall", "false_positive_rate", "precision"]),
    st.sampled_from([0.1, 0.5, 0.75, 0.9]),
    st.sampled_from([0.5, 0.75, 0.95]),
    st.sampled_from([0, 1, 9]),
    st.booleans(),
)
def test_it_agrees_with_the_oracle(seed, rate, target, confidence, digits, grouped):
    rng = np.random.default_rng(seed)
    y = np.append([True, False], rng.random(rng.integers(300)) < 0.4)
    scores = (rng.normal(size=len(y)) + 3 * y).round(digits)
    groups = rng.integers(len(y), size=len(y)) if grouped else None
    options = {rate: target, "confidence": confidence, "groups": groups}
    try:
        expected = wauc_ref.guaranteed_threshold(y, scores, **options)
    except ValueError:
        with pytest.raises(ValueError, match="Get more rows"):
            guaranteed_threshold(y, scores, **options)
    else:
        found = guaranteed_threshold(y, scores, **options)
        assert tuple(getattr(found, name) for name in expected._fields) == expected


@pytest.mark.parametrize("rate", promises.PROMISES)
@pytest.mark.parametrize("law", promises.LAWS)
def test_each_promise_holds_under_a_known_law(law, rate):
    found = promises.trials(law, 2000, rate, 200, promises.ours)
    assert sum(each["holds"] for each in found) >= fewest_successes(200, 0.95)
    assert sum(each["answers"] for each in found) > 150


def test_rows_that_repeat_within_groups_count_once():
    y, z = binormal(600, 0.4)
    for promise in {"recall": 0.9}, {"false_positive_rate": 0.1}, {"precision": 0.6}:
        once = guaranteed_threshold(y, z, **promise)
        groups = np.arange(600).repeat(5)
        grouped = guaranteed_threshold(y[groups], z[groups], groups=groups, **promise)
        assert grouped.threshold == once.threshold and "whole groups" in str(grouped.promise)
        assert guaranteed_threshold(y[groups], z[groups], **promise).threshold != once.threshold


@BOTH
def test_too_few_rows_are_told_how_many_are_needed(find):
    y = np.arange(118) % 2
    assert find(y, np.arange(118), recall=0.95).recall == 1
    with pytest.raises(ValueError, match=r"59 positive.*58"):
        find(y[:-1], np.arange(117), recall=0.95)
    for bad in (
        {},
        {"recall": 0.5, "precision": 0.5},
        {"recall": 95},
        {"recall": 0.5, "groups": [1]},
    ):
        with pytest.raises(ValueError, match=r"recall|groups"):
            find(y, np.arange(118), **bad)


@pytest.mark.parametrize("dtype", [torch.bfloat16, torch.float16, torch.float32])
def test_the_cut_off_works_in_the_scores_own_dtype(dtype):
    y, z = (torch.tensor(each) for each in binormal(500, 0.4))
    for scores in z.to(dtype), z.to(dtype).float().numpy():
        found = guaranteed_threshold(y, scores, recall=0.9)
        assert_close(found.recall, np.asarray(scores > found.threshold)[y == 1].mean())


@pytest.mark.parametrize("prior", [None, 0.02])
def test_the_band_gives_each_row_its_cheapest_action(prior):
    rng = np.random.default_rng(0)
    y, z = binormal(2000, 0.3)
    rule = DecisionRule().fit(y, z)
    miss, alarm, review = rng.lognormal([[3], [1], [-1]], 1, (3, 2000))
    miss[0] = alarm[1] = review[2] = 0
    low, high = rule.band(miss, alarm, review, prior=prior)
    chance = rule.probability(z, prior=prior)
    paid = np.array([chance * miss, review, (1 - chance) * alarm])
    action = 1 * (z > low) + (z > high)
    assert set(action) == {0, 1, 2} and (paid[action, np.arange(2000)] == paid.min(axis=0)).all()
    assert rule.band(10, 1, 10 / 11) == (rule.threshold(10 / 11),) * 2
    with pytest.raises(ValueError, match="review_cost"):
        rule.band(10, 1, -1)


@pytest.fixture(scope="module")
def population():
    """A rule, and fresh logits with their labels."""
    rng = np.random.default_rng(0)
    z = rng.normal(size=(2, 20_000)) - 3
    y = rng.random(z.shape) < expit(z)
    return DecisionRule().fit(y[0], z[0]), z[1], y[1]


@pytest.mark.parametrize("shift", [-0.2, 0.3])
def test_moved_features_are_not_taken_for_a_new_rate(population, shift):
    rule, z, _ = population
    with pytest.warns(UserWarning, match="The rows have changed"):
        found = rule.estimate_prior(z + shift)
    assert found.rows_changed and abs(found.mean_probability - expit(z + shift).mean()) < 0.005


def test_a_new_rate_is_not_taken_for_moved_features(population):
    rule, z, y = population
    prior, (low, high) = found = rule.estimate_prior(np.append(z[y], z[~y][::5]))
    assert found.rows_changed is False and low < y.sum() / (y.sum() + (~y).sum() / 5) < high
    assert pickle.loads(pickle.dumps(found)).mean_probability == found.mean_probability < prior


def test_stored_rules():
    z = np.linspace(-2, 2, 50)
    old, *newer = (DecisionRule.load(STORED / f"rule_{version}.json") for version in (1, 2, 3))
    with pytest.warns(UserWarning, match="cannot test"):
        assert getattr(old, "rules_", [old])[0].estimate_prior(z).rows_changed is None
    for rule in newer:
        with pytest.warns(UserWarning, match="have changed"):
            assert rule.estimate_prior(z + 9).rows_changed


def test_a_rule_file_is_checked_by_its_values(population, tmp_path):
    rule = population[0]
    path = tmp_path / "rule.json"
    rule.save(path)
    saved = json.loads(path.read_text())
    path.write_text(json.dumps(saved, indent=2, sort_keys=True).replace("20000.0", "20000"))
    loaded = DecisionRule.load(path)
    assert (loaded.quantiles_ == rule.quantiles_).all() and loaded.logit_axes_ == 1
    for value, version, reason in (
        (0.0712, 2, "checksum"),
        (10**400, 2, "checksum"),
        (10**400, 1, "large"),
    ):
        saved["labels"][0]["prior"] = value
        saved["wauc_decision_rule"] = version
        path.write_text(
            json.dumps({k: v for k, v in saved.items() if (k, version) != ("sha256", 1)})
        )
        with pytest.raises(ValueError, match=reason):
            DecisionRule.load(path)


@pytest.mark.slow
def test_intervals_cover_when_misses_are_rare():
    found = coverage.scarce_trials(800, 0.05, 3.7, range(60))
    covered = {name: sum(each[name] for each in found) for name in found[0]}
    assert min(covered.values()) >= fewest_successes(60, 0.95), covered


def test_a_sample_with_no_mistake_does_not_claim_that_there_are_none():
    y = np.arange(200) < 10
    scores = {"m": y + np.linspace(0, 0.1, 200)}
    model = compare(y, scores, Costs.from_ratios(20), cuts=0.5, capacity=0.3).models["m"]
    exact = stats.gamma.ppf(0.975, 1) * 20 / 200
    assert_close(model.deployed.interval[1], np.hypot(exact, exact / 20))
    assert_close(model.at_capacity.caught_interval[0], stats.beta.ppf(0.025, 10, 1))


def test_rates_by_segment():
    y, z = binormal(900, 0.3)
    segment = np.arange(900) % 3
    y = (y == 1) & (segment < 2)
    chance = expit(z)
    options = {"cuts": 0.4, "segments": segment, "probability": True}
    found = compare(y, {"m": chance}, 0.8, **options)
    for part in found.models["m"].segments:
        name, *_, area = part
        own = y[rows := segment == int(name)]
        flagged = chance[rows] > 0.4
        expected = flagged, flagged[own], flagged[~own], own[flagged], own / chance[rows].mean()
        for rate, values in zip(part.rates().values(), expected, strict=True):
            assert (rate is None) == (not len(values))
            if rate:
                assert_close(rate.value, values.mean())
                assert rate.interval[0] <= rate.value < rate.interval[1]
        assert (area is None) == (name == "2")
    assert "false positive rate" in str(pickle.loads(pickle.dumps(found)))


def test_a_prior_next_to_one_keeps_the_other_classs_digits():
    sample = ([0, 0, 1, 1], [0, 2, 1, 3], Costs.from_ratios(5))
    weights = [1, 1, 1e12, 1e12]
    assert abs(expected_cost(*sample, sample_weight=weights) / 5e-13 - 1) < 1e-11


@BOTH
def test_the_given_rows_never_refute_a_promise_about_groups(find):
    groups = np.append(np.zeros(99, int), np.arange(201))
    y = np.arange(300) < 200
    assert find(y, groups, recall=0.9, groups=groups).recall >= 0.9
    assert find(~y, -groups, false_positive_rate=0.1, groups=groups).false_positive_rate <= 0.1
    with pytest.raises(ValueError, match="rows"):
        find(groups > 0, -groups, precision=0.8, groups=groups)


@BOTH
def test_a_perfect_yes_or_no_score_gets_a_precision(find):
    y = np.arange(500) < 400
    assert 0 <= find(y, 1.0 * y, precision=0.95).threshold < 1


@pytest.mark.parametrize("lowest", [0, 600, 2**30])
def test_the_cut_off_separates_a_tensor_of_integers(lowest):
    y = torch.arange(400) % 2
    for scores in y + lowest, y.bool():
        for promise in {"recall": 0.9}, {"false_positive_rate": 0.1}, {"precision": 0.9}:
            assert ((scores > guaranteed_threshold(y, scores, **promise).threshold) == y).all()


@pytest.mark.slow
@pytest.mark.parametrize("setting", coverage.PRIORS, ids=str)
def test_the_interval_of_a_new_rate_covers(setting):
    found = coverage.prior_trials(*setting, range(40))
    assert sum(each["covers"] for each in found) >= fewest_successes(40, 0.95)


@pytest.mark.filterwarnings("ignore:The rows have changed")
def test_where_both_readings_fit_the_interval_holds_both():
    rng = np.random.default_rng(0)
    old = rng.normal(-2.5, 1.2, 8000)
    new = rng.normal(-1.8, 1.2, 4000)
    found = DecisionRule().fit(rng.random(8000) < expit(old), old).estimate_prior(new)
    assert found.interval[0] < expit(new).mean() < found.rate_interval[0] < found.interval[1]


def test_an_unseen_miss_may_be_a_dear_one():
    y = np.arange(400) < 40
    dear = np.arange(400) % 8 == 0
    prices = {"cost_fn": np.where(dear, 5000, 50), "cost_fp": 1}
    model = compare(y, {"m": 1.0 * y}, cuts=0.5, segments=dear, **prices).models["m"]
    cheap, own = (part.interval[1] * part.rows for part in model.segments)
    assert model.deployed.interval[1] * 400 > 3 * 5000 and own > 3 * 5000 > 50 * cheap / 4
