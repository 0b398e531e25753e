from typing import NamedTuple

import numpy as np
import pytest
from scipy.special import expit

from tests.tables import loans
from wauc_fast.cli.main import main


class Outcome(NamedTuple):
    status: int
    out: str
    err: str


@pytest.fixture
def wauc(capsys, tmp_path, monkeypatch):
    """Runs a command in an empty folder."""
    monkeypatch.chdir(tmp_path)
    return lambda *words: Outcome(main(list(map(str, words))), *capsys.readouterr())


@pytest.fixture
def scored(wauc):
    """Loans with their true chances `p`, as the file f."""
    X, y, logits = loans(1500, 0)
    table = X.assign(bad=y, p=expit(logits), times=np.arange(1500) % 3, amount=X.age / 4)
    table.to_csv("f", index=False)
    return table


@pytest.fixture(scope="session")
def clean():
    X, y, logits = loans(120, 0)
    return X.assign(
        **{"risk score": expit(logits).round(4), "bad": y, "loss": np.round(X.age * 30.5, 2)}
    )


@pytest.fixture(scope="session")
def model(clean, tmp_path_factory):
    folder = tmp_path_factory.mktemp("trained")
    clean.to_csv(folder / "clean.csv", index=False)
    options = "--label bad --costs ratio:5,20 --model linear --holdout 0 -o"
    assert main(["train", str(folder / "clean.csv"), *options.split(), str(folder / "model")]) == 0
    return folder / "model"
