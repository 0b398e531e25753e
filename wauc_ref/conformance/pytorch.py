"""For an implementation in torch. No other module of the oracle imports it."""

from collections.abc import Iterable, Iterator
from typing import Any, Literal

import numpy as np
import torch
from torch import nn

from wauc_ref import runs
from wauc_ref.conformance.case import DTYPES
from wauc_ref.conformance.run import Allowance, RunReport, evidence
from wauc_ref.conformance.tolerances import DERIVED
from wauc_ref.inputs import Floats, one_of, whole_number
from wauc_ref.problems.partial_auc import PartialAUCProblem
from wauc_ref.problems.results import Loss
from wauc_ref.problems.stateful import AnyProblem, StatefulLoss, twin
from wauc_ref.saccl import LinearModel, NetworkModel

__all__ = ["as_module", "as_tensors", "check_loss"]

ROWS = 128


def as_module(setup: runs.Setup) -> nn.Module:
    """`setup.model` at `setup.parameters`, in their dtype. It gives (rows,) logits.

    The weight decay is left to your optimiser. `train` may yield the module itself.

    >>> def train(setup, steps):
    ...     model = as_module(setup)
    ...     return (model for _ in steps)
    >>> check_run(train, CostSpaceProblem(0.5, prior=0.5)).step
    1
    """
    flat, model = torch.tensor(setup.parameters), setup.model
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


def as_tensors(steps: Iterable[runs.Step]) -> Iterator[Any]:
    """The same steps, with X and y as tensors of X's dtype.

    >>> def train(setup, steps):
    ...     for step in as_tensors(steps):
    ...         X, y = step.outer_batch
    """

    def pair(batch: runs.Data) -> Any:
        X = torch.tensor(batch[0])
        return X, torch.tensor(batch[1], dtype=X.dtype)

    return (runs.Step([*map(pair, s.inner_batches)], pair(s.outer_batch)) for s in steps)


def called(
    module: nn.Module, logits: Floats, target: Floats, weight: Any = None, *, training: bool = True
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


def check_loss(
    loss: nn.Module,
    problem: AnyProblem | None = None,
    *,
    inner_step_size: float | None = None,
    dtype: Literal["float64", "float32"] = "float64",
    steps: int = 20,
    seed: int = 0,
) -> RunReport:
    """Call a fresh `loss(logits, target)` on a series of batches, beside the oracle.

    Each call must take one inner step on its batch, and then return the loss, whose gradient is the
    hypergradient. `problem` defaults to the `twin` of a loss of `wauc_fast`. `inner_step_size`
    defaults to the loss's attribute of that name, and then to `wauc_fast`'s default.

    >>> import wauc_fast
    >>> check_loss(wauc_fast.WAUCLoss([0.5, 0.9], prior=0.3)).ok
    True
    """
    if not isinstance(loss, nn.Module):
        raise TypeError(f"loss must be an instance of a torch module, not {loss!r}.")
    if problem is None and not (hasattr(loss, "sampling_prior") or hasattr(loss, "fpr_range")):
        raise TypeError(f"Pass the problem that {type(loss).__name__} implements.")
    given: Any = twin(loss) if problem is None else problem
    if isinstance(given, PartialAUCProblem) and getattr(loss, "label_dim", None) is not None:
        given = [given] * 3  # it takes any number of labels
    problems, rng = given if isinstance(given, list) else [given], np.random.default_rng(seed)
    if not all(isinstance(each, AnyProblem) for each in problems):
        raise TypeError(f"problem must be one of the oracle's problems, not {problem!r}.")
    oracle = StatefulLoss(problems, inner_step_size or getattr(loss, "inner_step_size", None))
    allowance = Allowance(problems[0], one_of(dtype, "dtype", DTYPES))
    shape = (ROWS, len(problems)) if isinstance(given, list) else (ROWS,)
    for count in range(1, whole_number(steps, "steps", 1) + 1):
        # The batches drift, so that a state which lags or forgets wrongly shows.
        target = (rng.random(shape) < rng.uniform(0.15, 0.45)).astype(dtype)
        target[:2].T[...] = 0, 1
        logits = (1.5 * rng.normal(size=shape) + 2 * target - 1.5 + np.sin(count)).astype(dtype)
        found, expected = called(loss, logits, target), oracle(logits, target)
        for part in "gradient", "value":
            ours, right = (np.ravel(getattr(each, part)) for each in (found, expected))
            error, size = np.linalg.norm(ours - right), np.linalg.norm(right)
            if not error <= allowance.relative * size + DERIVED[dtype].absolute:
                size_used = oracle.inner_step_size or "wauc_fast's default"
                lines = *evidence(part, ours, right), f"The oracle's inner_step_size: {size_used}."
                return RunReport(steps, dtype, count, f"the {part}", lines)
            allowance.note(float(error), float(size))
    return RunReport(steps, dtype)
