"""A conformance client in JAX for the paper's loss, inner step, hypergradient and SACCL step.

    wauc-ref check -- python examples/conformance/jax_client.py

It follows docs/protocol.md, and every derivative comes from automatic differentiation.
"""

import json
import sys
from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.nn import sigmoid, softplus
from jax.scipy.special import logit

jax.config.update("jax_enable_x64", True)

Json = dict[str, Any]
Vector = np.ndarray | Array

DOMAINS = {"softplus": (-np.inf, np.inf), "sigmoid": (0.0, 1.0), "penalized": (0.0, np.inf)}


class Batch(NamedTuple):
    """Logits, with each row's weight in mean+ and in mean-. Padding has weight zero in both."""

    logits: Vector
    positive: Vector
    negative: Vector


class Local(NamedTuple):
    """A function of one threshold t and the logits, and its derivatives, at one point."""

    value: Vector
    dt: Vector
    dtt: Vector
    dlogits: Vector
    dt_dlogits: Vector


def make_batch(logits: Any, target: Any) -> Batch:
    # JAX compiles once per shape, so sizes are rounded up to a multiple of 512.
    y = np.asarray(target, float)
    columns = (np.asarray(logits, float), y / y.sum(), (1 - y) / (1 - y).sum())
    return Batch(*(np.pad(column, (0, -len(y) % 512)) for column in columns))


def loss(t: Array, batch: Batch, k: Json, kernel: str) -> Array:
    """One cost's term of Eq. (9)."""
    u = sigmoid(batch.logits) - t
    x = u / k["bandwidth"]
    density = jax.scipy.stats.norm.pdf(x) if kernel == "gaussian" else sigmoid(x) * sigmoid(-x)
    tpr = batch.positive @ sigmoid(k["sigmoid_slope"] * u)
    return 1 - tpr * (batch.negative @ density) / k["bandwidth"]


def inner(t: Array, batch: Batch, k: Json, kind: str) -> Array:
    """One cost's inner objective g(t)."""
    u = sigmoid(batch.logits) - t
    a = k["c"] * k["prior"]
    b = (1 - k["c"]) * (1 - k["prior"])
    if kind == "sigmoid":
        x = k["slope"] * u
        return a * batch.positive @ sigmoid(-x) + b * batch.negative @ sigmoid(x)
    kappa = k["sharpness"]

    def psi(x: Array) -> Array:
        return softplus(kappa * x) / kappa

    if kind == "softplus":
        ridge = k["ridge"] * (t - 0.5) ** 2 / 2
        return a * batch.positive @ psi(-u) + b * batch.negative @ psi(u) + ridge
    gap = k["gap_weight"]
    bound = k["bound_weight"]
    rho = k["rho"]

    def row(z: Array) -> Array:
        # P or N stays in the graph, so second derivatives see it move. The inner `where` keeps
        # the unused branch finite, since a NaN there would reach the gradient.
        active = z > bound * sigmoid(-kappa)
        p = jnp.where(active, 1 + logit(jnp.where(active, z / bound, 0.5)) / kappa, 0)
        return gap * psi(u) - z * p + bound * psi(p - 1)

    rows = batch.positive @ row(a + rho * u) + batch.negative @ row(rho * u - b)
    return a + bound * psi(t - 1) + rows


@partial(jax.jit, static_argnames=("function", "variant"))
def expand(function: Callable[..., Array], variant: str, t: float, batch: Batch, k: Json) -> Local:
    """Differentiate one cost's term, so that the number of costs is no part of the shape."""

    def at(t: Array, logits: Array) -> Array:
        return function(t, batch._replace(logits=logits), k, variant)

    value, dlogits = jax.value_and_grad(at, 1)(t, batch.logits)
    dt, (dtt, dt_dlogits) = jax.value_and_grad(jax.grad(at), (0, 1))(t, batch.logits)
    return Local(value, dt, dtt, dlogits, dt_dlogits)


def stack(terms: list[Local]) -> Local:
    return Local(*(np.array(field) for field in zip(*terms, strict=True)))


class Problem:
    """One question's settings. Thresholds are vectors with one entry per cost."""

    def __init__(self, args: Json) -> None:
        self.args = args
        self.domain = DOMAINS[args["inner"]["kind"]] if "inner" in args else (-np.inf, np.inf)
        costs = args["costs"] if isinstance(args["costs"], dict) else {"values": args["costs"]}
        fn = np.array(costs.get("values", costs.get("ratios", costs.get("cost_fn"))), ndmin=1)
        self.c = fn.astype(float) if "values" in costs else fn / (fn + costs.get("cost_fp", 1))
        weights = np.array(costs.get("weights", np.ones_like(self.c)), float)
        self.probability = weights / weights.sum()

    def f(self, state: Vector, batch: Batch) -> Local:
        defaults = {"bandwidth": 0.2, "sigmoid_slope": 7}
        k = {name: float(self.args.get(name, value)) for name, value in defaults.items()}
        kernel = self.args.get("kernel", "gaussian")
        return stack([expand(loss, kernel, t, batch, k) for t in state])

    def g(self, state: Vector, batch: Batch) -> Local:
        settings = {**self.args["inner"], "prior": self.args["prior"]}
        k = {name: float(x) for name, x in settings.items() if not isinstance(x, str)}
        if settings["kind"] == "penalized":
            k["rho"] = 1.0 if settings.get("reading") == "literal" else k["gap_weight"]
        pairs = zip(state, self.c, strict=True)
        return stack([expand(inner, settings["kind"], t, batch, k | {"c": c}) for t, c in pairs])

    def inner_step(self, state: Vector, batch: Batch, step_size: float) -> Vector:
        return np.clip(state - step_size * self.g(state, batch).dt, *self.domain)

    def minimisers(self, batch: Batch) -> Vector:
        """Find each g's best point on a grid, then bisect g' beside it: g need not be convex."""
        grid = np.unique(np.clip(np.r_[-1e3, np.linspace(0, 1, 101), 1e3], *self.domain))
        best = np.argmin([self.g(np.full_like(self.c, t), batch).value for t in grid], axis=0)
        low = grid[np.maximum(best - 1, 0)]
        high = grid[np.minimum(best + 1, len(grid) - 1)]
        for _ in range(64):
            middle = (low + high) / 2
            falling = self.g(middle, batch).dt < 0
            low = np.where(falling, middle, low)
            high = np.where(falling, high, middle)
        # A minimiser on an edge must equal it exactly, to be left out of the implicit term.
        return np.where(low == grid[0], low, high)

    def hypergradient(self, state: Vector, batch: Batch, inverse: Vector | None = None) -> Vector:
        """The total gradient by the logits. `inverse` stands in for 1 / g''."""
        f = self.f(state, batch)
        g = self.g(state, batch)
        free = (self.domain[0] < state) & (state < self.domain[1])
        inverse = 1 / g.dtt[free] if inverse is None else inverse[free]
        implicit = -((self.probability * f.dt)[free] * inverse) @ g.dt_dlogits[free]
        return self.probability @ f.dlogits + implicit


def saccl_step(problem: Problem, args: Json, state: Vector) -> Json:
    parameters = np.array(args["parameters"], float)

    def design(data: Json) -> Vector:
        return np.column_stack([data["X"], np.ones(len(data["X"]))])

    def forward(data: Json) -> Batch:
        return make_batch(design(data) @ parameters, data["target"])

    for data in args["inner_batches"]:
        state = problem.inner_step(state, forward(data), args["inner_step_size"])
    outer = args["outer_batch"]
    inverse = None
    if neumann := args.get("neumann"):
        batches = neumann.get("batches") or [outer] * neumann["depth"]
        inverse = np.full_like(state, neumann["terms"] / neumann["lipschitz"])
        for data in batches[: neumann["depth"]]:
            inverse *= 1 - problem.g(state, forward(data)).dtt / neumann["lipschitz"]
    by_logits = problem.hypergradient(state, forward(outer), inverse)[: len(outer["target"])]
    gradient = by_logits @ design(outer) + args.get("weight_decay", 0) * parameters
    return {"parameters": parameters - args["step_size"] * gradient, "inner": state}


def answer(operation: str, args: Json) -> Json:
    if operation not in ("wauc_loss", "wauc_inner_step", "wauc_hypergradient", "saccl_step"):
        return {"unsupported": True}
    problem = Problem(args)
    state = np.array(args.get("state", []), float, ndmin=1)
    if operation == "saccl_step":
        return {"result": saccl_step(problem, args, state)}
    batch = make_batch(args["logits"], args["target"])
    rows = len(args["target"])
    if operation == "wauc_loss":
        f = problem.f(state, batch)
        p = problem.probability
        return {"result": {"value": p @ f.value, "gradient": p @ f.dlogits[:, :rows]}}
    if operation == "wauc_inner_step":
        return {"result": problem.inner_step(state, batch, args["step_size"])}
    state = state if "state" in args else problem.minimisers(batch)
    return {"result": {"total": problem.hypergradient(state, batch)[:rows]}}


if __name__ == "__main__":
    for question in map(json.loads, sys.stdin):
        reply = {"id": question["id"], **answer(question["operation"], question["arguments"])}
        print(json.dumps(reply, default=np.ndarray.tolist, allow_nan=False))
