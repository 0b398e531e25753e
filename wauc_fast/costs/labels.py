"""One label or several: how a prior and a law of costs are given for each."""

from collections.abc import Sequence
from typing import Any, TypeGuard

import numpy as np

from wauc_fast.common.arguments import as_rate
from wauc_fast.common.arrays import on_host
from wauc_fast.costs.laws import is_distribution


def label_count(prior: Any) -> int | None:
    """L for a sequence of L priors, and None for one number."""
    shape = np.shape(on_host(prior))
    if len(shape) > 1 or shape == (0,):
        raise ValueError(f"prior must be a number, or one for each label, but has shape {shape}.")
    return shape[0] if shape else None


def rates_by_label(value: Any, name: str, labels: int | None) -> list[float]:
    """A rate for each label, from one for all or one for each."""
    if np.ndim(on_host(value)) == 0:
        return [as_rate(value, name)] * (labels or 1)
    if len(value) != labels:
        raise ValueError(f"{name} has {len(value)} values, but there {_there(labels)}.")
    return [as_rate(each, f"{name}[{k}]") for k, each in enumerate(value)]


def is_list_of_laws(costs: Any) -> TypeGuard[Sequence[Any]]:
    """A list of numbers is one law. A list of `Costs`, or of distributions, has one a label."""
    if not isinstance(costs, list | tuple):
        return False
    return any(hasattr(each, "cost_fn") or is_distribution(each) for each in costs)


def laws_by_label(costs: Any, labels: int | None) -> list[Any]:
    if not is_list_of_laws(costs):
        return [costs] * (labels or 1)
    if len(costs) != labels:
        raise ValueError(
            f"costs has {len(costs)} laws, but there {_there(labels)}. Give one prior for each."
        )
    return list(costs)


def law_of_each(costs: Any, labels: int) -> list[Any]:
    """`laws_by_label`, where the scores' shape says how many labels there are."""
    if is_list_of_laws(costs) and len(costs) != labels:
        raise ValueError(f"costs has {len(costs)} laws, but there are {labels} labels.")
    return laws_by_label(costs, labels)


def prior_of_each(prior: Any, labels: int) -> Sequence[float | None]:
    """None stands for each label's rate in the sample."""
    if prior is None:
        return [None] * labels
    if label_count(prior) not in (None, labels):
        raise ValueError(f"prior has {len(prior)} values, but there are {labels} labels.")
    return rates_by_label(prior, "prior", labels)


def _there(labels: int | None) -> str:
    return "is one prior" if labels in (None, 1) else f"are {labels} priors"
