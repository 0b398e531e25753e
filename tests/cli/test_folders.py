"""Every row and every column of a folder is read, or the folder is refused."""

import io
from pathlib import Path

import pandas as pd
import pytest


def predicted(wauc, model, *paths):
    outcome = wauc("predict", model, *paths)
    assert outcome.status == 0, outcome.err
    return pd.read_csv(io.StringIO(outcome.out)), outcome.err


def test_tables_are_read_whatever_their_names_and_notes_are_named(wauc, clean, model):
    Path("in").mkdir()
    Path("elsewhere").mkdir()
    Path("in/z").symlink_to("../elsewhere")
    for k, name in enumerate(["a.csv", "b.tab", "part-00000", "z/c.dat"]):
        clean[30 * k : 30 * (k + 1)].to_csv(f"in/{name}", index=False)
    for name in "README.txt", "_SUCCESS", ".part-00000.crc":
        Path("in", name).write_text("no table")
    found, said = predicted(wauc, model, "in")
    assert found.age.equals(clean.age)
    assert said.count("not read as tables: README.txt, _SUCCESS.") == 1


def test_a_table_that_cannot_be_read_stops_the_command(wauc, clean, model):
    Path("in").mkdir()
    for name in "a.csv", "b.csv.zip":
        clean.to_csv(f"in/{name}", index=False)
    outcome = wauc("predict", model, "in", "-o", "out.csv")
    assert outcome.status == 2 and "b.csv.zip" in outcome.err and not Path("out.csv").exists()


def test_partitions_are_columns(wauc, clean, model):
    table = clean.assign(region=clean.region.mask(clean.index < 3))
    table.to_csv("whole.csv", index=False)
    table.to_parquet("parts", partition_cols=["region", "bad"])
    whole, parts = (
        predicted(wauc, model, path)[0].sort_values(["age", "income"], ignore_index=True)
        for path in ("whole.csv", "parts")
    )
    pd.testing.assert_frame_equal(parts, whole, check_like=True)


@pytest.mark.parametrize("method", ["to_csv", "to_excel"])
def test_only_the_folders_below_the_given_one_name_columns(wauc, clean, model, method):
    Path("run=1/year=2024/age=old").mkdir(parents=True)
    path = Path("run=1/year=2024/age=old/f")
    with path.open("wb") as stream:
        getattr(clean, method)(stream, index=False)
    added = ["probability", "decision"]
    assert list(predicted(wauc, model, "run=1")[0]) == [*clean, "year", *added]
    assert list(predicted(wauc, model, path)[0]) == [*clean, *added]
