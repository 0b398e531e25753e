"""Faults too small for a slope to show, each with a test of its own."""

import numpy as np
import torch

import wauc_fast
import wauc_ref
from tests.samples import FOUR_POINTS
from tests.small_models import gradients_of, linear_model, tensors, value_and_gradient
from tests.tolerances import FINITE_DIFFERENCE, TRACKING, assert_close
from wauc_ref.inner.penalized import PenalizedObjective, read_task

COSTS = [0.25, 0.5, 0.75]
PRIOR = 0.5
Y = np.repeat([1, 0], 40)
X = np.random.default_rng(0).normal(size=(len(Y), 2)) + 0.7 * (2 * Y[:, None] - 1)
LOGITS = X @ [0.8, 0.5] + 0.3


def test_p_and_n_respond_to_the_scores():
    """Holding them fixed keeps the first derivative, but would make this one 0.398."""
    y, s = FOUR_POINTS
    inner = wauc_ref.Penalized(gap_weight=4, bound_weight=8, sharpness=12)

    def solved(top):
        return wauc_ref.solve_inner(y, [0.4, top, 0.2, 0.6], 0.5, **vars(inner)).threshold

    objective = PenalizedObjective(inner, read_task(y, s, 0.5, None, None))
    at = solved(0.8)
    response = -objective.cross(at)[0][1] / objective.curvature(at)
    assert_close(response, (solved(0.8 + 1e-5) - solved(0.8 - 1e-5)) / 2e-5, FINITE_DIFFERENCE)
    assert round(response, 3) == 0.328


def test_the_thresholds_track_the_inner_solution_while_the_model_moves():
    model = linear_model([0.1, 0.1, 2])
    problem = wauc_ref.WAUCProblem(COSTS, PRIOR, inner=wauc_ref.Softplus(), bandwidth=0.2)
    criterion = wauc_fast.WAUCLoss(COSTS, PRIOR, inner=wauc_fast.Softplus(), bandwidth=0.2)
    trainer = wauc_fast.SACCL(model, criterion, torch.optim.SGD(model.parameters(), 0.05))
    for _ in range(60):
        trainer.step(tensors(X, Y))
    solution = problem.inner_solution(model(*tensors(X)).detach().numpy(), Y).state
    assert np.abs(solution - 0.5).max() > 0.1
    assert_close(criterion.thresholds, solution, TRACKING)


def test_the_bias_of_one_batch_falls_with_its_size():
    criterion = wauc_fast.WAUCLoss(COSTS, PRIOR, inner=wauc_fast.Softplus(), bandwidth=0.2)
    rng = np.random.default_rng(0)
    exact = value_and_gradient(criterion.outer_loss, LOGITS, Y)[1].numpy() @ X
    bias = []
    for size in 1, 8:
        # Whole permutations, so that each row counts equally and only the bias is left.
        order = np.stack(
            [np.concatenate([rng.permutation(40) for _ in range(10)]) + k for k in (0, 40)], 1
        )
        found = [
            value_and_gradient(criterion.outer_loss, LOGITS[rows], Y[rows])[1].numpy() @ X[rows]
            for rows in order.reshape(-1, 2 * size)
        ]
        bias.append(np.linalg.norm(np.mean(found, axis=0) - exact))
    assert bias[1] < bias[0] / 4


def test_drawn_series_average_to_the_partial_sum():
    model = linear_model([0.8, 0.5, 0.3])
    criterion = wauc_fast.WAUCLoss(COSTS, PRIOR, inner=wauc_fast.Softplus(), bandwidth=0.2)
    trainer = wauc_fast.SACCL(model, criterion, torch.optim.SGD(model.parameters(), 0), 0)

    def gradient(neumann):
        trainer.step(tensors(X, Y), neumann=neumann)
        return gradients_of(model).numpy()

    draws, counts = np.unique([gradient(3) for _ in range(300)], axis=0, return_counts=True)
    assert len(draws) == 3 and counts.min() > 65  # four standard deviations under 100
    assert_close(draws.mean(axis=0), gradient(wauc_fast.Neumann(3)))
