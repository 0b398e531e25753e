"""Nests of lists, tuples and mappings, such as a batch or a saved state."""

import copy
from collections.abc import Callable, Mapping
from typing import Any


def mapped(function: Callable[[Any], Any], tree: Any, whole: str = "") -> Any:
    """The same nest, with `function` applied to everything in it that is no container.

    A named tuple that has the attribute `whole` counts as none.
    """
    if isinstance(tree, dict):
        copied = copy.copy(tree)  # a module's state keeps its versions in an attribute
        for key, item in tree.items():
            copied[key] = mapped(function, item, whole)
        return copied
    if isinstance(tree, Mapping):
        return {key: mapped(function, item, whole) for key, item in tree.items()}
    if type(tree) in (list, tuple):
        return type(tree)(mapped(function, item, whole) for item in tree)
    if isinstance(tree, tuple) and hasattr(tree, "_make") and not (whole and hasattr(tree, whole)):
        return tree._make(mapped(function, item, whole) for item in tree)
    return function(tree)


def leaves(tree: Any) -> list[Any]:
    """In the order in which `mapped` visits them."""
    if isinstance(tree, Mapping):
        tree = list(tree.values())
    if type(tree) in (list, tuple) or (isinstance(tree, tuple) and hasattr(tree, "_make")):
        return [leaf for item in tree for leaf in leaves(item)]
    return [tree]
