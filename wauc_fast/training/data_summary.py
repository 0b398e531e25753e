"""A few numbers that tell one loader's data from another's, without drawing a batch.

Drawing would use up a stream, move a generator, and give other values under augmentation. So the
summary is of what the loader, its dataset and its samplers hold in memory: arrays, tables, indices
and lists of examples. Each such part is summed over its rows, so their order does not matter.
"""

import itertools
import math
import sys
import zlib
from collections import defaultdict
from collections.abc import Iterator
from numbers import Real
from pathlib import PurePath
from typing import Any

import numpy as np
from torch import Tensor, nn, strided
from torch.utils.data import DataLoader, IterableDataset

#: For each part, by its path of attributes: its number of rows, then four sums over them.
Summary = dict[str, list[float]]

#: A longer array or list is only counted, since reading it would take seconds.
LONGEST_ARRAY = 2**21
LONGEST_LIST = 2**17
#: About this many values of each row are read.
COLUMNS = 32
#: A shorter sequence may be the fields of one batch, or a setting such as an image's size.
FEW = 8
DEEPEST = 12
#: Means that differ by less are the same. Rounding to float32 moves one by about 1e-7.
TOLERANCE = 1e-5


def summary_of(loader: Any) -> Summary:
    parts = defaultdict(list)
    for path, value in _held(loader, "", ()):
        parts[path].append(value)
    return {path: _sums(values) for path, values in parts.items()}


def first_difference(ours: list[Summary], theirs: list[Summary]) -> str | None:
    """The path of a part that differs, given each rank's summary. None if none is known to."""
    mine = _over_ranks(ours)
    other = _over_ranks(theirs)

    def alike(one: np.ndarray, two: np.ndarray) -> bool:
        # The ranks may share the rows out or each hold all, and their number may have changed.
        as_many = one[0] == two[0] or one[0] * len(theirs) == two[0] * len(ours)
        gap = np.abs(one[1:] / max(one[0], 1) - two[1:] / max(two[0], 1))
        return as_many and not (gap > TOLERANCE).any()  # NaN stands for sums that were not taken

    if shared := sorted(mine.keys() & other.keys()):
        return next((path for path in shared if not alike(mine[path], other[path])), None)

    # Another kind of loader, which may still hold the same rows.
    mine = {path: sums for path, sums in mine.items() if not np.isnan(sums).any()}
    read = [sums for sums in other.values() if not np.isnan(sums).any()]
    if all(any(alike(sums, each) for sums in mine.values()) for each in read):
        return None
    unmatched = (path for path, sums in mine.items() if not any(alike(sums, e) for e in read))
    return next(unmatched, None)


def _over_ranks(summaries: list[Summary]) -> dict[str, np.ndarray]:
    paths = set(summaries[0]).intersection(*summaries)
    return {path: np.sum([each[path] for each in summaries], axis=0) for path in paths}


class _Count(int):
    """Stands for that many rows, which are not read."""


def _held(value: Any, path: str, parents: tuple[int, ...]) -> Iterator[tuple[str, Any]]:
    """The arrays and the items of lists within `value`. What a list holds shares its path."""
    if isinstance(value, Tensor | np.ndarray):
        if not (isinstance(value, Tensor) and value.is_nested) and value.ndim:
            yield path, _some_columns(value)
        return
    if id(value) in parents or len(parents) > DEEPEST:
        return
    parents = (*parents, id(value))
    pandas = sys.modules.get("pandas")
    if isinstance(value, list | tuple | range):
        yield from _held_by_sequence(value, path, parents)
    elif isinstance(value, dict) and len(value) > COLUMNS:  # examples by their ids
        yield from _held(list(value.values()), path, parents)
    elif isinstance(value, dict):
        for key, item in value.items():
            yield from _held(item, f"{path}[{key!r}]", parents)
    elif pandas and isinstance(value, pandas.DataFrame):
        for name, column in value.iloc[:, :COLUMNS].items():
            yield from _held(column, f"{path}[{name!r}]", parents)
    elif pandas and isinstance(value, pandas.Series | pandas.Index):
        yield path, _some_columns(value.to_numpy())
    elif isinstance(value, DataLoader):
        if not isinstance(value.dataset, IterableDataset) and hasattr(value.dataset, "__len__"):
            yield f"{path}.dataset's length", _Count(len(value.dataset))
        yield from _held(value.dataset, f"{path}.dataset", parents)
        for name in "sampler", "batch_sampler":
            yield from _held(getattr(value, name), f"{path}.{name}", (*parents, id(value.dataset)))
    elif _is_container(value):
        for name, item in vars(value).items():
            yield from _held(item, f"{path}.{name}", parents)


def _held_by_sequence(items: Any, path: str, parents: tuple[int, ...]) -> Iterator[tuple[str, Any]]:
    if len(items) > LONGEST_LIST:
        yield path, _Count(len(items))
        return
    short = len(items) <= FEW
    if not short and set(map(type, items)) <= {int, float}:  # as tokens are, by the million
        yield path, _some_columns(np.array(items))
        return
    are_fields = short and len(items) > 0 and isinstance(items[0], Tensor | np.ndarray)
    for place, item in enumerate(items):
        if isinstance(item, Tensor) and not item.ndim:
            item = item[None]
        if isinstance(item, str | PurePath):
            yield path, item
        elif isinstance(item, Real):
            if not short or path.endswith("[:]"):
                yield path, float(item)
        else:
            yield from _held(item, f"{path}[{place if are_fields else ':'}]", parents)


def _is_container(value: Any) -> bool:
    kind = type(value)
    holds_items = hasattr(kind, "__getitem__") or hasattr(kind, "__iter__")
    return holds_items and hasattr(value, "__dict__") and not isinstance(value, nn.Module)


def _some_columns(array: Any) -> np.ndarray | _Count:
    """(rows, columns) on the host, evenly spread over each row."""
    if isinstance(array, Tensor):
        readable = array.layout == strided and not (array.is_meta or array.is_quantized)
        readable = readable and not array.is_complex()
    else:
        readable = array.dtype.kind in "biufOU" and not isinstance(array, np.memmap)
    if not (readable and 0 < len(array) <= LONGEST_ARRAY):
        return _Count(len(array))
    if array.ndim > 1:
        along_each = COLUMNS ** (1 / (array.ndim - 1))
        steps = [math.ceil(size / along_each) or 1 for size in array.shape[1:]]
        array = array[(slice(None), *(slice(step // 2, None, step) for step in steps))]
    if isinstance(array, Tensor):
        array = array.detach().cpu().float().numpy()
    elif array.dtype.kind in "OU":
        array = _as_numbers(array.ravel().tolist()).reshape(array.shape)
    return np.asarray(array, np.float32).reshape(len(array), -1)


def _as_numbers(items: list[Any]) -> np.ndarray:
    codes = _codes({str(item) for item in items if isinstance(item, str | PurePath)})

    def number(item: Any) -> float:
        if isinstance(item, str | PurePath):
            return codes[str(item)]
        return float(item) if isinstance(item, Real) else 0.0

    return np.array([number(item) for item in items])


def _codes(texts: set[str]) -> dict[str, float]:
    """A number for each text. Files are the same under another root, so a path counts only by
    as much of its end as tells it from the others: "7.png", or "case_7/image.png".
    """
    paths = [text.replace("\\", "/") for text in texts]
    distinct = len(set(paths))
    for depth in itertools.count(1):
        ends = ["/".join(path.rsplit("/", depth)[-depth:]) for path in paths]
        if len(set(ends)) == distinct:
            break
    codes = (zlib.crc32(end.encode(errors="replace")) / 2**30 for end in ends)
    return dict(zip(texts, codes, strict=True))


def _sums(values: list[Any]) -> list[float]:
    """Waves of four projections of each row. Plain sums are alike in all standardised tables."""
    blocks = [each for each in values if isinstance(each, np.ndarray)]
    if items := [each for each in values if isinstance(each, float | str | PurePath)]:
        blocks.append(_as_numbers(items)[:, None])
    unread = sum(each for each in values if isinstance(each, _Count))
    count = float(unread + sum(map(len, blocks)))
    # Widths differ where each batch is padded to its longest row, which depends on the order.
    if unread or len({each.shape[1] for each in blocks}) != 1:
        return [count, *[math.nan] * 4]
    rows = np.concatenate(blocks)
    directions = np.cos(np.outer(np.arange(1, rows.shape[1] + 1), np.sqrt([2, 3, 5, 7])))
    sums = np.zeros(4)
    for part in np.array_split(rows, len(rows) // 2**16 + 1):
        tamed = np.arcsinh(np.nan_to_num(part.astype(float), nan=-0.3))
        sums += np.sin(tamed @ directions + 1).sum(0)
    return [count, *sums.tolist()]
