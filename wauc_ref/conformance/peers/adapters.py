"""Other libraries' metrics under `wauc_ref`'s names. Each library is imported when it is asked for.

An adapter converts arguments and nothing else: it neither checks input nor repairs a result.
"""

from collections.abc import Callable
from types import SimpleNamespace
from typing import Any

import numpy as np


def _partial_auc(mcclish: Callable[..., Any]) -> Callable[..., float]:
    """From a function of `max_fpr` that gives McClish's scale, which is a line in the others."""

    def partial_auc(y: Any, s: Any, span: Any, scale: str = "normalized", **options: Any) -> float:
        high = float(span[1])
        standardised = float(mcclish(y, s, max_fpr=high, **options))
        chance = high**2 / 2
        raw = chance + (2 * standardised - 1) * (high - chance)
        return {"mcclish": standardised, "raw": raw, "normalized": raw / high}[scale]

    return partial_auc


def scikit_learn() -> SimpleNamespace:
    from sklearn.metrics import roc_auc_score

    return SimpleNamespace(auc=roc_auc_score, partial_auc=_partial_auc(roc_auc_score))


def torchmetrics() -> SimpleNamespace:
    import torch
    from torchmetrics.functional.classification import binary_auroc

    def auc(y: Any, s: Any, **options: Any) -> float:
        return float(binary_auroc(torch.tensor(s), torch.tensor(y).long(), **options))

    return SimpleNamespace(auc=auc, partial_auc=_partial_auc(auc))


def torcheval() -> SimpleNamespace:
    import torch
    from torcheval.metrics.functional import binary_auroc

    def auc(y: Any, s: Any, sample_weight: Any = None) -> float:
        weight = None if sample_weight is None else torch.tensor(sample_weight, dtype=torch.float64)
        return float(binary_auroc(torch.tensor(s), torch.tensor(y).long(), weight=weight))

    return SimpleNamespace(auc=auc)


def hmeasure() -> SimpleNamespace:
    from hmeasure import h_score

    def h_measure(y: Any, s: Any, law: Any, **options: Any) -> float:
        """A severity ratio r means that c is Beta(1 + 1 / r, 2)."""
        return float(h_score(y, s, 1 / (law.args[0] - 1), **options))

    return SimpleNamespace(h_measure=h_measure)


def libauc() -> SimpleNamespace:
    from libauc.metrics import auc_roc_score, pauc_roc_score

    return SimpleNamespace(auc=auc_roc_score, partial_auc=_partial_auc(pauc_roc_score))


# The boosters measure only a model's output. A model with no split, started from the scores as its
# margins, outputs the scores.


def xgboost() -> SimpleNamespace:
    import xgboost as xgb

    def auc(y: Any, s: Any, sample_weight: Any = None) -> float:
        rows = xgb.DMatrix(np.zeros((len(s), 1)), y, weight=sample_weight, base_margin=s, nthread=1)
        settings = {"objective": "binary:logitraw", "eval_metric": "auc", "base_score": 0.5}
        booster = xgb.Booster(settings | {"nthread": 1, "verbosity": 0}, [rows])
        return float(booster.eval(rows).rpartition(":")[2])

    return SimpleNamespace(auc=auc)


def lightgbm() -> SimpleNamespace:
    import lightgbm as lgb

    def auc(y: Any, s: Any, sample_weight: Any = None) -> float:
        settings = {"objective": "binary", "metric": "auc", "num_threads": 1, "verbosity": -1}
        features = np.zeros((len(s), 1))
        rows = lgb.Dataset(features, y, weight=sample_weight, init_score=s, params=settings)
        return float(lgb.Booster(settings, rows).eval_train()[0][2])

    return SimpleNamespace(auc=auc)
