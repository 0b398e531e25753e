"""Implementations with one bug each, written from docs/protocol.md alone."""

from dataclasses import replace
from types import SimpleNamespace as NS

import numpy as np
from scipy.special import expit

import wauc_ref as R


def rows(y, s, kw):
    """Positive mask, scores and weights, without the rows of weight zero."""
    y, s, label, w = np.asarray(y), np.asarray(s), kw.get("pos_label"), kw.get("sample_weight")
    w = np.ones(len(y)) if w is None else np.asarray(w, float)
    p = y == (1 if label is None else label)
    return p[w > 0], s[w > 0], w[w > 0]


def only(kw, *names):
    return {k: v for k, v in kw.items() if k in names}


def is_law(c):
    return hasattr(c, "cdf")


def finite(c):
    return c if hasattr(c, "cost_fn") else R.Costs(c)


def prior_of(p, w, kw):
    return w[p].sum() / w.sum() if kw.get("prior") is None else kw["prior"]


def curve(p, s, w):
    u, i = np.unique(-s.astype(float), return_inverse=True)
    tp, fp = (np.r_[0, np.cumsum(np.bincount(i, w * m, len(u)))] for m in (p, ~p))
    return fp / fp[-1], tp / tp[-1], -u


def scaled(A, lo, hi, scale):
    D = (hi * hi - lo * lo) / 2
    return {"raw": A, "normalized": A / (hi - lo), "mcclish": (1 + (A - D) / (hi - lo - D)) / 2}[
        scale
    ]


def kernel_of(kw):
    if kw.get("kernel", "gaussian") == "gaussian":
        return lambda x: np.exp(-x * x / 2) / np.sqrt(2 * np.pi)
    return lambda x: expit(x) * expit(-x)


SHARED = ("prior", "sample_weight", "pos_label")


def b01(y_true, y_score, costs, **kw):
    R.h_measure(y_true, y_score, costs, **kw)

    def cost(t):
        return R.expected_cost(y_true, y_score, costs, thresholds=t, **kw)

    return 1 - cost(None) / min(cost(np.inf), cost(-np.inf))


def b02(y_true, y_score, **kw):
    R.roc_hull(y_true, y_score, **kw)
    return R.roc_hull(y_true, y_score, **{**kw, "prior": None})


def b03(y_true, y_score, **kw):
    h = R.roc_hull(y_true, y_score, **kw)
    s = rows(y_true, y_score, kw)[1]
    return h._replace(
        thresholds=np.array([s[s > t].min() if np.isfinite(t) else t for t in h.thresholds])
    )


def b04(y_true, y_score, costs, **kw):
    right = R.expected_cost(y_true, y_score, costs, **kw)
    if is_law(costs) or np.size(kw.get("thresholds")) > 1:
        return right
    c = finite(costs)
    i = np.unique(np.c_[c.cost_fn, c.cost_fp], axis=0, return_index=True)[1]
    if not c.weights[i].any():
        return right
    return R.expected_cost(
        y_true,
        y_score,
        R.Costs.from_amounts(c.cost_fn[i], c.cost_fp[i], weights=c.weights[i]),
        **kw,
    )


def b05(y_true, y_score, costs, **kw):
    right = R.expected_cost(y_true, y_score, costs, **kw)
    if is_law(costs):
        return right
    c = finite(costs)
    return R.expected_cost(y_true, y_score, R.Costs(c.values, c.weights), **kw) * float(
        c.weights @ (c.cost_fn + c.cost_fp)
    )


def b06(y_true, y_score, costs, **kw):
    right = R.expected_cost(y_true, y_score, costs, **kw)
    if kw.get("prior") is not None:
        return right
    return R.expected_cost(
        y_true, y_score, costs, **{**kw, "prior": float(rows(y_true, y_score, kw)[0].mean())}
    )


class b07(R.CostSpaceProblem):
    def loss(self, logits, target, state, **kw):
        right = super().loss(logits, target, state, **kw)
        z, y = np.asarray(logits, float), np.asarray(target, float)
        pi, q = self.prior, self.sampling_prior

        def H(r):
            return -r * np.log(r) - (1 - r) * np.log(1 - r)

        w = (
            np.where(y == 1, pi / q, (1 - pi) / (1 - q))
            / len(z)
            * self.bce_weight
            * (1 / H(q) - 1 / H(pi))
        )
        return replace(
            right,
            value=right.value + float(w @ (np.logaddexp(0, z) - y * z)),
            gradient=right.gradient + w * (expit(z) - y),
        )


def b08(y_true, y_score, **kw):
    R.auc(y_true, y_score, **kw)
    p, s, w = rows(y_true, y_score, kw)
    a, b = s[p, None].astype(float), s[None, ~p].astype(float)
    won = np.where(np.isclose(a, b, rtol=1e-9, atol=0), 0.5, a > b)
    return float(w[p] @ won @ w[~p] / w[p].sum() / w[~p].sum())


def b09(y_true, flagged, cost_fn, cost_fp, **kw):
    right, w = R.realised_cost(y_true, flagged, cost_fn, cost_fp, **kw), kw.get("sample_weight")
    return right if w is None else right * float(np.mean(w))


def b10(y_true, y_score, costs, **kw):
    t = kw.get("thresholds")
    if t is not None and np.size(t) == 1 and not np.ravel(t)[0]:
        kw = {**kw, "thresholds": None}
    return R.expected_cost(y_true, y_score, costs, **kw)


def b11(y_true, y_score, **kw):
    R.auc(y_true, y_score, **kw)
    p, s, w = rows(y_true, y_score, kw)
    _, i, n = np.unique(s, return_inverse=True, return_counts=True)
    rank = (np.cumsum(np.bincount(i, w)) - (n - 1) / 2)[i]
    P, N = w[p].sum(), w[~p].sum()
    return float((w[p] @ rank[p] - P * (P + 1) / 2) / (P * N))


class b12(R.WAUCProblem):
    def inner_step(self, logits, target, state, *, step_size):
        super().inner_step(logits, target, state, step_size=step_size)
        parts = zip(
            self.objectives(logits, target), np.atleast_1d(state), self.costs.weights, strict=False
        )
        return np.array(
            [np.clip(t - step_size * w * g.slope(float(t)), *g.domain) for g, t, w in parts]
        )


def b13(problem, model, state, inner_batches, outer_batch, **kw):
    out = R.saccl_step(problem, model, state, inner_batches, outer_batch, **kw)
    new = out.parameters.copy()
    new[-1] += kw["step_size"] * model.weight_decay * float(state[0][-1])
    return out._replace(parameters=new)


def b14(y_true, y_score, costs, **kw):
    right = R.expected_cost(y_true, y_score, costs, **kw)
    if is_law(costs) and kw.get("thresholds") is not None:
        return R.expected_cost(y_true, y_score, float(costs.median()), **kw)
    return right


def b15(y_true, y_score, costs, **kw):
    return R.optimal_thresholds(y_true, y_score, costs, **kw)[
        np.argsort(finite(costs).values, kind="stable")
    ]


HELPERS = {
    n: getattr(R, n)
    for n in ["Costs", "LinearModel", "Neumann", "Penalized", "SACCLState", "Sigmoid", "Softplus"]
}
BUGS = {
    "b01": NS(h_measure=b01, Costs=R.Costs),
    "b02": NS(roc_hull=b02, Costs=R.Costs),
    "b03": NS(roc_hull=b03, Costs=R.Costs),
    "b04": NS(expected_cost=b04, Costs=R.Costs),
    "b05": NS(expected_cost=b05, Costs=R.Costs),
    "b06": NS(expected_cost=b06, Costs=R.Costs),
    "b07": NS(CostSpaceProblem=b07, saccl_step=R.saccl_step, **HELPERS),
    "b08": NS(auc=b08, Costs=R.Costs),
    "b09": NS(realised_cost=b09, Costs=R.Costs),
    "b10": NS(expected_cost=b10, Costs=R.Costs),
    "b11": NS(auc=b11, Costs=R.Costs),
    "b12": NS(WAUCProblem=b12, saccl_step=R.saccl_step, **HELPERS),
    "b13": NS(
        saccl_step=b13, WAUCProblem=R.WAUCProblem, CostSpaceProblem=R.CostSpaceProblem, **HELPERS
    ),
    "b14": NS(expected_cost=b14, Costs=R.Costs),
    "b15": NS(optimal_thresholds=b15, Costs=R.Costs),
}
