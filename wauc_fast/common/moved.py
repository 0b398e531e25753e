"""Modules that stored pickles name, and that have since moved."""

import sys
from importlib import import_module
from importlib.machinery import ModuleSpec
from types import ModuleType
from typing import Any

MOVED = {
    f"wauc_fast.{old}": f"wauc_fast.{new}"
    for old, new in {
        "estimators.encoding": "tabular.encoding",
        "estimators.scorers": "tabular.members",
        "losses.inner": "common.legacy",
        "losses.inner_constants": "losses.problems",
        "losses.wauc_steps": "common.legacy",
        "settings": "losses.problems",
    }.items()
}


class MovedModules:
    """A finder for `sys.meta_path`. An old name gives the very module that has the new one."""

    def find_spec(self, name: str, *_: Any) -> ModuleSpec | None:
        return ModuleSpec(name, self) if name in MOVED else None  # type: ignore[arg-type]

    def create_module(self, spec: ModuleSpec) -> None:
        return None

    def exec_module(self, module: ModuleType) -> None:
        sys.modules[module.__name__] = import_module(MOVED[module.__name__])
