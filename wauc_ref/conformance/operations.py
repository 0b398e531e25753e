"""Each operation of the protocol, as calls on an object with `wauc_ref`'s names and signatures."""

import inspect
import re
from collections.abc import Callable, Iterable
from functools import partial
from typing import Any, NamedTuple

import numpy as np

import wauc_ref
from wauc_ref import runs
from wauc_ref.conformance.case import IN_DTYPE, INNER, Answer, Arguments, Case, to_json
from wauc_ref.conformance.run import by_the_oracle
from wauc_ref.problems.stateful import StatefulLoss, by_label


class Operation(NamedTuple):
    #: The function or class that an implementation needs, and that class's method.
    entry: str
    method: str | None = None
    #: The parts of a result that has several: those that must be given, and those that may.
    fields: tuple[str, ...] = ()
    optional: tuple[str, ...] = ()


SCALARS = [
    "auc",
    "partial_auc",
    "weighted_auc",
    "expected_cost",
    "h_measure",
    "wauc",
    "realised_cost",
]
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
#: The torch module that may answer each series, in place of a function of the operation's name.
MODULES = {
    "wauc_series": "WAUCLoss",
    "cost_space_series": "CostSpaceLoss",
    "partial_auc_series": "PartialAUCLoss",
}
RUNS = {"wauc_run": "WAUCProblem", "cost_space_run": "CostSpaceProblem"}
#: With those whose cases are in an extension.
EVERY_OPERATION = OPERATIONS | {
    "net_benefit": Operation("net_benefit"),
    "multiclass_cost": Operation("multiclass_cost"),
    "guaranteed_threshold": Operation("guaranteed_threshold", None, ("threshold",)),
    **{name: Operation(name, None, ("values", "gradients")) for name in MODULES},
    **dict.fromkeys(RUNS, Operation("train")),
}
#: What the protocol means by an absent argument, where a Python class has another default.
PROTOCOL_DEFAULTS: dict[str, Arguments] = {
    "WAUCProblem": {"bandwidth": 0.2},
    "WAUCLoss": {"bandwidth": 0.2},
    "CostSpaceProblem": {"shift_logits": False},
    "PartialAUCProblem": {"surrogate": "tight"},
    "PartialAUCLoss": {"surrogate": "tight"},
}
#: Errors that no check of input raises on purpose. An IndexError or a KeyError may be one: NumPy
#: refuses unequal lengths so, and a table an unknown name.
ACCIDENTS = (
    *(ZeroDivisionError, OverflowError, NameError, AttributeError),
    *(ImportError, NotImplementedError, RecursionError, MemoryError),
)
ARRAYS = {"y_true", "y", "target", "flagged", "sample_weight", "thresholds", "cost_fn", "cost_fp"}
ARRAYS |= {"row_weights", "groups"}
# The arguments that go by position, in order. A name that a case lacks is skipped.
POSITIONAL = (
    *("y_true", "y_score", "y_probability", "flagged", "X", "y", "coef", "fpr_range"),
    *("costs", "cost", "cost_fn", "cost_fp", "weight"),
)


def listed(names: Iterable[str]) -> list[str]:
    return [names] if isinstance(names, str) else list(names)


def offers(implementation: object, name: str) -> bool:
    operation = EVERY_OPERATION[name]
    entry = getattr(implementation, operation.entry, None)
    if name in MODULES or name in RUNS:
        entry = entry or getattr(implementation, MODULES.get(name, "train"), None)
        return implementation is wauc_ref or callable(entry)
    if name == "cost_space_step" and not hasattr(implementation, "CostSpaceProblem"):
        return False
    if operation.method and inspect.isclass(entry) and not hasattr(entry, "__getattr__"):
        return hasattr(entry, operation.method)
    return callable(entry)


def takes(implementation: object, name: str, argument: str) -> bool:
    """Whether the class behind an operation, or that class's method, has this argument by name."""
    entry, method, *_ = EVERY_OPERATION[name]
    kind = getattr(implementation, MODULES.get(name, entry), None)
    functions = kind, getattr(kind, method or "", None)
    return any(callable(f) and argument in inspect.signature(f).parameters for f in functions)


def _own(implementation: object, name: str) -> Any:
    """An implementation need not define the classes that only hold settings."""
    return getattr(implementation, name, None) or getattr(wauc_ref, name)


def constructor(implementation: object, name: str) -> Callable[..., Any]:
    """The class of that name, with each of the protocol's defaults that it has an argument for."""
    kind = _own(implementation, name)
    parameters = inspect.signature(kind).parameters
    takes_any = any(each.kind is each.VAR_KEYWORD for each in parameters.values())
    defaults = PROTOCOL_DEFAULTS.get(name, {})
    return partial(kind, **{k: v for k, v in defaults.items() if takes_any or k in parameters})


def _costs(implementation: object, costs: Any) -> object:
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
    if "matrices" in costs:
        return _own(implementation, "CostMatrices")(**{k: np.array(v) for k, v in costs.items()})
    if "by_label" in costs:
        each = (_costs(implementation, own) for own in costs["by_label"])
        return [c if hasattr(c, "cost_fn") else _own(implementation, "Costs")(c) for c in each]
    kind = _own(implementation, "Costs")
    given = {k: np.array(v) for k, v in costs.items()}
    if "values" in given:
        return kind(given["values"], given["weights"])
    if "ratios" in given:
        return kind.from_ratios(given["ratios"])
    return kind.from_amounts(given["cost_fn"], given["cost_fp"], **_taken(given, "weights"))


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


def _step(implementation: Any, problem: str, given: Arguments) -> object:
    model = wauc_ref.LinearModel(**_taken(given, "weight_decay"))
    own = _taken(given, "parameters", "state", "solved_on", "inner_batches", "outer_batch")
    options = _taken(given, "step_size", "inner_step_size", "neumann")
    built = constructor(implementation, problem)(given.pop("costs"), given.pop("prior"), **given)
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


def _series(implementation: Any, name: str, given: Arguments) -> object:
    if hasattr(implementation, name):
        return getattr(implementation, name)(**given)
    batches = given.pop("batches")
    loss: Any
    labels = batches[0]["logits"].shape[1:]
    first = _taken(given, "costs", "prior", "fpr_range").values()
    if implementation is not wauc_ref:
        from wauc_ref.conformance.pytorch import called

        given |= {"label_dim": 1} if labels and name == "partial_auc_series" else {}
        loss = partial(called, constructor(implementation, MODULES[name])(*first, **given))
    elif name == "partial_auc_series":
        problem = constructor(wauc_ref, "PartialAUCProblem")(*first, **given)
        loss = StatefulLoss([problem] * (labels[0] if labels else 1))
    else:
        size = given.pop("inner_step_size", None)
        kind = wauc_ref.WAUCProblem if name == "wauc_series" else wauc_ref.CostSpaceProblem
        loss = StatefulLoss(
            by_label(kind, *first, **PROTOCOL_DEFAULTS[kind.__name__] | given), size
        )
    found = [
        loss(b["logits"], b["target"], b.get("row_weights"), training=b.get("training", True))
        for b in batches
    ]
    gradients = np.concatenate([each.gradient.ravel() for each in found])
    return {"values": [each.value for each in found], "gradients": gradients}


def run_of(name: str, given: Arguments) -> tuple[runs.Setup, list[runs.Step]]:
    """A run's prepared arguments, as a trainer receives them."""
    shape = _taken(given, "hidden", "weight_decay")
    model = (wauc_ref.NetworkModel if "hidden" in shape else wauc_ref.LinearModel)(**shape)
    steps = [
        runs.Step([*map(_pair, step["inner_batches"])], _pair(step["outer_batch"]))
        for step in given.pop("steps")
    ]
    start = _taken(given, "parameters", "step_size", "inner_step_size", "optimizer")
    return runs.Setup(constructor(wauc_ref, RUNS[name])(**given), model, **start), steps


def _repeated(given: Arguments) -> Arguments:
    """A large case's rows, all of them over again `repeat` times."""
    times = given.pop("repeat", 1)
    names = "y_true", "y_score", "flagged", "sample_weight", "cost_fn", "cost_fp"
    by_row = [name for name in names if times > 1 and np.ndim(given.get(name, 0))]
    return given | {name: np.tile(given[name], times) for name in by_row}


def _invoke(implementation: Any, name: str, given: Arguments) -> object:
    entry, method, *_ = EVERY_OPERATION[name]
    if name in MODULES:
        return _series(implementation, name, given)
    if name in RUNS:
        train = by_the_oracle if implementation is wauc_ref else implementation.train
        return list(runs.iterates(train, *run_of(name, given)))
    if entry == "saccl_step":
        return _step(implementation, "WAUCProblem" if name == entry else "CostSpaceProblem", given)
    if method is None:
        return getattr(implementation, entry)(*_taken(given, *POSITIONAL).values(), **given)
    batch = _taken(given, "logits", "target", "state")
    options = _taken(given, "step_size")
    solved_on = given.pop("solved_on", None)
    options = options | _weight(given)
    problem = constructor(implementation, entry)(given.pop("costs"), given.pop("prior"), **given)
    if solved_on is not None:
        pair = solved_on["logits"], solved_on["target"]
        batch["state"] = problem.inner_solution(*pair, **_weight(solved_on)).state
    return getattr(problem, method)(*batch.values(), **options)


def _parts(result: object, operation: Operation) -> object:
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
        given = _repeated(prepared(implementation, case.arguments, case.dtype))
        watched = [(array, array.tobytes()) for array in _arrays(given)]
        result = _invoke(implementation, case.operation, given)
    except Exception as error:  # whether that is right is for the judge to say
        said = f"{type(error).__name__}: {error}"
        wrong_call = isinstance(error, TypeError) and re.search(r"\(\) (got|takes|missing)", said)
        if case.refused and (isinstance(error, ACCIDENTS) or wrong_call):
            return Answer("fault", f"an accident is no refusal: {said}")
        return Answer("error", said)
    if any(array.tobytes() != before for array, before in watched):
        return Answer("fault", "changes its arguments in place")
    return Answer("result", to_json(_parts(result, EVERY_OPERATION[case.operation])))
