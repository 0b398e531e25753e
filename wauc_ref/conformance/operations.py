"""Each operation of the protocol, as calls on an object with `wauc_ref`'s names and signatures."""

import inspect
from collections.abc import Iterable
from typing import Any, NamedTuple

import numpy as np

import wauc_ref
from wauc_ref.conformance.case import IN_DTYPE, Answer, Arguments, Case, to_json


class Operation(NamedTuple):
    #: The function or class that an implementation needs, and that class's method.
    entry: str
    method: str | None = None
    #: The parts of a result that has several: those that must be given, and those that may.
    fields: tuple[str, ...] = ()
    optional: tuple[str, ...] = ()


SCALARS = "auc partial_auc weighted_auc expected_cost h_measure wauc realised_cost".split()  # noqa: SIM905
OPERATIONS = {
    **{name: Operation(name) for name in [*SCALARS, "optimal_thresholds"]},
    "roc_hull": Operation("roc_hull", None, ("fpr", "tpr", "thresholds", "cost_low", "cost_high")),
    "solve_inner": Operation(
        "solve_inner", None, ("threshold",), ("value", "lower_bound", "P", "N")
    ),
    "wauc_inner_solution": Operation("WAUCProblem", "inner_solution", ("state",), ("value",)),
    "wauc_inner_step": Operation("WAUCProblem", "inner_step"),
    "wauc_loss": Operation("WAUCProblem", "loss", ("value", "gradient")),
    "wauc_hypergradient": Operation(
        "WAUCProblem", "hypergradient", ("total",), ("direct", "implicit")
    ),
    "saccl_step": Operation("saccl_step", None, ("parameters", "inner")),
    "cost_space_loss": Operation("CostSpaceProblem", "loss", ("value", "gradient")),
    "cost_space_hypergradient": Operation(
        "CostSpaceProblem", "hypergradient", ("total",), ("direct", "implicit")
    ),
    "cost_space_step": Operation("saccl_step", None, ("parameters",)),
    "most_violated_constraint": Operation(
        "most_violated_constraint", None, ("value", "loss", "direction")
    ),
}
#: With those that only an extension asks for. A report does not miss them.
EVERY_OPERATION = OPERATIONS | {"net_benefit": Operation("net_benefit")}
INNER = {
    "penalized": "Penalized",
    "convex": "ConvexPenalized",
    "softplus": "Softplus",
    "sigmoid": "Sigmoid",
}
ARRAYS = {"y_true", "y", "target", "flagged", "sample_weight", "thresholds", "cost_fn", "cost_fp"}
ARRAYS |= {"row_weights"}
# The arguments that go by position, in order. A name that a case lacks is skipped.
POSITIONAL = "y_true y_score flagged X y coef fpr_range costs cost cost_fn cost_fp weight".split()  # noqa: SIM905


def listed(names: Iterable[str]) -> list[str]:
    return [names] if isinstance(names, str) else list(names)


def offers(implementation: object, name: str) -> bool:
    operation = EVERY_OPERATION[name]
    entry = getattr(implementation, operation.entry, None)
    if name == "cost_space_step" and not hasattr(implementation, "CostSpaceProblem"):
        return False
    if operation.method and inspect.isclass(entry) and not hasattr(entry, "__getattr__"):
        return hasattr(entry, operation.method)
    return callable(entry)


def _own(implementation: object, name: str) -> Any:
    """An implementation need not define the classes that only hold settings."""
    return getattr(implementation, name, None) or getattr(wauc_ref, name)


def _costs(implementation: object, costs: Any) -> Any:
    if not isinstance(costs, dict):
        return np.array(costs) if isinstance(costs, list) else costs
    if "law" in costs:
        from scipy import stats

        uniform = costs["law"] == "uniform"  # one law in each of SciPy's styles
        return (
            stats.Uniform(a=costs["low"], b=costs["high"])
            if uniform
            else stats.beta(costs["a"], costs["b"])
        )
    kind, given = _own(implementation, "Costs"), {k: np.array(v) for k, v in costs.items()}
    if "values" in given:
        return kind(given["values"], given["weights"])
    if "ratios" in given:
        return kind.from_ratios(given["ratios"])
    return kind.from_amounts(given["cost_fn"], given["cost_fp"])


def prepared(implementation: object, value: Any, dtype: str, key: str = "") -> Any:
    """From a case's arguments to what a Python function receives."""
    if key == "costs":
        return _costs(implementation, value)
    if key == "inner":
        settings = {name: item for name, item in value.items() if name != "kind"}
        return _own(implementation, INNER[value["kind"]])(**settings)
    if key == "weight":
        return lambda t: sum(c * t**power for power, c in enumerate(value["polynomial"]))
    if key in IN_DTYPE or key == "state":
        return np.array(value, dtype=dtype)
    if isinstance(value, dict):
        return {name: prepared(implementation, item, dtype, name) for name, item in value.items()}
    if isinstance(value, list) and key == "fpr_range":
        return tuple(value)
    if isinstance(value, list):
        return (
            np.array(value)
            if key in ARRAYS
            else [prepared(implementation, v, dtype) for v in value]
        )
    return value


def _taken(arguments: Arguments, *names: str) -> Arguments:
    return {name: arguments.pop(name) for name in names if name in arguments}


def _weight(batch: Arguments) -> Arguments:
    """The protocol's `row_weights` is the keyword `weight` in Python."""
    return {"weight": batch.pop("row_weights")} if "row_weights" in batch else {}


def _pair(batch: Arguments) -> tuple[Any, Any]:
    return batch["X"], batch["target"]


def _step(implementation: Any, problem: str, given: Arguments) -> Any:
    model = wauc_ref.LinearModel(**_taken(given, "weight_decay"))
    own = _taken(given, "parameters", "state", "solved_on", "inner_batches", "outer_batch")
    options = _taken(given, "step_size", "inner_step_size", "neumann")
    built = _own(implementation, problem)(given.pop("costs"), given.pop("prior"), **given)
    if "solved_on" in own:
        own["state"] = built.inner_solution(*map(own["solved_on"].get, ("logits", "target"))).state
    if "neumann" in options:
        batches = [_pair(batch) for batch in options["neumann"].get("batches", [])] or None
        options["neumann"] = _own(implementation, "Neumann")(
            **options["neumann"] | {"batches": batches}
        )
    state = wauc_ref.SACCLState(own["parameters"], own["state"])
    batches = [_pair(batch) for batch in own["inner_batches"]]
    return implementation.saccl_step(
        built, model, state, batches, _pair(own["outer_batch"]), **options
    )


def _invoke(implementation: Any, name: str, given: Arguments) -> Any:
    entry, method, *_ = EVERY_OPERATION[name]
    if entry == "saccl_step":
        return _step(implementation, "WAUCProblem" if name == entry else "CostSpaceProblem", given)
    if method is None:
        return getattr(implementation, entry)(*_taken(given, *POSITIONAL).values(), **given)
    batch, options = _taken(given, "logits", "target", "state"), _taken(given, "step_size")
    solved_on, options = given.pop("solved_on", None), options | _weight(given)
    problem = getattr(implementation, entry)(given.pop("costs"), given.pop("prior"), **given)
    if solved_on is not None:
        pair = solved_on["logits"], solved_on["target"]
        batch["state"] = problem.inner_solution(*pair, **_weight(solved_on)).state
    return getattr(problem, method)(*batch.values(), **options)


def _parts(result: Any, operation: Operation) -> Any:
    """A result with parts may be an object with those attributes, a dictionary or a plain tuple."""
    names = operation.fields + operation.optional
    if not names or isinstance(result, dict):
        return result
    if type(result) is tuple:
        return dict(zip(names, result, strict=False))
    return {name: getattr(result, name) for name in names if hasattr(result, name)}


def _arrays(value: Any) -> list[np.ndarray]:
    if isinstance(value, dict | list):
        items = value.values() if isinstance(value, dict) else value
        return [array for item in items for array in _arrays(item)]
    return [value] if isinstance(value, np.ndarray) else []


def ask(implementation: object, case: Case) -> Answer:
    try:
        given = prepared(implementation, case.arguments, case.dtype)
        watched = [(array, array.tobytes()) for array in _arrays(given)]
        result = _invoke(implementation, case.operation, given)
    except Exception as error:  # whether that is right is for the judge to say
        return Answer("error", f"{type(error).__name__}: {error}")
    if any(array.tobytes() != before for array, before in watched):
        return Answer("fault", "changes its arguments in place")
    return Answer("result", to_json(_parts(result, EVERY_OPERATION[case.operation])))
