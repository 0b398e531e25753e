"""The same quantity from a peer and from us: they must agree, and then they race."""

import numpy as np
import pytest
import torch
from scipy import stats
from sklearn.metrics import roc_auc_score

import wauc_fast

ROWS = 10**6
BATCH = 4096
COSTS = np.linspace(0.01, 0.99, 50)
pytestmark = pytest.mark.filterwarnings("ignore")


@pytest.fixture(scope="module")
def scored():
    rng = np.random.default_rng(0)
    y = (rng.random(ROWS) < 0.05).astype(int)
    return y, 1 / (1 + np.exp(3 - 1.5 * y - rng.normal(size=ROWS)))


@pytest.fixture
def agree_and_race(race, note):
    def run(ours, theirs, name, target=1, tolerance=1e-12):
        difference = abs(float(ours()) - float(theirs()))
        assert difference <= tolerance
        race(ours, theirs, name, target, rounds=3)
        note(difference, "apart")

    return run


def test_auc(agree_and_race, scored):
    agree_and_race(lambda: wauc_fast.auc(*scored), lambda: roc_auc_score(*scored), "scikit-learn")


def test_partial_auc(agree_and_race, scored):
    agree_and_race(
        lambda: wauc_fast.partial_auc(*scored, (0, 0.1), scale="mcclish"),
        lambda: roc_auc_score(*scored, max_fpr=0.1),
        "scikit-learn",
    )


def test_auc_of_tensors(agree_and_race, scored):
    peer = pytest.importorskip("torchmetrics.functional.classification").binary_auroc
    y = torch.tensor(scored[0])
    s = torch.tensor(scored[1]).float()
    # TorchMetrics sums in float32.
    agree_and_race(lambda: wauc_fast.auc(y, s), lambda: peer(s, y), "TorchMetrics", tolerance=1e-6)


def test_h_measure(agree_and_race, scored):
    peer = pytest.importorskip("hmeasure").h_score
    law = stats.beta(1 + 1 / 0.25, 2)
    agree_and_race(
        lambda: wauc_fast.h_measure(*scored, law), lambda: peer(*scored, 0.25), "hmeasure"
    )


def empulse_cost(make):
    metrics = pytest.importorskip("empulse.metrics")
    c = make(pytest.importorskip("sympy"))
    return metrics.Metric(metrics.CostMatrix().add_fn_cost(c).add_fp_cost(1 - c), metrics.MinCost())


def test_cost_under_a_beta_law(agree_and_race, scored):
    beta = pytest.importorskip("sympy.stats").Beta
    peer = empulse_cost(lambda _: beta("c", 2, 4))
    law = stats.beta(2, 4)
    agree_and_race(lambda: wauc_fast.expected_cost(*scored, law), lambda: peer(*scored), "empulse")


def test_cost_over_a_sample_of_50(agree_and_race, scored):
    peer = empulse_cost(lambda sympy: sympy.Symbol("c"))
    agree_and_race(
        lambda: wauc_fast.expected_cost(*scored, COSTS),
        lambda: np.mean([peer(*scored, c=c) for c in COSTS]),
        "empulse",
        target=0.1,
    )


@pytest.mark.parametrize("theirs", ["AUCMLoss", "pAUC_DRO_Loss"])
@pytest.mark.parametrize("ours", ["CostSpaceLoss", "WAUCLoss", "PartialAUCLoss"])
def test_loss(race, scored, ours, theirs):
    kind = getattr(pytest.importorskip("libauc.losses"), theirs)
    y = torch.tensor(scored[0][:BATCH]).float()
    z = torch.tensor(scored[1][:BATCH]).logit().float()
    peer, index = (kind(), ()) if theirs == "AUCMLoss" else (kind(BATCH), (torch.arange(BATCH),))
    criterion = getattr(wauc_fast, ours)(
        *([(0, 0.1)] if ours == "PartialAUCLoss" else [COSTS, 0.05])
    )
    z.requires_grad_()
    race(
        lambda: criterion(z, y).backward(),
        lambda: peer(z.sigmoid(), y, *index).backward(),
        "LibAUC",
        1,
    )
