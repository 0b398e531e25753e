"""Reading what earlier releases pickled, and the `state_dict`s that they saved.

Each function takes a stored state to today's, and leaves today's as it is. Version 0.1 had two
releases, called the first and the second here. `moved.py` keeps their modules importable.
"""

import sys
from typing import Any

import numpy as np

State = dict[str, Any]

#: Attributes that an older pickle lacks, with the values that it behaved as having.
PARTIAL_AUC_LOSS = {"ignore_index": -100, "label_dim": None}
DECISION_MODULE = {
    "label_dim": None,
    "probabilities": False,
    "_elementwise": False,
    "_logit_axes": None,
    "_any_keyword": False,
    "_keywords": (),
}
PROMISE = {"recall": None, "false_positive_rate": None, "precision": None, "confidence": 0.95}
CLASSIFIER = {"bandwidth": None} | PROMISE


def loss_state(kind: Any, state: State) -> State:
    """Of a `CostSpaceLoss` or a `WAUCLoss`."""
    if "labels" in state:  # the second release kept some settings in two dictionaries
        return state.get("_shape", {}) | state.get("_grid_options", {}) | state
    old = sys.modules["torch"].nn.Module()
    old.__setstate__(state)
    names = ["costs", "prior", "sampling_prior", "inner_step_size", "distributed"]
    if "inner" in state:
        names += ["inner", "bandwidth", "kernel", "sigmoid_slope", "damping"]
    options = {name: state[name] for name in names}
    if "inner" not in state:
        options |= {name: getattr(old, f"fitted_{name}").item() for name in ("slope", "grid_limit")}
        options |= {"grid_size": int(old.fitted_grid_size), "shift_logits": False}
        # Two settings were kept only as factors of the tables.
        unit = kind(**options, temperature=1, bce_weight=0)._tables
        options["temperature"] = float(unit.exponents[0, 0, 0]) / float(old.exponents[0, 0])
        options["bce_weight"] = np.clip(
            1 - float(old.prices[0, 0]) / float(unit.prices[0, 0, 0]), 0, 1
        )
    new = kind(**options).train(old.training)
    new.load_state_dict(old.state_dict())
    return vars(new)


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
