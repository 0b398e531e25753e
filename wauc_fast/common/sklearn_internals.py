"""Every use of a private name of scikit-learn. A test fails when one of them changes."""

from typing import Any

import numpy as np
from sklearn.utils import _safe_indexing

#: Despite its underscore, scikit-learn documents it.
safe_indexing = _safe_indexing


def boosted_trees(model: Any) -> tuple[list[np.ndarray], float]:
    """The nodes of each tree of a `HistGradientBoostingClassifier`, and the logit before any."""
    return [tree.nodes for (tree,) in model._predictors], model._baseline_prediction.item()
