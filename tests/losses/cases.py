"""Batches, settings and problems that the losses' tests share."""

import math

import torch
from hypothesis import strategies as st
from torch.nn.functional import softplus

import wauc_ref
from tests.samples import binormal
from wauc_fast import InnerProblem, OuterProblem

Y, Z = binormal(64)
inner_problems = st.sampled_from(
    [
        wauc_ref.Penalized(),
        wauc_ref.ConvexPenalized(),
        wauc_ref.Penalized(gap_weight=3, bound_weight=5, sharpness=9, reading="literal"),
        wauc_ref.Penalized(gap_weight=4, bound_weight=8, sharpness=12),
        wauc_ref.Softplus(),
        wauc_ref.Sigmoid(slope=5),
    ]
)
paper_options = st.fixed_dictionaries(
    {
        "inner": inner_problems,
        "kernel": st.sampled_from(["gaussian", "logistic"]),
        "bandwidth": st.floats(0.05, 0.5),
        "sigmoid_slope": st.floats(1, 10),
    }
)


def awkward(rows, share, spread=2.0, labels=None, weighted=False):
    """A batch with unknown labels, behind some of which the logit is NaN."""
    generator = torch.Generator().manual_seed(rows)
    shape = rows, labels or 1
    y = (torch.rand(shape, generator=generator) < share).float()
    z = torch.randn(shape, generator=generator) * spread + 2 * y - 1
    y[5::7] = math.nan
    y[3::9] = -100
    z[5::7] = math.nan
    return z, y, torch.rand(shape, generator=generator) if weighted else None


class Hinges(InnerProblem):
    """A user's inner problem, with all three terms and both prices."""

    lipschitz = 2.5

    def __init__(self, ridge=0.5):
        self.ridge = ridge

    def positive(self, margin, a):
        return a * softplus(-8 * margin) / 8

    def negative(self, margin, b):
        return b * torch.log(torch.cosh(margin)) + b * margin

    def own(self, threshold):
        return self.ridge / 2 * (threshold - 0.4) ** 2


class SmoothedCost(OuterProblem):
    """A user's outer problem, whose value is not linear in either mean."""

    def positive(self, margin, a):
        return a * torch.sigmoid(-6 * margin)

    def negative(self, margin, b):
        return b * torch.sigmoid(5 * margin)

    def value(self, of_positives, of_negatives):
        return (1 + of_positives + 2 * of_negatives).log()
