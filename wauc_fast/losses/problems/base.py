"""What a problem says of itself. Only the terms' values are required."""

from __future__ import annotations

import math
import zlib
from collections.abc import Callable
from numbers import Real
from typing import TYPE_CHECKING, Any, ClassVar, NamedTuple

import numpy as np

from wauc_fast.common.arguments import as_positive_number
from wauc_fast.losses.problems import autograd

if TYPE_CHECKING:
    from torch import Tensor


class Kink(NamedTuple):
    """A row's slope is smooth, plus something that starts where its margin passes a point."""

    #: The smooth parts, which take the arguments of `row_slope`.
    smooth_slope: Callable[[Tensor, Tensor, Tensor], Tensor]
    smooth_curvature: Callable[[Tensor, Tensor, Tensor], Tensor]
    #: From the price to the margin at the kink.
    margin: Callable[[Tensor], Tensor]
    #: From how far a margin is past the kink to what the slope gains.
    added_slope: Callable[[Tensor], Tensor]


class Formulas(NamedTuple):
    """A problem inside the Triton kernels, which compile its functions with `tl` in scope."""

    #: From the margin, the price and the constants to a row's slope and curvature.
    row: Callable[..., Any]
    #: From the threshold and the constants to the slope and curvature of `own`.
    own: Callable[..., Any]
    constants: tuple[float, ...]


class Terms:
    """Each term is elementwise torch code. Its constants are Python numbers, and not trained."""

    #: How fast the rows' terms can vary: k for a sigmoid or a softplus of k * margin. If both
    #: problems give it, a step works on a grid of scores, in O(rows + costs).
    steepness: float = math.inf
    _VALUES: ClassVar[tuple[str, ...]]
    #: All that is worked out by hand from `_VALUES`.
    _BY_HAND: ClassVar[tuple[str, ...]]

    def __init_subclass__(cls, **options: Any) -> None:
        """A class that changes a term must not inherit what was worked out for the old one."""
        super().__init_subclass__(**options)

        def depth(name: str) -> int:
            return next(k for k, kind in enumerate(cls.__mro__) if name in vars(kind))

        newest = min(map(depth, cls._VALUES))
        base = cls.__mro__[depth("_VALUES")]
        for name in cls._BY_HAND:
            if depth(name) > newest:
                setattr(cls, name, getattr(base, name))

    def __repr__(self) -> str:
        shown = ", ".join(f"{name}={value!r}" for name, value in constants_of(self).items())
        return f"{type(self).__name__}({shown})"

    def on_arrays(self, term: str, *arrays: Any) -> Any:
        """One of its terms, from NumPy to NumPy in float64. The oracle calls only this.

        Args:
            term: The method's name.
            arrays: Its arguments, which are broadcast against each other.
        """
        return autograd.on_arrays(getattr(self, term), *arrays)


def is_ours(problem: Terms) -> bool:
    return type(problem).__module__.startswith("wauc_fast.")


def constants_of(problem: Terms) -> dict[str, Any]:
    """Its own numbers and texts, but for the mode of one that is also a torch module."""
    return {
        name: value
        for name, value in vars(problem).items()
        if isinstance(value, Real | str) and not name.startswith("_") and name != "training"
    }


def described(problem: Terms) -> dict[str, Any]:
    """What a saved state records. A user's constants may lie anywhere, but show in the values."""
    if is_ours(problem):
        return constants_of(problem)
    x = np.linspace(0.013, 0.97, 17)
    arguments = {"own": [x], "value": [x, x[::-1].copy()]}
    values = [problem.on_arrays(t, *arguments.get(t, [2 * x - 1, x])) for t in problem._VALUES]
    rounded = np.nan_to_num(np.round(values, 8)) + 0.0  # which also makes -0.0 into 0.0
    return constants_of(problem) | {"checksum_of_terms": zlib.crc32(rounded.tobytes())}


class InnerProblem(Terms):
    """What each cost's threshold t minimises. Subclass it, and write the terms' values in torch.

    With s+ and s- the scores of each class, which lie in [0, 1], the objective is

        mean positive(s+ - t, a) + mean negative(s- - t, b) + own(t),

    where a = c pi and b = (1 - c)(1 - pi) are the prices of a miss and of a false alarm. Autograd
    gives the derivatives. A term that is not needed may return 0.

    Attributes:
        lipschitz: Required. A bound on the objective's curvature in t, for any data. The inner
            step is one over it.
        domain: The least and the greatest threshold.
        damping: The default for the loss. With 0, the curvature must be positive.

    >>> class Midpoint(InnerProblem):  # between the classes' mean scores, nearer the dearer one
    ...     lipschitz = 2.0
    ...     def positive(self, margin, a):
    ...         return a * margin**2
    ...     def negative(self, margin, b):
    ...         return b * margin**2
    >>> WAUCLoss(0.9, prior=0.1, inner=Midpoint()).inner_step_size
    0.5
    """

    lipschitz: float
    domain: tuple[float, float] = (-math.inf, math.inf)
    damping: float = 0.0
    #: Whether the curvature is proved to be positive, so that no step need check it.
    convex: bool = False
    kink: Kink | None = None
    formulas: Formulas | None = None

    _VALUES = "positive", "negative", "own"
    _BY_HAND = (
        *("row_slope", "row_curvature", "own_slope", "own_curvature"),
        *("steepness", "convex", "kink", "formulas"),
    )

    def positive(self, margin: Tensor, a: Tensor) -> Tensor | float:
        """A positive row's term.

        Args:
            margin: Each row's score less the threshold.
            a: c pi, the price of a miss, in the shape of `margin`.
        """
        raise NotImplementedError(f"{type(self).__name__} must define positive(self, margin, a).")

    def negative(self, margin: Tensor, b: Tensor) -> Tensor | float:
        """A negative row's term.

        Args:
            margin: Each row's score less the threshold.
            b: (1 - c)(1 - pi), the price of a false alarm, in the shape of `margin`.
        """
        raise NotImplementedError(f"{type(self).__name__} must define negative(self, margin, b).")

    def own(self, threshold: Tensor) -> Tensor | float:
        """The term in the threshold alone.

        Args:
            threshold: One for each label and cost.
        """
        return 0

    def row_slope(self, margin: Tensor, price: Tensor, positive: Tensor) -> Tensor:
        """A row's term, differentiated by the threshold. To save time, override it by hand.

        Args:
            margin: Each row's score less the threshold.
            price: a for a positive row, and -b for a negative one. It broadcasts against `margin`.
            positive: 1 for a positive row, and 0 for a negative one. It broadcasts too.
        """
        return -autograd.by_class(self, margin, price, positive, order=1)

    def row_curvature(self, margin: Tensor, price: Tensor, positive: Tensor) -> Tensor:
        """A row's term, differentiated twice by the threshold.

        Args:
            margin: Each row's score less the threshold.
            price: a for a positive row, and -b for a negative one. It broadcasts against `margin`.
            positive: 1 for a positive row, and 0 for a negative one. It broadcasts too.
        """
        return autograd.by_class(self, margin, price, positive, order=2)

    def own_slope(self, threshold: Tensor) -> Tensor:
        """The first derivative of `own`.

        Args:
            threshold: One for each label and cost.
        """
        return autograd.derivative(self.own, threshold, order=1)

    def own_curvature(self, threshold: Tensor) -> Tensor:
        """The second derivative of `own`.

        Args:
            threshold: One for each label and cost.
        """
        return autograd.derivative(self.own, threshold, order=2)

    def require_constants(self, dearest_miss: float = 0.0) -> None:
        """Raises unless the constants are sound.

        Args:
            dearest_miss: The largest a that the problem will meet.
        """
        name = type(self).__name__
        if not hasattr(self, "lipschitz"):
            raise TypeError(
                f"{name} has no lipschitz. Set it to a bound on the objective's curvature in the "
                "threshold: the inner step is one over it."
            )
        as_positive_number(self.lipschitz, f"{name}.lipschitz")
        if not (len(self.domain) == 2 and self.domain[0] < self.domain[1]):
            raise ValueError(f"{name}.domain must be (low, high), but is {self.domain}.")


class OuterProblem(Terms):
    """What the model is trained for. Subclass it, and write the terms' values in torch.

    With t the threshold that solves the inner problem, each cost's loss is

        value(mean positive(s+ - t, a), mean negative(s- - t, b)),

    in the terms of `InnerProblem`. `ThresholdLoss` is its mean over the costs.

    >>> class Misses(OuterProblem):  # one minus a smoothed recall
    ...     def positive(self, margin, a):
    ...         return torch.sigmoid(10 * margin)
    ...     def negative(self, margin, b):
    ...         return 0
    ...     def value(self, of_positives, of_negatives):
    ...         return 1 - of_positives
    >>> loss = ThresholdLoss(0.9, prior=0.1, inner=Softplus(), outer=Misses())
    """

    #: For the Triton kernels, which hold Eq. (9) alone.
    in_kernels: bool = False

    _VALUES = "positive", "negative", "value"
    _BY_HAND = "row_terms", "value_and_slopes", "steepness", "in_kernels"

    def positive(self, margin: Tensor, a: Tensor) -> Tensor | float:
        """A positive row's term.

        Args:
            margin: Each row's score less the threshold.
            a: c pi, the price of a miss, in the shape of `margin`.
        """
        raise NotImplementedError(f"{type(self).__name__} must define positive(self, margin, a).")

    def negative(self, margin: Tensor, b: Tensor) -> Tensor | float:
        """A negative row's term.

        Args:
            margin: Each row's score less the threshold.
            b: (1 - c)(1 - pi), the price of a false alarm, in the shape of `margin`.
        """
        raise NotImplementedError(f"{type(self).__name__} must define negative(self, margin, b).")

    def value(self, of_positives: Tensor, of_negatives: Tensor) -> Tensor | float:
        """Each cost's loss, from the two terms' means.

        Args:
            of_positives: The mean of `positive`, for each label and cost.
            of_negatives: The mean of `negative`, in the same shape.
        """
        raise NotImplementedError(
            f"{type(self).__name__} must define value(self, of_positives, of_negatives)."
        )

    def row_terms(self, margin: Tensor, price: Tensor, positive: Tensor) -> tuple[Tensor, Tensor]:
        """A row's term, and its derivative by the score.

        Args:
            margin: Each row's score less the threshold.
            price: a for a positive row, and -b for a negative one. It broadcasts against `margin`.
            positive: 1 for a positive row, and 0 for a negative one. It broadcasts too.
        """
        return (
            autograd.by_class(self, margin, price, positive, order=0),
            autograd.by_class(self, margin, price, positive, order=1),
        )

    def value_and_slopes(self, means: Tensor) -> tuple[Tensor, Tensor]:
        """`value`, and its derivative by each mean.

        Args:
            means: (labels, 2, costs): the two terms' means, with the negatives' first.
        """

        def value(both: Tensor) -> Tensor:
            return autograd.evaluated(self.value, both[:, 1:], both[:, :1])

        return value(means), autograd.gradient_of_sum(value, means)
