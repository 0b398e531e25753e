import re

from wauc_fast.cli.main import main


def test_every_model_beats_the_trivial_rule_and_the_oracle_agrees(tmp_path, capsys):
    assert main(["demo", "--picture", str(tmp_path / "curves.png")]) == 0
    printed = capsys.readouterr().out
    costs = dict(re.findall(r"^(\w+Loss|trivial rule) +([\d.]+)", printed, re.MULTILINE))
    trivial = float(costs.pop("trivial rule"))
    assert len(costs) == 3 and all(float(cost) < trivial / 2 for cost in costs.values())
    assert float(re.search(r"difference from wauc_ref: (\S+)", printed)[1]) < 1e-11
    assert (tmp_path / "curves.png").read_bytes().startswith(b"\x89PNG")
