"""All that the checks of losses, runs and rates ask of a problem."""

from typing import Any, Protocol, cast, runtime_checkable

from wauc_ref.inputs import Floats


class HasState(Protocol):
    @property
    def state(self) -> Any: ...


class HasValue(Protocol):
    @property
    def value(self) -> float: ...


class HasTotal(Protocol):
    @property
    def total(self) -> Floats: ...


@runtime_checkable
class Problem(Protocol):
    """A bilevel problem in NumPy. Any object with these five methods is one.

    Logits and targets are (n,), the targets are 0 and 1, and both classes are present. The state
    is the problem's own affair, and no method may change it in place.

    It may also have any of these:

    - `lipschitz`, a bound on the inner curvature. The inner step is then four times the outer
      one, up to `1 / lipschitz`. Without it the two are equal, up to 1.
    - `undamped()`, the problem whose `hypergradient` is the true one, if its own is not.
    - `sampling_prior`, the share of positives that it expects in a batch. The checks' own rows
      then have that share.
    - `binning_error`, the relative error that an implementation is allowed for binning its logits.

    >>> isinstance(WAUCProblem(0.9, prior=0.1), Problem)
    True
    """

    def initial_state(self) -> Any:
        """The inner state before any step."""

    def inner_step(self, logits: Any, target: Any, state: Any, /, *, step_size: float) -> Any:
        """The state after one step on this batch.

        Args:
            logits: (n,) outputs of the model.
            target: (n,) labels, 1 or 0.
            state: The inner state, as `initial_state` or `inner_step` gives it.
            step_size: The length of the step.
        """

    def inner_solution(self, logits: Any, target: Any, /) -> HasState:
        """Its `state` solves the inner problem on these rows.

        Args:
            logits: (n,) outputs of the model.
            target: (n,) labels, 1 or 0.
        """

    def loss(self, logits: Any, target: Any, state: Any, /) -> HasValue:
        """Its `value` is the outer loss at `state`.

        Args:
            logits: (n,) outputs of the model.
            target: (n,) labels, 1 or 0.
            state: The inner state, as `initial_state` or `inner_step` gives it.
        """

    def hypergradient(self, logits: Any, target: Any, state: Any, /) -> HasTotal:
        """Its `total` is the loss's gradient by each logit, when the state follows the logits.

        Args:
            logits: (n,) outputs of the model.
            target: (n,) labels, 1 or 0.
            state: The inner state, as `initial_state` or `inner_step` gives it.
        """


def read_problem(problem: object) -> Problem:
    if isinstance(problem, type):
        raise TypeError(f"problem must be an instance, not the class {problem.__name__}.")
    methods = "initial_state", "inner_step", "inner_solution", "loss", "hypergradient"
    lacking = [name for name in methods if not callable(getattr(problem, name, None))]
    if lacking:
        raise TypeError(
            f"problem must have the methods of wauc_ref.convergence.Problem, but "
            f"{type(problem).__name__} lacks {', '.join(lacking)}. For a loss of wauc_fast with "
            "one label, pass wauc_ref.twin(loss)."
        )
    return cast(Problem, problem)
