"""The model file: a ZIP of `model.json` and NumPy arrays, whose checksums show any damage."""

import inspect
import json
import math
import zipfile
import zlib
from collections.abc import Callable, Iterable
from dataclasses import asdict, replace
from numbers import Integral
from typing import Any, TypeVar, cast

import numpy as np

from wauc_fast.common.arguments import as_positive_number, as_rate
from wauc_fast.common.atomic import FilePath, atomic_write
from wauc_fast.costs import Costs
from wauc_fast.decision.calibration import checked_curve
from wauc_fast.decision.promise import RATES, Guarantee, Promise
from wauc_fast.decision.rule import DecisionRule, checked_quantiles
from wauc_fast.losses.problems import INNER_SETTINGS, Penalized, own_settings
from wauc_fast.tabular.encoding import MISSING, Column
from wauc_fast.tabular.members import MEMBERS, Blend

FORMAT = 4
HEADER = "model.json"
#: Unpacked. A model of 10,000 columns takes 30 MB.
MAX_BYTES = 2**30
INNER = {kind.__name__: kind for kind in INNER_SETTINGS.values()}
COST_PARTS = "values", "weights", "cost_fn", "cost_fp"
#: Attributes that only some models have, and that no prediction depends on.
FITTED = "stake_power_", "feature_importances_"
DAMAGE = (
    *(zipfile.BadZipFile, zlib.error, EOFError, OSError, RuntimeError, MemoryError),
    *(ValueError, LookupError, TypeError, AttributeError, OverflowError),
)

Model = TypeVar("Model")


class _Newer(Exception):
    pass


def _stored_inner(inner: Any) -> list[Any]:
    own = own_settings(inner)
    return [type(own).__name__, asdict(own)]


def _loss_settings(model: Any) -> dict[str, Any]:
    """With the defaults filled in, which a later release may change."""
    settings = {"inner": model.inner, "bandwidth": model.bandwidth}
    if model.loss != "wauc":
        return settings
    for name in [name for name, value in settings.items() if value is None]:
        from wauc_fast.losses.wauc import WAUCLoss

        settings[name] = inspect.signature(WAUCLoss).parameters[name].default
    return settings | {"inner": _stored_inner(settings["inner"])}


def save(model: Any, path: FilePath) -> None:
    groups = {name: member.arrays() for name, member in model._blend.members.items()}
    groups |= {
        "rule": [*model.rule_.curve_, *(model.rule_.row_curve_ or ())],
        "costs": [getattr(model.costs_, p) for p in COST_PARTS],
    }
    seed = model.random_state
    header = {
        "wauc_model": FORMAT,
        "model": model.model,
        "loss": model.loss,
        **_loss_settings(model),
        "random_state": int(seed) if isinstance(seed, Integral) else None,
        "classes": model.classes_.tolist(),
        "classes_dtype": model.classes_.dtype.str,
        "pos_label": model.pos_label,
        "columns": [asdict(column) for column in model.columns_],
        "named_columns": hasattr(model, "feature_names_in_"),
        "unit": model.costs_.unit,
        "ratio_range": model.costs_.ratio_range,
        "default_cost": model.default_cost_,
        "priced": model.priced_,
        "price_columns": model.price_columns_,
        "prior": model.rule_.prior_,
        "calibration_rows": model.rule_.rows_ if np.isfinite(model.rule_.rows_) else None,
        "quantiles": None if (known := model.rule_.quantiles_) is None else known.tolist(),
        "guarantee": model.guarantee_ and asdict(model.guarantee_),
        "blend": model.blend_,
        "fitted": {n: np.asarray(vars(model)[n]).tolist() for n in FITTED if n in vars(model)},
        "arrays": {name: len(arrays) for name, arrays in groups.items()},
    }
    text = json.dumps(header, indent=1, default=lambda scalar: scalar.item())
    with atomic_write(path) as stream, zipfile.ZipFile(stream, "w") as archive:
        archive.writestr(zipfile.ZipInfo(HEADER), text)  # undated: one model, one file
        for name, arrays in groups.items():
            for k, array in enumerate(arrays):
                with archive.open(f"{name}/{k}.npy", "w") as entry:
                    np.save(entry, array, allow_pickle=False)


def _from_format_1(header: dict[str, Any]) -> dict[str, Any]:
    """It has no ranges and no order of dates, and says only whether some values were missing."""
    header["fitted"] = {"stake_power_": 0.0}
    for column in header["columns"]:
        had_gaps = column["flags_missing"] or MISSING in (column["levels"] or [])
        column["blank_share"] = 0.5 * had_gaps
        column["rare_share"] = 0.5 * (len(column["levels"] or []) >= 100)  # the most that it kept
    return header


def _from_format_2(header: dict[str, Any]) -> dict[str, Any]:
    return header | dict.fromkeys(["bandwidth", "quantiles", "guarantee"])


def _from_format_3(header: dict[str, Any]) -> dict[str, Any]:
    """It has no sentinels, and its ranges reach the extremes, so they leave out no tail."""
    if header["loss"] == "wauc":  # None stood for the defaults of its time
        header["inner"] = header["inner"] or _stored_inner(Penalized())
        header["bandwidth"] = header["bandwidth"] or 0.2
    columns = [column | {"sentinels": [], "long_tailed": False} for column in header["columns"]]
    return header | {"columns": columns, "price_columns": None}


#: Each takes a header of that format to the next.
MIGRATIONS = {1: _from_format_1, 2: _from_format_2, 3: _from_format_3}


def _read(archive: zipfile.ZipFile) -> tuple[dict[str, Any], dict[str, list[np.ndarray]]]:
    if sum(entry.file_size for entry in archive.infolist()) > MAX_BYTES:
        raise ValueError(f"it unpacks to more than {MAX_BYTES:,} bytes")
    if broken := archive.testzip():
        raise ValueError(f"the checksum of {broken} is wrong")
    header = json.loads(archive.read(HEADER))
    if header["wauc_model"] > FORMAT:
        raise _Newer(header["wauc_model"])
    for version in range(header["wauc_model"], FORMAT):
        header = MIGRATIONS[version](header)
    return header, {
        name: [np.lib.format.read_array(archive.open(f"{name}/{k}.npy")) for k in range(count)]
        for name, count in header["arrays"].items()
    }


def _are_numbers(values: Iterable[object]) -> bool:
    """Finite ones. NumPy would also take the text "1.5"."""
    return all(type(each) in (int, float) and math.isfinite(cast(float, each)) for each in values)


def _is_sound(column: Column) -> bool:
    levels = column.levels
    ends = [end for end in (column.low, column.high) if end is not None]
    flags = column.flags_missing, column.dated, column.codes, column.decimal_comma
    return bool(
        isinstance(column.name, str)
        and (levels is None or (isinstance(levels, list) and len(set(levels)) == len(levels)))
        and all(isinstance(level, str) for level in levels or [])
        and _are_numbers([column.median, *ends, *column.sentinels])
        and len(set(column.sentinels)) == len(column.sentinels)
        and len(ends) != 1
        and ends == sorted(ends)
        and all(0 <= share <= 1 for share in (column.blank_share, column.rare_share))
        and all(type(flag) is bool for flag in (*flags, column.long_tailed))
        and column.day_first in (None, True, False)
        and column.commonest in [None, *(levels or []), *(f"{s:.0f}" for s in column.sentinels)]
        and isinstance(column.date_format, str | None)
    )


def _check(model: Any) -> None:
    """Checksums show damage, but not an edit. Any of these would give wrong answers in silence."""
    classes = model.classes_.tolist()
    if classes[0] == classes[1]:
        raise ValueError("its two classes are the same")
    if model.pos_label not in (None, *classes):
        raise ValueError(f"pos_label {model.pos_label!r} is not one of {classes}")
    if not 0 <= model.default_cost_ <= 1:
        raise ValueError("its default cost is not between 0 and 1")

    costs = model.costs_
    parts = [getattr(costs, name) for name in COST_PARTS]
    amounts = all(
        part.shape == costs.values.shape and np.isfinite(part).all() and (part >= 0).all()
        for part in parts
    )
    if not (amounts and np.isclose(costs.weights.sum(), 1)):
        raise ValueError("its costs are not a distribution")

    blend = model._blend
    shares = np.array([*blend.shares.values()])
    if not ((shares >= 0).all() and np.isclose(shares.sum(), 1)):
        raise ValueError("its blend's shares do not add up to 1")
    if not all(member.is_sound() for member in blend.members.values()):
        raise ValueError("its weights are not finite")
    for column in model.columns_:
        if not _is_sound(column):
            raise ValueError(f"its column {column.name!r} makes no sense")
    model.rule_.probability(blend.logits(np.zeros((1, len(model.terms_)))))  # do the parts fit?


def _guarantee(stored: dict[str, Any] | None) -> Guarantee | None:
    if stored is None:
        return None
    rate, target, confidence, by_group = stored["promise"]
    promise = Promise(
        rate, as_rate(target, "its promise"), as_rate(confidence, "its confidence"), by_group
    )
    kept = replace(Guarantee(**stored), promise=promise, shown=tuple(stored["shown"]))
    cuts = [kept.threshold, *kept.shown]
    precision = 0 if kept.precision is None else kept.precision
    seen = [kept.recall, kept.false_positive_rate, precision, kept.prior]
    sound = (
        rate in RATES
        and type(by_group) is bool
        and (rate == "precision") == bool(kept.shown)
        and _are_numbers(cut for cut in cuts if cut != -math.inf)  # which flags every row
        and cuts == sorted(cuts)
        and _are_numbers(seen)
        and all(0 <= each <= 1 for each in seen)
    )
    if not sound:
        raise ValueError("its promise makes no sense")
    return kept


def _price_columns(stored: dict[str, str] | None) -> dict[str, str] | None:
    if stored is None:
        return None
    if stored.keys() != {"cost_fn", "cost_fp"} or not all(type(v) is str for v in stored.values()):
        raise ValueError("its price columns make no sense")
    return stored


def _costs(header: dict[str, Any], arrays: list[np.ndarray]) -> Costs:
    costs = Costs(arrays[0])
    vars(costs).update(zip(COST_PARTS, arrays, strict=True), unit=header["unit"])
    if ends := header.get("ratio_range"):  # unknown in format 1
        costs.ratio_range = Costs.from_ratio_range(*ends).ratio_range
    return costs


def _rule(header: dict[str, Any], arrays: list[np.ndarray]) -> DecisionRule:
    rule = DecisionRule()
    rule.curve_ = checked_curve(*arrays[:2])
    if by_row := arrays[2:]:
        rule.row_curve_ = checked_curve(*by_row)
    rule.prior_ = as_rate(header["prior"], "prior")
    rows = header.get("calibration_rows")  # unknown in format 1
    rule.rows_ = np.inf if rows is None else as_positive_number(rows, "calibration_rows")
    rule.quantiles_ = checked_quantiles(header["quantiles"])
    return rule


def _rebuilt(
    kind: Callable[..., Model], header: dict[str, Any], groups: dict[str, list[np.ndarray]]
) -> Model:
    costs = _costs(header, groups["costs"])
    names = "model", "loss", "bandwidth", "pos_label", "random_state"
    settings = {name: header[name] for name in names}
    if header["inner"] is not None:
        inner_name, inner_settings = header["inner"]
        settings["inner"] = INNER[inner_name](**inner_settings)
    model: Any = kind(costs, **settings)
    model.costs_ = costs
    model.rule_ = _rule(header, groups["rule"])
    model.default_cost_ = header["default_cost"]
    if named := _price_columns(header["price_columns"]):
        model.price_columns_ = named
    model.guarantee_ = _guarantee(header["guarantee"])
    if model.guarantee_:
        rate, target, model.confidence, _ = model.guarantee_.promise
        setattr(model, rate, target)
    model.priced_ = bool(header.get("priced"))
    model.classes_ = np.array(header["classes"], header["classes_dtype"]).reshape(2)
    model.columns_ = [
        Column(**column | {"sentinels": tuple(column["sentinels"])}) for column in header["columns"]
    ]
    members = {name: MEMBERS[name].from_arrays(groups[name]) for name in header["blend"]}
    model._blend = Blend(members, header["blend"])
    model.n_features_in_ = len(model.columns_)
    if header["named_columns"]:
        model.feature_names_in_ = np.array([column.name for column in model.columns_], object)
    for name in header["fitted"].keys() & FITTED:
        setattr(model, name, np.array(header["fitted"][name], np.float64)[()])
    _check(model)
    return model


def load(kind: type[Model], path: FilePath) -> Model:
    with open(path, "rb") as stream:
        try:
            with zipfile.ZipFile(stream) as archive:
                return _rebuilt(kind, *_read(archive))
        except _Newer as version:
            raise ValueError(
                f"{path} is a model of format {version}, but this release reads up to {FORMAT}. "
                "Upgrade wauc."
            ) from None
        except DAMAGE as error:
            raise ValueError(f"{path} is damaged, or is not a wauc model ({error}).") from error
