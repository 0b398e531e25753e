"""Money lost on tables whose rows have their own costs, in place of the paper's Table 3.

Our tables' prices come from published cost models, and are not observed losses:

- tv_churn: cost_fn is the source's C_FN - C_TP, and cost_fp its C_FP - C_TN.
- bank_marketing: cost_fn is max(1, 0.25 x 0.02463333 x balance) - 1, and cost_fp is 1.
- Both credit tables (Correa Bahnsen et al. 2014): cost_fn is 0.75 L, and cost_fp is
  max(0, profit(L) - (1 - p) profit(mean L) + 0.75 p mean L). There p is the positive rate, and the
  credit line L is the least of three times the income, a cap, and what the debt ratio allows.
  Profit runs over 24 months. For give_me_some_credit the cap is 25,000, interest 4.79% and the cost
  of funds 2.94%. For pakdd_credit they are 8,250, 63% and 16.5%, and income is multiplied by 0.33.
"""

from typing import Any

import numpy as np
from scipy.special import logit

from benchmarks import rivals
from benchmarks.experiment import Results, Row, parser, show
from benchmarks.tables import PRICES, Split, split, tables
from wauc_fast import Costs, CostSpaceClassifier, realised_cost

OURS = {
    "linear": {"model": "linear"},
    "linear, WAUCLoss": {"model": "linear", "loss": "wauc"},
    "auto": {},
}


def measure(data: Split, costs: Costs, own: dict[str, Any], seed: int) -> list[Row]:
    train, test = data.standardised()
    fn, fp = data.prices.to_numpy().T
    c = fn / np.where(fn > 0, fn + fp, 1)
    boosted = rivals.boosting(train, data.y_train, test)
    flags = {
        "no model": logit(data.y_train.mean()) > -logit(c),
        "boosting at 0.5": boosted > 0,
        "logistic": rivals.logistic(train, data.y_train, test) > -logit(c),
        "boosting": boosted > -logit(c),
    }
    for name, settings in OURS.items():
        model = CostSpaceClassifier(costs, random_state=seed, **settings).fit(
            data.train, data.y_train
        )
        flags[name] = model.predict(data.test, cost=c)
    flags["auto, one threshold"] = model.predict(data.test)
    for name in "linear", "auto":
        model = CostSpaceClassifier(costs, random_state=seed, **OURS[name])
        flags[f"{name}, priced"] = model.fit(data.train, data.y_train, **own).predict(
            data.test, cost=c
        )
    return [{"method": k, "lost": realised_cost(data.y_test, f, fn, fp)} for k, f in flags.items()]


def main(arguments: list[str] | None = None) -> None:
    options = parser(__doc__).parse_args(arguments)
    results = Results("money", options)
    for name, table in tables(options.data):
        for seed in range(options.seeds * set(PRICES).issubset(table)):
            data = split(table, seed)
            prices = table.loc[data.train.index, PRICES].query("cost_fn + cost_fp > 0")
            # A law of the prices, less one so that it is not taken for the rows' own.
            costs = Costs.from_amounts(prices.cost_fn[1:], prices.cost_fp[1:])
            own = dict(table.loc[data.train.index, PRICES].items())
            results.run({"table": name, "seed": seed}, measure, data, costs, own, seed)
    lost = results.frame().pivot_table("lost", ["table", "seed"], "method", sort=False)
    show("Money lost per row", lost.groupby("table").mean().T)
    ratios = lost.div(lost["boosting"], axis=0).groupby("table")
    show("Over that of boosting", ratios.mean().T)
    show("Its standard error over splits", ratios.sem().T)


if __name__ == "__main__":
    main()
