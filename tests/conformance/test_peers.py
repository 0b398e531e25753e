"""Other libraries under the kit, and the page about them."""

import json
import sys
from importlib import import_module
from types import SimpleNamespace

import pytest

import wauc_ref
from docs import peer_page
from wauc_ref.cli import main
from wauc_ref.conformance import check
from wauc_ref.conformance.peers import PEERS, adapters


@pytest.mark.parametrize(
    "name",
    [
        n if n in ("scikit-learn", "torchmetrics") else pytest.param(n, marks=pytest.mark.slow)
        for n in PEERS
    ],
)
@pytest.mark.filterwarnings("ignore")  # of the libraries' own imports
def test_the_page_is_current(name):
    pytest.importorskip(PEERS[name].module)
    written = peer_page.written()[name]
    assert "unclassified" not in written and peer_page.PAGE.read_text().startswith(peer_page.HEAD)
    assert written.startswith(f"## {name} {import_module(PEERS[name].module).__version__}\n")
    assert written == peer_page.section(name), "Run python -m docs.peer_page"


def test_a_convention_is_no_failure(capsys):
    assert main(["check", "--peer", "scikit-learn", "--json"]) == 0
    found = json.loads(capsys.readouterr().out)
    assert {each["kind"] for each in found["differences"]} == {"convention"}
    assert list(found["checked"]) == ["auc", "partial_auc"]


def test_the_saturating_sigmoid_is_named(capsys):
    pytest.importorskip("torchmetrics")
    cause = "a sigmoid saturates, so that large scores tie"
    assert main(["check", "--peer", "torchmetrics"]) == 1
    assert f"cause: {cause}" in capsys.readouterr().out
    # Also with no knowledge of the library, among its differences of rounding.
    bare = check(adapters.torchmetrics(), operations="auc", without=PEERS["torchmetrics"].without)
    assert bare.failures[0].cause == cause


def test_an_unknown_difference_fails(monkeypatch, capsys):
    halved = SimpleNamespace(auc=lambda *a, **k: wauc_ref.auc(*a, **k) / 2)
    monkeypatch.setitem(
        PEERS, "scikit-learn", PEERS["scikit-learn"]._replace(adapter=lambda: halved)
    )
    assert main(["check", "--peer", "scikit-learn"]) == 1
    assert "unclassified" in capsys.readouterr().out


def test_mistakes_in_asking(monkeypatch, capsys):
    monkeypatch.setitem(sys.modules, "hmeasure", None)
    assert main(["check", "--peer", "hmeasure"]) == 2
    assert "pip install hmeasure" in capsys.readouterr().err
    assert main(["check", "--peer", "scikit-learn", "--without", "law"]) == 2
    assert "--without does not go with --peer" in capsys.readouterr().err
