from collections.abc import Iterator
from itertools import product

import numpy as np
from scipy.stats import multinomial

import wauc_ref
from proofs_check.claim import Evidence, Finding, observation
from proofs_check.comparisons import Above, Near

LOGITS = np.array([-0.5, 0.4, 2.0, -2.0, -0.7, 0.9])
TARGET = np.array([1, 1, 1, 0, 0, 0])
SIZES = 1, 4, 8


@observation(
    "One batch's implicit term has a bias of order 1 / B",
    statement="""In Algorithm 1 the same batch supplies all three factors of the implicit term,
    which is then a ratio of means. The direct term is unbiased if a batch holds both classes.""",
    consequence="""The paper does not call the estimate unbiased, but the analysis that Theorem 6.3
    follows takes the factors to be independent. The bias is small at B = 256, and does not fall as
    training goes on.""",
)
def check() -> Iterator[Finding]:
    problem = wauc_ref.WAUCProblem(0.6, 0.5, inner=wauc_ref.Softplus(), bandwidth=0.2)
    state = problem.inner_solution(LOGITS, TARGET).state
    whole = problem.hypergradient(LOGITS, TARGET, state)

    def bias(size: int) -> tuple[float, float]:
        """Over every batch of `size` rows a class, drawn with replacement."""
        counts = [each for each in product(range(size + 1), repeat=3) if sum(each) == size]
        mean = np.zeros((2, 6))
        law = multinomial(size, [1 / 3] * 3)
        for first, second in product(counts, repeat=2):
            rows = np.repeat(range(6), first + second)
            batch = problem.hypergradient(LOGITS[rows], TARGET[rows], state)
            terms = [np.bincount(rows, term, 6) for term in (batch.direct, batch.implicit)]
            mean += law.pmf(first) * law.pmf(second) * np.array(terms)
        worst = max(mean[0] / whole.direct, key=lambda ratio: abs(ratio - 1))
        return worst, float(np.linalg.norm(mean[1] - whole.implicit))

    direct, implicit = np.array([bias(size) for size in SIZES]).T
    yield Finding(
        Evidence.NUMERICAL,
        "Over all batches of 1, 4 and 8 rows a class from six rows, the direct term's bias is "
        "rounding error.",
        *(
            Near(f"its mean's worst entry over the true one, at {size}", ratio, 1, 1e-12)
            for size, ratio in zip(SIZES, direct, strict=True)
        ),
    )
    yield Finding(
        Evidence.NUMERICAL,
        "The implicit term's is most of its size at 1, and about halves from 4 to 8.",
        Above("bias over size, at 1", implicit[0] / np.linalg.norm(whole.implicit), 0.85),
        Near("bias at 4 over bias at 8", implicit[1] / implicit[2], 2, 0.08),
    )
