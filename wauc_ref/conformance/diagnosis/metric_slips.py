"""The slips that can be made in each step of the metrics."""

from typing import Any

import numpy as np

from wauc_ref.conformance.case import Arguments
from wauc_ref.conformance.diagnosis.stepwise import Rows, Stepwise, standardised
from wauc_ref.costs import Costs
from wauc_ref.inputs import Floats


def _row_by_row(sign: int) -> Arguments:
    """Ties are broken by the order of the rows."""

    def order(r: Rows) -> Any:
        return np.lexsort((sign * np.arange(len(r.s)), r.s))

    def above(m: Stepwise, r: Rows) -> Floats:
        return Stepwise.above(m, r._replace(s=np.argsort(order(r)).astype(float)))

    def curve(m: Stepwise, r: Rows) -> Any:
        return tuple(np.r_[0, side[order(r)[::-1]].cumsum()] for side in (m.down(r), m.up(r)))

    def candidates(m: Stepwise, r: Rows) -> Floats:
        s = np.sort(r.s)[::-1]
        return np.r_[np.inf, m.between(s[1:], s[:-1]), -np.inf]

    def search_rows(m: Stepwise, y: Any, s: Any, costs: Any, given: Arguments) -> Any:
        r, costs, thresholds = Stepwise.decided(m, y, s, costs, given)
        if "thresholds" in given:
            return r, costs, thresholds
        return Stepwise.decided(m, r.positive, np.argsort(order(r)), costs, _plain(r))

    return {"above": above, "curve": curve, "candidates": candidates, "decided": search_rows}


def _plain(r: Rows) -> Arguments:
    return r.given | {"sample_weight": r.w, "pos_label": None}


def _without_ties(m: Stepwise, y: Any, s: Any, **given: Any) -> Any:
    r = m.rows(y, s, given)
    won, tied = (m.down(r) @ pairs @ m.up(r) for pairs in (r.s > r.s[:, None], r.s == r.s[:, None]))
    return won / (1 - tied)


def _points_inside(m: Stepwise, x: Floats, y: Floats, low: float, high: float) -> Any:
    inside = (x >= low) & (x <= high)
    return np.trapezoid(y[inside], x[inside])


def _whole_steps(m: Stepwise, x: Floats, y: Floats, low: float, high: float) -> Any:
    return Stepwise.area(m, x, y, x[x <= low].max(), x[x >= min(high, x[-1])].min())


def _at_positives(m: Stepwise, r: Rows, p: Any) -> tuple[Any, Any]:
    below = ((r.s < r.s[:, None]) + (r.s == r.s[:, None]) / 2) @ m.down(r)
    return m.up(r) @ (p(r.s) * below), m.up(r) @ p(r.s)


def _first_dip(m: Stepwise, paid: Floats, costs: Costs) -> Any:
    return np.c_[np.diff(paid) > 1e-15, np.ones(len(paid), dtype=bool)].argmax(axis=1)


def _interpolated(m: Stepwise, x: Floats, y: Floats, low: float, high: float) -> Any:
    inside, ends = (x > low) & (x < high), np.interp([low, high], x, y)
    return np.trapezoid(np.r_[ends[0], y[inside], ends[1]], np.r_[low, x[inside], high])


def _at_rate(tie: float) -> Arguments:
    def weighted(m: Stepwise, r: Rows, p: Any) -> tuple[Any, Any]:
        fpr = ((r.s > r.s[:, None]) + tie * (r.s == r.s[:, None])) @ m.down(r)
        return m.down(r) @ (p(fpr) * m.above(r)), m.mass(r, p(fpr))

    return {"weighted": weighted}


def _rows(change: Any) -> Arguments:
    """`change` gives the scores to use."""

    def rows(m: Stepwise, *arguments: Any) -> Rows:
        r = Stepwise.rows(m, *arguments)
        return r._replace(s=change(m, r))

    return {"rows": rows}


def _ends(place: Any) -> Arguments:
    """`place` gives, from the scores, the stand-ins for flagging nobody and everybody."""

    def candidates(m: Stepwise, r: Rows) -> Floats:
        top, bottom = place(r.s)
        return np.r_[top, Stepwise.candidates(m, r)[1:-1], bottom]

    return {"candidates": candidates}


right = Stepwise
#: Each slip's name, and the steps that it replaces.
SLIPS: list[tuple[str, Arguments]] = [
    (
        'the rule "flag everybody" is missing',
        {"candidates": lambda m, r: right.candidates(m, r)[:-1]},
    ),
    ('the rule "flag nobody" is missing', {"candidates": lambda m, r: right.candidates(m, r)[1:]}),
    (
        'the rules "flag nobody" and "flag everybody" are missing',
        {"candidates": lambda m, r: right.candidates(m, r)[1:-1]},
    ),
    *(
        (
            f"thresholds are sought on a grid of {n} points in [0, 1]",
            {
                "candidates": lambda m, r, n=n, ends=ends: np.r_[
                    ends[:1], np.linspace(1, 0, n), ends[1:]
                ]
            },
        )
        for n in (11, 21, 51, 100, 101, 201, 256, 1000, 1001)
        for ends in ([], [np.inf, -np.inf])
    ),
    ("thresholds lie on the score below, not midway", {"between": lambda m, low, high: low}),
    ("a row of weight zero places a threshold", {"kept": lambda m, w: w >= 0}),
    *(("ties are broken by the order of the rows", _row_by_row(sign)) for sign in (1, -1)),
    *((f"the kernel is cut off at {n} bandwidths", {"reach": n}) for n in (1, 2, 3, 4, 5, 6, 8)),
    *(("the weight is taken at the FPR, not at the score", _at_rate(t)) for t in (0, 0.5, 1)),
    ("a vertical step at the range's end is interpolated", {"area": _interpolated}),
    (
        "vertices that are best for only one c are dropped",
        {"listed": lambda m, widths: widths > 1e-13},
    ),
    (
        "scores are reversed when the AUC is below 1/2",
        _rows(lambda m, r: r.s if m.down(r) @ m.above(r) >= 0.5 - 1e-12 else -r.s),
    ),
    ("scores are rescaled to [0, 1]", _rows(lambda m, r: (r.s - r.s.min()) / (np.ptp(r.s) or 1))),
    (
        "the curve is raised to the diagonal",
        {"curve": lambda m, r: (right.curve(m, r)[0], np.maximum(*right.curve(m, r)))},
    ),
    (
        "the curve lacks its point (0, 0)",
        {"area": lambda m, x, y, *span: right.area(m, x[1:], y[1:], *span)},
    ),
    (
        "the curve lacks its point (1, 1)",
        {"area": lambda m, x, y, *span: right.area(m, x[:-1], y[:-1], *span)},
    ),
    ("0 and 1 stand in for the infinite thresholds", _ends(lambda s: (1, 0))),
    (
        "the extreme scores stand in for the infinite thresholds",
        _ends(lambda s: (s.max(), s.min())),
    ),
    *(
        ("a finite number stands in for an infinite threshold", _ends(lambda s, n=n: (n, -n)))
        for n in (1e6, 1e9)
    ),
    *(
        (
            f"scores within {gap:g} count as tied",
            {
                "above": lambda m, r, gap=gap: (
                    np.where(abs(r.s - r.s[:, None]) <= gap, 0.5, r.s > r.s[:, None]) @ m.up(r)
                )
            },
        )
        for gap in (1e-12, 1e-9, 1e-8, 1e-6)
    ),
    *(
        (
            f"costs are clipped to [{e:g}, 1 - {e:g}]",
            {
                "prices": lambda m, r, c, e=e: (
                    right.prices(m, r, Costs(c.values.clip(e, 1 - e)))
                    if c.unit == "normalized cost"
                    else right.prices(m, r, c)
                )
            },
        )
        for e in (1e-12, 1e-9, 1e-6, 1e-3, 0.01)
    ),
    *(
        (
            f"the prior is clipped to [{e:g}, 1 - {e:g}]",
            {"prior": lambda m, r, e=e: np.clip(right.prior(m, r), e, 1 - e)},
        )
        for e in (1e-3, 0.01)
    ),
    ("tied pairs are left out", {"auc": _without_ties}),
    ("the positives' sample_weight is ignored", {"up": lambda m, r: r.positive / r.positive.sum()}),
    (
        "the negatives' sample_weight is ignored",
        {"down": lambda m, r: ~r.positive / sum(~r.positive)},
    ),
    (
        "sample_weight is ignored in the rates, but not in the prior",
        {
            "up": lambda m, r: r.positive / r.positive.sum(),
            "down": lambda m, r: ~r.positive / sum(~r.positive),
        },
    ),
    (
        "weighted counts are divided by the number of rows, not their weight",
        {
            "up": lambda m, r: r.w * r.positive / r.positive.sum(),
            "down": lambda m, r: r.w * ~r.positive / sum(~r.positive),
        },
    ),
    ("the FPR is a share of all rows", {"down": lambda m, r: r.w * ~r.positive / r.w.sum()}),
    ("the TPR is a share of all rows", {"up": lambda m, r: r.w * r.positive / r.w.sum()}),
    ("the curve is a staircase at each step's lower end", {"height": lambda m, a, b, along: a}),
    ("the curve is a staircase at each step's upper end", {"height": lambda m, a, b, along: b}),
    (
        "a part of a step takes the whole step's mean height",
        {"height": lambda m, a, b, _: (a + b) / 2},
    ),
    ("the curve is not interpolated at the range's ends", {"area": _points_inside}),
    ("the range is widened to whole steps of the curve", {"area": _whole_steps}),
    (
        "the range is read as true positive rates",
        {"area": lambda m, x, y, *span: right.area(m, y, 1 - x, *span)},
    ),
    *(
        (f"McClish's {what}", {"mcclish": formula})
        for what, formula in [
            (
                "chance area ignores the range's start",
                lambda m, A, a, b: standardised(A, b**2 / 2, b - a),
            ),
            ("formula ignores the range's start", lambda m, A, a, b: standardised(A, b**2 / 2, b)),
            (
                "chance area is (hi - lo)^2 / 2",
                lambda m, A, a, b: standardised(A, (b - a) ** 2 / 2, b - a),
            ),
            ("chance area is not halved", lambda m, A, a, b: standardised(A, b**2 - a**2, b - a)),
            (
                "chance area is half the width",
                lambda m, A, a, b: standardised(A, (b - a) / 2, b - a),
            ),
        ]
    ),
    ("the weight is taken at the positives' scores", {"weighted": _at_positives}),
    (
        "the weight is taken at the positives' scores",
        {"weighted": lambda m, r, p: (_at_positives(m, r, p)[0], m.mass(r, p(r.s)))},
    ),
    ("normalised by the mean weight of all rows", {"mass": lambda m, r, p: r.w @ p / r.w.sum()}),
    ("normalised by the positives' mean weight", {"mass": lambda m, r, p: m.up(r) @ p}),
    ("the normaliser ignores sample_weight", {"mass": lambda m, r, p: p[~r.positive].mean()}),
    (
        "the default prior ignores sample_weight",
        {"prior": lambda m, r: r.given.get("prior", r.positive.mean())},
    ),
    ("pi and 1 - pi are swapped", {"prior": lambda m, r: 1 - right.prior(m, r)}),
    ("the rates are not weighted by the prior", {"prices": lambda m, r, c: (c.cost_fn, c.cost_fp)}),
    (
        "the FPR is not weighted by 1 - pi",
        {"prices": lambda m, r, c: (c.cost_fn * m.prior(r), c.cost_fp)},
    ),
    (
        "the FNR is not weighted by pi",
        {"prices": lambda m, r, c: (c.cost_fn, c.cost_fp * (1 - m.prior(r)))},
    ),
    (
        "both rates are weighted by pi",
        {"prices": lambda m, r, c: (c.cost_fn * m.prior(r), c.cost_fp * m.prior(r))},
    ),
    (
        "a false alarm costs 1, not its price",
        {"prices": lambda m, r, c: (c.cost_fn * m.prior(r), 1 - m.prior(r) + 0 * c.values)},
    ),
    ("false alarms cost nothing", {"paid": lambda m, a, b, fpr, tpr: a * (1 - tpr)}),
    ("misses cost nothing", {"paid": lambda m, a, b, fpr, tpr: b * fpr}),
    ("the TPR stands where the FNR belongs", {"paid": lambda m, a, b, fpr, tpr: a * tpr + b * fpr}),
    (
        "the TNR stands where the FPR belongs",
        {"paid": lambda m, a, b, fpr, tpr: a * (1 - tpr) + b * (1 - fpr)},
    ),
    (
        "the FNR and the FPR are swapped",
        {"paid": lambda m, a, b, fpr, tpr: b * (1 - tpr) + a * fpr},
    ),
    (
        "of tied thresholds the highest wins",
        {"choice": lambda m, paid, c: paid.shape[1] - 1 - right.choice(m, paid[:, ::-1], c)},
    ),
    (
        "the worst threshold is chosen",
        {"choice": lambda m, paid, c: right.choice(m, paid.max() - paid, c)},
    ),
    ("the search stops at the first local minimum", {"choice": _first_dip}),
    (
        "one threshold serves every cost",
        {"choice": lambda m, paid, c: right.choice(m, (c.weights @ paid)[None], c)},
    ),
    ("the threshold is 1 - c, not the sample's best", {"search": lambda m, r, c: 1 - c.values}),
    ("the threshold is c, not the sample's best", {"search": lambda m, r, c: c.values}),
    (
        "thresholds are chosen without the prior",
        {"search": lambda m, r, c: right.search(m, r._replace(given={}), c)},
    ),
    (
        "thresholds are chosen without sample_weight",
        {"search": lambda m, r, c: right.search(m, r._replace(w=r.w**0), c)},
    ),
    (
        "thresholds are chosen as if the classes were equal",
        {"search": lambda m, r, c: right.search(m, r._replace(given={"prior": 0.5}), c)},
    ),
    (
        "thresholds are chosen for accuracy, whatever the cost",
        {"search": lambda m, r, c: right.search(m, r, Costs(0.5))},
    ),
    (
        "thresholds maximise TPR - FPR, whatever the cost",
        {"search": lambda m, r, c: right.search(m, r._replace(given={"prior": 0.5}), Costs(0.5))},
    ),
    (
        "thresholds are clipped to [0, 1]",
        {"rates": lambda m, r, t: right.rates(m, r, t.clip(0, 1))},
    ),
    ("the costs are summed, not averaged", {"mean": lambda m, c, values: values.sum()}),
    ("the median over costs, not the mean", {"mean": lambda m, c, values: np.median(values)}),
    ("the largest over costs, not the mean", {"mean": lambda m, c, values: values.max()}),
    ("the least over costs, not the mean", {"mean": lambda m, c, values: values.min()}),
    ('the trivial rule is always "flag nobody"', {"trivial": lambda m, r, c: m.prices(r, c)[0]}),
    ('the trivial rule is always "flag everybody"', {"trivial": lambda m, r, c: m.prices(r, c)[1]}),
    (
        "the trivial rule is the dearer of the two",
        {"trivial": lambda m, r, c: np.maximum(*m.prices(r, c))},
    ),
    ("the trivial rule is a coin toss", {"trivial": lambda m, r, c: sum(m.prices(r, c)) / 2}),
    (
        "one trivial rule serves every cost",
        {"trivial": lambda m, r, c: min(c.weights @ p for p in m.prices(r, c))},
    ),
    (
        "the trivial rule's cost ignores prior",
        {"trivial": lambda m, r, c: np.minimum(*m.prices(r._replace(given={}), c))},
    ),
    (
        "the trivial rule's cost ignores the costs",
        {"trivial": lambda m, r, c: min(m.prior(r), 1 - m.prior(r))},
    ),
    (
        "a mean of ratios, not a ratio of means",
        {
            "share": lambda m, c, paid, trivial: np.average(
                (paid / trivial)[trivial > 0], weights=c.weights[trivial > 0]
            )
        },
    ),
    (
        "a mean of ratios, not a ratio of means",
        {"share": lambda m, c, paid, trivial: m.mean(c, np.where(trivial > 0, paid / trivial, 0))},
    ),
    (
        "a mean of ratios, not a ratio of means",
        {"share": lambda m, c, paid, trivial: m.mean(c, np.where(trivial > 0, paid / trivial, 1))},
    ),
    (
        "not divided by the trivial rule's cost",
        {"share": lambda m, c, paid, trivial: m.mean(c, paid)},
    ),
    ("the kernel's threshold is not clipped to [0, 1]", {"centre": lambda m, t: t}),
    (
        "the TPR is taken at the clipped threshold",
        {"height_at": lambda m, r, t: m.rates(r, t.clip(0, 1))[1]},
    ),
    ("the FPR stands where the TPR belongs", {"height_at": lambda m, r, t: m.rates(r, t)[0]}),
    ("the FNR stands where the TPR belongs", {"height_at": lambda m, r, t: 1 - m.rates(r, t)[1]}),
    ("the density is that of the positives", {"in_kernel": lambda m, r: m.up(r)}),
    ("the density is that of all rows", {"in_kernel": lambda m, r: r.w / r.w.sum()}),
    (
        "the density ignores sample_weight",
        {"in_kernel": lambda m, r: ~r.positive / sum(~r.positive)},
    ),
    (
        "a product of means over costs, not a mean of products",
        {"product": lambda m, c, a, b: m.mean(c, a) * m.mean(c, b)},
    ),
    (
        "normalised by the mean density",
        {"product": lambda m, c, a, b: m.mean(c, a * b) / m.mean(c, b)},
    ),
    ("points on an edge of the hull are kept", {"drops": lambda m, bulge: bulge < -1e-13}),
    ("the whole ROC curve, not its hull", {"drops": lambda m, bulge: False}),
    ("false alarms cost nothing", {"lost": lambda m, y, flagged, fn, fp: fn * (y & ~flagged)}),
    ("misses cost nothing", {"lost": lambda m, y, flagged, fn, fp: fp * (~y & flagged)}),
    (
        "every flagged row pays for a false alarm",
        {"lost": lambda m, y, flagged, fn, fp: fn * (y & ~flagged) + fp * flagged},
    ),
    (
        "mistakes are counted, not priced",
        {"lost": lambda m, y, flagged, fn, fp: 1.0 * (y != flagged)},
    ),
]
