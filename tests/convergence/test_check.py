"""The convergence check itself: its verdicts, its interval, its truth and its errors."""

from contextlib import nullcontext
from functools import partial

import numpy as np
import pytest
import torch
from matplotlib.figure import Figure
from scipy.optimize import brentq

import wauc_ref
from tests.convergence import trainers
from tests.convergence.trainers import by_the_oracle, problems
from tests.tolerances import FINITE_DIFFERENCE, ROOT, assert_close
from wauc_ref import runs
from wauc_ref.convergence import FullBatch, Progress, Report, check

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


@pytest.mark.parametrize(
    ("level", "trained", "verdict"),
    [
        (1e-4, [0.5, 0.5, 0.5], "poor stationary point"),
        (1e-20, [0.22, 0.22, 0.22], "poor stationary point"),
        (1e-20, [0.205, 0.205, 0.205], "at the rate"),  # within a hundredth of the fall
        (1e-2, [0.22, 0.22, 0.22], "at the rate"),  # its gradient accounts for the gap
        (1e-1, [0.25, 0.25, 0.25], "poor stationary point"),  # but no gradient excuses this one
        (1e-4, [0.5, 0.2, 0.1], "at the rate"),  # chains may find different minima
    ],
)
def test_the_objective_is_judged_against_the_descent(level, trained, verdict):
    progress = Progress(np.ones(3), np.array(trained), np.full(3, 0.2), np.ones(3), duration=100)
    report = Report(HORIZONS, level * np.outer([8, 4, 2, 1], [0.99, 1, 1.01]), progress)
    assert report.verdict == verdict and report.ok == (verdict == "at the rate")
    assert f"from 1 to {np.mean(trained):.4g}; full-batch descent reaches 0.2\n" in str(report)


@pytest.mark.parametrize("dtype", [np.float64, np.float32])
def test_exact_descent_passes_at_rounding(dtype):
    problem = problems(0.3, costs=0.7)["ConvexPenalized"]

    def exact(setup, steps):
        truth = FullBatch(problem, setup.model, runs.read_data(None, problem))
        parameters = setup.parameters
        for _ in steps:
            parameters = (parameters - 0.4 * truth.gradient(parameters)).astype(dtype)
            yield parameters

    report = check(exact, problem, horizons=(2, 48, 96), chains=2)
    assert report.ok and "down to rounding" in str(report), report
    assert_close(report.progress.trained, report.progress.descended, ROOT)


def test_a_run_into_the_saddle_at_zero_is_no_learning():
    """With all weights at zero, a network can fit only its output bias."""
    problem = problems(0.3, costs=0.7)["ConvexPenalized"]
    model = wauc_ref.NetworkModel(hidden=2, weight_decay=0.01)
    truth = FullBatch(problem, model, runs.read_data(None, problem))
    bias_alone = np.eye(17)[-1]
    saddle = bias_alone * brentq(lambda bias: truth.gradient(bias * bias_alone)[-1], -5, 5)
    report = check(standing(lambda _: saddle), problem, model=model, horizons=(4, 8, 512), chains=2)
    assert report.level < 1e-20 and report.verdict == "poor stationary point", report
    assert "2 of 2 chains" in str(report)


@pytest.mark.slow
@pytest.mark.parametrize("fault", [None, "shuffled labels"])
def test_a_large_gradient_does_not_excuse_a_trainer_that_never_sees_the_labels(fault):
    """Here the blind trainer's gradient falls at the rate, and is still large at the end."""
    problem = problems(0.3, costs=0.7)["ConvexPenalized"]
    model = wauc_ref.NetworkModel(weight_decay=0.1)
    train = partial(trainers.by_the_oracle, fault=fault)
    report = check(train, problem, model=model, horizons=(32, 128, 512), chains=3)
    assert report.verdict == ("poor stationary point" if fault else "at the rate"), report


@pytest.mark.parametrize("fault", trainers.CONTROLS)
def test_each_fault_changes_its_run(fault):
    """The controls take minutes, so this shows sooner that a fault is no longer planted."""
    method = trainers.METHODS[trainers.CONTROLS[fault]]
    problem = wauc_ref.twin(method.loss(0.7, 0.3))
    data = runs.read_data(None, problem)
    rng = np.random.default_rng(0)
    setup = runs.setup_for(problem, runs.OWN_MODEL, data, 0.1, rng)
    steps = runs.Steps(data, 8, 32, rng)
    right = list(runs.iterates(trainers.by_saccl(method), setup, steps))
    with trainers.misprinted() if fault == "misprint" else nullcontext():
        faulty = list(runs.iterates(trainers.by_saccl(method, fault), setup, steps))
    assert np.abs(faulty[-1] - right[-1]).max() > 1e-3


def test_the_truth_is_undamped():
    damped = wauc_ref.WAUCProblem(0.7, 0.3, inner=wauc_ref.Softplus(), damping=1)
    exact = wauc_ref.WAUCProblem(0.7, 0.3, inner=wauc_ref.Softplus())
    assert_close(*(check(standing(), each, **SHORT).squares for each in (damped, exact)))


def test_a_verdict_from_too_few_chains_says_so():
    assert "More chains" in str(Report(HORIZONS, np.outer(np.power(HORIZONS, -0.5), [0.5, 1.5])))


def test_the_interval_covers_a_known_slope():
    rng = np.random.default_rng(0)
    means = np.power(HORIZONS, -0.5)[:, None]
    found = [Report(HORIZONS, means * rng.chisquare(20, (4, 8))).interval for _ in range(200)]
    # Of 200 intervals at 95%, fewer than 179 cover once in 2,000 runs.
    assert sum(low < -0.5 < high for low, high in found) >= 179
    assert sum(high < -0.4 for _, high in found) > 100


@pytest.mark.parametrize("name", ["ConvexPenalized", "Softplus"])
@pytest.mark.parametrize("model", [runs.OWN_MODEL, wauc_ref.NetworkModel(hidden=2, weight_decay=1)])
def test_the_truth_is_the_derivative_of_the_solved_loss(name, model):
    problem = PROBLEMS[name]
    rng = np.random.default_rng(0)
    X, y = data = runs.read_data(None, problem)
    start = model.initial_parameters(X.shape[1], rng)
    line = rng.normal(size=len(start))

    def loss(w):
        z = model.logits(w, X)
        solved = problem.loss(z, y, problem.inner_solution(z, y).state).value
        return solved + model.weight_decay * w @ w / 2

    expected = (loss(start + 1e-5 * line) - loss(start - 1e-5 * line)) / 2e-5
    truth = FullBatch(problem, model, data)
    found = truth.gradient(start)
    assert_close(truth.value(start), loss(start))
    assert_close(found @ line, expected, FINITE_DIFFERENCE)
    per_logit = problem.hypergradient(model.logits(start, X), y).total
    assert_close(found, model.gradient(start, X, per_logit), ROOT)


def test_the_network_has_the_order_of_torch():
    torch.manual_seed(0)
    layers = torch.nn.Sequential(torch.nn.Linear(3, 4), torch.nn.Tanh(), torch.nn.Linear(4, 1))
    X = torch.randn(5, 3).double()
    flat = torch.nn.utils.parameters_to_vector(layers.parameters())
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
        yield from by_the_oracle(setup, steps)
        setup.problem.bandwidth = 9
        setup.parameters[:] = 0

    first, again, other = (
        check(train, PROBLEMS["Softplus"], seed=seed, **SHORT).squares
        for train, seed in ((by_the_oracle, 0), (meddling, 0), (meddling, 1))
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
