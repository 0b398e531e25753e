"""Which cases a check asks. Python, the command and the strategies narrow them in one way."""

from collections.abc import Iterable

from wauc_ref.conformance.case import DTYPES, INNER, Case
from wauc_ref.conformance.catalogue import catalogue
from wauc_ref.conformance.conventions import covered, declared
from wauc_ref.conformance.extensions import EXTENSIONS, extension
from wauc_ref.conformance.operations import EVERY_OPERATION, OPERATIONS, listed, takes
from wauc_ref.inputs import one_of

#: Always asked: rarer input, and the cases of the operations that the catalogue lacks.
USUAL = frozenset(
    {"corners", "net_benefit", "promises", "multiclass", "partial_auc_loss", "state", "runs"}
)
#: Each of these extensions is asked of a Python class whose signature names that argument.
ARGUMENTS = {
    "row_weights": "weight",
    "soft_targets": "soft_targets",
    "shift_logits": "shift_logits",
    "focused": "surrogate",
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
        self.dtype = one_of(dtype, "dtype", DTYPES)
        self.conventions = declared(conventions)
        self.inners = None if inners is None else listed(inners)
        self.without = listed(without)
        including = listed(including)
        for name in self.inners or []:
            one_of(name, "Each of inners", INNER)
        for name in including:
            one_of(name, "Each of including", [*EXTENSIONS, "all"])
        self.extensions = {*USUAL, *(EXTENSIONS if "all" in including else including)}
        if "convex" in (self.inners or []):
            self.extensions.add("convex")
        if self.without:
            known = set().union(*(case.features for case in _cases(dtype, EXTENSIONS)))
            for name in self.without:
                one_of(name, "Each of without", sorted(known))

    @property
    def left_out(self) -> list[str]:
        """For the report."""
        others = [kind for kind in INNER if self.inners is not None and kind not in self.inners]
        return [*self.without, *(f"inner {kind!r}" for kind in others)]

    def pool(self, implementation: object = None) -> list[Case]:
        """The catalogue, the extensions that are asked for, and those that are plainly offered."""
        cases = _cases(self.dtype, self.extensions)
        if hasattr(implementation, INNER["convex"]):
            cases += extension("convex", self.dtype)
        for name, argument in ARGUMENTS.items():
            added = extension(name, self.dtype)
            operations = {case.operation for case in added}
            taking = {each for each in operations if takes(implementation, each, argument)}
            cases += [case for case in added if case.operation in taking]
        return list({case.id: case for case in cases}.values())

    def narrowed(self, cases: list[Case]) -> list[Case]:
        kinds = {None, *(INNER if self.inners is None else self.inners)}
        kept = [c for c in self._named(cases) if c.inner_kind in kinds]
        return covered([c for c in kept if c.features.isdisjoint(self.without)], self.conventions)

    def drop_idle(self, cases: list[Case]) -> list[str]:
        """Drop each name of `without` that removes none of these cases, and word a warning."""
        used = set().union(*(case.features for case in self._named(cases)))
        hint = " To choose among the inner problems, use inners." if "inner" in used else ""
        idle = [name for name in self.without if name not in used]
        self.without = [name for name in self.without if name in used]
        return [f"without={name!r} removes no case here.{hint}" for name in idle]

    def _named(self, cases: list[Case]) -> list[Case]:
        return [c for c in cases if self.operations is None or c.operation in self.operations]
