"""The losses, their inner problems and the SACCL step, each with one slip."""

from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial
from types import SimpleNamespace
from typing import Any

import numpy as np
from scipy.special import expit

import wauc_ref
from wauc_ref import CostSpaceProblem, WAUCProblem
from wauc_ref.inputs import Batch, Floats
from wauc_ref.kernels import KERNELS
from wauc_ref.problems.results import Hypergradient, Loss

PAPER = "wauc_*", "saccl_step"
COST_SPACE = ("cost_space*",)
STEPS = "saccl_step", "cost_space_step"


def _oracle(base: type = WAUCProblem, step: Any = wauc_ref.saccl_step, **methods: Any) -> Any:
    return SimpleNamespace(**{base.__name__: type("Slipped", (base,), methods)}, saccl_step=step)


def _curvature(change: Callable[[Any, Floats], Floats], **methods: Any) -> Any:
    def curvatures(problem: Any, *arguments: Any) -> Floats:
        return change(problem, WAUCProblem._curvatures(problem, *arguments))

    return _oracle(_curvatures=curvatures, **methods)


def _plus(amount: float, _: Any, curvatures: Floats) -> Floats:
    return curvatures + amount


def _without_series(problem: Any, *arguments: Any, **options: Any) -> Hypergradient:
    return WAUCProblem.hypergradient(problem, *arguments, weight=options.get("weight"))


def _terms_times(direct: float, implicit: float) -> Any:
    def hypergradient(problem: Any, *arguments: Any, **options: Any) -> Hypergradient:
        found = WAUCProblem.hypergradient(problem, *arguments, **options)
        return Hypergradient(direct * found.direct, implicit * found.implicit)

    return _oracle(hypergradient=hypergradient)


def _inner(change: Callable[[Any, Any], dict[str, Any]]) -> Any:
    """`change` gives the attributes to replace in one cost's objective."""

    def objectives(problem: Any, *arguments: Any) -> list[Any]:
        found = WAUCProblem.objectives(problem, *arguments)
        for objective in found:
            vars(objective).update(change(problem, objective))
        return found

    return _oracle(objectives=objectives)


def _tasks(change: Callable[[float, Any], dict[str, Any]]) -> Any:
    """`change` gives, from the prior, the fields to replace in one cost's task."""

    def objectives(problem: Any, *arguments: Any) -> list[Any]:
        found: list[Any] = WAUCProblem.objectives(problem, *arguments)
        tasks = [each.task for each in found]
        changed = [replace(task, **change(problem.prior, task)) for task in tasks]
        return [problem._objective(problem.inner, task) for task in changed]

    return _oracle(objectives=objectives)


def _priced(miss: Callable[[float, float], float], alarm: Callable[[float, float], float]) -> Any:
    """Each price is a function of c and the prior."""
    return _tasks(
        lambda pi, task: {
            "miss_price": miss(task.miss_price / pi, pi),
            "alarm_price": alarm(task.miss_price / pi, pi),
        }
    )


def _ridge_moved(pull: Callable[[float], float]) -> Any:
    def change(problem: Any, objective: Any) -> dict[str, Any]:
        slope, ridge = objective.slope, getattr(objective, "ridge", 0)
        return {"slope": lambda t: slope(t) + ridge * pull(t)}

    return _inner(change)


def _equation_9(
    score: Callable[[Floats], Floats] = expit,
    tpr: Callable[[Floats], Floats] = expit,
    in_kernel: Callable[[Any], Any] = np.logical_not,
    in_tpr: Callable[[Any], Any] = np.asarray,
    mean: Callable[[Floats, Floats, Floats], Any] = lambda w, a, b: w @ (a * b),
) -> Any:
    """With one of its pieces replaced, and derivatives by central differences."""

    def outer(problem: Any, batch: Batch, thresholds: Floats) -> tuple[Loss, Floats]:
        rows, m = len(batch.logits), problem.bandwidth

        def value(point: Floats) -> float:
            gaps = score(point[:rows]) - point[rows:, None]
            up, down = (batch.weights * side(batch.positive) for side in (in_tpr, in_kernel))
            heights = tpr(problem.sigmoid_slope * gaps) @ up / up.sum()
            densities = KERNELS[problem.kernel].density(gaps / m) @ down / down.sum() / m
            return float(1 - mean(problem.costs.weights, heights, densities))

        at, step = np.r_[batch.logits, thresholds], 1e-6
        slopes = (
            np.array([value(at + e) - value(at - e) for e in step * np.eye(len(at))]) / 2 / step
        )
        return Loss(value(at), batch.spread(slopes[:rows])), slopes[rows:]

    return _oracle(_outer=outer)


def _paper() -> Iterator[tuple[str, Any]]:
    yield "implicit term dropped", _terms_times(1, 0)
    yield "direct term dropped", _terms_times(0, 1)
    yield "implicit term has the wrong sign", _terms_times(1, -1)
    yield "multiplies by the Hessian", _curvature(lambda _, H: 1 / H, hypergradient=_without_series)
    yield "the implicit term is not divided by the curvature", _curvature(lambda _, H: H**0)
    yield "the curvature's sign is dropped", _curvature(lambda _, H: np.abs(H))
    yield "the curvature is squared", _curvature(lambda _, H: H**2)
    yield "one curvature serves every cost", _curvature(lambda _, H: H.mean() + 0 * H)
    ridgeless = _curvature(lambda problem, H: H - getattr(problem.inner, "ridge", 0))
    yield "the curvature leaves out the ridge", ridgeless
    for n in 1e-6, 1e-4, 1e-3, 0.01, 0.05, 0.1, 1:
        yield f"{n:g} is added to the curvature", _curvature(partial(_plus, n))
    yield "P and N detached", _inner(lambda *_: {"_indicator_slope": np.zeros_like})
    yield "the inner domain's bounds are ignored", _inner(lambda *_: {"domain": (-np.inf, np.inf)})
    yield "every inner domain is [0, 1]", _inner(lambda *_: {"domain": (0, 1), "bracket": (0, 1)})
    yield "the ridge pulls to 0, not to 1/2", _ridge_moved(lambda t: 0.5)
    yield "the inner slope leaves out the ridge", _ridge_moved(lambda t: 0.5 - t)
    yield "the inner prices leave out the prior", _priced(lambda c, _: c, lambda c, _: 1 - c)
    swapped = _priced(lambda c, pi: (1 - c) * (1 - pi), lambda c, pi: c * pi)
    yield "the inner prices a and b are swapped", swapped
    yield "the density is that of the positives", _equation_9(in_kernel=np.asarray)
    yield "the density is that of all rows", _equation_9(in_kernel=np.ones_like)
    yield "the classes are swapped", _equation_9(in_kernel=np.asarray, in_tpr=np.logical_not)
    yield "the TPR is a hard step", _equation_9(tpr=lambda u: np.where(u > 0, 1.0, 0.0))
    yield "the FNR stands where the TPR belongs", _equation_9(tpr=lambda u: expit(-u))
    yield "logits are used as scores, with no sigmoid", _equation_9(score=np.asarray)
    yield "the sigmoid is applied twice", _equation_9(score=lambda z: expit(expit(z)))
    product = _equation_9(mean=lambda w, a, b: (w @ a) * (w @ b))
    yield "a product of means over costs, not a mean of products", product
    yield "the costs are summed, not averaged", _equation_9(mean=lambda w, a, b: a @ b)


def _distributions(change: Callable[[Floats, float, Any], tuple[Floats, float]]) -> Any:
    def inner_problems(problem: Any, state: Any) -> list[tuple[Floats, float]]:
        return [change(*each, problem) for each in CostSpaceProblem._inner_problems(problem, state)]

    return _oracle(CostSpaceProblem, _inner_problems=inner_problems)


def _step_size(change: Callable[[float], float]) -> Any:
    def inner_step(problem: Any, *arguments: Any, step_size: float, **options: Any) -> Any:
        return CostSpaceProblem.inner_step(
            problem, *arguments, step_size=change(step_size), **options
        )

    return _oracle(CostSpaceProblem, inner_step=inner_step)


def _undecayed(problem: Any, logits: Any, target: Any, state: Any, **options: Any) -> Any:
    new = CostSpaceProblem.inner_step(problem, logits, target, state, **options)
    if not np.any(target):
        return replace(new, misses=state.misses, positives=state.positives)
    return replace(new, alarms=state.alarms, negatives=state.negatives) if np.all(target) else new


def _cost_space() -> Iterator[tuple[str, Any]]:
    unscaled = _distributions(lambda paid, _, problem: (paid, problem.temperature))
    yield "the temperature is not scaled by the trivial rule's cost", unscaled
    yield "the softmax has the wrong sign", _distributions(lambda paid, t, _: (-paid, t))
    yield "the best threshold, not a softmax", _distributions(lambda paid, t, _: (paid, t * 1e-9))
    yield "thresholds are uniform on the grid", _distributions(lambda paid, t, _: (0 * paid, t))
    yield "an absent class's counts do not decay", _oracle(CostSpaceProblem, inner_step=_undecayed)
    yield "the inner step forgets the old counts", _step_size(lambda _: 1)


def _stale(problem: Any, model: Any, state: Any, inner: Any, outer: Any, **options: Any) -> Any:
    before, after = (
        wauc_ref.saccl_step(problem, model, state, batches, outer, **options)
        for batches in (inner[:0], inner)
    )
    return after._replace(parameters=before.parameters)


def _decay(change: Callable[[Floats, Floats, float], Floats]) -> Any:
    """`change` gives the decay from the parameters before and after the gradient's step."""

    def step(problem: Any, model: Any, state: Any, *batches: Any, **options: Any) -> Any:
        plain = wauc_ref.saccl_step(problem, wauc_ref.LinearModel(), state, *batches, **options)
        decay = change(state.parameters, plain.parameters, options["step_size"])
        return plain._replace(parameters=plain.parameters - model.weight_decay * decay)

    return _oracle(step=step)


def _in_series(change: Callable[[Floats], Floats]) -> Any:
    def hypergradient(problem: Any, *arguments: Any, **options: Any) -> Hypergradient:
        if "neumann" in options:
            problem._curvatures = lambda *given: change(WAUCProblem._curvatures(problem, *given))
        return WAUCProblem.hypergradient(problem, *arguments, **options)

    return _oracle(hypergradient=hypergradient)


def _steps() -> Iterator[tuple[str, Any]]:
    yield "stray inverse in the Neumann series", _in_series(np.reciprocal)
    yield "the Neumann series has 1 + H / L", _in_series(np.negative)
    yield "the outer step uses the state from before the inner steps", _oracle(step=_stale)
    yield "weight decay spares the bias", _decay(lambda old, _, size: size * np.r_[old[:-1], 0])
    yield "weight decay is not scaled by step_size", _decay(lambda old, *_: old)
    yield "weight decay comes after the step", _decay(lambda _, new, size: size * new)


#: Each slip's name, the oracle that makes it, and the operations that it touches.
SLIPS = [
    (name, oracle, operations)
    for slips, operations in ((_paper, PAPER), (_cost_space, COST_SPACE), (_steps, STEPS))
    for name, oracle in slips()
]
