"""A file as people save it gives the result of the clean one, in every command."""

import gzip
import io
import json
import re
from contextlib import ExitStack
from functools import partial

import numpy as np
import pandas as pd
import pytest

from wauc_fast import Costs, auc, expected_cost
from wauc_fast.cli.tables import delimited
from wauc_fast.cli.tables.options import ReadOptions
from wauc_fast.cli.tables.table import Table

EVALUATE = (
    "--label",
    "bad",
    "--score",
    "risk score",
    "--costs",
    "ratio:5,20",
    "--json",
    "--no-intervals",
)
TRAIN = "--label", "bad", "--costs", "ratio:5,20", "--model", "linear", "--holdout", "0", "-o", "m"
read_excel = partial(pd.read_excel, engine="openpyxl")


def text(table, **options):
    return table.to_csv(**{"index": False, "lineterminator": "\n"} | options)


def packed(table, method, **options):
    getattr(table, method)(stream := io.BytesIO(), **options)
    return stream.getvalue()


def spelled(table, **formats):
    return table.assign(**{k: table[k].map(f, na_action="ignore") for k, f in formats.items()})


def with_notes(table):
    with pd.ExcelWriter(stream := io.BytesIO()) as book:
        pd.DataFrame({"notes": ["exported"]}).to_excel(book, sheet_name="About")
        table.to_excel(book, sheet_name="Data", startrow=3, startcol=1, index=False)
        book.sheets["Data"]["A1"] = "Loans, by region"
    return stream.getvalue()


SWAP = str.maketrans(",.", ".,")
WAYS = {
    "tabs": lambda t: text(t, sep="\t"),
    "pipes": lambda t: text(t, sep="|"),
    "decimal commas": lambda t: text(t, sep=";", decimal=","),
    "quoted decimal commas": lambda t: text(t, decimal=","),
    "thousands": lambda t: text(spelled(t, income="{:,.0f}".format, loss="${:,.2f}".format)),
    "thousands with points": lambda t: text(
        spelled(t, income=lambda x: f"{x:,.0f}".translate(SWAP)), sep=";", decimal=","
    ),
    "thousands with spaces": lambda t: text(
        spelled(t, income=lambda x: f"{x:,.0f} €".replace(",", "\xa0"))
    ),
    "percentages": lambda t: text(spelled(t, **{"risk score": "{:.2%}".format})),
    "sep line": lambda t: "sep=;\r\n" + text(t, sep=";", lineterminator="\r\n"),
    "old Mac": lambda t: text(t, lineterminator="\r"),
    "BOM": lambda t: text(t).encode("utf-8-sig"),
    "UTF-16": lambda t: text(t, sep="\t").encode("utf-16"),
    "UTF-16 with no BOM": lambda t: text(t).encode("utf-16-be"),
    "Windows": lambda t: text(t).encode("cp1252"),
    "titles": lambda t: "Loans; 2026\n,,,,,\nMade on,3 May\n\n" + text(t),
    "empty rows": lambda t: text(t).replace("\n", "\n\n,,,,,\n \n", 9) + "\n\n",
    "index": lambda t: text(t, index=True),
    "row names of R": lambda t: text(t, index=True, index_label=False),
    "trailing separators": lambda t: text(t, lineterminator=",\n"),
    "all quoted": lambda t: text(t, quoting=1),
    "padded": lambda t: text(t, quoting=2).replace(",", ", "),
    "names": lambda t: text(t.rename(columns=lambda n: f" {n.upper().replace(' ', '_')} ")),
    **{
        f"missing as {word}": lambda t, word=word: text(t, na_rep=word)
        for word in ("NA", "?", "#N/A", "null")
    },
    "yes and no": lambda t: text(
        t.assign(bad=np.where(t.bad, "Yes", np.resize(["no", "NO "], len(t))))
    ),
    "TRUE and FALSE": lambda t: text(t.assign(bad=np.where(t.bad, "TRUE", "FALSE"))),
    "1.0": lambda t: text(t.astype({"bad": float})),
    "'-1'": lambda t: text(t.assign(bad=np.where(t.bad, "'1'", "'-1'"))),
    "gzip": lambda t: gzip.compress(text(t).encode()),
    "Parquet": lambda t: packed(
        t.astype({"bad": bool, "region": "category"}), "to_parquet", index=True
    ),
    "xlsx": lambda t: packed(t, "to_excel"),
    "xlsx with notes": with_notes,
}


@pytest.fixture(params=WAYS)
def saved(request, clean, tmp_path):
    data = WAYS[request.param](clean)
    (tmp_path / "saved").write_bytes(data if isinstance(data, bytes) else data.encode())
    clean.to_csv(tmp_path / "clean.csv", index=False)
    return "saved"


def chances(wauc, model, path):
    outcome = wauc("predict", model, path)
    assert outcome.status == 0, outcome.err
    return pd.read_csv(io.StringIO(outcome.out)).probability.tolist()


def test_every_command_reads_it_as_the_clean_file(wauc, clean, saved, model):
    found = json.loads(wauc("evaluate", saved, *EVALUATE).out)
    assert found["auc"] == auc(clean.bad, clean["risk score"])
    assert found["expected_cost"] == expected_cost(
        clean.bad, clean["risk score"], Costs.from_ratio_range(5, 20)
    )
    expected = chances(wauc, model, "clean.csv")
    assert chances(wauc, model, saved) == expected
    assert wauc("train", saved, *TRAIN).status == 0
    assert chances(wauc, "m", "clean.csv") == expected


def test_with_no_header_columns_go_by_position(wauc, clean):
    clean.to_csv("bare.csv", index=False, header=False)
    outcome = wauc(
        "evaluate", "bare.csv", "--label", "-2", "--score", "4", "--costs", "0.9", "--json"
    )
    assert json.loads(outcome.out)["rows"] == len(clean) and "no header" in outcome.err


def test_blocks_may_end_anywhere(wauc, clean, monkeypatch):
    monkeypatch.setattr(delimited, "BLOCK_CHARACTERS", 333)
    notes = np.resize(['two\nlines, "quoted"', "plain", "\r\n\r\n."], len(clean))
    with open("notes.csv", "w", newline="") as stream:
        stream.write(
            text(clean.assign(note=notes), lineterminator="\r\n").replace("plain", '5" disk', 7)
        )
    assert json.loads(wauc("evaluate", "notes.csv", *EVALUATE).out)["auc"] == auc(
        clean.bad, clean["risk score"]
    )
    with open("notes.csv", "a") as stream:
        stream.write("1,2,north,high,1,3,x\n")
    assert "row 122, column 'risk score': 'high'" in wauc("evaluate", "notes.csv", *EVALUATE).err


def test_dates_are_the_same_however_they_are_stored(wauc, clean):
    table = clean.assign(day=pd.Timestamp("2026-01-01") + pd.to_timedelta(clean.age.round(), "D"))
    table.to_csv("iso.csv", index=False)
    table.to_parquet("t.parquet")
    table.to_excel("t.xlsx")
    assert re.search("day +date from 2026-01-21", wauc("train", "iso.csv", *TRAIN).err)
    expected = chances(wauc, "m", "iso.csv")
    assert expected == chances(wauc, "m", "t.parquet") == chances(wauc, "m", "t.xlsx")
    for form in (
        "%d.%m.%Y",
        "%m/%d/%Y %I:%M %p",
        "%Y/%m/%d %H:%M UTC",
        "%d %b %Y",
        "%d-%b-%y",
        "%d%b%Y",
    ):
        table.to_csv("local.csv", index=False, date_format=form)
        assert chances(wauc, "m", "local.csv") == expected
    for day in "03/02/2026", 46056:  # either month, and a spreadsheet's count of days
        table.assign(day=day).to_csv("f", index=False)
        assert re.search("row 2, column 'day'.*--date-format", wauc("predict", "m", "f").err)
    table.to_csv("f", index=False, date_format="%d/%m/%y")
    assert wauc("predict", "m", "f", "--date-format", "%d/%m/%y").status == 0
    table.assign(age=table.day).to_parquet("f")
    assert re.search("column 'age'.*not a number", wauc("predict", "m", "f").err)


@pytest.mark.parametrize(("mark", "expected"), [(",", 0.0), (".", 1.0)])
def test_an_ambiguous_number_waits_for_its_flag(wauc, tmp_path, mark, expected):
    (tmp_path / "f").write_text("bad;risk score\n1;1,234\n0;5\n")
    assert re.search(
        "row 2, column 'risk score': '1,234'.*--decimal", wauc("evaluate", "f", *EVALUATE).err
    )
    assert json.loads(wauc("evaluate", "f", *EVALUATE, "--decimal", mark).out)["auc"] == expected


def test_decimal_commas_mean_the_same_after_predict(wauc, clean, model, tmp_path):
    (tmp_path / "f").write_text(WAYS["thousands with points"](clean))
    for name, read in ("o.csv", pd.read_csv), ("o.xlsx", read_excel):
        assert wauc("predict", model, "f", "-o", name).status == 0
        pd.testing.assert_frame_equal(read(name)[list(clean)], clean)


def test_a_workbook_keeps_its_types(wauc, clean, model):
    extra = {"code": "1.10", "day": pd.Timestamp("2026-03-01 12:00"), "flag": True}
    clean.assign(**extra).to_excel("f.xlsx", index=False)
    assert wauc("predict", model, "f.xlsx", "--decimal", ",", "-o", "o.xlsx").status == 0
    assert read_excel("o.xlsx", dtype=object).loc[0, list(extra)].to_dict() == extra


@pytest.mark.parametrize(
    ("content", "scores"),
    [
        ("s\n1,5\n2,25\n", [1.5, 2.25]),
        (",a\n0.5,b\n0.7,b\n", [np.nan, 0.5, 0.7]),
        ("NA,a\n0.5,b\n", [np.nan, 0.5]),
        ("s,t\n $-   ,a\n$  (3),b\n4.5-,c\n", [0, -3, -4.5]),
        ('s,tags\n1.125,"1,2"\n', "--decimal"),
        ("s\tt\n45.000\ta\n", "--decimal"),
    ],
)
def test_the_first_column(tmp_path, content, scores):
    (tmp_path / "f").write_text(content)
    with ExitStack() as stack:
        table = Table(str(tmp_path / "f"), ["s"], ReadOptions(), stack)
    if isinstance(scores, str):
        with pytest.raises(ValueError, match=scores):
            table.numbers(table.first, 0)
    else:
        np.testing.assert_equal(table.numbers(table.first, 0, needed=False), scores)


def test_excels_first_accent_may_come_late(tmp_path, monkeypatch):
    monkeypatch.setattr(delimited, "BLOCK_CHARACTERS", 10_000)
    content = "s,town\r\n" + "0.5,York\r\n" * 20_000 + "0.7,Besançon €\r\n"
    (tmp_path / "f").write_bytes(content.encode("cp1252"))
    with ExitStack() as stack:
        *_, last = Table(str(tmp_path / "f"), ["s"], ReadOptions(), stack)
    assert last.columns[1][-1].as_py() == "Besançon €"


def test_a_price_is_not_looked_for_as_a_header(wauc, tmp_path):
    (tmp_path / "f").write_text("0.1,0\n0.5,1\n0.3,0\n0.9,1\n")
    flags = "--label last --score 1 --costs 0.9 --cost-fn 5 --cost-fp 0.3 --json"
    assert json.loads(wauc("evaluate", "f", *flags.split()).out)["rows"] == 4


def test_a_third_label_may_outnumber_the_positives(wauc, tmp_path):
    (tmp_path / "f").write_text(
        "bad,risk score\n" + "no,1\n" * 5 + "open,3\n" * 4 + ",\t7\nyes,2\n"
    )
    found = json.loads(wauc("evaluate", "f", *EVALUATE, "--skip-bad-labels").out)
    assert (found["rows"], found["positives"], found["auc"]) == (6, 1, 1)
