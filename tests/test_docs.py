"""The manual: its examples run, its links lead somewhere, and released calls work."""

import ast
import json
import re
import runpy
import shlex
import subprocess
import sys
from decimal import Decimal
from pathlib import Path

import pytest

from tests import public
from wauc_fast.cli.arguments import parser
from wauc_fast.cli.demo_tables import write_tables
from wauc_fast.cli.main import main
from wauc_ref.cli import _parser as ref_parser

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", ROOT / "CHANGELOG.md", *sorted((ROOT / "docs").glob("*.md"))]
SLOW = "conformance", "convergence", "decisions", "own-problem", "torch-tutorial"
EXAMPLE = r"^```python\n(.*?)^```\n(?:\n```text\n(.*?)^```)?"
DECIMAL = r"(-?\d+\.\d+(?:e[-+]?\d+)?)"
EXTRAS = {"ExpectedCostMetric": "torchmetrics", "onnx": "onnxruntime"}


def blocks(page, language):
    return re.findall(rf"^```{language}\n(.*?)^```", page.read_text(), re.M | re.S)


@pytest.mark.parametrize(
    "page",
    [
        pytest.param(p, id=p.name, marks=pytest.mark.slow if p.stem in SLOW else ())
        for p in PAGES
        if blocks(p, "python")
    ],
)
def test_the_examples_run(page, tmp_path, monkeypatch, capsys):
    """What a block prints stands in the text block right after it."""
    monkeypatch.chdir(tmp_path)
    names = {"__name__": page.stem}
    write_tables()
    capsys.readouterr()
    for block, shown in re.findall(EXAMPLE, page.read_text(), re.M | re.S):
        for name, extra in EXTRAS.items():
            if name in block:
                pytest.importorskip(extra)
        exec(block, names)
        printed = capsys.readouterr().out
        assert alike(printed, shown), f"It printed:\n{printed}\nbut the page shows:\n{shown}"


def alike(printed, shown):
    """The same words. Another processor may move a decimal by 2%, or by one in its last place."""
    ours, theirs = (re.split(DECIMAL, " ".join(text.split())) for text in (printed, shown))
    return ours[::2] == theirs[::2] and all(
        float(a)
        == pytest.approx(float(b), rel=0.02, abs=1.01 * 10 ** Decimal(b).as_tuple().exponent)
        for a, b in zip(ours[1::2], theirs[1::2], strict=True)
    )


@pytest.mark.parametrize(
    ("printed", "same"),
    [("cost  0.11 of 3", True), ("cost 0.13 of 3", False), ("cost 0.10 of 4", False), ("", False)],
)
def test_what_counts_as_the_same_output(printed, same):
    assert alike(printed, "cost 0.10 of 3") == same


@pytest.mark.slow
@pytest.mark.parametrize(
    ("name", "needs"),
    [
        ("images", "torch"),
        ("multi_label", "torchmetrics"),
        ("segmentation", "torchmetrics"),
        ("fine_tuning", "transformers"),
        ("boosted_trees", "lightgbm"),
        ("tensor_board", "tensorboard"),
    ],
)
def test_an_example_beats_the_trivial_rule(name, needs, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    pytest.importorskip(needs)
    found = runpy.run_path(str(ROOT / "examples" / f"{name}.py"))
    assert found["cost"] < found["trivial"] / 2


@pytest.mark.parametrize("name", ["README.md", "docs/commands.md"])
@pytest.mark.slow
def test_the_commands_run_as_written(name, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    lines = [line for block in blocks(ROOT / name, "sh") for line in block.splitlines()]
    commands = [shlex.split(line, comments=True)[1:] for line in lines if line.startswith("wauc ")]
    assert commands and [main(each) for each in commands] == [0] * len(commands)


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


@pytest.mark.parametrize("page", PAGES, ids=lambda p: p.name)
def test_a_page_imports_only_names_that_the_reference_lists(page):
    code = ast.parse("\n".join(blocks(page, "python")))
    for line in ast.walk(code):
        if isinstance(line, ast.ImportFrom) and line.module.startswith("wauc_"):
            assert line.module in public.MODULES
            assert {each.name for each in line.names} <= set(public.names_of(line.module))


def signatures():
    pytest.importorskip("torchmetrics")
    found = {
        f"{m}.{name}": public.parameters(value)
        for m in public.MODULES
        for name, value in public.public(m)
    }
    for program in parser(), ref_parser():
        for name, command in program._subparsers._group_actions[0].choices.items():
            found[f"{program.prog} {name}"] = ["*", *sorted(command._option_string_actions)]
    return found


def breaks(released, present):
    """Why a call that worked with the `released` parameters might not with the `present` ones."""

    def parts(written):
        cut = written.index("*") if "*" in written else len(written)
        return [each for each in written[:cut] if each[:2] != "**"], written[cut + 1 :]

    def kept(old, new):  # a required parameter may gain a default
        return old in (new, new.partition("=")[0])

    old_order, old_named = parts(released)
    order, named = parts(present)
    added = set(present) - set(released)
    for each in old_named:
        if not any(kept(each, new) for new in order + named):
            yield f"{each} is gone, or has another default"
    if len(order) < len(old_order) or not all(map(kept, old_order, order)):
        yield f"the positional parameters were {old_order}"
    yield from (
        f"{each} is new and required" for each in added if "=" not in each and each[0] not in "*-"
    )


@pytest.mark.parametrize(
    ("present", "fine"),
    [
        ("a b=1 * c=2", True),
        ("a b=1 d=0 * e=0 c=2", True),
        ("a b=1 c=2", True),
        ("a=None b=1 * c=2 **more", True),
        ("a b * c=2", False),
        ("a d=0 b=1 * c=2", False),
        ("a * b=1 c=2", False),
        ("a b=1 * c=3", False),
        ("a b=1 * c=2 d", False),
    ],
)
def test_what_counts_as_compatible(present, fine):
    assert any(breaks(["a", "b=1", "*", "c=2"], present.split())) != fine


def test_every_released_call_still_works():
    released = json.loads((ROOT / "tests/stored/signatures.json").read_text())
    present = signatures()
    assert released.keys() <= present.keys()
    found = [(name, why) for name in released for why in breaks(released[name], present[name])]
    assert [(name, why) for name, why in found if not has_an_upgrade_step(name, why)] == []


def has_an_upgrade_step(name, why):
    """Whether one entry of the changelog names both the call and the parameter."""
    call = re.split(r"[. ]", name)[-1]
    parameter = re.match(r"[\w-]+", why)[0]
    entries = (ROOT / "CHANGELOG.md").read_text().split("\n- ")
    return any(f"`{call}" in entry and f"{parameter}=" in entry for entry in entries)


@pytest.mark.slow
def test_the_site_builds_with_its_equations_and_every_public_name(tmp_path):
    pytest.importorskip("mkdocstrings")
    command = [sys.executable, "-m", "mkdocs", "build", "--strict", "--site-dir", tmp_path]
    built = subprocess.run(command, cwd=ROOT, capture_output=True, text=True)
    assert built.returncode == 0, built.stderr
    method, listed = ((tmp_path / f"{name}.html").read_text() for name in ("method", "api"))
    assert "<mfrac>" in method and "arithmatex" not in method
    for page in tmp_path.glob("*.html"):  # an inner product outside backticks is taken for a tag
        assert not re.search(r"<\w+,", page.read_text()), page.name
    names = [
        f"{m}.{name}" for m in public.MODULES for name, _ in public.public(m) if "." not in name
    ]
    assert [name for name in names if f'id="{name}"' not in listed] == []
