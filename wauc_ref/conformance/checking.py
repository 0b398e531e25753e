"""Checking an implementation that is written in Python."""

from collections.abc import Callable, Iterable

from wauc_ref.conformance.case import Case
from wauc_ref.conformance.catalogue import extended, listed, named_operations, select
from wauc_ref.conformance.operations import OPERATIONS, ask, offers
from wauc_ref.conformance.report import Report, report_on


def _cases(
    implementation: object,
    operations: Iterable[str] | None,
    dtype: str,
    without: Iterable[str],
    including: Iterable[str],
) -> list[Case]:
    offered = [name for name in OPERATIONS if offers(implementation, name)]
    wanted = offered if operations is None else named_operations(operations)
    return select(wanted, dtype, without, extended(dtype, including))


def check(
    implementation: object,
    *,
    operations: Iterable[str] | None = None,
    dtype: str = "float64",
    without: Iterable[str] = (),
    including: Iterable[str] = (),
) -> Report:
    """Run every case on an object that has some of `wauc_ref`'s functions, by name and signature.

    `operations` defaults to those that it has; one that is named but absent fails. `without` leaves
    out the cases that use an argument, such as "sample_weight", or "law" or "refusals".
    `including` adds those of an extension, such as "row_weights", or of "all".
    """
    without = listed(without)
    cases = _cases(implementation, operations, dtype, without, including)
    return report_on(((case, ask(implementation, case)) for case in cases), dtype, without)


def verify(implementation: object, case: Case) -> None:
    """Raise AssertionError, with the report's account of the failure, unless one case passes."""
    for failure in report_on([(case, ask(implementation, case))], case.dtype).failures:
        raise AssertionError(str(failure))


def as_pytest(
    implementation: object,
    *,
    operations: Iterable[str] | None = None,
    dtype: str = "float64",
    without: Iterable[str] = (),
    including: Iterable[str] = (),
) -> Callable[[Case], None]:
    """A test function with one parameter for each case: `test_mine = as_pytest(mine)`."""
    import pytest

    cases = _cases(implementation, operations, dtype, without, including)
    if not cases:
        raise ValueError(f"There is no case for {implementation!r}, and no cases is no pass.")

    @pytest.mark.parametrize("case", cases, ids=lambda case: case.id)
    def test(case: Case) -> None:
        verify(implementation, case)

    return test
