"""Write docs/api.md from the signatures and docstrings of the public names."""

import inspect
import re
from collections.abc import Iterator
from importlib import import_module
from pathlib import Path
from typing import Any

PAGE = Path(__file__).with_name("api.md")
MODULES = (
    "wauc_fast",
    "wauc_ref",
    "wauc_ref.convex",
    "wauc_ref.conformance",
    "wauc_ref.conformance.strategies",
)
HEAD = """# API reference

<!-- Written by `python -m docs.reference`. Edit the docstrings, not this. -->

Only these names are public. [The method](method.md) has the conventions that they share.
"""


def _members(kind: type) -> Iterator[tuple[str, Any]]:
    """Its own public methods and properties, and not those that torch or scikit-learn add."""
    for name, member in inspect.getmembers(kind):
        source = getattr(getattr(member, "fget", member), "__module__", None) or ""
        plain = inspect.isroutine(member) or isinstance(member, property)
        if plain and source.startswith("wauc_") and not name.startswith("_"):
            yield name, member


def public(module_name: str) -> Iterator[tuple[str, Any]]:
    module = import_module(module_name)
    for name in sorted(getattr(module, "_HOMES", module.__all__), key=str.lower):
        if not inspect.ismodule(value := getattr(module, name)):
            yield name, value
            if inspect.isclass(value):
                yield from ((f"{name}.{each}", member) for each, member in _members(value))


def parameters(value: Any) -> list[str]:
    """Each as it is written in a call, with "*" before the keyword-only ones."""
    if isinstance(value, property):
        return []
    written: list[str] = []
    for each in inspect.signature(value).parameters.values():
        if each.kind is each.KEYWORD_ONLY and "*" not in written:
            written.append("*")
        if each.name != "self":
            written.append(str(each.replace(annotation=each.empty)))
    return written


def page() -> str:
    lines = [HEAD]
    for module in MODULES:
        lines.append(f"## {module}\n")
        for name, value in public(module):
            call = (
                name if isinstance(value, property) else f"{name}({', '.join(parameters(value))})"
            )
            text = inspect.cleandoc(value.__doc__ or "")
            text = "" if re.match(r"\w+\(.*\)$", text) else text  # a dataclass makes one up
            if "." in name:
                lines.append(f"- `{call}`" + f": {' '.join(text.split())}" * bool(text) + "\n")
            else:
                lines += [f"### {name}\n\n`{call}`\n", *[f"{text}\n"] * bool(text)]
    return "\n".join(lines)


if __name__ == "__main__":
    PAGE.write_text(page())
