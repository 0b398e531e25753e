"""Modules that have moved. Imports and pickles of the old names still work."""

import sys
from importlib import import_module
from importlib.machinery import ModuleSpec
from types import ModuleType
from typing import Any

MOVED = {
    f"wauc_fast.{old}": f"wauc_fast.{new}"
    for old, new in {
        "arrays": "common.arrays",
        "common.labels": "costs.labels",
        "files": "common.atomic",
        "inputs": "common.arguments",
        "kernels": "common.densities",
        "laws": "costs.laws",
        "settings": "losses.inner_constants",
        "estimators.blending": "tabular.blending",
        "estimators.encoding": "tabular.encoding",
        "estimators.linear": "tabular.members.scorecard_training",
        "estimators.network": "tabular.members.network_training",
        "estimators.ramps": "tabular.members.ramps",
        "estimators.saving": "tabular.model_file",
        "estimators.scorers": "tabular.members",
        "estimators.task": "tabular.task",
        "estimators.trees": "tabular.members.forest_training",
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
