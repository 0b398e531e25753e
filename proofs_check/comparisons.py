"""A computed value beside a claimed one. Either may be a number, an interval or a formula."""

from dataclasses import dataclass
from typing import Any

import sympy as sp
from mpmath import iv

from proofs_check.algebra import vanishes

#: A formula longer than this would not be read.
LONGEST_FORMULA = 160


def _figure(value: Any, digits: int = 4) -> str:
    """Few enough digits to be the same on every machine."""
    return f"{float(value.mid if isinstance(value, iv.mpf) else value):.{digits}g}"


def _apart(computed: Any, bound: Any, side: str) -> tuple[str, str]:
    """With more digits where four would show a value as its own bound."""
    digits = next((n for n in range(4, 9) if _figure(computed, n) != _figure(bound, n)), 4)
    return _figure(computed, digits), f"{side} {_figure(bound, digits)}"


def _exact(value: Any) -> sp.Expr:
    value = sp.sympify(value)
    return sp.Rational(value) if value.is_Float else value


@dataclass(frozen=True)
class Comparison:
    quantity: str
    computed: Any
    claimed: Any

    def holds(self) -> bool:
        """A NaN never holds, nor does an interval unless all its members do."""
        raise NotImplementedError

    def shown(self) -> tuple[str, str]:
        """The computed value and the claimed one."""
        raise NotImplementedError


class Equal(Comparison):
    """Exactly, as numbers or as formulas."""

    def holds(self) -> bool:
        return vanishes(_exact(self.computed) - _exact(self.claimed))

    def shown(self) -> tuple[str, str]:
        computed, claimed = (str(_exact(each)) for each in (self.computed, self.claimed))
        if max(len(computed), len(claimed)) <= LONGEST_FORMULA:
            return f"`{computed}`", f"`{claimed}`"
        difference = 0 if self.holds() else "more than 0"
        named = f"`{claimed}`" if len(claimed) <= LONGEST_FORMULA else "one too long to print"
        return f"a formula that differs from the claim by {difference}", named


@dataclass(frozen=True)
class Near(Comparison):
    #: Relative to the claimed value.
    within: float

    def holds(self) -> bool:
        return bool(abs(self.computed - self.claimed) <= self.within * abs(self.claimed))

    def shown(self) -> tuple[str, str]:
        return _figure(self.computed), f"{_figure(self.claimed)}, within a share of {self.within:g}"


class Below(Comparison):
    def holds(self) -> bool:
        return bool(self.computed < self.claimed)

    def shown(self) -> tuple[str, str]:
        return _apart(self.computed, self.claimed, "under")


class Above(Comparison):
    def holds(self) -> bool:
        return bool(self.computed > self.claimed)

    def shown(self) -> tuple[str, str]:
        return _apart(self.computed, self.claimed, "over")


def sign_of(quantity: str, formula: Any, claimed: int) -> Equal:
    """SymPy leaves a sign that it cannot prove unevaluated, and that equals no number."""
    return Equal(f"sign of {quantity}", sp.sign(formula), claimed)


def in_all(quantity: str, cases: list[Any]) -> Equal:
    return Equal(quantity, sum(map(bool, cases)), len(cases))
