import numpy as np
import pytest
import torch
from scipy.special import logit
from scipy.stats import norm

from tests.samples import binormal
from tests.tolerances import assert_close
from wauc_fast import Costs, DecisionRule, optimal_thresholds

COSTS = np.array([0.5, 0.8, 0.9, 0.97])


def calibrated(rows, prior, seed=0):
    y, z = binormal(rows, prior, gap=2, seed=seed)
    return y, 2 * z + logit(prior)


def regret(thresholds, prior, deployed=None):
    """The population's cost over the Bayes rule's, for the logits of `calibrated`."""
    rate = deployed or prior

    def cost(cuts):
        z = (cuts - logit(prior)) / 2
        return np.mean(COSTS * rate * norm.cdf(z - 1) + (1 - COSTS) * (1 - rate) * norm.sf(z + 1))

    return cost(thresholds) / cost(-logit(COSTS) - logit(rate) + logit(prior))


@pytest.mark.parametrize(("scale", "shift"), [(1, 0), (1, 25), (0.02, 0), (30, -400)])
@pytest.mark.parametrize("deployed", [None, 0.02])
def test_it_is_near_optimal_however_the_logits_are_scaled(scale, shift, deployed):
    y, z = calibrated(20_000, 0.1)
    thresholds = DecisionRule().fit(y, scale * z + shift).threshold(COSTS, prior=deployed)
    assert regret((thresholds - shift) / scale, 0.1, deployed) < 1.01


def test_it_follows_a_curved_miscalibration():
    y, z = calibrated(50_000, 0.1)
    thresholds = DecisionRule().fit(y, np.where(z > -2, 4 * z + 6, z)).threshold(COSTS)
    assert regret(np.where(thresholds > -2, (thresholds - 6) / 4, thresholds), 0.1) < 1.01


def test_with_few_positives_it_beats_the_exact_thresholds():
    samples = [calibrated(200, 0.05, seed) for seed in range(40)]
    smoothed = np.mean([regret(DecisionRule().fit(*s).threshold(COSTS), 0.05) for s in samples])
    exact = np.mean([regret(optimal_thresholds(*s, COSTS), 0.05) for s in samples])
    assert smoothed < 1.03 < exact


def test_thresholds_fall_as_misses_grow_dearer():
    thresholds = DecisionRule().fit(*binormal()).threshold(np.linspace(0, 1, 101))
    assert (thresholds[0], thresholds[-1]) == (np.inf, -np.inf)
    assert (thresholds[1:] <= thresholds[:-1]).all()


def test_useless_scores_get_the_trivial_rule_and_reversed_ones_are_refused():
    y, z = binormal(2000)
    assert DecisionRule().fit(y, 5 + 0 * z).threshold([0.3, 0.95]).tolist() == [np.inf, -np.inf]
    with pytest.raises(ValueError, match="negate the scores"):
        DecisionRule().fit(y, -z)
    one_bad_label = DecisionRule().fit(np.c_[y, y, y], np.c_[z, z, -z])
    assert one_bad_label.threshold([0.3, 0.95])[2].tolist() == [np.inf, -np.inf]


def test_separated_classes_are_separated():
    y = np.array([0] * 8 + [1] * 8)
    z = np.r_[np.linspace(1, 2, 8), np.linspace(5, 6, 8)]
    assert (DecisionRule().fit(y, z).predict(z, 0.5) == y).all()


def test_weights_are_repeats():
    y, z = binormal()
    weights = np.arange(200) % 4
    weighted = DecisionRule().fit(y, 3 * z, sample_weight=weights)
    repeated = DecisionRule().fit(y.repeat(weights), 3 * z.repeat(weights))
    assert_close(weighted.threshold(COSTS), repeated.threshold(COSTS), 1e-8)


def test_predictions_probabilities_and_thresholds_agree():
    y, z = binormal()
    rule = DecisionRule().fit(y, z)
    cost = np.random.default_rng(1).uniform(0.1, 0.9, len(y))
    flags = rule.predict(z, cost, prior=0.2)
    assert (flags == (z > rule.threshold(cost, prior=0.2))).all()
    assert (flags == (rule.probability(z, prior=0.2) > 1 - cost)).all()
    assert rule.predict(torch.tensor(z)[:, None], torch.tensor(cost), prior=0.2).tolist() == [
        *flags
    ]
    assert isinstance(rule.threshold(0.5), float)
    assert not rule.predict([rule.threshold(0.5)], 0.5).any()


def test_misuse():
    with pytest.raises(ValueError, match="not fitted"):
        DecisionRule().threshold(0.5)
    with pytest.raises(ValueError, match="one class"):
        DecisionRule().fit([1, 1], [0.0, 1.0])
    rule = DecisionRule().fit(*binormal())
    with pytest.raises(ValueError, match="NaN"):
        rule.predict([np.nan], 0.5)
    with pytest.raises(ValueError, match="one per row"):
        rule.predict([0.0, 1.0, 2.0], [0.5, 0.6])
    with pytest.raises(TypeError, match="distribution"):
        rule.predict([0.0, 1.0], Costs([0.5, 0.6]))
