"""Running the claims, and setting out the result as a table or as the page of verdicts."""

from importlib import import_module
from typing import NamedTuple

from proofs_check.claim import MEANINGS, OURS, Claim, Evidence, Finding, Verdict
from proofs_check.claims import ORDER
from proofs_check.comparisons import Comparison

INTRODUCTION = """\
# Verdicts

<!-- Written by `python -m proofs_check --write docs/verdicts.md`. Edit the claims, not this. -->

Equations and theorems are those of "Weighted ROC Curve in Cost Space: Extending AUC to
Cost-Sensitive Learning" (Shao et al., NeurIPS 2023). "The poster" is "SVMpAUC-tight: A New Support
Vector Method for Optimizing Partial AUC Based on a Tight Convex Upper Bound" (Narasimhan and
Agarwal). What they claim is kept apart from what we observe and from what we claim for ourselves.

The first paper's idea stands: the costs choose the thresholds, and a model can be trained for all
of them at once. Its estimator is consistent under the usual conditions, and its algorithm converges
at the stated rate once one misprint is removed. The trouble lies in Theorem 5.3, whose inner
problem is convex or accurate but not both. No verdict here disputes the paper's experiments.

`python -m proofs_check` runs every check below. The arguments that join the checked steps are
written out for a reader to follow; they are not machine-checked. [The method](method.md) has the
notation, with a = c pi and b = (1 - c)(1 - pi). A "reading" is one of the two ways to close the
unbalanced brackets of Eq. (12): P times the margin has the weight rho = M' in the appendix's, and
rho = 1 in the literal one. q is psi''(1) = kappa e^kappa / (1 + e^kappa)^2.

Under each finding, what was computed stands beside what the finding claims; formulas write `A` for
M'. A test tightens each claimed bound, and moves each claimed value or formula, by a tenth, and the
comparison must then fail.
"""
PAPERS = "What the papers claim"
OBSERVATIONS = "What we observe"
OWN_CLAIMS = "What we claim"


class Outcome(NamedTuple):
    claim: Claim
    findings: list[Finding]

    @property
    def follows(self) -> bool:
        return bool(self.findings) and all(finding.confirmed for finding in self.findings)

    @property
    def evidence(self) -> str:
        used = {finding.evidence for finding in self.findings}
        return ", ".join(kind for kind in Evidence if kind in used)


def run(name: str) -> Outcome:
    claim = import_module(f"proofs_check.claims.{name}").check
    try:
        return Outcome(claim, list(claim.check()))
    except Exception as error:  # one broken check must not hide the other verdicts
        return Outcome(claim, [Finding(Evidence.NUMERICAL, f"The check raised {error!r}.")])


def run_all() -> list[Outcome]:
    return [run(name) for name in ORDER]


def _beside(comparison: Comparison) -> str:
    computed, claimed = comparison.shown()
    return f"{comparison.quantity}: computed {computed}; claimed {claimed}"


def _by_part(outcomes: list[Outcome]) -> dict[str, list[Outcome]]:
    parts: dict[str, list[Outcome]] = {PAPERS: [], OBSERVATIONS: [], OWN_CLAIMS: []}
    for each in outcomes:
        if each.claim.verdict is Verdict.OBSERVED:
            parts[OBSERVATIONS].append(each)
        elif each.claim.source == OURS:
            parts[OWN_CLAIMS].append(each)
        else:
            parts[PAPERS].append(each)
    return parts


def table(outcomes: list[Outcome]) -> str:
    lines = []
    for part, members in _by_part(outcomes).items():
        lines += ["", part]
        for each in members:
            claim = each.claim
            verdict = claim.verdict if each.follows else "NOT CONFIRMED"
            lines.append(f"  {claim.source:<14}{claim.title:<56}{verdict:<18}{each.evidence}")
            for finding in each.findings:
                if not finding.confirmed:
                    lines.append(f"    not confirmed: {finding.text}")
                lines += [f"        {_beside(comparison)}" for comparison in finding.failed]
    return "\n".join(lines).lstrip()


def _section(outcome: Outcome) -> list[str]:
    claim = outcome.claim
    title = claim.title if claim.source == OURS else f"{claim.source}: {claim.title}"
    lines = ["", f"### {title}", ""]
    if claim.verdict is Verdict.OBSERVED:
        lines += [f"**Observation.** {claim.statement}", "", claim.corrected, ""]
    else:
        lines += [f"**Claim.** {claim.statement}", ""]
        lines += [f"**Verdict: {claim.verdict}.** {claim.corrected}", ""]
    for finding in outcome.findings:
        lines.append(f"- {finding.text} (*{finding.evidence}*)")
        lines += [f"  - {_beside(comparison)}" for comparison in finding.comparisons]
    return lines


def page(outcomes: list[Outcome]) -> str:
    parts = _by_part(outcomes)
    lines = [INTRODUCTION, f"| Source | {PAPERS} | Verdict | Evidence |", "|---|---|---|---|"]
    for each in parts[PAPERS]:
        claim = each.claim
        lines.append(f"| {claim.source} | {claim.title} | {claim.verdict} | {each.evidence} |")
    lines += ["", f"| {OBSERVATIONS} | Evidence |", "|---|---|"]
    lines += [f"| {each.claim.title} | {each.evidence} |" for each in parts[OBSERVATIONS]]
    lines += ["", f"| {OWN_CLAIMS} | Verdict | Evidence |", "|---|---|---|"]
    for each in parts[OWN_CLAIMS]:
        lines.append(f"| {each.claim.title} | {each.claim.verdict} | {each.evidence} |")
    lines += ["", *(f"- *{kind}*: {meaning}." for kind, meaning in MEANINGS.items())]
    for part, members in parts.items():
        lines += ["", f"## {part}"]
        for each in members:
            lines += _section(each)
    return "\n".join(lines) + "\n"
