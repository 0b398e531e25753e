"""The convergence check itself: its verdicts, its interval, its truth and its errors."""

import numpy as np
import pytest
import torch
from matplotlib.figure import Figure

import wauc_ref
from tests.convergence.trainers import by_the_oracle, problems
from tests.tolerances import FINITE_DIFFERENCE, ROOT, assert_close
from wauc_ref import runs
from wauc_ref.convergence import Report, check, true_hypergradient

HORIZONS = 128, 512, 2048, 8192
PROBLEMS = problems(0.3)
SHORT = {"horizons": (4, 8, 16), "chains": 2}


@pytest.mark.parametrize(
    ("means", "verdict"),
    [
        (np.power(HORIZONS, -0.5), "at the rate"),
        (np.power(HORIZONS, -1.0), "at the rate"),
        (np.power(HORIZONS, -0.3), "too slow"),
        ([5.4e-3, 2.5e-4, 2.3e-4, 2.3e-4], "levelled off"),  # its one slope is -0.68
        ([1, 2, 4, 8], "levelled off"),
    ],
)
def test_the_verdict(means, verdict):
    report = Report(HORIZONS, np.outer(means, [0.99, 1, 1.01]))
    assert report.verdict == verdict and report.ok == bool(report) == (verdict == "at the rate")
    assert verdict.upper() in str(report) and "More chains" not in str(report)
    assert (f"at {means[-1]:.2g}" in str(report)) == (verdict == "levelled off")
    drawn = report.plot(Figure().subplots()).lines[0]
    assert_close(np.array(drawn.get_ydata(), float), means)


def test_a_verdict_from_too_few_chains_says_so():
    assert "More chains" in str(Report(HORIZONS, np.outer(np.power(HORIZONS, -0.5), [0.5, 1.5])))


def test_the_interval_covers_a_known_slope():
    rng, means = np.random.default_rng(0), np.power(HORIZONS, -0.5)[:, None]
    found = [Report(HORIZONS, means * rng.chisquare(20, (4, 8))).interval for _ in range(200)]
    # Of 200 intervals at 95%, fewer than 179 cover once in 2,000 runs.
    assert sum(low < -0.5 < high for low, high in found) >= 179
    assert sum(high < -0.4 for _, high in found) > 100


@pytest.mark.parametrize("name", ["ConvexPenalized", "Softplus"])
@pytest.mark.parametrize("model", [runs.OWN_MODEL, wauc_ref.NetworkModel(hidden=2, weight_decay=1)])
def test_the_truth_is_the_derivative_of_the_solved_loss(name, model):
    problem, rng = PROBLEMS[name], np.random.default_rng(0)
    X, y = data = runs.read_data(None, problem)
    start = model.initial_parameters(X.shape[1], rng)
    line = rng.normal(size=len(start))

    def loss(w):
        z = model.logits(w, X)
        solved = problem.loss(z, y, problem.inner_solution(z, y).state).value
        return solved + model.weight_decay * w @ w / 2

    expected = (loss(start + 1e-5 * line) - loss(start - 1e-5 * line)) / 2e-5
    found = true_hypergradient(problem, model, start, data)
    assert_close(found @ line, expected, FINITE_DIFFERENCE)
    per_logit = problem.hypergradient(model.logits(start, X), y).total
    assert_close(found, model.gradient(start, X, per_logit), ROOT)


def test_the_network_has_the_order_of_torch():
    layers = torch.nn.Sequential(torch.nn.Linear(3, 4), torch.nn.Tanh(), torch.nn.Linear(4, 1))
    X, flat = torch.randn(5, 3).double(), torch.nn.utils.parameters_to_vector(layers.parameters())
    found = wauc_ref.NetworkModel(hidden=4).logits(flat.detach().double().numpy(), X.numpy())
    assert_close(found, layers.double()(X)[:, 0])


@pytest.mark.parametrize("positives", [1, 100])
def test_every_batch_has_both_classes(positives):
    y = (np.arange(1000) < positives).astype(int)
    steps = runs.Steps((y[:, None], y), 50, 4, np.random.default_rng(0))
    batches = [each for step in steps for each in (*step.inner_batches, step.outer_batch)]
    assert len(batches) == 150 and all(0 < y.sum() < 4 and (X[:, 0] == y).all() for X, y in batches)


def test_a_seed_repeats_and_a_trainer_cannot_change_the_problem():
    def meddling(setup, steps):
        yield from by_the_oracle()(setup, steps)
        setup.problem.bandwidth, setup.parameters[:] = 9, 0

    first, again, other = (
        check(train, PROBLEMS["Softplus"], seed=seed, **SHORT).squares
        for train, seed in ((by_the_oracle(), 0), (meddling, 0), (meddling, 1))
    )
    assert (first == again).all() and (first != other).all()


def standing(answer=lambda w: w, extra=0):
    return lambda setup, steps: (answer(setup.parameters) for _ in range(len(steps) + extra))


@pytest.mark.parametrize(
    ("train", "options", "error", "words"),
    [
        (standing(extra=-1), {}, ValueError, "too few steps: 3 of 4"),
        (standing(extra=1), {}, ValueError, "more than once"),
        (standing(lambda w: w[None]), {}, ValueError, r"shape \(7,\).*step 1 it gave \(1, 7\)"),
        (standing(lambda w: [w[:-1], w[-1:]]), {}, ValueError, "flat parameters.*gave list"),
        (standing(lambda w: None), {}, ValueError, "flat parameters.*NoneType"),
        (standing(lambda w: w * np.nan), {}, ValueError, "NaN.*step 1 of 4"),
        (lambda setup, steps: setup.parameters, {}, TypeError, "must yield"),
        (standing(), {"horizons": (8, 64)}, ValueError, "Too few horizons"),
        (standing(), {"horizons": (8, 8, 64)}, ValueError, "Too few horizons"),
        (standing(), {"horizons": (8, 60, 64)}, ValueError, "too close"),
        (standing(), {"chains": 1}, ValueError, "chains must be"),
        (standing(), {"data": ([[1.0], [2.0]], [1, 1])}, ValueError, "one class"),
        (standing(), {"data": ([[1.0], [np.nan]], [0, 1])}, ValueError, "NaN"),
        (standing(), {"data": ([1.0, 2.0], [0, 1])}, ValueError, "X must have shape"),
        (standing(), {"model": torch.nn.Linear(6, 1)}, TypeError, "initial_parameters"),
    ],
)
def test_bad_input_names_its_cause(train, options, error, words):
    with pytest.raises(error, match=words):
        check(train, PROBLEMS["Softplus"], **SHORT | options)
