"""What the user says of a file's form, where it cannot be detected."""

from collections.abc import Sequence
from dataclasses import dataclass, fields
from typing import Self


@dataclass(frozen=True)
class ReadOptions:
    """Each is the flag of that name. None leaves it to be detected."""

    sep: str | None = None
    decimal: str | None = None
    encoding: str | None = None
    skip: int | None = None
    header: bool | None = None
    sheet: str | None = None
    date_format: str | None = None
    #: The FILE arguments. The subfolders of a folder among them may name columns.
    file: Sequence[str] = ()

    @classmethod
    def of(cls, flags: object) -> Self:
        return cls(**{each.name: getattr(flags, each.name) for each in fields(cls)})
