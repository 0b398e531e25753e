import runpy
from pathlib import Path

import pytest


@pytest.mark.slow
def test_the_rule_beats_the_argmax_and_the_estimated_priors_beat_the_old_ones(capsys):
    found = runpy.run_path(str(Path(__file__).parents[2] / "examples" / "several_classes.py"))
    before, after = found["before"], found["after"]
    assert before["rule"] < before["argmax"] < before["no model"] / 2
    assert after["rule, estimated priors"] < min(after["rule"], after["temperature scaling"])
    assert f"{after['rule, estimated priors']:.3f}" in capsys.readouterr().out
