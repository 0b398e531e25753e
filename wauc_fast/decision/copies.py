"""Which rows of a table are copies of one another, as after a join or oversampling.

Equal rows need not be copies. In a table of a few categories they are independent cases, and new
rows will equal them too. Holding such rows out together would hide whole categories from a model.
"""

from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np
import pandas as pd
from scipy.sparse import csr_array, issparse

from wauc_fast.common.arrays import Floats, on_host

#: A table with fewer distinct rows is one of categories. A set of more equal rows than this is a
#: category too, if it has both labels or holds over `LARGEST_SHARE` of the table.
FEW = 30
LARGEST_SHARE = 0.1
#: Equal rows are a coincidence if independent columns would give this share of them.
BY_CHANCE = 0.1
#: Any table has the odd coincidence. Copies count once they are this share of either class.
NEGLIGIBLE = 0.02
#: A table is recognised as stacked on itself up to this many times.
MOST_STACKED = 10
#: A large odd number, which spreads one column's hash before the next is added.
MIXER = np.uint64(0x9E3779B97F4A7C15)


def copy_sets(X: Any, positive: np.ndarray) -> np.ndarray | None:
    """A code for each row of `X`, which its copies share. None if there are next to none."""
    rows = len(positive)
    if isinstance(X, list | tuple) and isinstance(X[0], dict):
        # Records are a table, unless they are bags of words with keys of their own.
        X = pd.DataFrame(X) if all(row.keys() == X[0].keys() for row in X) else X
    pattern = pd.factorize(_row_hashes(X, rows))[0]
    size = np.bincount(pattern)
    if not FEW <= len(size) < rows:
        return None
    positives = np.bincount(pattern, positive)
    mixed = (positives > 0) & (positives < size)
    category = (size > FEW) & (mixed | (size > LARGEST_SHARE * rows))
    expected = rows * np.exp(_log_chances(X, rows))
    copied = ~category[pattern] & (expected < BY_CHANCE * (size[pattern] - 1))
    others = len(size) + _stacked_copies(2 * pattern + positive)
    codes = pd.factorize(np.where(copied, pattern, others))[0]
    repeated = pd.Series(codes).duplicated().to_numpy()
    shares = np.bincount(positive, repeated) / np.bincount(positive).clip(1)
    return codes if shares.max() > NEGLIGIBLE else None


def _stacked_copies(key: np.ndarray) -> np.ndarray:
    """If each key occurs a multiple of k times, its rows share a code in runs of k."""
    times = int(np.gcd.reduce(np.bincount(key)))
    if not 1 < times <= MOST_STACKED:
        return np.arange(len(key))
    return np.argsort(np.argsort(key, kind="stable")) // times


def _is_documents(X: Any) -> bool:
    """Whether each row is one object, such as a text, and not a row of cells."""
    if isinstance(X, list | tuple):
        return not isinstance(X[0], list | tuple | np.ndarray)
    return getattr(X, "ndim", 2) == 1


def _columns(X: Any) -> Iterator[pd.Series]:
    if _is_documents(X):
        X = pd.DataFrame({"document": list(map(str, X))})
    elif hasattr(X, "to_pandas"):  # Polars or Arrow
        X = X.to_pandas()
    elif isinstance(X, list | tuple):
        X = pd.DataFrame([np.ravel(np.asarray(row, object)) for row in X])
    elif not isinstance(X, pd.DataFrame):
        cells = np.asarray(on_host(X))
        X = pd.DataFrame(cells.reshape(len(cells), -1), copy=False)
    for _, values in X.items():
        yield values


def _hashes(values: pd.Series) -> np.ndarray:
    comparable = values.map(str) if values.dtype == object else values
    return pd.util.hash_pandas_object(comparable, index=False).to_numpy()


def _cell_hashes(X: Any) -> tuple[csr_array, np.ndarray]:
    """A sparse matrix in its plainest form, and a hash of each entry's column and value."""
    matrix = csr_array(X, dtype=np.float64, copy=True)
    matrix.sum_duplicates()
    matrix.eliminate_zeros()
    placed = pd.util.hash_array(matrix.data) * MIXER + matrix.indices.astype(np.uint64)
    return matrix, pd.util.hash_array(placed)


def _row_hashes(X: Any, rows: int) -> np.ndarray:
    if issparse(X):
        matrix, cells = _cell_hashes(X)
        return np.diff(np.append(np.uint64(0), cells.cumsum())[matrix.indptr])
    hashes = np.zeros(rows, np.uint64)
    for values in _columns(X):
        hashes = hashes * MIXER + _hashes(values)
    return hashes


def _log_shares(hashes: np.ndarray, rows: int) -> Floats:
    codes = pd.factorize(hashes)[0]
    return np.log(np.bincount(codes)[codes] / rows)


def _log_chances(X: Any, rows: int) -> Floats:
    """How likely each row would be if its cells were drawn from their columns independently.

    A category counts once, also if it is one-hot encoded, or given as both a code and a name.
    """
    if issparse(X):
        matrix, cells = _cell_hashes(X)
        zeros = rows - np.bincount(matrix.indices, minlength=matrix.shape[1])
        of_zero = np.log(np.maximum(zeros, 1) / rows)
        dummies = _one_hot_gain(_sparse_dummies(matrix), rows)
        matrix.data = _log_shares(cells, rows) - of_zero[matrix.indices]
        return of_zero.sum() + matrix.sum(axis=1) + dummies
    if _is_documents(X):
        return np.full(rows, -np.inf)
    chances = _one_hot_gain(_dense_dummies(X), rows)
    categories: set[bytes] = set()
    for values in _columns(X):
        codes, levels = pd.factorize(_hashes(values))
        if 2 < len(levels) <= FEW:
            key = codes.astype(np.uint8).tobytes()
            if key in categories:
                continue
            categories.add(key)
        chances += _log_shares(codes, rows)
    return chances


def _dense_dummies(X: Any) -> Iterator[np.ndarray]:
    """For each column of just two numbers, the rows that have the higher one."""
    for values in _columns(X):
        numbers = values.infer_objects()
        if numbers.dtype.kind in "biuf" and not numbers.hasnans and numbers.nunique() == 2:
            yield np.flatnonzero(numbers == numbers.max())


def _sparse_dummies(matrix: csr_array) -> Iterator[np.ndarray]:
    """For each column of zeros and one other number, the rows that have that number."""
    by_column = matrix.tocsc()
    for k in np.flatnonzero(np.diff(by_column.indptr)):
        cells = slice(*by_column.indptr[k : k + 2])
        hot = by_column.indices[cells]
        if len(hot) < matrix.shape[0] and not np.ptp(by_column.data[cells]):
            yield hot


def _exclusive_runs(dummies: Iterable[np.ndarray], rows: int) -> Iterator[list[np.ndarray]]:
    """Runs of neighbouring columns of which no row has two, as one-hot encoding gives."""
    taken = np.zeros(rows, bool)
    run: list[np.ndarray] = []
    for hot in dummies:
        if taken[hot].any():
            yield run
            taken[np.concatenate(run)] = False
            run = []
        taken[hot] = True
        run.append(hot)
    yield run


def _one_hot_gain(dummies: Iterable[np.ndarray], rows: int) -> Floats:
    """What each row's log chance gains if each run of dummies is drawn as one category."""
    gain = np.zeros(rows)
    for_all = 0.0
    for run in _exclusive_runs(dummies, rows):
        counts = np.array([len(hot) for hot in run])
        of_none = np.log(max(rows - counts.sum(), 1) / rows)
        of_zeros = np.log1p(-counts / rows)
        for_all += of_none - of_zeros.sum()
        for hot, of_zero in zip(run, of_zeros, strict=True):
            gain[hot] += of_zero - of_none
    return gain + for_all
