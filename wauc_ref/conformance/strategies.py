"""Hypothesis strategies, so that a failure shrinks to a small input."""

from collections.abc import Iterable

from hypothesis import assume
from hypothesis import strategies as st

from wauc_ref.conformance.case import Arguments, Case, is_law_spec, rounded
from wauc_ref.conformance.drawing import CONVEX, SHARP, THEOREM, Drawing
from wauc_ref.conformance.judging import truth
from wauc_ref.conformance.operations import OPERATIONS
from wauc_ref.conformance.selection import Selection
from wauc_ref.inputs import one_of

__all__ = ["cases", "samples"]


def _drawing(draw: st.DrawFn, most_rows: int) -> Drawing:
    return Drawing(lambda limit: draw(st.integers(0, limit - 1)), most_rows)


def _narrowed(given: Arguments, chosen: Selection, drawing: Drawing) -> Arguments:
    """Mending what was drawn, and not drawing again, lets a failure shrink."""
    if "inner" in given and chosen.inners and given["inner"]["kind"] not in chosen.inners:
        fitting = [each for each in (*CONVEX, *THEOREM, *SHARP) if each["kind"] in chosen.inners]
        given["inner"] = fitting[0] if len(chosen.inners) == 1 else drawing.one_of(*fitting)
    if "pos_label" in given and "pos_label" in chosen.without:
        given["y_true"] = [int(label == given["pos_label"]) for label in given["y_true"]]
    if is_law_spec(given.get("costs")) and "law" in chosen.without:
        given["costs"] = drawing.cost()
    if "fpr_range" in given and "ranges_from_zero" in chosen.conventions:
        given["fpr_range"][0] = 0
    return {name: value for name, value in given.items() if name not in chosen.without}


def cases(
    operation: str | Iterable[str],
    *,
    dtype: str = "float64",
    without: Iterable[str] = (),
    inners: Iterable[str] | None = None,
    conventions: Iterable[str] = (),
    most_rows: int = 12,
) -> st.SearchStrategy[Case]:
    """Valid cases of one operation, of several, or of a class's, for `conformance.verify`.

    Args:
        operation: An operation of the catalogue, a list of them, or a class's name.
        dtype: The precision of the cases.
        without: Arguments that no case may use, or "law" for no continuous law of costs.
        inners: Keeps only some inner problems: "penalized", "convex", "softplus" or "sigmoid".
        conventions: As in `conformance.check`. No case is drawn that they rule out.
        most_rows: The most rows in a sample or a batch.

    >>> import wauc_ref
    >>> from hypothesis import given
    >>> @given(cases("auc", without=["pos_label"]))
    ... def test_mine(case):
    ...     verify(wauc_ref, case)
    >>> test_mine()
    """
    chosen = Selection(operation, dtype, without, inners, conventions=conventions)
    names = [one_of(name, "operation", OPERATIONS) for name in chosen.operations or []]

    @st.composite
    def drawn(draw: st.DrawFn) -> Case:
        name = draw(st.sampled_from(names))
        drawing = _drawing(draw, most_rows)
        given = _narrowed(drawing.arguments(name), chosen, drawing)
        case = Case(name, rounded(given, dtype), dtype=dtype)
        # Leaving out an argument that the operation needs makes no case.
        assume(chosen.narrowed([case]) and truth(case).kind == "result")
        return case

    return drawn()


@st.composite
def samples(draw: st.DrawFn, *, most_rows: int = 30) -> tuple[list[int], list[float]]:
    """Labels of both classes, and scores in [0, 1] that often tie, for tests of one's own.

    Args:
        most_rows: The most rows in a sample.

    >>> from hypothesis import given
    >>> @given(samples())
    ... def test_in_range(sample):
    ...     assert 0 <= auc(*sample) <= 1
    >>> test_in_range()
    """
    drawing = _drawing(draw, most_rows)
    y = drawing.labels()
    return y, drawing.unit_scores(y)
