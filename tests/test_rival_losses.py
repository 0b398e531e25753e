"""The benchmark of losses is fair: its rivals are what they are called, and its trials apart."""

import numpy as np
import pytest
import torch
from scipy.special import logit
from torch import nn

from benchmarks.losses import by_cost, entropies, tuning
from benchmarks.tables import generated_table, split
from wauc_fast import Costs

LAWS = [Costs.from_ratios([4.0]), Costs.from_ratios([20.0])]


def slopes(loss, logits, target):
    z = torch.tensor(logits).float().reshape(-1, 1, 1).repeat(1, 1, len(LAWS)).requires_grad_()
    loss(z, torch.full_like(z, target)).backward()
    return z.grad[:, 0].numpy() * z.numel()


def test_the_tailored_loss_is_proper_and_cares_most_at_each_law_s_threshold():
    loss = entropies.Tailored(LAWS)
    chance = np.linspace(0.005, 0.995, 199)[:, None]
    of_positive = slopes(loss, logit(chance), 1.0)
    of_negative = slopes(loss, logit(chance), 0.0)
    np.testing.assert_allclose(chance * of_positive + (1 - chance) * of_negative, 0, atol=1e-6)
    care = of_negative - of_positive
    np.testing.assert_allclose(chance[care.argmax(0), 0], [1 / 5, 1 / 21], atol=0.005)


def test_the_weighted_loss_weighs_a_miss_by_its_cost_and_cuts_at_the_best_threshold():
    loss = entropies.CostWeighted(LAWS)
    cuts = -np.log([4.0, 20.0])
    np.testing.assert_allclose(slopes(loss, cuts, 1.0).diagonal(), [-2, -10], rtol=1e-5)
    np.testing.assert_allclose(slopes(loss, cuts, 0.0).diagonal(), [0.5, 0.5], rtol=1e-5)


@pytest.mark.parametrize("name", ["CostSpaceLoss", "WAUCLoss"])
def test_a_trial_trains_beside_others_as_it_does_alone(name):
    parts = tuning.parts_of(split(generated_table(0), 0), 0)

    def logits(laws, kept):
        trials = tuning.trials_of(6, (4,), len(laws), seed=0)[kept]
        learner = by_cost.METHODS[name].learner(trials, laws, parts.train.y)
        return tuning.train(trials, learner, parts, tuning.LOOKS, seed=0).test

    together = logits(LAWS, slice(None))
    alone = logits(LAWS[1:], slice(1, 2))
    # Adam's epsilon meets a gradient that is divided by the number of labels.
    np.testing.assert_allclose(together[1, :, 1], alone[0, :, 0], atol=1e-3)


def test_a_trial_is_an_ordinary_network():
    x = torch.linspace(-2, 2, 30).view(5, 6)
    trial = tuning.trials_of(6, (4,), 2, seed=0)[0]
    torch.manual_seed(0)
    network = nn.Sequential(nn.Linear(6, 4), nn.ReLU(), nn.Linear(4, 1))
    torch.testing.assert_close(trial(x), network(x).expand(5, 2))


def test_only_the_validation_rows_choose_and_a_diverged_trial_is_passed_over():
    validation = np.array([3.0, 0.0, 1.0]).reshape(3, 1, 1, 1)
    test = np.array([0.0, np.nan, 9.0]).reshape(3, 1, 1, 1)
    choice = tuning.chosen(tuning.Looks(validation, test), 0, np.sum)
    assert (choice.rate, choice.test.item()) == (tuning.RATES[2], 9.0)
