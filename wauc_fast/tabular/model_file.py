"""The model file: a ZIP of `model.json` and NumPy arrays, whose checksums show any damage."""

import json
import zipfile
import zlib
from dataclasses import asdict, replace
from numbers import Integral
from typing import Any

import numpy as np

from wauc_fast.common.arguments import as_positive_number, as_rate
from wauc_fast.common.atomic import FilePath, atomic_write
from wauc_fast.costs import Costs
from wauc_fast.decision.calibration import checked_curve
from wauc_fast.decision.promise import RATES, Guarantee, Promise
from wauc_fast.decision.rule import DecisionRule, checked_quantiles
from wauc_fast.losses.inner_constants import INNER_SETTINGS, own_settings
from wauc_fast.tabular.encoding import MAX_LEVELS, MISSING, Column
from wauc_fast.tabular.members import MEMBERS, Blend

FORMAT, HEADER = 3, "model.json"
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


class _Newer(Exception):
    pass


def _stored_inner(inner: Any) -> list[Any]:
    own = own_settings(inner)
    return [type(own).__name__, asdict(own)]


def save(model: Any, path: FilePath) -> None:
    groups = {name: member.arrays() for name, member in model._blend.members.items()}
    groups |= {
        "rule": [*model.rule_.curve_, *(model.rule_.row_curve_ or ())],
        "costs": [getattr(model.costs_, p) for p in COST_PARTS],
    }
    inner, seed = model.inner, model.random_state
    header = {
        "wauc_model": FORMAT,
        "model": model.model,
        "loss": model.loss,
        "inner": None if inner is None else _stored_inner(inner),
        "bandwidth": model.bandwidth,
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
        column["rare_share"] = 0.5 * (len(column["levels"] or []) >= MAX_LEVELS)
    return header


def _from_format_2(header: dict[str, Any]) -> dict[str, Any]:
    return header | dict.fromkeys(["bandwidth", "quantiles", "guarantee"])


def _read(archive: zipfile.ZipFile) -> tuple[dict[str, Any], dict[str, list[np.ndarray]]]:
    if sum(entry.file_size for entry in archive.infolist()) > MAX_BYTES:
        raise ValueError(f"it unpacks to more than {MAX_BYTES:,} bytes")
    if broken := archive.testzip():
        raise ValueError(f"the checksum of {broken} is wrong")
    header = json.loads(archive.read(HEADER))
    if header["wauc_model"] > FORMAT:
        raise _Newer(header["wauc_model"])
    for version, migration in (1, _from_format_1), (2, _from_format_2):
        header = migration(header) if header["wauc_model"] <= version else header
    return header, {
        name: [np.lib.format.read_array(archive.open(f"{name}/{k}.npy")) for k in range(count)]
        for name, count in header["arrays"].items()
    }


def _is_sound(column: Column) -> bool:
    levels, ends = column.levels, [end for end in (column.low, column.high) if end is not None]
    return bool(
        isinstance(column.name, str)
        and (levels is None or (isinstance(levels, list) and len(set(levels)) == len(levels)))
        and all(isinstance(level, str) for level in levels or [])
        and all(type(each) in (int, float) for each in (column.median, *ends))
        and np.isfinite([column.median, *ends]).all()
        and len(ends) != 1
        and ends == sorted(ends)
        and all(0 <= share <= 1 for share in (column.blank_share, column.rare_share))
        and all(type(flag) is bool for flag in (column.flags_missing, column.dated, column.codes))
        and column.day_first in (None, True, False)
        and type(column.decimal_comma) is bool
        and column.commonest in [None, *(levels or [])]
        and isinstance(column.date_format, str | None)
    )


def _check(model: Any) -> None:
    """Checksums show damage, but not an edit. Any of these would give wrong answers in silence."""
    classes, costs, blend = model.classes_.tolist(), model.costs_, model._blend
    shares, parts = np.array([*blend.shares.values()]), [getattr(costs, p) for p in COST_PARTS]
    sound = {
        "its two classes are the same": classes[0] != classes[1],
        f"pos_label {model.pos_label!r} is not one of {classes}": model.pos_label
        in (None, *classes),
        "its default cost is not between 0 and 1": 0 <= model.default_cost_ <= 1,
        "its costs are not a distribution": all(
            part.shape == costs.values.shape and np.isfinite(part).all() and (part >= 0).all()
            for part in parts
        )
        and np.isclose(costs.weights.sum(), 1),
        "its blend's shares do not add up to 1": (shares >= 0).all()
        and np.isclose(shares.sum(), 1),
        "its weights are not finite": all(each.is_sound() for each in blend.members.values()),
        **{
            f"its column {c.name!r} makes no sense": False
            for c in model.columns_
            if not _is_sound(c)
        },
    }
    if faults := [fault for fault, holds in sound.items() if not holds]:
        raise ValueError(faults[0])
    model.rule_.probability(blend.logits(np.zeros((1, len(model.terms_)))))  # do the parts fit?


def _guarantee(stored: dict[str, Any]) -> Guarantee:
    rate, target, confidence, by_group = stored["promise"]
    promise = Promise(
        rate, as_rate(target, "its promise"), as_rate(confidence, "its confidence"), bool(by_group)
    )
    cuts = np.array([stored["threshold"], *stored["shown"]], np.float64)
    sound = rate in RATES and (rate == "precision") == (len(cuts) > 1)
    if not (sound and (cuts < np.inf).all() and (cuts[1:] >= cuts[:-1]).all()):
        raise ValueError("its promise makes no sense")
    return replace(Guarantee(**stored), promise=promise, shown=tuple(stored["shown"]))


def _rebuilt(kind: Any, header: dict[str, Any], groups: dict[str, list[np.ndarray]]) -> Any:
    costs, rule, inner = Costs(groups["costs"][0]), DecisionRule(), header["inner"]
    vars(costs).update(zip(COST_PARTS, groups["costs"], strict=True), unit=header["unit"])
    if ends := header.get("ratio_range"):  # unknown in format 1
        costs.ratio_range = Costs.from_ratio_range(*ends).ratio_range
    rule.curve_, rule.prior_ = checked_curve(*groups["rule"][:2]), as_rate(header["prior"], "prior")
    if by_row := groups["rule"][2:]:
        rule.row_curve_ = checked_curve(*by_row)
    rows = header.get("calibration_rows")  # unknown in format 1
    rule.rows_ = np.inf if rows is None else as_positive_number(rows, "calibration_rows")
    names = "model", "loss", "bandwidth", "pos_label", "random_state"
    settings = {name: header[name] for name in names}
    model = kind(costs, inner=inner and INNER[inner[0]](**inner[1]), **settings)
    model.costs_, model.rule_, model.default_cost_ = costs, rule, header["default_cost"]
    rule.quantiles_ = checked_quantiles(header["quantiles"])
    model.guarantee_ = header["guarantee"] and _guarantee(header["guarantee"])
    if model.guarantee_:
        rate, target, model.confidence, _ = model.guarantee_.promise
        setattr(model, rate, target)
    model.priced_ = bool(header.get("priced"))
    model.classes_ = np.array(header["classes"], header["classes_dtype"]).reshape(2)
    model.columns_ = [Column(**column) for column in header["columns"]]
    members = {name: MEMBERS[name].from_arrays(groups[name]) for name in header["blend"]}
    model._blend = Blend(members, header["blend"])
    model.n_features_in_ = len(model.columns_)
    if header["named_columns"]:
        model.feature_names_in_ = np.array([column.name for column in model.columns_], object)
    for name in header["fitted"].keys() & FITTED:
        setattr(model, name, np.array(header["fitted"][name], np.float64)[()])
    _check(model)
    return model


def load(kind: Any, path: FilePath) -> Any:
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
