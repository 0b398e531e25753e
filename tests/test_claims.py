from dataclasses import replace
from pathlib import Path

import proofs_check.claims
from proofs_check import report
from proofs_check.__main__ import main
from proofs_check.claims import ORDER, uniform_thresholds

ROOT = Path(__file__).parents[1]


def test_every_verdict_follows_and_the_page_is_current(tmp_path, capsys):
    assert main(["--write", str(tmp_path / "page.md")]) == 0, capsys.readouterr().out
    assert (tmp_path / "page.md").read_text() == (ROOT / "docs" / "verdicts.md").read_text()


def test_every_file_is_listed():
    files = Path(proofs_check.claims.__file__).parent.glob("[a-z]*.py")
    assert sorted(path.stem for path in files) == sorted(ORDER)


def test_a_wrong_oracle_a_crash_or_no_finding_is_a_failure(monkeypatch, capsys):
    monkeypatch.setattr(report, "ORDER", ["uniform_thresholds"])
    monkeypatch.setattr("wauc_ref.weighted_auc", lambda *_, **__: 0.5)
    assert main([]) == 1
    assert "NOT CONFIRMED" in capsys.readouterr().out
    for check in lambda: 1 / 0, list:
        monkeypatch.setattr(
            uniform_thresholds, "check", replace(uniform_thresholds.check, check=check)
        )
        assert main([]) == 1
