"""The scorecard: logistic fits that SACCL fine-tunes. Cross-validation picks how much to keep."""

import warnings

import numpy as np
import torch
from scipy.linalg import cholesky, solve_triangular
from scipy.sparse.linalg import svds
from scipy.special import expit, logit
from sklearn.exceptions import ConvergenceWarning
from sklearn.linear_model import LogisticRegression
from torch import Tensor, nn

from wauc_fast.common.arrays import Floats
from wauc_fast.costs import mean_cost
from wauc_fast.tabular.crowds import Crowds, Landmarks
from wauc_fast.tabular.encoding import term_edges
from wauc_fast.tabular.members.scorecard import REACH, Scorecard
from wauc_fast.tabular.task import Task, trust
from wauc_fast.training.saccl import SACCL

RIDGES = 10.0 ** np.arange(3.5, -2, -1)
#: The path is kept at these steps. Stopping early shrinks toward the logistic fit.
STOPS = (4, 12, 36, 100, 200)
RATE = 0.1
BATCH = 512
#: With more terms than this, the Hessian would outgrow the table.
WIDE = 2000
#: Two positive rates differ clearly if they are this many standard errors apart.
CLEAR = 2.5


class _Moved(nn.Module):
    """Each fold's logistic fit, plus a move in units of that fit's own uncertainty."""

    def __init__(self, start: Floats, whitening: Floats, scale: Floats) -> None:
        super().__init__()
        unscale = np.append(1 / scale, 1)
        self.start = nn.Buffer(torch.tensor(start * unscale).float())
        self.whitening = nn.Buffer(torch.tensor(whitening * unscale).float())
        self.move = nn.Parameter(torch.zeros_like(self.start))

    def weights(self) -> Tensor:
        full = self.whitening.ndim == 2
        return self.start + (self.move @ self.whitening if full else self.move * self.whitening)

    def forward(self, X: Tensor) -> Tensor:
        weights = self.weights()
        logits = (weights[:, None, :-1] @ X.mT).squeeze(1) + weights[:, -1:]
        return logits.clamp(-REACH, REACH).flatten()


def _tamed(X: np.ndarray) -> tuple[Floats, Floats, Floats]:
    """Limits that hold all but the outliers, and the spread within them."""
    low, high = np.quantile(X, [0.01, 0.99], axis=0)
    width = np.where(high > low, high - low, np.inf)
    spread = X.clip(low - width, high + width).std(axis=0, dtype=np.float64)
    # A rare level is not blown up to the size of a common one.
    spread = np.where(((X == 0) | (X == 1)).all(axis=0), 0.5, spread)
    return low - width, high + width, np.where(spread > 0, spread, 1)


def _go_on(positive: np.ndarray, values: np.ndarray, fence: float) -> bool:
    """Whether the labels beyond the fence differ from those just inside, without turning back."""
    inside = values <= fence
    edge = inside & (values >= np.quantile(values[inside], 0.9))

    def deviations(upper: np.ndarray, lower: np.ndarray) -> float:
        if not lower.any():
            return 0.0
        pooled = positive[upper | lower].mean()
        error = np.sqrt(pooled * (1 - pooled) * (1 / upper.sum() + 1 / lower.sum()))
        return float(positive[upper].mean() - positive[lower].mean()) / (error or 1)

    beyond = deviations(~inside, edge)
    trend = deviations(edge, inside & ~edge)
    return abs(beyond) > CLEAR and trend * np.sign(beyond) > -CLEAR


def _outlier_caps(task: Task) -> Floats:
    """Outliers that tell no more than the values next to them are brought in to those."""
    low, high, _ = _tamed(task.X[task.judged[0]])
    crowds = Crowds(len(task.X), task.people)
    caps = np.array([[-np.inf], [np.inf]]).repeat(len(low), axis=1)
    for side, sign, fence in (0, -1, low), (1, 1, high):
        for k in np.flatnonzero((sign * task.X > sign * fence).any(axis=0)):
            values = sign * task.X[:, k]
            if not _go_on(task.positive, values, sign * fence[k]):
                furthest = sign * values[values <= sign * fence[k]].max(keepdims=True)
                caps[side, k] = Landmarks(task.X[:, k], crowds).near(furthest).item()
    return caps


def capped(task: Task) -> tuple[Task, Floats | None]:
    """The task with each term held within its caps, and those, as `Scorecard.caps`."""
    caps = _outlier_caps(task)
    for column, k in zip(task.columns, term_edges(task.columns), strict=False):
        if column.low is None or column.high is None:
            # Too few rows had a number, and its coefficient would be about them alone.
            if column.levels is None and task.X[:, k].any():
                caps[:, k] = 0
        elif column.dated or (column.low == column.high and np.ptp(task.X[:, k])):
            # A trend in time must not run on for ever. Or, again, too few rows differ.
            caps[:, k] = caps[:, k].clip(column.low - column.median, column.high - column.median)
    if np.isinf(caps).all():
        return task, None
    return task.with_inputs(task.X.clip(*caps.astype(task.X.dtype))), caps


def _logistic(
    task: Task, limits: tuple[Floats, Floats], scale: Floats, tilt: float
) -> tuple[Floats, Floats]:
    """Each fold's weights, bias last, at the ridge of least held-out log-loss; and a whitening."""

    def standard(rows: np.ndarray) -> Floats:
        return task.X[rows].clip(*limits) / scale

    def tilted(rows: np.ndarray, weights: Floats) -> tuple[np.ndarray, Floats]:
        return rows, weights * np.where(task.positive[rows], tilt, 1) / mean_weight

    mean_weight = 1 + (tilt - 1) * task.prior
    prior = tilt * task.prior / mean_weight
    samples = [tilted(*task.thinned(task.training_rows(fold))) for fold in range(task.folds)]
    solver = "newton-cholesky" if task.X.shape[1] <= 64 else "lbfgs"
    models = [
        LogisticRegression(solver=solver, warm_start=True, tol=3e-4, max_iter=200) for _ in samples
    ]
    rows, weights = tilted(*task.judged)
    least_loss = np.inf
    best = np.empty(0)
    best_ridge = 0.0
    for ridge in RIDGES:
        with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):  # only a start
            for model, (sample, sample_weight) in zip(models, samples, strict=True):
                model.set_params(C=1 / ridge).fit(
                    standard(sample), task.positive[sample], sample_weight
                )
        logits = task.out_of_fold(lambda fold, held: models[fold].decision_function(standard(held)))
        loss = float(weights @ np.logaddexp(0, np.where(task.positive[rows], -logits, logits)))
        if loss > least_loss * 0.9995:
            break
        least_loss = loss
        best = np.array([np.append(m.coef_, m.intercept_) for m in models])
        best_ridge = ridge
    design = np.column_stack([standard(rows), np.ones(len(rows))])
    chance = expit(design @ best.mean(axis=0))
    design *= np.sqrt(weights * (chance * (1 - chance) + prior * (1 - prior) / 10))[:, None]
    best[:, -1] -= np.log(tilt)
    return best, _whitening(design, np.append(np.full(len(scale), best_ridge), 0))


def _whitening(design: Floats, ridge: Floats) -> Floats:
    """An inverse square root of the logistic fit's Hessian; for a wide table, a diagonal."""
    if len(ridge) <= WIDE:
        hessian = design.T @ design + np.diag(ridge)
        root = cholesky(hessian / hessian[-1, -1] + 1e-8 * np.eye(len(hessian)), lower=True)
        return solve_triangular(root, np.eye(len(root)), lower=True)
    diagonal = (design**2).sum(axis=0) + ridge
    # Columns that move together add up, so the step is cut to suit the steepest direction.
    steepest = svds(design / np.sqrt(diagonal), 1, tol=0.01, v0=np.ones(min(design.shape)))[1][0]
    return np.sqrt(diagonal[-1] / diagonal) / max(steepest, 1)


def tilts(task: Task) -> list[float]:
    """The weights of a positive in the logistic fits: 1, and most of the way to the mean cost's."""
    balance = -logit(task.prior)
    wanted = 0.7 * np.clip(logit(mean_cost(task.costs)), min(balance, 0), max(balance, 0))
    return [1.0, float(np.exp(wanted))] if abs(wanted) > 0.3 else [1.0]


def linear_path(task: Task) -> list[Floats]:
    """Each fold's weights at each logistic fit, and at each of STOPS from there."""
    low, high, scale = _tamed(task.X[task.judged[0]])
    starts = (_logistic(task, (low, high), scale, tilt) for tilt in tilts(task))
    return [weights for start in starts for weights in _path_from(task, *start, scale)]


def _path_from(task: Task, start: Floats, whitening: Floats, scale: Floats) -> list[Floats]:
    model = _Moved(start, whitening, scale).to(task.device)
    optimizer = torch.optim.SGD(model.parameters(), RATE * task.folds, momentum=0.7)
    trainer = SACCL(model, task.criterion(0.5, bce_weight=0.05), optimizer, 1, max_grad_norm=1.0)
    size = 2 * min(BATCH // 2, len(task.X))
    batches = task.batches(size, size // 2)
    path = [model.weights().detach().clone()]
    recent = []
    for step in range(1, steps(task) + 1):
        trainer.step(next(batches))
        task.tick()
        recent.append(model.weights().detach())
        if step in STOPS:  # the mean since the last stop has less of the batches' noise
            path.append(torch.stack(recent).mean(0))
            recent = []
    return [weights.cpu().double().numpy() for weights in path]


def steps(task: Task) -> int:
    """A few rows cannot bear out a long path."""
    return max(stop for stop in STOPS if stop <= max(STOPS[0], len(task.X) / 4))


def held_out(task: Task, weights: Floats) -> Floats:
    return task.out_of_fold(lambda k, rows: task.X[rows] @ weights[k, :-1] + weights[k, -1])


def shrunk(task: Task, path: list[Floats]) -> tuple[Scorecard, Floats]:
    """The model, as far along the path as it pays to go, and its out-of-fold logits."""
    weights = np.tensordot(trust([task.row_costs(held_out(task, each)) for each in path]), path, 1)
    return Scorecard(weights.mean(axis=0)), held_out(task, weights)


def total_steps(task: Task) -> int:
    return steps(task) * len(tilts(task))


def fit(task: Task) -> tuple[Scorecard, Floats]:
    task, caps = capped(task)
    scorecard, logits = shrunk(task, linear_path(task))
    return scorecard._replace(caps=caps), logits
