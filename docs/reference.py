"""Write docs/api.md from the signatures and docstrings of the public names."""

import ast
import inspect
import re
import sys
from collections.abc import Iterator
from functools import cache
from importlib import import_module
from pathlib import Path
from typing import Any

PAGE = Path(__file__).with_name("api.md")
MODULES = (
    "wauc_fast",
    "wauc_ref",
    "wauc_ref.convex",
    "wauc_ref.convergence",
    "wauc_ref.conformance",
    "wauc_ref.conformance.pytorch",
    "wauc_ref.conformance.strategies",
)
HEAD = """# API reference

<!-- Written by `python -m docs.reference`. Edit the docstrings, not this. -->

Only these names are public. [The method](method.md) has the conventions that they share.
The examples run as tests, with `np`, `torch` and the package's own names already imported.

| Type | Accepts |
|---|---|
| `ArrayLike` | an array, a list, a pandas Series or a number; in `wauc_fast`, also a tensor |
| `TableLike` | (rows, columns): an array, nested lists, a sparse matrix or a data frame |
| `CostsLike` | a `Costs` of either package, values of c, or a SciPy distribution of c |
| `InnerSettings` | `Penalized`, `ConvexPenalized`, `Softplus` or `Sigmoid` |
| `Priors` | one positive rate, or one for each label |

`Floats` is a float64 array. A result of type `Any` or `Array` is a tensor if the input is one.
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


@cache
def _syntax(module_name: str) -> ast.Module:
    return ast.parse(inspect.getsource(sys.modules[module_name]))


def _definition(value: Any) -> Any:
    value = getattr(value, "fget", value)
    node: Any = _syntax(value.__module__)
    for part in value.__qualname__.rpartition("<locals>.")[2].split("."):
        node = [each for each in node.body if getattr(each, "name", None) == part][-1]
    return node


def _typed(name: str, value: Any) -> str:
    """The call, with the types as the source names them. At run time an alias is spelt out."""
    node, hints = _definition(value), {}
    if isinstance(node, ast.ClassDef):
        hints = {n.target.id: n.annotation for n in node.body if isinstance(n, ast.AnnAssign)}
        node = next((n for n in node.body if getattr(n, "name", "") == "__init__"), None)
    if node:
        hints = {n.arg: n.annotation for n in ast.walk(node.args) if isinstance(n, ast.arg)}

    def text(hint: Any) -> str:
        return hint.value if isinstance(getattr(hint, "value", 0), str) else ast.unparse(hint)

    written = []
    for each in parameters(value):
        own, _, default = each.partition("=")
        default = re.sub(r"^(\w+)\(.*\)$", r"\1()", default)
        hint = hints.get(own.lstrip("*"))
        written.append(own + (f": {text(hint)}" if hint else "") + f" = {default}" * bool(default))
    if isinstance(value, property):
        return f"{name}: {text(node.returns)}"
    result = "" if inspect.isclass(value) else f" -> {text(node.returns)}"
    return f"{name}({', '.join(written)}){result}"


def _markdown(docstring: str) -> str:
    parts = inspect.cleandoc(docstring).split("\n\n")
    return "\n\n".join(f"```pycon\n{p}\n```" if p.startswith(">>>") else p for p in parts)


def page() -> str:
    lines = [HEAD]
    for module in MODULES:
        lines.append(f"## {module}\n")
        for name, value in public(module):
            call, text = _typed(name, value), _markdown(value.__doc__ or "")
            if "." not in name:
                lines.append(f"### {name}\n\n`{call}`\n\n{text}\n")
            elif text:  # the others only override a method of torch, scikit-learn or Transformers
                lines.append(f"- `{call}`: {' '.join(text.split())}\n")
    return "\n".join(lines)


if __name__ == "__main__":
    PAGE.write_text(page())
