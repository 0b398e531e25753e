"""The files that a command's FILE arguments stand for."""

from pathlib import Path

from wauc_fast.cli.messages import BadInput

ENDINGS = ".csv", ".tsv", ".txt", ".parquet", ".pq", ".xlsx", ".xls"


def files_in(names: list[str]) -> list[str]:
    """A folder stands for its tables, at any depth, in the order of their names."""
    found = [each for name in names for each in (_tables(name) if Path(name).is_dir() else [name])]
    seen: set[Path] = set()
    for name in found:
        if (place := Path(name).resolve()) in seen:
            raise BadInput(f"{name} is given twice, so its rows would count twice.")
        seen.add(place)
    return found


def _tables(folder: str) -> list[str]:
    # Spark, Dask and Excel keep their own notes under such names.
    paths = (
        path
        for path in sorted(Path(folder).rglob("*"))
        if not any(part.startswith((".", "_", "~$")) for part in path.relative_to(folder).parts)
    )
    files = [path for path in paths if path.is_file()]
    tables = [str(p) for p in files if p.name.lower().removesuffix(".gz").endswith(ENDINGS)]
    if not tables:
        raise BadInput(f"The folder {folder} has no file that ends in {', '.join(ENDINGS)}.")
    return tables
