"""`wauc demo --tables`: made-up loans, for the tutorial and for trying the commands."""

from pathlib import Path

import numpy as np
import pandas as pd
from scipy.special import expit

from wauc_fast.cli.messages import BadInput
from wauc_fast.common.atomic import atomic_write


def made_up_loans(customers: int, rng: np.random.Generator) -> pd.DataFrame:
    """Two loans a customer. `risk` is the true chance of a default, and `old_risk` a poor guess."""
    income = rng.lognormal(10.6, 0.4, customers).round(-2).repeat(2)
    region = rng.choice(["north", "south", "west"], customers).repeat(2)
    late = rng.poisson(0.6, len(income))
    debt = rng.beta(2, 5, len(income)).round(2)
    logit = 0.9 * late + 4 * debt - 1.2 * np.log(income / 40_000) + 0.5 * (region == "south") - 5
    columns = {"customer": [f"C{k // 2:04}" for k in range(len(income))], "region": region}
    return pd.DataFrame(columns).assign(
        income=income,
        late_payments=late,
        debt_ratio=debt,
        amount=(income * rng.uniform(0.03, 0.2, len(income))).round(-1),
        default=(rng.random(len(income)) < expit(logit)).astype(int),
        risk=expit(logit).round(4),
        old_risk=expit(0.9 * late - 3.5).round(4),
    )


def write_tables() -> None:
    rng = np.random.default_rng(0)
    scores = ["risk", "old_risk"]
    tables = {
        "loans.csv": made_up_loans(2000, rng).drop(columns=scores),
        "new.csv": made_up_loans(100, rng).drop(columns=["default", *scores]),
        "scored.csv": made_up_loans(1500, rng),
    }
    texts = {name: table.to_csv(index=False).encode() for name, table in tables.items()}
    for name, text in texts.items():
        if Path(name).exists() and Path(name).read_bytes() != text:
            raise BadInput(f"{name} exists, and would be lost. Run this in an empty folder.")
    for name, text in texts.items():
        with atomic_write(name) as stream:
            stream.write(text)
        print(f"Wrote {name}: {len(tables[name]):,} made-up loans.")
