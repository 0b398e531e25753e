"""The production package: the same answers as `wauc_ref`, fast, on NumPy and any torch device.

Equation numbers refer to "Weighted ROC Curve in Cost Space: Extending AUC to Cost-Sensitive
Learning" (Shao et al., NeurIPS 2023). Names load on first use, so metrics never import torch.
"""

import sys
from pathlib import Path

import lazy_loader

from wauc_fast.common.moved import MovedModules

# The two packages are installed together, and have one version.
__version__ = (Path(__file__).parents[1] / "wauc_ref" / "VERSION").read_text().strip()

__getattr__, _, _names = lazy_loader.attach_stub(__name__, __file__)
__all__ = sorted(set(_names) - {"CostTrainer", "ExpectedCostMetric"})  # these two need extras


def __dir__() -> list[str]:
    return __all__


sys.meta_path.append(MovedModules())
