from collections.abc import Iterator

import numpy as np
import sympy as sp

import wauc_ref
from proofs_check.claim import Evidence, Finding, observation
from proofs_check.comparisons import Above, Equal, in_all, sign_of

Y = np.repeat([1, 0], 40)
X = np.random.default_rng(0).normal(size=(len(Y), 2)) + 0.7 * (2 * Y[:, None] - 1)
MODEL = wauc_ref.LinearModel(weight_decay=0.3)


def _squares_at_rest(inner: wauc_ref.Penalized, damping: float) -> tuple[float, float]:
    """Of the direction that a run on full batches follows, and of the true hypergradient."""
    problem = wauc_ref.WAUCProblem(0.5, 0.5, inner=inner, bandwidth=0.2)
    w = np.array([0.5, 0.5, 0.3])
    thresholds = problem.initial_state()
    for _ in range(700):
        logits = MODEL.logits(w, X)
        thresholds = problem.inner_step(logits, Y, thresholds, step_size=0.1)
        followed = MODEL.gradient(
            w, X, problem.hypergradient(logits, Y, thresholds, damping=damping).total
        )
        w = w - 0.1 * followed
    true = MODEL.gradient(w, X, problem.hypergradient(MODEL.logits(w, X), Y).total)
    return float(followed @ followed), float(true @ true)


@observation(
    "A damped run stops short of a stationary point",
    statement="""For an inner problem that is not convex, such as `Penalized`, `WAUCLoss` damps the
    division by the curvature H. A run then comes to rest where the damped direction is zero.""",
    consequence="""The damping is this library's addition, and Theorem 6.3 says nothing of it. The
    defaults of `WAUCLoss` are convex and undamped, and [meet the rate](convergence.md).""",
)
def check() -> Iterator[Finding]:
    H, d = sp.symbols("H d", positive=True)
    lost = sp.factor(1 - H * H / (H**2 + d**2))
    yield Finding(
        Evidence.SYMBOLIC,
        "With a damping d, the implicit term has H / (H^2 + d^2) for 1 / H, and loses a share.",
        Equal("that share", lost, d**2 / (H**2 + d**2)),
        sign_of("it", lost, 1),
    )
    inner = wauc_ref.Penalized()
    default = (inner.bound_weight + 2 * inner.gap_weight) * inner.sharpness / 4 / 3
    damped = _squares_at_rest(inner, default)
    undamped = _squares_at_rest(inner, 0)
    yield Finding(
        Evidence.NUMERICAL,
        "On 80 rows and full batches, a linear model comes to rest with that damping, far "
        "from a stationary point. Without the damping, the same run ends at one.",
        in_all(
            "runs whose last direction has a square under 1e-10",
            [damped[0] < 1e-10, undamped[0] < 1e-10],
        ),
        Above("the true squared hypergradient after the damped run", damped[1], 0.2),
        in_all("undamped runs after which it is under 1e-10", [undamped[1] < 1e-10]),
    )
