"""Hypothesis strategies, so that a failure shrinks to a small input."""

from hypothesis import strategies as st

from wauc_ref.conformance.case import DTYPES, Case, rounded
from wauc_ref.conformance.drawing import Drawing
from wauc_ref.conformance.operations import OPERATIONS
from wauc_ref.inputs import one_of

__all__ = ["cases", "samples"]


def _drawing(draw: st.DrawFn, most_rows: int) -> Drawing:
    return Drawing(lambda limit: draw(st.integers(0, limit - 1)), most_rows)


@st.composite
def cases(draw: st.DrawFn, operation: str, *, dtype: str = "float64", most_rows: int = 12) -> Case:
    """Valid cases of one operation, for `conformance.verify`.

    >>> import wauc_ref
    >>> from hypothesis import given
    >>> @given(cases("auc"))
    ... def test_mine(case):
    ...     verify(wauc_ref, case)
    >>> test_mine()
    """
    arguments = _drawing(draw, most_rows).arguments(one_of(operation, "operation", OPERATIONS))
    return Case(operation, rounded(arguments, one_of(dtype, "dtype", DTYPES)), "any bug", dtype)


@st.composite
def samples(draw: st.DrawFn, *, most_rows: int = 30) -> tuple[list[int], list[float]]:
    """Labels of both classes, and scores in [0, 1] that often tie, for tests of one's own.

    >>> from hypothesis import given
    >>> @given(samples())
    ... def test_in_range(sample):
    ...     assert 0 <= auc(*sample) <= 1
    >>> test_in_range()
    """
    drawing = _drawing(draw, most_rows)
    y = drawing.labels()
    return y, drawing.unit_scores(y)
