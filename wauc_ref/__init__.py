"""The oracle: slow, literal and exact, in NumPy, SciPy and CVXPY.

Equation numbers refer to "Weighted ROC Curve in Cost Space: Extending AUC to Cost-Sensitive
Learning" (Shao et al., NeurIPS 2023).
"""

from importlib import import_module
from pathlib import Path
from types import ModuleType
from typing import TYPE_CHECKING

from wauc_ref.costs import Costs
from wauc_ref.inner.penalized import ConvexPenalized, Penalized, solve_inner
from wauc_ref.inner.sigmoid import Sigmoid
from wauc_ref.inner.softplus import Softplus
from wauc_ref.metrics.benefit import net_benefit
from wauc_ref.metrics.classes import CostMatrices, multiclass_cost
from wauc_ref.metrics.cost import expected_cost, h_measure, optimal_thresholds, realised_cost, wauc
from wauc_ref.metrics.hull import roc_hull
from wauc_ref.metrics.promise import guaranteed_threshold
from wauc_ref.metrics.ranking import auc, partial_auc, weighted_auc
from wauc_ref.neumann import Neumann
from wauc_ref.problems.cost_space import CostSpaceProblem
from wauc_ref.problems.partial_auc import PartialAUCProblem
from wauc_ref.problems.stateful import twin
from wauc_ref.problems.wauc import WAUCProblem
from wauc_ref.saccl import LinearModel, NetworkModel, SACCLState, saccl_step
from wauc_ref.svm.programme import svm_pauc
from wauc_ref.svm.structure import most_violated_constraint

if TYPE_CHECKING:
    from wauc_ref import conformance, convergence, convex

__version__ = Path(__file__).with_name("VERSION").read_text().strip()
__all__ = [
    "ConvexPenalized",
    "CostMatrices",
    "CostSpaceProblem",
    "Costs",
    "LinearModel",
    "NetworkModel",
    "Neumann",
    "PartialAUCProblem",
    "Penalized",
    "SACCLState",
    "Sigmoid",
    "Softplus",
    "WAUCProblem",
    "auc",
    "conformance",
    "convergence",
    "convex",
    "expected_cost",
    "guaranteed_threshold",
    "h_measure",
    "most_violated_constraint",
    "multiclass_cost",
    "net_benefit",
    "optimal_thresholds",
    "partial_auc",
    "realised_cost",
    "roc_hull",
    "saccl_step",
    "solve_inner",
    "svm_pauc",
    "twin",
    "wauc",
    "weighted_auc",
]


def __getattr__(name: str) -> ModuleType:
    if name in __all__:  # a submodule that is slow to import
        return import_module(f"{__name__}.{name}")
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
