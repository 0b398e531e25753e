"""Check another implementation against the oracle. See docs/conformance.md."""

from importlib import import_module
from types import ModuleType
from typing import TYPE_CHECKING

from wauc_ref.conformance.case import Case
from wauc_ref.conformance.checking import as_pytest, check, verify
from wauc_ref.conformance.report import Report

if TYPE_CHECKING:
    from wauc_ref.conformance import strategies as strategies

__all__ = ["Case", "Report", "as_pytest", "check", "verify"]


def __getattr__(name: str) -> ModuleType:
    if name == "strategies":  # only it needs Hypothesis
        return import_module(f"{__name__}.{name}")
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
