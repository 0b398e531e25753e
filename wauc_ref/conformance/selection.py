"""Which cases a check asks. Python, the command and the strategies narrow them in one way."""

from collections.abc import Iterable

from wauc_ref.conformance.case import DTYPES, INNER, Case
from wauc_ref.conformance.catalogue import catalogue
from wauc_ref.conformance.conventions import covered, declared
from wauc_ref.conformance.extensions import EXTENSIONS, extension
from wauc_ref.conformance.operations import EVERY_OPERATION, OPERATIONS, listed
from wauc_ref.inputs import one_of

#: To name an operation that only extensions have is to ask for one of them.
HOMES = {
    "net_benefit": "net_benefit",
    "guaranteed_threshold": "promises",
    "partial_auc_series": "partial_auc_loss",
    **dict.fromkeys(("wauc_series", "cost_space_series"), "state"),
    **dict.fromkeys(("wauc_run", "cost_space_run"), "runs"),
}


def _named_operations(names: Iterable[str]) -> list[str]:
    """The name of a class, such as "WAUCProblem", stands for all of its operations."""
    found = []
    for name in listed(names):
        of_class = [key for key, each in OPERATIONS.items() if each.method and each.entry == name]
        found += of_class or [one_of(name, "Each operation", EVERY_OPERATION)]
    return found


def _cases(dtype: str, extensions: Iterable[str]) -> list[Case]:
    added = (case for name in EXTENSIONS if name in extensions for case in extension(name, dtype))
    return list({case.id: case for case in (*catalogue(dtype), *added)}.values())


class Selection:
    """The arguments are those of `check`."""

    def __init__(
        self,
        operations: Iterable[str] | None = None,
        dtype: str = "float64",
        without: Iterable[str] = (),
        inners: Iterable[str] | None = None,
        including: Iterable[str] = (),
        conventions: Iterable[str] = (),
    ) -> None:
        self.operations = None if operations is None else _named_operations(operations)
        self.dtype, self.conventions = one_of(dtype, "dtype", DTYPES), declared(conventions)
        self.inners = None if inners is None else listed(inners)
        self.without, including = listed(without), listed(including)
        for name in self.inners or []:
            one_of(name, "Each of inners", INNER)
        for name in including:
            one_of(name, "Each of including", [*EXTENSIONS, "all"])
        self.extensions = set(EXTENSIONS if "all" in including else including)
        self.extensions |= {HOMES[name] for name in self.operations or [] if name in HOMES}
        self.extensions |= {"convex"} & set(self.inners or [])
        if self.without:
            known = set().union(*(case.features for case in _cases(dtype, EXTENSIONS)))
            for name in self.without:
                one_of(name, "Each of without", sorted(known))

    @property
    def left_out(self) -> list[str]:
        """For the report."""
        others = [kind for kind in INNER if self.inners is not None and kind not in self.inners]
        return [*self.without, *(f"inner {kind!r}" for kind in others)]

    def pool(self) -> list[Case]:
        """The catalogue, and the extensions that are asked for."""
        return _cases(self.dtype, self.extensions)

    def narrowed(self, cases: list[Case]) -> list[Case]:
        kinds = {None, *(INNER if self.inners is None else self.inners)}
        kept = [c for c in self._named(cases) if c.inner_kind in kinds]
        return covered([c for c in kept if c.features.isdisjoint(self.without)], self.conventions)

    def drop_idle(self, cases: list[Case]) -> list[str]:
        """Drop each name of `without` that removes none of these cases, and word a warning."""
        used = set().union(*(case.features for case in self._named(cases)))
        hint = " To choose among the inner problems, use inners." * ("inner" in used)
        idle = [name for name in self.without if name not in used]
        self.without = [name for name in self.without if name in used]
        return [f"without={name!r} removes no case here.{hint}" for name in idle]

    def _named(self, cases: list[Case]) -> list[Case]:
        return [c for c in cases if self.operations is None or c.operation in self.operations]
