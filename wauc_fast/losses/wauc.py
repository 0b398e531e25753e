"""The paper's objective, Eq. (13)."""

from collections.abc import Sequence
from typing import Any, Literal

from wauc_fast.common import legacy
from wauc_fast.common.arguments import as_choice, as_positive_number
from wauc_fast.common.arrays import ArrayLike
from wauc_fast.common.densities import KERNELS
from wauc_fast.costs import CostsLike
from wauc_fast.losses.bilevel import Backend
from wauc_fast.losses.problems.base import InnerProblem
from wauc_fast.losses.problems.penalized import ConvexPenalized
from wauc_fast.losses.problems.weighted_auc import WeightedAUC
from wauc_fast.losses.threshold.loss import ThresholdLoss

Tables = legacy.Discarded  # a stored pickle names it


class WAUCLoss(ThresholdLoss):
    """The paper's loss: a `ThresholdLoss` whose outer problem is Eq. (9).

    It is 1 - mean over costs of (mean+ sigmoid(beta (s - t))) (mean- K((s - t) / m) / m), where
    s = sigmoid(logit) and t solves `inner`. Those `thresholds` are the inner variable, and no
    cut-offs: decide with a `DecisionRule`.

    Args:
        costs: The law of c, the weight of a missed positive; or a list of one `Costs` a label.
        prior: The positive rate in deployment; or a list of one for each label.
        inner: What each threshold minimises. The default is Eq. (12) as Theorem 5.3 asks.
        bandwidth: The kernel's width, in units of the score (m in Eq. 9).
        kernel: The density that weighs the negatives near a threshold (K in Eq. 9).
        sigmoid_slope: How steeply a positive counts as caught (beta in Eq. 9).
        damping: As in `ThresholdLoss`. By default it is 0, as in the paper, if `inner` is convex;
            and `inner.lipschitz` / 3 for `Penalized` and `Sigmoid`.
        inner_step_size: By default it is 1 / `inner.lipschitz`.
        sampling_prior: The positive rate in the batches. Eq. (9) is made of means within each
            class, so only the trainers' checks use it.
        distributed: Whether the ranks of a process group train as one joined batch.
        ignore_index: A target that is this, or NaN, is unknown, and its row is left out.
        label_dim: The axis of the logits that holds the labels, if there are several priors.
        backend: "torch", "triton", or "auto", which takes the Triton kernels on an NVIDIA GPU.

    >>> loss = WAUCLoss(Costs.from_ratios([5, 20]), prior=0.1)
    >>> logits, target = torch.tensor([-2.0, 0.0, 1.0], requires_grad=True), torch.tensor([0, 0, 1])
    >>> loss(logits, target).backward()
    >>> loss.thresholds.shape
    torch.Size([2])
    """

    def __init__(
        self,
        costs: CostsLike | Sequence[CostsLike],
        prior: ArrayLike,
        *,
        inner: InnerProblem = ConvexPenalized(),
        bandwidth: float = 0.45,
        kernel: Literal["gaussian", "logistic"] = "gaussian",
        sigmoid_slope: float = 7.0,
        damping: float | None = None,
        inner_step_size: float | None = None,
        sampling_prior: ArrayLike | None = None,
        distributed: bool = True,
        ignore_index: int = -100,
        label_dim: int = 1,
        backend: Backend = "auto",
    ) -> None:
        outer = WeightedAUC(
            bandwidth=as_positive_number(bandwidth, "bandwidth"),
            kernel=as_choice(kernel, "kernel", KERNELS),
            sigmoid_slope=as_positive_number(sigmoid_slope, "sigmoid_slope"),
        )
        super().__init__(
            costs,
            prior,
            inner=inner,
            outer=outer,
            damping=damping,
            inner_step_size=inner_step_size,
            sampling_prior=sampling_prior,
            distributed=distributed,
            ignore_index=ignore_index,
            label_dim=label_dim,
            backend=backend,
        )
        self.bandwidth = outer.bandwidth
        self.kernel = outer.kernel
        self.sigmoid_slope = outer.sigmoid_slope
        self._mark_built()

    def _other_settings(self) -> dict[str, Any]:
        names = "inner", "bandwidth", "kernel", "sigmoid_slope", "damping", "ignore_index"
        return {name: getattr(self, name) for name in names}

    def _saved_settings(self, state_dict: dict[str, Any]) -> dict[str, Any]:
        if "settings" not in state_dict and isinstance(self.inner, ConvexPenalized):
            return legacy.EARLIER_WAUC_DEFAULTS  # the state is older than that class
        return super()._saved_settings(state_dict)
