"""The inner problems, one a file: each chooses thresholds for one cost."""

from dataclasses import asdict
from typing import Any

from wauc_ref.inner.numeric import InnerTerms, NumericObjective
from wauc_ref.inner.objective import Objective, Task
from wauc_ref.inner.penalized import ConvexPenalized, Penalized
from wauc_ref.inner.sigmoid import Sigmoid
from wauc_ref.inner.softplus import Softplus

Inner = Penalized | ConvexPenalized | Softplus | Sigmoid | InnerTerms
BY_NAME = {kind.__name__: kind for kind in (Penalized, ConvexPenalized, Softplus, Sigmoid)}


def is_of_fast(kind: type) -> bool:
    """Whether `wauc_fast` defines this class. The oracle never imports that package to ask."""
    return kind.__module__.startswith("wauc_fast.")


def fast_ancestors(instance: object) -> list[str]:
    return [kind.__name__ for kind in type(instance).__mro__ if is_of_fast(kind)]


def objective_of(inner: Inner, task: Task) -> Objective:
    if isinstance(inner, Penalized | ConvexPenalized | Softplus | Sigmoid):
        return inner.objective(task)
    return NumericObjective(inner, task)


def read_inner(given: Any) -> Inner:
    """One of ours from either package, or a user's `wauc_fast.InnerProblem`."""
    if is_of_fast(type(given)) and type(given).__name__ in BY_NAME:
        given = BY_NAME[type(given).__name__](**asdict(given))
    if isinstance(given, Penalized | ConvexPenalized | Softplus | Sigmoid):
        return given
    if "InnerProblem" in fast_ancestors(given):
        given.require_constants()
        return given
    raise TypeError(
        "inner must be Penalized(), ConvexPenalized(), Softplus(), Sigmoid() or an instance of "
        f"wauc_fast.InnerProblem, not {given!r}."
    )
