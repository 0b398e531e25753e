from collections.abc import Iterator

import numpy as np

import wauc_ref
from proofs_check.claim import Evidence, Finding, Verdict, claim
from proofs_check.comparisons import Equal, in_all
from proofs_check.rankings import bound, small_cases, wrong_pairs


@claim(
    "The poster",
    "S is a convex upper bound on 1 - pAUC",
    Verdict.HOLDS,
    statement="The objective of SVMpAUC-tight is a convex upper bound on the partial AUC loss.",
    corrected="""S is a maximum of affine functions of w, so it is convex. One of them is the true
    ranking of the highest negatives: its loss is 1 - pAUC, with ties as errors, and each of its
    pairs adds t - s >= 0. [The SVM's page](svm.md) has the definitions.""",
)
def check() -> Iterator[Finding]:
    yield Finding(
        Evidence.EXACT,
        "S >= 1 - pAUC for all scores of 2 positives and 3 negatives from {0, 1/2, 1, 2}, over six "
        "ranges, fractional ends among them.",
        Equal(
            "the least of S - (1 - pAUC)",
            min(bound(*c) - wrong_pairs(*c) for c in small_cases()),
            0,
        ),
    )
    rng = np.random.default_rng(0)
    y = [1, 1, 0, 0, 0, 0]
    X = rng.normal(size=(6, 3))
    ends = rng.normal(size=(50, 2, 3))
    chords = [
        [wauc_ref.most_violated_constraint(X, y, w, (0.1, 0.6)).value for w in (u, (u + v) / 2, v)]
        for u, v in ends
    ]
    yield Finding(
        Evidence.NUMERICAL,
        "`wauc_ref`'s S lies under 50 drawn chords.",
        in_all("chords", list(np.diff(chords, 2).ravel() >= -1e-12)),
    )
