"""The tables that the experiments run on, and what every tabular experiment shares."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from scipy import stats
from sklearn.compose import make_column_selector, make_column_transformer
from sklearn.datasets import make_classification
from sklearn.impute import SimpleImputer
from sklearn.model_selection import train_test_split
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler

from wauc_fast import Costs

PRICES = ["cost_fn", "cost_fp"]
#: The tables on which the library's defaults were tuned.
TUNED_ON = {
    "adult",
    "bank_marketing",
    "give_me_some_credit",
    "hypothyroid",
    "mammography",
    "oil_spill",
    "page_blocks0",
    "pakdd_credit",
    "satimage4",
    "tv_churn",
    "vehicle_fraud",
    "yeast4",
}


class Split(NamedTuple):
    train: pd.DataFrame
    test: pd.DataFrame
    y_train: np.ndarray
    y_test: np.ndarray
    #: The test rows' own prices, with no column if the table has none.
    prices: pd.DataFrame

    def standardised(self) -> tuple[np.ndarray, np.ndarray]:
        """Median for missing numbers, a column per category, and unit variance."""
        columns = make_column_transformer(
            (SimpleImputer(strategy="median"), make_column_selector(dtype_include="number")),
            remainder=OneHotEncoder(handle_unknown="ignore", sparse_output=False),
        )
        encoder = make_pipeline(columns, StandardScaler()).fit(self.train)
        return encoder.transform(self.train), encoder.transform(self.test)


def generated_table(seed: int) -> pd.DataFrame:
    X, y = make_classification(600, 6, n_informative=4, weights=[0.85], random_state=seed)
    prices = {"cost_fn": np.exp(1.5 + X[:, 0] / 3), "cost_fp": 1.0}
    return pd.DataFrame(X).add_prefix("x").assign(label=y, **prices)


def tables(folder: Path | None) -> Iterator[tuple[str, pd.DataFrame]]:
    """Each NAME.csv or NAME.csv.gz of a folder; with no folder, one small generated table."""
    if folder is None:
        yield "generated", generated_table(0)
        return
    paths = sorted([*folder.glob("*.csv"), *folder.glob("*.csv.gz")])
    if not paths:
        raise SystemExit(f"{folder} has no .csv or .csv.gz file. See docs/benchmarks-training.md.")
    for path in paths:
        yield path.name.split(".")[0], pd.read_csv(path)


def group_of(table: str) -> str:
    """Results are reported apart for these two groups."""
    return "tuned on" if table in TUNED_ON else "not tuned on"


def split(table: pd.DataFrame, seed: int, most_rows: int = 30_000) -> Split:
    """A stratified split with 40% for testing."""
    rows = table.sample(min(len(table), most_rows), random_state=seed)
    train, test = train_test_split(rows, test_size=0.4, stratify=rows.label, random_state=seed)
    features = [name for name in table.columns if name not in ("label", *PRICES)]
    labels = train.label.to_numpy(), test.label.to_numpy()
    return Split(train[features], test[features], *labels, test.filter(PRICES))


def cost_laws(prior: float) -> dict[str, Costs]:
    """The paper's law; ratios around the one that balances the classes; and four times those."""
    ratios = stats.lognorm(0.5, scale=(1 - prior) / prior).ppf((np.arange(50) + 0.5) / 50)
    return {
        "normal": Costs.from_distribution(stats.norm(0.5, 1), clip=True),
        "balanced": Costs.from_ratios(ratios),
        "dear": Costs.from_ratios(4 * ratios),
    }


def geometric_mean(ratios: Any) -> float:
    return float(np.exp(np.log(ratios).mean()))
