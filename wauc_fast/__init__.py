"""The production package: the same answers as `wauc_ref`, fast, on NumPy and any torch device.

Equation numbers refer to "Weighted ROC Curve in Cost Space: Extending AUC to Cost-Sensitive
Learning" (Shao et al., NeurIPS 2023). Names load on first use, so metrics never import torch.
"""

import sys
from importlib import import_module
from pathlib import Path
from typing import TYPE_CHECKING, Any

from wauc_fast.common.moved import MOVED, MovedModules

if TYPE_CHECKING:
    from wauc_fast.common.warning import TrainingWarning as TrainingWarning
    from wauc_fast.costs import Costs as Costs
    from wauc_fast.decision.comparison import compare as compare
    from wauc_fast.decision.export import DecisionModule as DecisionModule
    from wauc_fast.decision.plots import plot_calibration as plot_calibration
    from wauc_fast.decision.plots import plot_cost_curves as plot_cost_curves
    from wauc_fast.decision.plots import plot_decision_curve as plot_decision_curve
    from wauc_fast.decision.plots import plot_history as plot_history
    from wauc_fast.decision.plots import plot_roc_hull as plot_roc_hull
    from wauc_fast.decision.promise import guaranteed_threshold as guaranteed_threshold
    from wauc_fast.decision.rule import DecisionRule as DecisionRule
    from wauc_fast.estimators.classifier import CostSpaceClassifier as CostSpaceClassifier
    from wauc_fast.estimators.scoring import cost_scorer as cost_scorer
    from wauc_fast.estimators.threshold import CostThresholdClassifier as CostThresholdClassifier
    from wauc_fast.losses.cost_space import CostSpaceLoss as CostSpaceLoss
    from wauc_fast.losses.inner_constants import ConvexPenalized as ConvexPenalized
    from wauc_fast.losses.inner_constants import Neumann as Neumann
    from wauc_fast.losses.inner_constants import Penalized as Penalized
    from wauc_fast.losses.inner_constants import Sigmoid as Sigmoid
    from wauc_fast.losses.inner_constants import Softplus as Softplus
    from wauc_fast.losses.partial_auc import PartialAUCLoss as PartialAUCLoss
    from wauc_fast.losses.wauc import WAUCLoss as WAUCLoss
    from wauc_fast.metrics.benefit import net_benefit as net_benefit
    from wauc_fast.metrics.cost import expected_cost as expected_cost
    from wauc_fast.metrics.cost import h_measure as h_measure
    from wauc_fast.metrics.cost import optimal_thresholds as optimal_thresholds
    from wauc_fast.metrics.cost import realised_cost as realised_cost
    from wauc_fast.metrics.cost import wauc as wauc
    from wauc_fast.metrics.hull import roc_hull as roc_hull
    from wauc_fast.metrics.ranking import auc as auc
    from wauc_fast.metrics.ranking import partial_auc as partial_auc
    from wauc_fast.metrics.ranking import weighted_auc as weighted_auc
    from wauc_fast.metrics.streaming import ExpectedCostMetric as ExpectedCostMetric
    from wauc_fast.metrics.summary import ScoreSummary as ScoreSummary
    from wauc_fast.svm.estimator import PartialAUCSVM as PartialAUCSVM
    from wauc_fast.training.accumulation import accumulate_gradients as accumulate_gradients
    from wauc_fast.training.hugging_face import CostTrainer as CostTrainer
    from wauc_fast.training.saccl import SACCL as SACCL

# The two packages are installed together, and have one version.
__version__ = (Path(__file__).parents[1] / "wauc_ref" / "VERSION").read_text().strip()

_HOMES = {
    "TrainingWarning": "common.warning",
    "Costs": "costs",
    "compare": "decision.comparison",
    "DecisionModule": "decision.export",
    "plot_calibration": "decision.plots",
    "plot_cost_curves": "decision.plots",
    "plot_decision_curve": "decision.plots",
    "plot_history": "decision.plots",
    "plot_roc_hull": "decision.plots",
    "guaranteed_threshold": "decision.promise",
    "DecisionRule": "decision.rule",
    "CostSpaceClassifier": "estimators.classifier",
    "cost_scorer": "estimators.scoring",
    "CostThresholdClassifier": "estimators.threshold",
    "CostSpaceLoss": "losses.cost_space",
    "PartialAUCLoss": "losses.partial_auc",
    "WAUCLoss": "losses.wauc",
    "net_benefit": "metrics.benefit",
    "expected_cost": "metrics.cost",
    "h_measure": "metrics.cost",
    "optimal_thresholds": "metrics.cost",
    "realised_cost": "metrics.cost",
    "wauc": "metrics.cost",
    "roc_hull": "metrics.hull",
    "auc": "metrics.ranking",
    "partial_auc": "metrics.ranking",
    "weighted_auc": "metrics.ranking",
    "ExpectedCostMetric": "metrics.streaming",
    "ScoreSummary": "metrics.summary",
    "ConvexPenalized": "losses.inner_constants",
    "Neumann": "losses.inner_constants",
    "Penalized": "losses.inner_constants",
    "Sigmoid": "losses.inner_constants",
    "Softplus": "losses.inner_constants",
    "PartialAUCSVM": "svm.estimator",
    "accumulate_gradients": "training.accumulation",
    "CostTrainer": "training.hugging_face",
    "SACCL": "training.saccl",
}
sys.meta_path.append(MovedModules())

# Hidden from type checkers, which then take the names from the imports above, and refuse a typo.
if not TYPE_CHECKING:
    __all__ = sorted(_HOMES.keys() - {"CostTrainer", "ExpectedCostMetric"})  # they need extras

    def __getattr__(name: str) -> Any:
        if f"{__name__}.{name}" in MOVED:
            return import_module(f"{__name__}.{name}")
        if name not in _HOMES:
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        value = globals()[name] = getattr(import_module(f"{__name__}.{_HOMES[name]}"), name)
        return value

    def __dir__() -> list[str]:
        return __all__
