from dataclasses import replace
from fractions import Fraction
from functools import cache
from importlib import import_module
from pathlib import Path

import numpy as np
import pytest
from mpmath import iv

import proofs_check.claims
from proofs_check import report
from proofs_check.__main__ import main
from proofs_check.claim import OURS, Verdict
from proofs_check.claims import ORDER, repair_bound, svm_oracle, uniform_thresholds
from proofs_check.comparisons import Above, Below, Equal, Near
from wauc_fast.svm.oracle import Oracle

ROOT = Path(__file__).parents[2]
TENTH = Fraction(1, 10)


def disturbed(comparison):
    """With its claim moved by a tenth: a bound is tightened."""
    claimed = comparison.claimed
    if isinstance(comparison, Equal):
        return replace(comparison, claimed=TENTH if claimed == 0 else claimed * (1 + TENTH))
    return replace(
        comparison, claimed=claimed + abs(claimed) / (10 if isinstance(comparison, Above) else -10)
    )


@pytest.mark.slow
def test_every_verdict_follows_and_would_not_if_a_claim_were_disturbed(
    tmp_path, capsys, monkeypatch
):
    monkeypatch.setattr(report, "run", cache(report.run))
    assert main(["--write", str(tmp_path / "page.md")]) == 0, capsys.readouterr().out
    assert (tmp_path / "page.md").read_text() == (ROOT / "docs" / "verdicts.md").read_text()
    too_loose = [
        (outcome.claim.title, comparison.quantity, comparison.shown())
        for outcome in report.run_all()
        for finding in outcome.findings
        for comparison in finding.comparisons
        if disturbed(comparison).holds()
    ]
    assert not too_loose


def test_what_no_paper_claims_is_not_cited_to_one():
    page = (ROOT / "docs" / "verdicts.md").read_text()
    of_papers = page.split(f"## {report.PAPERS}")[1].split(f"## {report.OBSERVATIONS}")[0]
    for name in "metric_range", "score_scale", "convex_thresholds", "batch_bias", "damping":
        claim = import_module(f"proofs_check.claims.{name}").check
        assert (claim.source, claim.verdict) == (OURS, Verdict.OBSERVED)
        assert claim.title in page and claim.title not in of_papers


def test_every_file_is_listed():
    files = Path(proofs_check.claims.__file__).parent.glob("[a-z]*.py")
    assert sorted(path.stem for path in files) == sorted(ORDER)


def test_a_wrong_oracle_a_crash_or_no_finding_is_a_failure(monkeypatch, capsys):
    monkeypatch.setattr(report, "ORDER", ["uniform_thresholds"])
    monkeypatch.setattr("wauc_ref.weighted_auc", lambda *_, **__: 0.5)
    assert main([]) == 1
    printed = capsys.readouterr().out
    assert "NOT CONFIRMED" in printed and "claimed `256`" in printed
    for check in lambda: 1 / 0, list:
        monkeypatch.setattr(
            uniform_thresholds, "check", replace(uniform_thresholds.check, check=check)
        )
        assert main([]) == 1


def test_nan_and_an_undecided_interval_confirm_nothing():
    for value in np.nan, iv.mpf([0, 2]):
        assert not any(each.holds() for each in (Below("", value, 1), Above("", value, 1)))
        assert not Near("", value, 1, 0.1).holds()
    assert not Equal("", np.nan, 0).holds()


@pytest.mark.slow
@pytest.mark.parametrize("factor", [0.9, 0.1])
def test_the_repair_fails_with_a_smaller_epsilon(monkeypatch, factor):
    epsilon = repair_bound.epsilon
    monkeypatch.setattr(repair_bound, "epsilon", lambda inner: factor * epsilon(inner))
    failed = [each.quantity for f in report.run("repair_bound").findings for each in f.failed]
    assert "thresholds within those limits" in failed
    assert ("problems within it" in failed) == (factor == 0.1)


def test_the_shipped_search_for_the_most_violated_constraint_is_exact():
    def by_value(scores, y, fpr_range):
        return Oracle(scores[:, None], y == 1, fpr_range).value(scores)

    def by_cut(scores, y, fpr_range):
        cut = Oracle(scores[:, None], y == 1, fpr_range).cut(scores)
        return cut.loss - cut.direction[0]

    assert all(svm_oracle.agreements(by_value)) and all(svm_oracle.agreements(by_cut))
    assert not all(svm_oracle.agreements(lambda s, y, ends: by_value(s, y, (0, ends[1]))))
