"""Check another implementation against the oracle. See docs/conformance.md."""

from importlib import import_module
from types import ModuleType
from typing import TYPE_CHECKING

from wauc_ref.conformance.case import Case
from wauc_ref.conformance.checking import as_pytest, check, verify
from wauc_ref.conformance.report import Report
from wauc_ref.conformance.run import RunReport, check_run

if TYPE_CHECKING:
    from wauc_ref.conformance import pytorch as pytorch
    from wauc_ref.conformance import strategies as strategies

__all__ = ["Case", "Report", "RunReport", "as_pytest", "check", "check_run", "verify"]


def __getattr__(name: str) -> ModuleType:
    if name in ("pytorch", "strategies"):  # only they need torch and Hypothesis
        return import_module(f"{__name__}.{name}")
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
