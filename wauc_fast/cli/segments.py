"""`--by`: from a column's cells to segments that a reader would recognise."""

from itertools import pairwise
from typing import NamedTuple

import numpy as np
import pandas as pd
import pyarrow as pa

from wauc_fast.common.arrays import Floats
from wauc_fast.decision.comparison import MAX_SEGMENTS
from wauc_fast.tabular.crowds import Crowds, Landmarks
from wauc_fast.text import numbers as written
from wauc_fast.text import words

MISSING = "(missing)"
RARE = "(rare values)"
#: Numbers with more values than this, as an age has and a month has not, go into `BANDS` bands.
MOST_VALUES = 12
BANDS = 5
#: Digits that are no amount: they start with a zero, or are more than a float holds.
CODE = r"^0\d|^[-+]?\d{16,}$"


class Segments(NamedTuple):
    #: Each row's segment.
    names: np.ndarray
    #: For numbers, the segments in rising order. Others are shown from the largest down.
    order: list[str] | None


def _by_spelling(codes: np.ndarray, spellings: np.ndarray) -> Segments:
    """Of the spellings of one level, the commonest names it."""
    key_of = words.code_key if words.are_codes(spellings) else words.level_key
    keys = list(map(key_of, spellings))
    name = {keys[k]: spellings[k] for k in np.argsort(np.bincount(codes), kind="stable")}
    return Segments(np.array([name[key] for key in keys], object)[codes], None)


def _bands(values: Floats, crowds: Crowds) -> tuple[Floats, list[str]]:
    """The top of each band, and its name, which shows no value of a few rows."""
    known = values[~np.isnan(values)]
    distinct = np.unique(known)
    if len(distinct) <= MOST_VALUES or not crowds.is_crowd(~np.isnan(values)):
        return distinct, [f"{value:.15g}" for value in distinct]
    marks = Landmarks(values, crowds)
    tops = np.unique(np.quantile(known, np.arange(1, BANDS + 1) / BANDS, method="inverted_cdf"))
    bottoms = distinct[np.append(0, np.searchsorted(distinct, tops[:-1], "right"))]
    if np.isin([bottoms, tops], marks.values[marks.shared]).all():
        return tops, [
            f"{low:.15g} to {top:.15g}" if low < top else f"{low:.15g}"
            for low, top in zip(bottoms, tops, strict=True)
        ]
    cuts = [f"{cut:.15g}" for cut in np.unique(marks.near(tops[:-1] if len(tops) > 1 else tops))]
    inner = [f"over {low}, up to {top}" for low, top in pairwise(cuts)]
    return np.array([*cuts, "inf"], float), [f"up to {cuts[0]}", *inner, f"over {cuts[-1]}"]


def _by_number(values: Floats, crowds: Crowds) -> Segments:
    tops, names = _bands(values, crowds)
    order = [*names, MISSING]
    return Segments(np.array(order, object)[np.searchsorted(tops, values)], order)


def _pooled(segments: Segments, crowds: Crowds) -> Segments:
    """A segment of a few rows would show those people's outcomes beside their value."""
    codes, names = pd.factorize(segments.names)
    if len(names) > MAX_SEGMENTS:  # the wrong column, which the caller refuses
        return segments
    kept = crowds.among(codes, len(names))
    if not kept.any():  # the segments are the groups themselves, such as hospitals
        kept = Crowds(len(codes)).among(codes, len(names))
    order = None if segments.order is None else [*segments.order, RARE]
    return Segments(np.where(kept, names, RARE)[codes], order)


def segments_of(cells: np.ndarray, groups: np.ndarray | None = None) -> Segments:
    """`cells` and `groups` hold each row's text."""
    crowds = Crowds(len(cells), None if groups is None else pd.factorize(groups)[0])
    codes, found = pd.factorize(cells)
    text = words.tidy(pa.array([None if each == MISSING else each for each in found], pa.string()))
    numerals = written.numerals(text)
    values = written.as_numbers(numerals, written.mark_of(numerals) or ".")
    known = np.asarray(text.is_valid())
    if not known.any() or np.isnan(values[known]).any() or words.matches(text, CODE).any():
        return _pooled(_by_spelling(codes, found), crowds)
    return _pooled(_by_number(values[codes], crowds), crowds)
