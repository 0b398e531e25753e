"""The public names, and their parameters; and what a file imports."""

import ast
import inspect
from collections.abc import Iterator
from importlib import import_module
from typing import Any

MODULES = (
    "wauc_fast",
    "wauc_ref",
    "wauc_ref.convex",
    "wauc_ref.convergence",
    "wauc_ref.conformance",
    "wauc_ref.conformance.pytorch",
    "wauc_ref.conformance.strategies",
)


def imports(path):
    for node in ast.walk(ast.parse(path.read_text())):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            yield node.module


def _members(kind: type) -> Iterator[tuple[str, Any]]:
    """Its own public methods and properties, and not those that torch or scikit-learn add."""
    for name, member in inspect.getmembers(kind):
        source = getattr(getattr(member, "fget", member), "__module__", None) or ""
        plain = inspect.isroutine(member) or isinstance(member, property)
        if plain and source.startswith("wauc_") and not name.startswith("_"):
            yield name, member


def names_of(module_name: str) -> list[str]:
    """With those that need an extra, which `__all__` leaves out."""
    module = import_module(module_name)
    return list(getattr(module, "_names", module.__all__))


def public(module_name: str) -> Iterator[tuple[str, Any]]:
    module = import_module(module_name)
    for name in sorted(names_of(module_name), key=str.lower):
        if not inspect.ismodule(value := getattr(module, name)):
            yield name, value
            if inspect.isclass(value):
                yield from ((f"{name}.{each}", member) for each, member in _members(value))


def parameters(value: Any) -> list[str]:
    """Each as it is written in a call, with "*" before the keyword-only ones."""
    if isinstance(value, property) or (inspect.isclass(value) and issubclass(value, Warning)):
        return []
    written: list[str] = []
    for each in inspect.signature(value).parameters.values():
        if each.kind is each.KEYWORD_ONLY and "*" not in written:
            written.append("*")
        if each.name != "self":
            written.append(str(each.replace(annotation=each.empty)))
    return written
