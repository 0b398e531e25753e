"""What people use today for tabular data. Each gives the test rows' logits."""

import numpy as np
from scipy.special import logit
from sklearn.ensemble import HistGradientBoostingClassifier
from sklearn.linear_model import LogisticRegressionCV
from sklearn.preprocessing import StandardScaler

from wauc_fast import Costs, expected_cost
from wauc_fast.common.arrays import Floats


def _clipped(X: Floats, X_test: Floats) -> tuple[Floats, Floats]:
    """Outliers cut back as our scorecard's are, and then each column at unit variance again."""
    low, high = np.quantile(X, [0.01, 0.99], axis=0)
    width = np.where(high > low, high - low, np.inf)
    X, X_test = (each.clip(low - width, high + width) for each in (X, X_test))
    scaler = StandardScaler().fit(X)
    return scaler.transform(X), scaler.transform(X_test)


def logistic(X: Floats, y: np.ndarray, X_test: Floats, ratio: float = 1.0) -> Floats:
    """With positives weighted by `ratio`, which is then taken out of the logits again."""
    X, X_test = _clipped(X, X_test)
    model = LogisticRegressionCV(
        Cs=np.logspace(-3, 2, 6),
        l1_ratios=(0,),
        scoring="neg_log_loss",
        max_iter=500,
        use_legacy_attributes=False,
    )
    weights = np.where(y, ratio, 1)
    return model.fit(X, y, weights / weights.mean()).decision_function(X_test) - np.log(ratio)


def boosting(X: Floats, y: np.ndarray, X_test: Floats) -> Floats:
    settings = {"max_depth": 4, "learning_rate": 0.05, "max_iter": 300, "max_features": 0.5}
    stopping = {"early_stopping": True, "validation_fraction": 0.2}
    models = [
        HistGradientBoostingClassifier(**settings, **stopping, random_state=k) for k in range(5)
    ]
    return np.mean([model.fit(X, y).decision_function(X_test) for model in models], axis=0)


def bayes_cost(y: np.ndarray, logits: Floats, costs: Costs) -> float:
    return float(expected_cost(y, logits, costs, thresholds=-logit(costs.values)))
