"""Reading what earlier releases pickled, and the `state_dict`s that they saved.

Each function takes a stored state to today's, and leaves today's as it is. Version 0.1 had two
releases, called the first and the second here. `moved.py` keeps their modules importable.
"""

import sys
from typing import Any, Self

import numpy as np

State = dict[str, Any]

#: Attributes that an older pickle lacks, with the values that it behaved as having.
DECISION_MODULE = {
    "label_dim": None,
    "probabilities": False,
    "_elementwise": False,
    "_logit_axes": None,
    "_any_keyword": False,
    "_keywords": (),
}
#: What a `WAUCLoss` had by default, before its state named its settings.
EARLIER_WAUC_DEFAULTS = {"inner": {"Penalized": {}}, "bandwidth": 0.2}
PROMISE = {"recall": None, "false_positive_rate": None, "precision": None, "confidence": 0.95}
CLASSIFIER = {"bandwidth": None} | PROMISE


class Discarded:
    """Stands in for a private class in a pickled loss. All that it held is built anew."""

    def __new__(cls, *_: Any) -> Self:
        return super().__new__(cls)


#: `moved.py` sends the modules that held these here.
Tables = PenalizedProblem = SigmoidProblem = SoftplusProblem = Discarded


def loss_parts(kind: Any, names: tuple[str, ...], state: State) -> State:
    """From all of a loss's attributes, which were pickled up to version 0.2, to today's parts.

    `names` are the arguments of its class, `kind`.
    """
    buffers = state["_buffers"]
    # The second release kept some settings in two dictionaries.
    known = state.get("_shape", {}) | state.get("_grid_options", {}) | state
    if kind.__name__ == "PartialAUCLoss":
        known["surrogate"] = "tight"
    elif kind.__name__ == "CostSpaceLoss":
        if "shift" not in buffers:
            known |= _first_cost_space_settings(kind, state)
            buffers = buffers | {"shift": buffers["histograms"].new_zeros(())}
        known["shift_logits"] = known["prior"] == known["sampling_prior"] or buffers["shift"].any()
    derived = "_problem", "_shape", "_grid_options", "_groups", "_shifts"
    module = {key: value for key, value in state.items() if key not in derived}
    if "labels" not in state and buffers:  # the first release's other buffers were tables
        module = {"training": state["training"], "_buffers": {}}
    arguments = {name: known[name] for name in names if name in known}
    return {"arguments": arguments, "state_dict": buffers, "module": module}


def _first_cost_space_settings(kind: Any, state: State) -> State:
    """The first release kept three settings only as tensors, and two as factors of its tables."""
    held = state | state["_buffers"]
    settings = {name: held[f"fitted_{name}"].item() for name in ("slope", "grid_limit")}
    settings["grid_size"] = int(held["fitted_grid_size"])
    rates = {name: state[name] for name in ("costs", "prior", "sampling_prior")}
    unit = kind(**rates, **settings, shift_logits=False, temperature=1, bce_weight=0)._tables
    temperature = float(unit.exponents[0, 0, 0]) / float(held["exponents"][0, 0])
    bce_weight = 1 - float(held["prices"][0, 0]) / float(unit.prices[0, 0, 0])
    return settings | {"temperature": temperature, "bce_weight": np.clip(bce_weight, 0, 1)}


def with_shift(state_dict: State, prefix: str, shift: Any) -> State:
    """A `CostSpaceLoss` of the first release learned on unshifted logits."""
    if prefix + "histograms" not in state_dict:
        return state_dict
    return {prefix + "shift": shift.new_zeros(shift.shape)} | state_dict


def upgrade_metric_state(state_dict: State, prefix: str) -> None:
    """An `ExpectedCostMetric` of the first release had one label, and no weights."""
    torch = sys.modules["torch"]
    if prefix + "faults" in state_dict:
        return
    if (bad := state_dict.pop(prefix + "not_finite", None)) is not None:
        state_dict[prefix + "faults"] = torch.stack([bad, 0 * bad])
        state_dict[prefix + "counts"] = state_dict[prefix + "counts"].double().view(1, -1, 2)
    if prefix + "rows" in state_dict:
        pairs = (each.view(-1, 2).T for each in state_dict[prefix + "rows"])
        state_dict[prefix + "rows"] = [torch.stack([z, 1 - y, y], 1).flatten() for y, z in pairs]


def as_knots(stored: Any) -> Any:
    """A `DecisionModule` held its float64 knots as 64-bit integers."""
    return stored if stored.is_floating_point() else stored.view(sys.modules["torch"].float64)


def module_state(state: State) -> State:
    knots = {name: as_knots(each) for name, each in state["_buffers"].items()}
    return DECISION_MODULE | state | {"_buffers": knots}


def classifier_state(state: State) -> State:
    """The first release had `columns_` under another name."""
    return CLASSIFIER | {{"_columns": "columns_"}.get(k, k): v for k, v in state.items()}


def numpy_numbers() -> list[Any]:
    """What a checkpoint of the first release needs to load a learning rate that was NumPy's."""
    kinds = [type(np.dtype(each)) for each in ("f2", "f4", "f8", "i4", "i8", "?")]
    return [np.float64(0).__reduce__()[0], np.dtype, *kinds]
