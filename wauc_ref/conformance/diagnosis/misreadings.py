"""Suspects made mechanically: each argument of the failing cases, misread in each common way."""

from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
from scipy.special import expit

from wauc_ref.conformance.case import Arguments, Case
from wauc_ref.conformance.diagnosis.relations import DEFAULTS
from wauc_ref.conformance.diagnosis.suspects import Suspect

Ways = dict[str, Callable[[Any], Any]]

OF_A_NUMBER: Ways = {
    "doubled": lambda x: 2 * x,
    "halved": lambda x: x / 2,
    "squared": lambda x: x**2,
    "replaced by its square root": lambda x: abs(x) ** 0.5,
    "multiplied by the root of 2": lambda x: x * 2**0.5,
    "divided by the root of 2": lambda x: x / 2**0.5,
    "inverted, as 1 / x": lambda x: 1 / x if x else x,
    "read as 1 - x": lambda x: 1 - x,
    "one too large": lambda x: x + 1,
    "one too small": lambda x: x - 1,
    "taken as 1": lambda _: 1,
    "taken as 0": lambda _: 1e-12,  # most must be positive
    "negated": lambda x: -x,
}
OF_A_LIST: Ways = {
    "read in reverse order": lambda x: x[::-1],
    "sorted, and so paired wrongly": np.sort,
    "replaced by their mean": lambda x: np.full(len(x), x.mean()),
    "replaced by the first of them": lambda x: np.full(len(x), x[0]),
    "replaced by the last of them": lambda x: np.full(len(x), x[-1]),
    "cut to whole numbers": np.trunc,
    "rounded to whole numbers": np.round,
    "rounded up to whole numbers": np.ceil,
    "squared": np.square,
    "replaced by their square roots": lambda x: np.sqrt(np.abs(x)),
    "replaced by their absolute values": np.abs,
    "negated": np.negative,
    "doubled": lambda x: 2 * x,
    "read as 0 or 1": lambda x: 1.0 * (x > 0),
    "read as 1 - x": lambda x: 1 - x,
    "clipped to [0, 1]": lambda x: x.clip(0, 1),
    "passed through a sigmoid": expit,
    "taken as 1 where zero": lambda x: np.where(x == 0, 1, x),
    **{f"clipped to +-{n}": lambda x, n=n: x.clip(-n, n) for n in (2, 5, 10, 15, 20, 30, 50)},
    **{f"rounded to {n} decimals": lambda x, n=n: x.round(n) for n in (1, 2, 3, 4, 5, 6, 8, 9, 12)},
}
ROWS = ("y_true", "y_score", "flagged", "sample_weight", "cost_fn", "cost_fp")
OF_THE_ROWS = {
    "the first row is left out": slice(1, None),
    "the last row is left out": slice(-1),
    **{f"only the first {n} rows count": slice(n) for n in (100, 256, 500, 512, 1000, 1024, 2000)},
    "only the first 2048 rows count": slice(2048),
}
#: Defaults that a client might hold in place of the protocol's.
OTHER_DEFAULTS: dict[str, tuple[Any, ...]] = {
    "scale": ("raw", "mcclish", "normalized"),
    "kernel": ("logistic",),
    "normalize": (False,),
    "bandwidth": (0.05, 0.1, 0.25, 0.3, 0.5, 1),
    "sigmoid_slope": (1, 5, 6, 8, 10),
    "slope": (1, 2, 3, 5),
    "bce_weight": (0, 0.1, 0.25, 0.5),
    "prior": (0.5,),
    "sampling_prior": (0.5,),
    "thresholds": (0.5, 0),
}


def _at(
    path: tuple[str, ...], way: Callable[[Any], Any], default: Any = None
) -> Callable[[Arguments], Arguments]:
    def asks(given: Arguments) -> Arguments:
        name, *rest = path
        value = given[name] if default is None else given.get(name, default)
        return given | {name: _at(tuple(rest), way)(value) if rest else way(value)}

    return asks


def _on_an_array(way: Callable[[Any], Any]) -> Callable[[Any], Any]:
    return lambda x: np.reshape(way(np.ravel(x).astype(float)), np.shape(x)).tolist()


def _leaves(given: Arguments, path: tuple[str, ...] = ()) -> Iterator[tuple[tuple[str, ...], Any]]:
    for name, value in given.items():
        if isinstance(value, dict) and name != "solved_on":
            yield from _leaves(value, (*path, name))
        elif name not in ("y_true", "y", "target", "pos_label", "grid_size"):
            yield (*path, name), value


def _cut(rows: slice) -> Callable[[Arguments], Arguments]:
    return lambda given: given | {k: given[k][rows] for k in ROWS if np.ndim(given.get(k, 0))}


def misreadings(cases: list[Case]) -> Iterator[Suspect]:
    defaults = DEFAULTS.get(cases[0].operation[:4], {})
    leaves = {path: value for case in cases for path, value in _leaves(defaults | case.arguments)}
    for path, value in leaves.items():
        name = ".".join(path)
        default = defaults.get(path[0])
        if type(value) in (int, float) and path[0] not in ("costs", "thresholds", *ROWS):
            for wording, way in OF_A_NUMBER.items():
                yield Suspect(f"{name} {wording}", _at(path, way, default))
        elif np.array(value).dtype.kind in "if":
            for wording, way in OF_A_LIST.items():
                yield Suspect(f"{name} {wording}", _at(path, _on_an_array(way)))
    for name, values in OTHER_DEFAULTS.items():
        for value in values:
            fixed = {name: value}
            yield Suspect(f"{name} defaults to {value!r}", fixed.__or__)
            yield Suspect(f"{name} is always {value!r}", fixed.__ror__)
    for wording, rows in OF_THE_ROWS.items():
        yield Suspect(wording, _cut(rows))
