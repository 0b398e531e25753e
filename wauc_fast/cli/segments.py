"""`--by`: from a column's cells to segments that a reader would recognise."""

from typing import NamedTuple

import numpy as np
import pandas as pd
import pyarrow as pa

from wauc_fast.text import numbers as written
from wauc_fast.text import words

MISSING = "(missing)"
#: Numbers with more values than this, as an age has and a month has not, go into `BANDS` bands.
MOST_VALUES, BANDS = 12, 5


class Segments(NamedTuple):
    #: Each row's segment.
    names: np.ndarray
    #: For numbers, the segments in rising order. Others are shown from the largest down.
    order: list[str] | None


def segments_of(cells: np.ndarray) -> Segments:
    codes, found = pd.factorize(cells)
    counts = np.bincount(codes)
    text = words.tidy(pa.array([None if each == MISSING else each for each in found], pa.string()))
    numerals = written.numerals(text)
    values = written.as_numbers(numerals, written.mark_of(numerals) or ".")
    known = np.asarray(text.is_valid())
    if not known.any() or np.isnan(values[known]).any() or words.matches(text, r"^0\d").any():
        keys = list(map(words.code_key if words.are_codes(found) else words.level_key, found))
        # Of the spellings of one level, the commonest names it.
        spelling = {keys[k]: found[k] for k in np.argsort(counts, kind="stable")}
        return Segments(np.array([spelling[key] for key in keys], object)[codes], None)
    tops = np.unique(values[known])
    if len(tops) > MOST_VALUES:
        levels = np.arange(1, BANDS + 1) / BANDS
        tops = np.unique(
            np.quantile(values[known], levels, weights=counts[known], method="inverted_cdf")
        )
    band, order = np.searchsorted(tops, values), []
    for k, top in enumerate(tops):
        low = values[band == k].min()
        order.append(f"{low:.15g}" + f" to {top:.15g}" * bool(low < top))
    return Segments(np.array([*order, MISSING], object)[band][codes], [*order, MISSING])
