"""Wrong implementations, each with the cause that the report must name, if it has a name for it."""

from types import SimpleNamespace

import numpy as np
from scipy.special import expit
from sklearn.metrics import roc_auc_score

import wauc_ref as ref
from wauc_ref.costs import finite_costs
from wauc_ref.inner.penalized import PenalizedObjective
from wauc_ref.inputs import positive_rows
from wauc_ref.problems.results import Hypergradient, Loss


def changed(name, change):
    """The oracle's function, given other arguments."""

    def function(*arguments, **options):
        arguments, options = change(list(arguments), options)
        return getattr(ref, name)(*arguments, **options)

    return SimpleNamespace(**{name: function})


def dropping(name, option):
    return changed(name, lambda a, k: (a, {key: v for key, v in k.items() if key != option}))


def mapping(name, position, function):
    return changed(
        name, lambda a, k: ([*a[:position], function(a[position]), *a[position + 1 :]], k)
    )


def wrapping(name, function):
    return SimpleNamespace(**{name: lambda *a, **k: function(getattr(ref, name)(*a, **k), *a, **k)})


def by_hand(wrong):
    """`expected_cost` at given thresholds, with its own idea of a mistake."""

    def expected_cost(
        y, s, costs, *, thresholds=None, prior=None, sample_weight=None, pos_label=None
    ):
        options = {"prior": prior, "sample_weight": sample_weight, "pos_label": pos_label}
        right = ref.expected_cost(y, s, costs, thresholds=thresholds, **options)
        if thresholds is None or hasattr(costs, "cdf"):
            return right
        positive = positive_rows(y, pos_label)
        read = finite_costs(costs)
        w = np.ones(len(y)) if sample_weight is None else sample_weight
        missed, alarmed = wrong(s, np.reshape(thresholds, (-1, 1)))
        fnr, fpr = (
            e @ (w * side) / (w @ side) for e, side in [(missed, positive), (alarmed, ~positive)]
        )
        pi = prior or w @ positive / w.sum()
        return read.weights @ (read.cost_fn * pi * fnr + read.cost_fp * (1 - pi) * fpr)

    return SimpleNamespace(expected_cost=expected_cost)


def problem(base=ref.WAUCProblem, **methods):
    return SimpleNamespace(**{base.__name__: type("Planted", (base,), methods)})


def implicit_term(inverse):
    """The hypergradient, written out with another function of the curvature."""

    def hypergradient(self, z, y, state=None):
        state = self.inner_solution(z, y).state if state is None else state
        loss, by_threshold = self._outer(ref.inputs.weighted_batch(z, y), state)
        by_score = np.zeros(len(z))
        for g, t, pull in zip(self.objectives(z, y), state, by_threshold, strict=True):
            if g.domain[0] < t < g.domain[1]:
                for side, cross in zip((y == 1, y == 0), g.cross(t), strict=True):
                    by_score[side] -= pull * inverse(g.curvature(t)) * cross
        return Hypergradient(loss.gradient, by_score * expit(z) * expit(-z))

    return problem(hypergradient=hypergradient)


class Frozen(PenalizedObjective):
    def cross(self, threshold):
        bends = (expit(self.kappa * u) * expit(-self.kappa * u) for u in self._margins(threshold))
        sides = zip(bends, self.task.shares, strict=True)
        return tuple(-self.A * self.kappa * bend * shares for bend, shares in sides)


def detached(self, z, y, weight=None):
    found = ref.WAUCProblem.objectives(self, z, y, weight)
    return [Frozen(self.inner, g.task) if isinstance(g, PenalizedObjective) else g for g in found]


def narrow_kernel(self, z, y, state):
    if self.kernel != "gaussian":
        return ref.WAUCProblem.loss(self, z, y, state)

    def value(logits):
        u = (1 / (1 + np.exp(-logits)))[:, None] - state
        tpr = (1 / (1 + np.exp(-self.sigmoid_slope * u[y == 1]))).mean(0)
        density = np.exp(-((u[y == 0] / self.bandwidth) ** 2)).mean(0) / np.sqrt(2 * np.pi)
        return 1 - self.costs.weights @ (tpr * density) / self.bandwidth

    return Loss(value(z), [value(z + 1e-20j * e).imag * 1e20 for e in np.eye(len(z))])


def sigmoid_inner_loss(self, z, y, state, *, step_size):
    twin = ref.WAUCProblem(self.costs, self.prior, inner=ref.Sigmoid())
    return twin.inner_step(z, y, state, step_size=step_size)


def by_score(self, z, y, state):
    loss = ref.WAUCProblem.loss(self, z, y, state)
    return Loss(loss.value, loss.gradient / (expit(z) * expit(-z)))


def printed_series(problem, model, state, inner_batches, outer_batch, *, neumann=None, **sizes):
    if neumann is not None:
        curvatures = problem._curvatures
        problem._curvatures = lambda *arguments: 1 / curvatures(*arguments)
    return ref.saccl_step(
        problem, model, state, inner_batches, outer_batch, neumann=neumann, **sizes
    )


def lowest_flagged(thresholds, y, s, *_, **__):
    return [s[s > t].min(initial=np.inf) for t in thresholds]


def flipped(costs):
    read = finite_costs(costs)
    return ref.Costs.from_amounts(read.cost_fp, read.cost_fn, weights=read.weights)


def sorting_in_place(result, y, s, **_):
    s.sort()
    return result


def without_weights(costs):
    return costs.values if getattr(costs, "unit", "") == "normalized cost" else costs


def unweighted_sampler(self, costs, prior, sampling_prior=None, **options):
    ref.CostSpaceProblem.__init__(self, costs, prior, **options)


def mean_step(self, z, y, state, *, step_size):
    return ref.WAUCProblem.inner_step(self, z, y, state, step_size=step_size / len(state))


#: The faults of the paper's released code come first.
PLANTED = {
    "sigmoid inner loss": (
        problem(inner_step=sigmoid_inner_loss),
        "inner loss is the sigmoid-smoothed cost",
    ),
    "no half in the kernel": (problem(loss=narrow_kernel), "kernel has mass 0.707"),
    "times the Hessian": (implicit_term(lambda H: H), "multiplies by the Hessian"),
    "ties are free": (
        by_hand(lambda s, t: (s < t, s > t)),
        "a tied score never counts as an error",
    ),
    "at or above": (by_hand(lambda s, t: (s < t, s >= t)), "flags on >="),
    "observed thresholds": (wrapping("optimal_thresholds", lowest_flagged), "flags on >="),
    "prices traded": (mapping("expected_cost", 2, flipped), "FN and FP swapped"),
    "row prices traded": (
        changed("realised_cost", lambda a, k: ([*a[:2], a[3], a[2]], k)),
        "FN and FP swapped",
    ),
    "mean cost": (
        mapping("h_measure", 2, lambda c: finite_costs(c).weights @ finite_costs(c).values),
        "costs averaged first",
    ),
    "equal costs": (mapping("expected_cost", 2, without_weights), "weights of the costs ignored"),
    "no prior": (dropping("expected_cost", "prior"), "prior ignored"),
    "no prior on the hull": (dropping("roc_hull", "prior"), "prior ignored"),
    "no weights": (dropping("partial_auc", "sample_weight"), "sample_weight ignored"),
    "one kernel": (dropping("wauc", "kernel"), "kernel ignored"),
    "always normalised": (dropping("weighted_auc", "normalize"), "normalize ignored"),
    "clipped": (mapping("auc", 1, lambda s: s.clip(0, 1)), "scores clipped to [0, 1]"),
    "single precision": (mapping("auc", 1, np.float32), "scores rounded to float32"),
    "no 1/m": (
        wrapping("wauc", lambda r, *a, **k: r * k.get("bandwidth", 0.2)),
        "kernel not divided by the bandwidth",
    ),
    "from zero": (mapping("partial_auc", 2, lambda span: (0, span[1])), "range starts at zero"),
    "frozen P and N": (problem(objectives=detached), "P and N detached"),
    "no implicit term": (implicit_term(lambda H: 0), "implicit term dropped"),
    "minus": (implicit_term(lambda H: -1 / H), "implicit term has the wrong sign"),
    "no chain rule": (problem(loss=by_score), "gradient by the score, not the logit"),
    "step on the mean": (problem(inner_step=mean_step), "inner step on the mean over costs"),
    "as printed": (
        SimpleNamespace(saccl_step=printed_series),
        "stray inverse in the Neumann series",
    ),
    "T = 1": (mapping("saccl_step", 3, lambda batches: batches[:1]), "only one inner step"),
    "literal": (
        changed("solve_inner", lambda a, k: (a, k | {"reading": "literal"})),
        "the other reading of Eq. (12)",
    ),
    "no row weights": (
        problem(ref.CostSpaceProblem, __init__=unweighted_sampler),
        "sampling_prior ignored",
    ),
    "struct": (
        changed("most_violated_constraint", lambda a, k: (a, {"bound": "struct"})),
        "the struct bound, not the tight one",
    ),
    "sorts its input": (wrapping("auc", sorting_in_place), "changes its arguments in place"),
    "NaN let through": (
        mapping("auc", 1, lambda s: np.where(np.isnan(s), 0, s)),
        "accepts a score of nan",
    ),
    "sampled law": (mapping("expected_cost", 2, finite_costs), "a law is sampled, not integrated"),
    "floored curvature": (implicit_term(lambda H: 1 / max(H, 0.3)), None),
    "slightly off": (wrapping("expected_cost", lambda r, *a, **k: r * (1 + 1e-8)), None),
    "always NaN": (wrapping("auc", lambda *a, **k: np.nan), None),
    "finite ends": (wrapping("optimal_thresholds", lambda t, *a, **k: t.clip(-1e9, 1e9)), None),
    "first 1000 rows": (changed("auc", lambda a, k: ([each[:1000] for each in a], k)), None),
    "half a subgradient": (
        wrapping(
            "most_violated_constraint", lambda r, *a, **k: r._replace(direction=r.direction / 2)
        ),
        None,
    ),
    "no pos_label": (SimpleNamespace(auc=roc_auc_score), None),
}
