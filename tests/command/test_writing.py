import csv
import datetime
import json
import os
from pathlib import Path

import numpy as np
import pytest

from emknn.command.console import Refusal
from emknn.command.tables.read import read_table
from emknn.command.tables.table import Source, table_of
from emknn.command.tables.write import check_outputs, write_tables

FORMULAS = ["=1+1", "+A1", "-2+3", "@SUM(A1)", "\t=A1", " =A1", '=HYPERLINK("x")']
HARMLESS = ["-4.25", "+1", "-", "007", "中文", 'a,"b"\nc', "<r>x</r>", "{=A1}", "a\x1bb"]


@pytest.mark.parametrize("name", ["t.csv", "t.tsv.gz", "t.jsonl", "t.xlsx", "t.parquet"])
def test_text_comes_back_and_the_bytes_repeat(name, write):
    path, table = write(name, ""), table_of({"text": HARMLESS, "n": np.arange(9) + 0.5})
    write_tables(path, [table, table])
    first = path.read_bytes()
    write_tables(path, [table, table])
    assert path.read_bytes() == first
    back = read_table(Source(path))
    assert (back.texts(0), back.texts(1)) == (2 * HARMLESS, 2 * table.texts(1))


def test_csv_guards_formulas_and_marks_its_encoding(write):
    write_tables(path := write("t.csv", ""), [table_of({"=head": FORMULAS})])
    assert path.read_bytes().startswith(b"\xef\xbb\xbf")
    with path.open(encoding="utf-8-sig", newline="") as stream:
        assert list(csv.reader(stream)) == [["'" + text] for text in ["=head", *FORMULAS]]


def test_xlsx_keeps_types_and_has_no_formulas(write):
    cells = [*FORMULAS, 3, 2.5, True, datetime.datetime(2020, 1, 2, 3, 4), 10**17 + 1]
    write_tables(path := write("t.xlsx", ""), [table_of({"a": cells})])
    column = pytest.importorskip("openpyxl").load_workbook(path).active["A"][1:]
    assert [cell.value for cell in column] == [*cells[:-1], "100000000000000001"]
    assert "f" not in {cell.data_type for cell in column}


def test_parquet_keeps_its_column_types(write):
    arrow, parquet = pytest.importorskip("pyarrow"), pytest.importorskip("pyarrow.parquet")
    columns = {"n": arrow.array([1, None], "int8"), "t": arrow.array([1, 2], "timestamp[ns]")}
    parquet.write_table(arrow.table(columns), source := write("in.parquet", ""))
    write_tables(path := write("out.parquet", ""), [read_table(Source(source))])
    assert parquet.read_table(path).equals(parquet.read_table(source))


def test_json_lines_are_strict_json(write):
    write_tables(path := write("t.jsonl", ""), [table_of({"a": [np.nan, {"b": [1]}]})])
    assert list(map(json.loads, path.read_text().splitlines())) == [{"a": None}, {"a": {"b": [1]}}]


def test_a_failed_write_leaves_the_old_file_and_no_draft(write):
    path = write("t.xlsx", "old")
    with pytest.raises(Refusal, match="32,767"):
        write_tables(path, [table_of({"text": ["fine", "x" * 40_000]})])
    assert (path.read_text(), os.listdir()) == ("old", ["t.xlsx"])


def test_a_private_file_stays_private(write):
    (path := write("t.csv", "old")).chmod(0o600)
    write_tables(path, [table_of({"a": ["b"]})])
    assert path.stat().st_mode & 0o777 == 0o600


def test_no_name_for_the_input_is_accepted_as_an_output(write):
    source = write("data/in.csv", "text\n")
    Path("soft.csv").symlink_to(source)
    Path("hard.csv").hardlink_to(source)
    for name in "data/../data/in.csv", "soft.csv", "hard.csv":
        with pytest.raises(Refusal, match="never overwritten"):
            check_outputs([source], [Path(name)])
    with pytest.raises(Refusal, match="input folder"):
        check_outputs([source.parent], [Path("data/out.csv")])
    with pytest.raises(Refusal, match="two outputs"):
        check_outputs([source], [Path("a.csv"), Path("a.csv").absolute()])
