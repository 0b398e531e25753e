"""Checking an implementation that is written in Python."""

import warnings
from collections.abc import Callable, Iterable
from typing import Literal

from wauc_ref.conformance.case import Case
from wauc_ref.conformance.conventions import covered, declared
from wauc_ref.conformance.operations import EVERY_OPERATION, ask, offers
from wauc_ref.conformance.report import Report, report_on
from wauc_ref.conformance.selection import Selection


def _cases(implementation: object, selection: Selection) -> list[Case]:
    offered = [name for name in EVERY_OPERATION if offers(implementation, name)]
    for name, (entry, method, *_) in EVERY_OPERATION.items():
        if name not in offered and callable(getattr(implementation, name, None)):
            wanted = f"the method {method} of a class {entry}" if method else f"a function {entry}"
            warnings.warn(
                f"{name} is never called. The kit asks that of {wanted}, with the signature that "
                "it has in wauc_ref. See docs/conformance.md.",
                stacklevel=3,
            )
    cases = [
        case
        for case in selection.pool(implementation)
        if selection.operations is not None or case.operation in offered
    ]
    for name in selection.drop_idle(cases):
        warnings.warn(name, stacklevel=3)
    return selection.narrowed(cases)


def check(
    implementation: object,
    *,
    operations: Iterable[str] | None = None,
    dtype: Literal["float64", "float32"] = "float64",
    without: Iterable[str] = (),
    inners: Iterable[str] | None = None,
    including: Iterable[str] = (),
    conventions: Iterable[str] = (),
) -> Report:
    """Ask an implementation about everything that it offers, and judge its answers.

    Args:
        implementation: An object or a module with some of `wauc_ref`'s functions and classes.
        operations: The operations to ask, or a class's name for all of its own. By default,
            those that it has. One that is named but absent fails.
        dtype: The precision that it is judged at.
        without: Leaves out the cases that use an argument, such as "sample_weight", a continuous
            "law" of costs, or "refusals" of bad input.
        inners: Keeps only some inner problems: "penalized", "convex", "softplus" or "sigmoid".
        including: Adds the cases of further extensions, such as "large", or of "all".
        conventions: Those that it is judged under: "flags_on_equal", "c_weighs_false_alarms",
            "ranges_from_zero" or "observed_thresholds".

    >>> from types import SimpleNamespace
    >>> check(SimpleNamespace(auc=lambda y_true, y_score, **_: 0.5)).ok
    False
    """
    chosen = Selection(operations, dtype, without, inners, including, conventions)
    answered = ((case, ask(implementation, case)) for case in _cases(implementation, chosen))
    return report_on(answered, dtype, chosen.left_out, chosen.conventions)


def verify(implementation: object, case: Case, *, conventions: Iterable[str] = ()) -> None:
    """Raise AssertionError, with the report's account of the failure, unless one case passes.

    Args:
        implementation: An object or a module with some of `wauc_ref`'s functions and classes.
        case: The question to ask it.
        conventions: As in `check`. A case that they rule out is not asked.

    >>> import wauc_ref
    >>> verify(wauc_ref, Case("auc", {"y_true": [0, 1], "y_score": [0.5, 0.5]}, "a tie"))
    """
    conventions = declared(conventions)
    answered = [(each, ask(implementation, each)) for each in covered([case], conventions)]
    for failure in report_on(answered, case.dtype, (), conventions).failures:
        raise AssertionError(str(failure))


def as_pytest(
    implementation: object,
    *,
    operations: Iterable[str] | None = None,
    dtype: Literal["float64", "float32"] = "float64",
    without: Iterable[str] = (),
    inners: Iterable[str] | None = None,
    including: Iterable[str] = (),
    conventions: Iterable[str] = (),
) -> Callable[[Case], None]:
    """A test function with one parameter for each case: `test_mine = as_pytest(mine)`.

    Args:
        implementation: An object or a module with some of `wauc_ref`'s functions and classes.
        operations: The operations to ask, or a class's name for all of its own. By default,
            those that it has. One that is named but absent fails.
        dtype: The precision that it is judged at.
        without: Leaves out the cases that use an argument, such as "sample_weight", a continuous
            "law" of costs, or "refusals" of bad input.
        inners: Keeps only some inner problems: "penalized", "convex", "softplus" or "sigmoid".
        including: Adds the cases of further extensions, such as "large", or of "all".
        conventions: Those that it is judged under: "flags_on_equal", "c_weighs_false_alarms",
            "ranges_from_zero" or "observed_thresholds".

    >>> import wauc_ref
    >>> test_mine = as_pytest(wauc_ref, operations=["auc"])
    """
    import pytest

    chosen = Selection(operations, dtype, without, inners, including, conventions)
    cases = _cases(implementation, chosen)
    if not cases:
        raise ValueError(f"There is no case for {implementation!r}, and no cases is no pass.")

    @pytest.mark.parametrize("case", cases, ids=lambda case: case.id)
    def test(case: Case) -> None:
        verify(implementation, case, conventions=chosen.conventions)

    return test
