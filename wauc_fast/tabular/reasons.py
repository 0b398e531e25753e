"""Each column's part of a row's logit."""

from itertools import pairwise

import numpy as np

from wauc_fast.common.arrays import Floats
from wauc_fast.tabular.members import Blend


def parts_of(blend: Blend, X: Floats, typical: Floats, edges: np.ndarray) -> Floats:
    """(rows, columns), which add up to each row's logit less the `typical` row's.

    `edges` divide X into columns. Starting from the typical row, the columns take the row's own
    values one at a time. A column's part is the step that this makes, averaged over the columns'
    order and its reverse. That is the Shapley value if no more than two columns interact at a time.
    """
    spans = [slice(*pair) for pair in pairwise(edges)]
    forth, back = (
        np.diff(list(blend.walk(X, typical, order)), axis=0) for order in (spans, spans[::-1])
    )
    return (forth + back[::-1]).T / 2
