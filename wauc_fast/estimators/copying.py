"""Clones, copies and pickles of an estimator whose `costs` is a SciPy distribution."""

import pickle
from copy import deepcopy
from typing import Any, Self

from sklearn.base import BaseEstimator

from wauc_fast.costs import as_costs
from wauc_fast.costs.laws import faithful_copy, is_distribution


def _mended(costs: Any) -> Any:
    return faithful_copy(costs) if is_distribution(costs) else costs


class CopiesItsCosts(BaseEstimator):
    """Keeps `costs` the law that was given, where SciPy's own copy would differ or fail."""

    costs: Any

    def __sklearn_clone__(self) -> Self:
        cloned = super().__sklearn_clone__()
        cloned.costs = _mended(cloned.costs)
        return cloned

    def __deepcopy__(self, memo: dict[int, Any]) -> Self:
        """Not through `__getstate__`, so that a law which cannot be pickled stays whole."""
        copied = memo[id(self)] = object.__new__(type(self))
        copied.__setstate__(deepcopy(self.__dict__, memo))
        return copied

    def __getstate__(self) -> dict[str, Any]:
        state = dict(super().__getstate__())
        if is_distribution(self.costs):
            try:
                pickle.dumps(self.costs)
            except (pickle.PicklingError, AttributeError):  # as with scipy.stats.make_distribution
                state["costs"] = as_costs(self.costs)
        return state

    def __setstate__(self, state: dict[str, Any]) -> None:
        super().__setstate__(state | {"costs": _mended(state["costs"])})
