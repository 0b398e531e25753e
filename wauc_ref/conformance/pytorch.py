"""For an implementation in torch. No other module of the oracle imports it."""

from collections.abc import Iterable, Iterator, Sequence
from typing import Literal, NamedTuple, Protocol, TypeGuard, runtime_checkable

import numpy as np
import torch
from torch import Tensor, nn

from wauc_ref import runs
from wauc_ref.conformance.case import DTYPES
from wauc_ref.conformance.run import Allowance, RunReport, evidence, steady_evidence
from wauc_ref.conformance.tolerances import DERIVED
from wauc_ref.inputs import Floats, one_of, whole_number
from wauc_ref.problems.protocol import Problem, read_problem
from wauc_ref.problems.results import Loss
from wauc_ref.problems.stateful import FASTEST_RATE, WINDOW_ROWS, twin
from wauc_ref.saccl import LinearModel, NetworkModel

__all__ = ["as_module", "as_tensors", "check_loss"]

ROWS = 128


@runtime_checkable
class Stateless(Protocol):
    """A problem with no inner variable, such as `PartialAUCProblem`."""

    def loss(self, logits: Floats, target: Floats, /) -> Loss: ...


class TensorStep(NamedTuple):
    """A `Step` whose batches are pairs of tensors."""

    inner_batches: list[tuple[Tensor, Tensor]]
    outer_batch: tuple[Tensor, Tensor]


def as_module(setup: runs.Setup) -> nn.Module:
    """`setup.model` at `setup.parameters`, in their dtype. It gives (rows,) logits.

    The weight decay is left to your optimiser. `train` may yield the module itself.

    Args:
        setup: The first argument of `train`.

    >>> def train(setup, steps):
    ...     model = as_module(setup)
    ...     return (model for _ in steps)
    >>> check_run(train, CostSpaceProblem(0.5, prior=0.5)).step
    1
    """
    flat = torch.tensor(setup.parameters)
    model = setup.model
    with torch.random.fork_rng(devices=[]):  # its layers' own start is thrown away
        if isinstance(model, LinearModel):
            layers: list[nn.Module] = [nn.Linear(len(flat) - 1, 1)]
        elif isinstance(model, NetworkModel):
            h = model.hidden
            layers = [nn.Linear((len(flat) - 1) // h - 2, h), nn.Tanh(), nn.Linear(h, 1)]
        else:
            raise TypeError(f"as_module knows LinearModel and NetworkModel, not {model!r}.")
    module = nn.Sequential(*layers, nn.Flatten(0)).to(flat.dtype)
    nn.utils.vector_to_parameters(flat, module.parameters())
    return module


def as_tensors(steps: Iterable[runs.Step]) -> Iterator[TensorStep]:
    """The same steps, with X and y as tensors of X's dtype.

    Args:
        steps: The second argument of `train`.

    >>> def train(setup, steps):
    ...     for step in as_tensors(steps):
    ...         X, y = step.outer_batch
    """

    def pair(batch: runs.Data) -> tuple[Tensor, Tensor]:
        X = torch.tensor(batch[0])
        return X, torch.tensor(batch[1], dtype=X.dtype)

    return (TensorStep([*map(pair, s.inner_batches)], pair(s.outer_batch)) for s in steps)


def called(
    module: nn.Module,
    logits: Floats,
    target: Floats,
    weight: Floats | None = None,
    *,
    training: bool = True,
) -> Loss:
    """One call, on the device of the module's state, and its gradient by autograd."""
    device = next((each.device for each in (*module.buffers(), *module.parameters())), None)
    leaf = torch.tensor(logits, device=device, requires_grad=True)
    rest = (torch.tensor(each).to(leaf) for each in (target, weight) if each is not None)
    value = module.train(training)(leaf, *rest)
    if not (isinstance(value, torch.Tensor) and value.numel() == 1 and value.requires_grad):
        raise TypeError("The loss must return one number, as a tensor that depends on the logits.")
    (gradient,) = torch.autograd.grad(value.sum(), leaf)
    return Loss(value.item(), runs.as_array(gradient))


class Follower:
    """One label's problem, called as a loss is: an inner step, then the value and the gradient."""

    def __init__(self, problem: object, step_size: float | None) -> None:
        self.problem = read_problem(problem)
        self.state = self.problem.initial_state()
        self.step_size = step_size or _default_step_size(self.problem)

    def loss(self, logits: Floats, target: Floats) -> Loss:
        self.state = self.problem.inner_step(logits, target, self.state, step_size=self.step_size)
        given = logits, target, self.state
        return Loss(self.problem.loss(*given).value, self.problem.hypergradient(*given).total)


def _default_step_size(problem: Problem) -> float:
    """That of `wauc_fast`'s losses."""
    if hasattr(problem, "lipschitz"):
        return float(1 / problem.lipschitz)
    if hasattr(problem, "sampling_prior"):
        rarer = min(problem.sampling_prior, 1 - problem.sampling_prior)
        return float(min(FASTEST_RATE, ROWS * rarer / WINDOW_ROWS))
    raise TypeError(
        "Pass inner_step_size: the loss has no attribute of that name, and the problem has no "
        "lipschitz to derive one from."
    )


def _is_stateless(problem: object) -> TypeGuard[Stateless]:
    return isinstance(problem, Stateless) and not hasattr(problem, "inner_step")


def _twin(loss: nn.Module) -> object:
    try:
        return twin(loss)
    except TypeError as error:
        raise TypeError(f"Pass the problem that {type(loss).__name__} implements.") from error


def _mean_loss(oracles: Sequence[Stateless], logits: Floats, target: Floats) -> Loss:
    """Over the labels, each of which is a column and has its own oracle."""
    z, y = (each.astype(np.float64).reshape(ROWS, -1).T for each in (logits, target))
    losses = [oracle.loss(z[label], y[label]) for label, oracle in enumerate(oracles)]
    gradient = np.stack([each.gradient for each in losses], axis=1) / len(losses)
    return Loss(float(np.mean([each.value for each in losses])), gradient.reshape(logits.shape))


def check_loss(
    loss: nn.Module,
    problem: Problem | Stateless | list[Problem] | None = None,
    *,
    inner_step_size: float | None = None,
    dtype: Literal["float64", "float32"] = "float64",
    steps: int = 20,
    seed: int = 0,
) -> RunReport:
    """Call a fresh `loss(logits, target)` on a series of batches, beside the oracle.

    Each call must take one inner step on its batch, and then return the loss, whose gradient is the
    hypergradient.

    Args:
        loss: A torch module that has not been called yet.
        problem: What it implements: any `convergence.Problem`, or a list of one for each label.
            One with no inner problem needs only `loss(logits, target)`, whose result has a `value`
            and a `gradient`. The default is the `twin` of a loss of `wauc_fast`.
        inner_step_size: By default the loss's attribute of that name, or else as in `wauc_fast`.
        dtype: The precision of the logits, and of the judging.
        steps: How many batches to compare.
        seed: Fixes the batches.

    >>> import wauc_fast
    >>> check_loss(wauc_fast.WAUCLoss([0.5, 0.9], prior=0.3)).ok
    True
    """
    if not isinstance(loss, nn.Module):
        raise TypeError(f"loss must be an instance of a torch module, not {loss!r}.")
    given = _twin(loss) if problem is None else problem
    if _is_stateless(given) and getattr(loss, "label_dim", None) is not None:
        given = [given] * 3  # it takes any number of labels
    problems = given if isinstance(given, list) else [given]
    step_size = inner_step_size or getattr(loss, "inner_step_size", None)
    oracles = [each if _is_stateless(each) else Follower(each, step_size) for each in problems]
    allowance = Allowance(problems[0], one_of(dtype, "dtype", DTYPES))
    shape = (ROWS, len(problems)) if isinstance(given, list) else (ROWS,)
    rng = np.random.default_rng(seed)
    for count in range(1, whole_number(steps, "steps", 1) + 1):
        # The batches drift, so that a state which lags or forgets wrongly shows.
        target = (rng.random(shape) < rng.uniform(0.15, 0.45)).astype(dtype)
        target[0] = 0
        target[1] = 1
        logits = (1.5 * rng.normal(size=shape) + 2 * target - 1.5 + np.sin(count)).astype(dtype)
        found = called(loss, logits, target)
        expected = _mean_loss(oracles, logits, target)
        for part in "gradient", "value":
            ours, right = (np.ravel(getattr(each, part)) for each in (found, expected))
            error = float(np.linalg.norm(ours - right))
            size = float(np.linalg.norm(right))
            if not error <= allowance.relative * size + DERIVED[dtype].absolute:
                lines = evidence(part, ours, right)
                if isinstance(oracles[0], Follower):
                    lines += (f"The oracle's inner_step_size: {oracles[0].step_size:.6g}.",)
                return RunReport(steps, dtype, count, f"the {part}", lines)
            allowance.note(error, size)
        allowance.keep(found.gradient, expected.gradient)
    if factor := allowance.steady_factor():
        return RunReport(steps, dtype, 1, "the gradient", steady_evidence("gradient", factor))
    return RunReport(steps, dtype)
