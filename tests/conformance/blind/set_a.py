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


class a01(R.WAUCProblem):
    def hypergradient(self, logits, target, state=None, **kw):
        self._absolute = kw.get("neumann") is None
        return super().hypergradient(logits, target, state, **kw)

    def _curvatures(self, *args, **kw):
        H = super()._curvatures(*args, **kw)
        return abs(H) if getattr(self, "_absolute", False) else H


def a02(y_true, y_score, fpr_range, **kw):
    right = R.partial_auc(y_true, y_score, fpr_range, **kw)
    if kw.get("scale") != "mcclish":
        return right
    A, d = (
        R.partial_auc(y_true, y_score, fpr_range, **{**kw, "scale": "raw"}),
        fpr_range[1] - fpr_range[0],
    )
    return (1 + (A - d * d / 2) / (d - d * d / 2)) / 2


def a03(problem, model, state, inner_batches, outer_batch, **kw):
    n = kw.get("neumann")
    if getattr(n, "batches", None):
        kw = {**kw, "neumann": replace(n, batches=[n.batches[0]] * len(n.batches))}
    return R.saccl_step(problem, model, state, inner_batches, outer_batch, **kw)


def a04(y_true, y_score, fpr_range, **kw):
    R.partial_auc(y_true, y_score, fpr_range, **kw)
    x, t, _ = curve(*rows(y_true, y_score, kw))
    lo, hi = fpr_range
    k = (x > lo) & (x < hi)
    X, T = np.r_[lo, x[k], hi], np.r_[np.interp(lo, x, t), t[k], np.interp(hi, x, t)]
    return float(scaled(np.diff(X) @ (T[1:] + T[:-1]) / 2, lo, hi, kw.get("scale", "normalized")))


def a05(y_true, y_score, weight, **kw):
    right = R.weighted_auc(y_true, y_score, weight, **kw)
    if not kw.get("normalize", True):
        return right
    p, s, _w = rows(y_true, y_score, kw)
    return R.weighted_auc(y_true, y_score, weight, **{**kw, "normalize": False}) / float(
        np.mean(weight(s[~p].astype(float)))
    )


def a06(y_true, y_score, costs, **kw):
    right = R.wauc(y_true, y_score, costs, **kw)
    t = kw.get("thresholds")
    if t is None and is_law(costs):
        return right
    t = R.optimal_thresholds(y_true, y_score, costs, **only(kw, *SHARED)) if t is None else t
    return R.wauc(y_true, y_score, costs, **{**kw, "thresholds": np.clip(t, 0, 1)})


def a07(y_true, y_score, **kw):
    R.auc(y_true, y_score, **kw)
    return R.auc(y_true, np.clip(y_score, 0, 1), **kw)


class a08(R.CostSpaceProblem):
    def inner_step(self, logits, target, state, **kw):
        new, y = super().inner_step(logits, target, state, **kw), np.asarray(target)
        if not (y == 1).any():
            new = replace(new, misses=state.misses, positives=state.positives)
        if (y == 1).all():
            new = replace(new, alarms=state.alarms, negatives=state.negatives)
        return new


def a09(y_true, y_score, costs, **kw):
    t = R.optimal_thresholds(y_true, y_score, costs, **kw)
    s = rows(y_true, y_score, kw)[1]
    return np.where(t == -np.inf, s.min() - 1e-6, t).astype(t.dtype)


def a10(y_true, flagged, cost_fn, cost_fp, **kw):
    right = R.realised_cost(y_true, flagged, cost_fn, cost_fp, **kw)
    R.auc(y_true, np.asarray(flagged, float), **kw)
    return right


def a11(y_true, y_score, fpr_range, **kw):
    right = R.partial_auc(y_true, y_score, fpr_range, **kw)
    return max(right, 0.5) if kw.get("scale") == "mcclish" else right


def a12(y_true, y_score, **kw):
    h = R.roc_hull(y_true, y_score, **kw)
    return type(h)(*(part[h.cost_high > h.cost_low] for part in h))


def a13(y_true, y_score, costs, **kw):
    R.h_measure(y_true, y_score, costs, **kw)
    flip = R.auc(y_true, y_score, **only(kw, "sample_weight", "pos_label")) < 0.5
    return R.h_measure(y_true, -np.asarray(y_score) if flip else y_score, costs, **kw)


def a14(y_true, y_score, costs, **kw):
    right = R.wauc(y_true, y_score, costs, **kw)
    if is_law(costs):
        return right
    t, c, m = kw.get("thresholds"), finite(costs), kw.get("bandwidth", 0.2)
    t = R.optimal_thresholds(y_true, y_score, costs, **only(kw, *SHARED)) if t is None else t
    t = np.broadcast_to(np.asarray(t, float), c.values.shape)
    p, s, w = rows(y_true, y_score, kw)
    s = s.astype(float)
    x = (s[~p, None] - np.clip(t, 0, 1)) / m
    density = w[~p] @ (kernel_of(kw)(x) * (abs(x) <= 4)) / w[~p].sum() / m
    return float(c.weights @ (density * (w[p] @ (s[p, None] > t)) / w[p].sum()))


def a15(y_true, y_score, weight, **kw):
    R.weighted_auc(y_true, y_score, weight, **kw)
    p, s, w = rows(y_true, y_score, kw)
    n, v = s[~p], w[~p] / w[~p].sum()
    d = weight((n[None] >= n[:, None]) @ v) * v
    won = w[p] @ ((s[p, None] > n) + 0.5 * (s[p, None] == n)) / w[p].sum()
    return float(d @ won / (d.sum() if kw.get("normalize", True) else 1))


HELPERS = {
    n: getattr(R, n)
    for n in ["Costs", "LinearModel", "Neumann", "Penalized", "SACCLState", "Sigmoid", "Softplus"]
}
BUGS = {
    "a01": NS(WAUCProblem=a01, saccl_step=R.saccl_step, **HELPERS),
    "a02": NS(partial_auc=a02, Costs=R.Costs),
    "a03": NS(
        saccl_step=a03, WAUCProblem=R.WAUCProblem, CostSpaceProblem=R.CostSpaceProblem, **HELPERS
    ),
    "a04": NS(partial_auc=a04, Costs=R.Costs),
    "a05": NS(weighted_auc=a05, Costs=R.Costs),
    "a06": NS(wauc=a06, Costs=R.Costs),
    "a07": NS(auc=a07, Costs=R.Costs),
    "a08": NS(CostSpaceProblem=a08, saccl_step=R.saccl_step, **HELPERS),
    "a09": NS(optimal_thresholds=a09, Costs=R.Costs),
    "a10": NS(realised_cost=a10, Costs=R.Costs),
    "a11": NS(partial_auc=a11, Costs=R.Costs),
    "a12": NS(roc_hull=a12, Costs=R.Costs),
    "a13": NS(h_measure=a13, Costs=R.Costs),
    "a14": NS(wauc=a14, Costs=R.Costs),
    "a15": NS(weighted_auc=a15, Costs=R.Costs),
}
