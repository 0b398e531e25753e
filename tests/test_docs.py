"""The manual: its examples run, its links lead somewhere, and its reference is current."""

import json
import re
import runpy
import shlex
from pathlib import Path

import pytest

from docs import reference
from tests.tables import loans
from wauc_fast.cli.arguments import parser
from wauc_fast.cli.main import main
from wauc_ref.cli import _parser as ref_parser

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


def blocks(page, language):
    return re.findall(rf"^```{language}\n(.*?)^```", page.read_text(), re.M | re.S)


@pytest.mark.parametrize("page", [p for p in PAGES if blocks(p, "python")], ids=lambda p: p.name)
def test_the_examples_run(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    names = {"__name__": page.stem}
    for block in blocks(page, "python"):
        if "ExpectedCostMetric" in block:
            pytest.importorskip("torchmetrics")
        exec(block, names)


@pytest.mark.slow
def test_the_image_example():
    found = runpy.run_path(str(ROOT / "examples" / "images.py"))
    assert found["cost"] < found["trivial"] / 2


def test_the_commands_run(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    X, y, logits = loans(300, 0)
    X.assign(default=y, id=X.index).to_csv("loans.csv", index=False)
    X.to_excel("new.xlsx", index=False)
    X.assign(default=y, risk=logits, old_risk=X.age).to_csv("scored.csv", index=False)
    lines = blocks(ROOT / "docs" / "commands.md", "sh")[0].splitlines()
    assert [main(shlex.split(line)[1:]) for line in lines] == [0] * 4


@pytest.mark.parametrize("page", PAGES, ids=lambda p: p.name)
def test_the_links(page):
    for path, _, anchor in (
        link.partition("#") for link in re.findall(r"\]\(([\w./#-]+)\)", page.read_text())
    ):
        target = page.parent / path if path else page
        assert target.exists(), path
        if anchor:
            titles = re.findall(r"^#+ (.*)", target.read_text(), re.M)
            assert anchor in [re.sub(r"[^\w -]", "", t.lower()).replace(" ", "-") for t in titles]


def signatures():
    pytest.importorskip("torchmetrics")
    found = {
        f"{m}.{name}": reference.parameters(value)
        for m in reference.MODULES
        for name, value in reference.public(m)
    }
    for program in parser(), ref_parser():
        for name, command in program._subparsers._group_actions[0].choices.items():
            found[f"{program.prog} {name}"] = ["*", *sorted(command._option_string_actions)]
    return found


def test_the_public_surface_is_frozen():
    assert signatures() == json.loads((ROOT / "tests" / "stored" / "signatures.json").read_text())


def test_the_reference_is_current():
    pytest.importorskip("torchmetrics")
    assert reference.PAGE.read_text() == reference.page(), "Run python -m docs.reference"
