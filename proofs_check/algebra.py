"""Eq. (12) as printed, in SymPy, and the tools that evaluate it without rounding error."""

from collections.abc import Callable
from typing import Any

import numpy as np
import sympy as sp
from mpmath import iv
from mpmath.ctx_iv import ivmpf
from sympy.core.function import AppliedUndef

from wauc_ref.inputs import Floats

kappa, M, A, rho = sp.symbols("kappa M A rho", positive=True)
x, tau, P, N, s_plus, s_minus, a, b = sp.symbols("x tau P N s_plus s_minus a b", real=True)


def sigmoid(z: Any) -> sp.Expr:
    return 1 / (1 + sp.exp(-z))


def psi(z: Any) -> sp.Expr:
    return sp.log(1 + sp.exp(kappa * z)) / kappa


def bend(z: Any) -> sp.Expr:
    """psi''."""
    return kappa * sp.exp(kappa * z) / (1 + sp.exp(kappa * z)) ** 2


def equation_12(psi: Callable[[Any], Any]) -> sp.Expr:
    """For one positive and one negative, with A = M'. More rows only average such terms."""

    def row(score: Any, indicator: Any) -> sp.Expr:
        return A * psi(score - tau) - rho * indicator * (score - tau) + M * psi(indicator - 1)

    return a * (1 - P) + b * N + row(s_plus, P) + row(s_minus, N) + M * psi(tau - 1)


EQUATION_12 = equation_12(psi)
HESSIAN = sp.hessian(EQUATION_12, (tau, P, N))
#: P and N's own curvatures are positive, so the Hessian is PSD exactly where this is not negative.
SCHUR = HESSIAN[0, 0] - HESSIAN[0, 1] ** 2 / HESSIAN[1, 1] - HESSIAN[0, 2] ** 2 / HESSIAN[2, 2]
#: Where every psi'' takes its least value on the unit box.
CORNER = {s_plus: 1, s_minus: 1, tau: 0, P: 0, N: 0}
#: Theorem 5.3 asks that M' / M be below this.
STATED_RATIO = sp.sqrt(6) * kappa * sp.exp(3 * kappa / 2) / (1 + sp.exp(kappa)) ** 3


def vanishes(expression: Any) -> bool:
    if expression.is_number and not expression.is_comparable:  # NaN
        return False
    # One point refutes an identity at once, where simplifying a false one can take minutes.
    names = sorted(expression.free_symbols, key=str)
    point = {name: sp.Rational(k + 3, k + 7) for k, name in enumerate(names)}
    if not expression.has(AppliedUndef) and abs(expression.xreplace(point).evalf(30)) > 1e-20:
        return False
    return bool(sp.simplify(sp.expand(expression)) == 0)


def enclosure(expression: Any, values: dict[Any, Any] | None = None) -> ivmpf:
    """An interval that holds the true value. Decimals among `values` are read as written.

    A comparison of intervals is true only if it is true of all their members.
    """
    exact = {
        name: sp.Rational(str(v)) if isinstance(v, float) else v
        for name, v in (values or {}).items()
    }
    return _enclose(sp.sympify(expression).subs(exact))


def _enclose(node: Any) -> ivmpf:
    if node.is_Rational:
        return iv.mpf(node.p) / node.q
    if node in (sp.pi, sp.E):
        return +(iv.pi if node == sp.pi else iv.e)
    parts = [_enclose(argument) for argument in node.args]
    if node.is_Pow:
        return parts[0] ** (int(node.exp) if node.exp.is_Integer else parts[1])
    if node.is_Add or node.is_Mul:
        return iv.fsum(parts) if node.is_Add else iv.fprod(parts)
    return {sp.exp: iv.exp, sp.log: iv.log}[node.func](*parts)


def differences(function: Callable[[Floats], float], point: Floats, step: float = 1e-5) -> Floats:
    moves = step * np.eye(len(point))
    return np.array([function(point + move) - function(point - move) for move in moves]) / 2 / step
