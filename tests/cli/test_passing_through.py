"""Every row that goes in comes out, with its values as they were, or there is an error at it."""

import csv
import gzip
import io
import re
import tempfile
import zipfile
from contextlib import ExitStack
from datetime import date
from decimal import Decimal
from itertools import product
from pathlib import Path

import openpyxl
import pandas as pd
import pyarrow as pa
import pyarrow.parquet
import pytest
import python_calamine
from hypothesis import given, settings
from hypothesis import strategies as st

from wauc_fast.cli.messages import BadInput
from wauc_fast.cli.model_inputs import passed_through
from wauc_fast.cli.tables import chunks, delimited, limits, sheet_writing, writing
from wauc_fast.cli.tables.column_types import Typed
from wauc_fast.cli.tables.options import ReadOptions
from wauc_fast.cli.tables.table import Table
from wauc_fast.cli.tables.writing import write_table

STORED = Path(__file__).parents[1] / "stored"
FORMATS = "csv", "tsv", "parquet", "xlsx"
CODES = "250", "250.0", "250.10", "007", "1e5", "-0", "inf", "nan", "NA", "", "1234567890123456789"
WORDS = st.text('ab ,;\t"\r\n\x01\ufffe_é😀', max_size=6).map("w{}w".format)
COLUMNS = st.sampled_from(
    [
        WORDS | st.just("_x000D_"),
        st.sampled_from(CODES),
        st.integers(-(2**64), 2**64).map(str),
        st.floats(allow_nan=False, allow_infinity=False).map(repr),
    ]
).flatmap(lambda cells: st.lists(cells, min_size=4, max_size=4))


def rows_of(path, **options):
    with ExitStack() as stack:
        table = Table(str(path), ["id"], ReadOptions(**options), stack)
        return [
            [row, *cells]
            for batch in table
            for row, *cells in zip(batch.rows, *(c.to_pylist() for c in batch.columns), strict=True)
        ]


def copy(source, target):
    with ExitStack() as stack:
        table = Table(str(source), ["id"], ReadOptions(), stack)
        parts = (passed_through(table, batch, str(target)) for batch in table)
        write_table(str(target), table.names, parts)


def read_by_others(path):
    if path.suffix == ".parquet":
        return [list(row.values()) for row in pyarrow.parquet.read_table(path).to_pylist()]
    if path.suffix == ".xlsx":
        return python_calamine.load_workbook(path).get_sheet_by_index(0).to_python()[1:]
    with path.open(newline="", encoding="utf-8") as stream:
        return list(csv.reader(stream, delimiter="\t" if path.suffix == ".tsv" else ","))[1:]


def is_same(found, text):
    """A number is the same if printing it gives the text."""
    if isinstance(found, float):
        return text in (repr(found), repr(found).removesuffix(".0"))
    return text == ("" if found is None else str(found))


@pytest.mark.parametrize(("source", "target"), list(product(FORMATS, FORMATS)))
@settings(max_examples=8, deadline=None)
@given(columns=st.lists(COLUMNS, min_size=1, max_size=4))
def test_values_come_back_in_every_pair_of_formats(tmp_path_factory, source, target, columns):
    folder = tmp_path_factory.mktemp("pair")
    columns = [["11", "12", "13", "14"], *columns]
    names = ["id", *"wxyz"][: len(columns)]
    first = folder / f"in.{source}"
    write_table(str(first), names, [[Typed(pa.array(each)) for each in columns]])
    copy(first, last := folder / f"out.{target}")
    found = zip(*read_by_others(last), strict=True)
    for ours, theirs in zip(found, columns, strict=True):
        assert len(ours) == 4 and all(map(is_same, ours, theirs)), (ours, theirs)


@settings(max_examples=150, deadline=None)
@given(
    notes=st.lists(
        st.sampled_from(["ok", '"Big A', '"Jo', 'a "b" c', '"x, y"', '"x\ny"']), min_size=1
    ),
    block=st.sampled_from([9, 30, 2**21]),
)
def test_stray_quotes_lose_no_row(tmp_path_factory, notes, block):
    path = tmp_path_factory.getbasetemp() / "quotes.csv"
    path.write_text("note,id\n" + "".join(f"{note},{k}\n" for k, note in enumerate(notes)))
    stray = [k + 2 for k, note in enumerate(notes) if note in ('"Big A', '"Jo')]
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(delimited, "BLOCK_CHARACTERS", block)
        if stray:
            with pytest.raises(BadInput, match=f"row {stray[0]}: a quote is not closed"):
                rows_of(path, sep=",")
        else:
            assert [(row[0], row[2]) for row in rows_of(path, sep=",")] == [
                (k + 2, str(k)) for k in range(len(notes))
            ]


@pytest.mark.parametrize(
    ("content", "row"),
    [
        ('note,id\nok,1\n"Big A,2\nplain,3\n5 inch",4\n', 3),
        ('id,note\n1,"Big, tall\n2,x\n3,pipe 5"\n4,b\n', 2),
        ('id,note\n1,"Big\n\n3,pipe 5"\n4,b\n', 2),
        ('id,note\r1,"Big\r2,x\r3,pipe 5"\r4,b\r', 2),
        ('id,"note\n1,a\n3,pipe 5"\n4,b\n', 1),
        ('id,town,note,x\n1,"Bath, UK","Big,5\n2,York,pipe 5",\n4,York,b,6\n', 2),
    ],
)
def test_quotes_that_pair_up_over_whole_rows_are_refused(tmp_path, content, row):
    (path := tmp_path / "f").write_bytes(content.encode())
    with pytest.raises(BadInput, match=f"row {row}: a quoted cell holds lines that look like rows"):
        rows_of(path)


@pytest.mark.parametrize(
    "address", ["12 High St\nLondon, UK", "Flat 2, 12 High St\nSoho, London\nUK", "a, b, c\n\nd"]
)
def test_a_cell_of_several_lines_with_commas_is_one_cell(tmp_path, address):
    (path := tmp_path / "f").write_bytes(f'id,address\n1,"{address}"\n2,b\n'.encode())
    assert rows_of(path) == [[2, "1", address], [3, "2", "b"]]


@pytest.mark.parametrize(
    "content",
    [
        'id,note\n1,a\n2,"b, c",\n3,d,,\n',
        'id, note\n1,a\n2, "b, c"\n3,d',
        'id  note\n  1 a\n2   "b, c"\n3 d \n',
        'id,note\r1,a\r2,"b," c\r3,d\r\x1a',
    ],
)
def test_uneven_rows_keep_their_order(tmp_path, content):
    (path := tmp_path / "f").write_bytes(content.encode())
    assert rows_of(path) == [[2, "1", "a"], [3, "2", "b, c"], [4, "3", "d"]]


def test_numbers_stay_numbers_and_the_last_row_can_make_them_text(tmp_path, monkeypatch):
    monkeypatch.setattr(delimited, "BLOCK_CHARACTERS", 30)
    (tmp_path / "f").write_text("id,x,code\n" + "1,2,3\n" * 20 + "1234567890123456789,0.5,03\n4,,5")
    copy(tmp_path / "f", tmp_path / "o.parquet")
    found = pyarrow.parquet.read_table(tmp_path / "o.parquet")
    assert found.schema.types == [pa.int64(), pa.float64(), pa.string()]
    assert found.to_pylist()[-2] == {"id": 1234567890123456789, "x": 0.5, "code": "03"}


def test_what_a_sheet_cannot_hold_becomes_text(tmp_path):
    cells = [2**62, float("inf"), 0.1 + 0.2, Decimal("0.12345678901234567890"), date(1850, 1, 2)]
    pyarrow.parquet.write_table(pa.table([[c] for c in cells], list("abcde")), tmp_path / "f")
    copy(tmp_path / "f", tmp_path / "o.xlsx")
    assert read_by_others(tmp_path / "o.xlsx") == [[c if c == 0.1 + 0.2 else str(c) for c in cells]]


def test_a_models_numbers_are_numbers_however_they_were_printed(wauc, clean, model):
    clean.assign(version=1.1).to_csv("f", index=False, float_format="%.4f", na_rep="NA")
    assert wauc("predict", model, "f", "-o", "o.parquet").status == 0
    found = pyarrow.parquet.read_table("o.parquet").to_pandas()
    assert found.age.equals(clean.age) and found.income.equals(clean.income)
    assert set(found.version) == {"1.1000"}


@pytest.mark.parametrize("name", ["x.json", "x.xls", "x.json.gz"])
def test_an_unknown_ending_is_refused(wauc, clean, model, name):
    clean.to_csv("f", index=False)
    outcome = wauc("predict", model, "f", "-o", name)
    assert outcome.status == 2 and "names no format" in outcome.err and not Path(name).exists()


@pytest.mark.parametrize("method", ["to_csv", "to_parquet"])
def test_too_many_rows_for_a_sheet_are_refused_at_the_first(clean, tmp_path, monkeypatch, method):
    monkeypatch.setattr(limits, "SHEET_ROWS", len(clean))
    monkeypatch.setattr(delimited, "BLOCK_CHARACTERS", 300)
    getattr(clean, method)(tmp_path / "f")
    with ExitStack() as stack:
        table = Table(str(tmp_path / "f"), [], ReadOptions(), stack)
        with pytest.raises(BadInput, match="does not fit a sheet"):
            passed_through(table, table.first, "o.xlsx")


def test_a_parquet_file_is_refused_by_its_metadata(tmp_path, monkeypatch):
    monkeypatch.setattr(limits, "HELD_ROWS", 2 * chunks.CHUNK_CELLS)
    pyarrow.parquet.write_table(pa.table({"y": pa.repeat(0, limits.HELD_ROWS + 1)}), tmp_path / "f")
    with ExitStack() as stack, pytest.raises(BadInput, match="the limit of"):
        next(Table(str(tmp_path / "f"), [], ReadOptions(), stack).held(1))


def test_progress_shows_only_on_a_terminal(tmp_path, monkeypatch, capsys):
    monkeypatch.setattr(chunks, "PATIENCE", 0)
    (tmp_path / "f").write_text("id,x\n1,2\n")
    copy(tmp_path / "f", tmp_path / "o.xlsx")
    assert not capsys.readouterr().err
    monkeypatch.setattr("sys.stderr.isatty", lambda: True)
    copy(tmp_path / "f", tmp_path / "o.xlsx")
    assert re.search("Reading.*Writing", capsys.readouterr().err, re.S)


def workbook(rows, change=lambda xml: xml):
    book = openpyxl.Workbook()
    plain = io.BytesIO()
    for row in rows:
        book.active.append(row)
    book.save(plain)
    with zipfile.ZipFile(plain) as old, zipfile.ZipFile("f", "w") as new:
        for name in old.namelist():
            new.writestr(name, change(old.read(name)))


def evaluate(wauc, path, label="y"):
    flags = "--score s --costs 0.9 --no-intervals --json"
    return wauc("evaluate", path, "--label", label, *flags.split())


SCORES = [["y", "s"], [0, 0.1], [0, 0.3], [1, 0.2], [1, 0.9]]


def test_old_and_strict_workbooks_open(wauc):
    def strict(xml):
        old = b"schemas.openxmlformats.org/%s/2006/"
        new = b"purl.oclc.org/ooxml/%s/"
        for part in b"spreadsheetml", b"officeDocument":
            xml = xml.replace(old % part, new % part)
        return xml

    workbook(SCORES, strict)
    for path in "f", STORED / "scores.xls":
        assert '"auc": 0.75' in evaluate(wauc, path).out


def test_a_formula_with_no_value_is_named_where_it_matters(wauc):
    workbook([*SCORES, [1, "=B2*2"]])
    assert "row 6, column 's': '=B2*2' is a formula with no saved value" in evaluate(wauc, "f").err
    workbook([[*SCORES[0], "twice"], *([*row, "=B2*2"] for row in SCORES[1:])])
    assert '"auc": 0.75' in evaluate(wauc, "f").out


def test_a_workbooks_errors_are_missing_and_its_escapes_decoded(wauc):
    workbook([["id", "x"], ["a_x000D_b", "#NAME?"], ["c", "#SPILL!"], ["d", 2]])
    assert rows_of("f")[0][1] == "a\rb"
    with ExitStack() as stack:
        table = Table("f", ["id"], ReadOptions(), stack)
        assert str(table.numbers(table.first, 1, needed=False).tolist()) == "[nan, nan, 2.0]"


def test_the_last_column_is_not_a_trailing_separator(wauc):
    Path("f").write_text("s,y,\n0.1,0,\n0.2,0,\n0.7,1,\n0.8,1,\n")
    assert '"auc": 1.0' in evaluate(wauc, "f", "last").out


@pytest.mark.skipif(not Path("/dev/full").exists(), reason="needs a device that is always full")
@pytest.mark.parametrize("ending", FORMATS)
def test_a_full_disk_is_named_in_every_format(tmp_path, ending):
    (path := tmp_path / f"o.{ending}").symlink_to("/dev/full")
    with pytest.raises(OSError, match=f"No space.*o.{ending}"):
        write_table(str(path), ["id"], [[pa.array(["a"])]])


def test_dots_stay_in_a_column_that_has_no_decimal_comma(tmp_path):
    (tmp_path / "f").write_text("id;ip;sku\n0,05;192.168.100.200;1.100\n0,06;172.217.168.110;2.200")
    copy(tmp_path / "f", tmp_path / "o.csv")
    assert read_by_others(tmp_path / "o.csv")[0] == ["0.05", "192.168.100.200", "1.100"]


def test_a_strict_workbook_keeps_its_error_cells(wauc):
    def strict(xml):
        usual = rb"schemas.openxmlformats.org/(spreadsheetml|officeDocument)/2006/"
        return re.sub(usual, rb"purl.oclc.org/ooxml/\1/", xml)

    workbook([["id", "x"], ["#NAME?", "#N/A"], [1, 2]], strict)
    assert rows_of("f") == [[2, "#NAME?", "#N/A"], [3, "1", "2"]]


def test_a_gzipped_workbook_whose_column_is_not_half_numbers(tmp_path):
    (tmp_path / "f").write_text("id,price,barcode\n" + "1,12.50,a\x1db\x1dc\n2,3.25,d\x1de\n")
    copy(tmp_path / "f", tmp_path / "o.xlsx.gz")
    (tmp_path / "o.xlsx").write_bytes(gzip.decompress((tmp_path / "o.xlsx.gz").read_bytes()))
    assert [row[1] for row in read_by_others(tmp_path / "o.xlsx")] == ["12.50", "3.25"]


def test_values_that_python_or_a_float_cannot_hold_become_text(tmp_path):
    write_table(
        str(path := tmp_path / "o.xlsx"), ["id"], [[Typed(pa.array([3_000_000], "date32"))]]
    )
    assert read_by_others(path)[0][0].startswith("10183-")
    parts = [[Typed(pa.array([value]))] for value in (2**60 + 1, 1.5)]
    write_table(str(path := tmp_path / "o.parquet"), ["id"], parts)
    assert read_by_others(path) == [[str(2**60 + 1)], ["1.5"]]


@pytest.mark.parametrize(("frequency", "first"), [("M", "2020-01"), ("Q", "2020Q1")])
def test_a_pandas_period_comes_out_as_it_went_in(tmp_path, frequency, first):
    periods = pd.PeriodIndex(["2020-01-01", None], freq=frequency)
    pd.DataFrame({"id": [1, 2], "when": periods}).to_parquet(tmp_path / "f")
    for ending in FORMATS:
        copy(tmp_path / "f", tmp_path / f"o.{ending}")
        if ending != "parquet":
            assert [row[1] for row in read_by_others(tmp_path / f"o.{ending}")] == [first, ""]
    assert pd.read_parquet(tmp_path / "o.parquet").when.equals(pd.Series(periods))
    with ExitStack() as stack:
        table = Table(str(tmp_path / "f"), [], ReadOptions(), stack)
        assert table.dates(table.first, 1)[0] == pd.Timestamp("2020-01-01", tz="UTC")


def test_hidden_rows_and_columns_are_read_and_named(wauc):
    book = openpyxl.Workbook()
    for row in SCORES:
        book.active.append(row)
    book.active.row_dimensions[3].hidden = True
    book.active.row_dimensions[90].hidden = True  # an empty one, which is no data
    book.active.column_dimensions["B"].hidden = True
    book.save("f")
    outcome = evaluate(wauc, "f")
    assert '"auc": 0.75' in outcome.out
    assert "1 hidden or filtered row(s) are read like the others: 3." in outcome.err
    assert "hidden columns are read like the others: 's'" in outcome.err


def test_a_workbooks_working_file_goes_with_its_partial_file(tmp_path, monkeypatch):
    def rows_then_a_fault(rows):
        yield from rows
        seen.extend(tmp_path.glob(".wauc-*.scratch/openpyxl*"))
        raise BadInput("a late fault")

    def write(stream, rows):
        sheet_writing.write_workbook(stream, rows_then_a_fault(rows))

    seen = []
    usual = tempfile.gettempdir()
    monkeypatch.setattr(writing, "write_workbook", write)
    with pytest.raises(BadInput, match="a late fault"):
        write_table(str(tmp_path / "o.xlsx"), ["id"], [[pa.array(["a"])]])
    assert seen and not list(tmp_path.iterdir()) and tempfile.gettempdir() == usual
