"""Write a stream of tables in the format that the output's name asks for."""

import datetime
import gzip
import json
import math
import os
import re
import sys
import tempfile
from collections.abc import Iterable, Iterator
from contextlib import ExitStack
from functools import partial
from itertools import chain
from pathlib import Path
from typing import Any, BinaryIO

from emknn.backend.files import write_whole
from emknn.command.console import Refusal, from_extra
from emknn.command.tables.table import Table, as_text, format_of

# What a spreadsheet would run: a leading = + - or @, unless the cell is only a number or signs.
FORMULA = re.compile(r"\s*(?![-+]+\Z|[-+][\d.,]+(?:[eE][-+]?\d+)?%?\s*\Z)[-+=@]")
_MAYBE_FORMULA = re.compile(r"\0(?:[\s+=@]|-(?![0-9.]++\0))")  # in a column joined by NULs
SHEET_ROWS, SHEET_COLUMNS, CELL_CHARACTERS = 1_048_576, 16_384, 32_767
_LIBRARIES = {".xlsx": "xlsxwriter", ".parquet": "pyarrow.parquet"}


def check_outputs(inputs: Iterable[Path | None], outputs: Iterable[Path | None]) -> None:
    """Refuse, before any work, outputs that would replace an input or cannot be written."""
    sources = [path.resolve() for path in inputs if path]
    seen = set()
    for path in filter(None, outputs):
        target = path.resolve()
        for source in sources:
            if target.exists() and target.samefile(source):
                raise Refusal(f"{path} is the input, which is never overwritten. Name another file")
            if target.is_relative_to(source):
                raise Refusal(f"{path} lies in the input folder. Name a file outside it")
        if path.exists() and not path.is_file():
            continue
        if target in seen:
            raise Refusal(f"{path} is named for two outputs")
        if not target.parent.is_dir():
            raise Refusal(f"cannot write {path}: the folder {path.parent} does not exist")
        if not os.access(target.parent, os.W_OK) or (
            path.exists() and not os.access(path, os.W_OK)
        ):
            raise Refusal(f"cannot write {path}: it or its folder is read-only")
        seen.add(target)


def check_format(path: Path | None) -> None:
    """Refuse, before any work, a table that we could not write."""
    if path is not None:
        extension, zipped = format_of(path)
        if extension not in _WRITERS or (zipped and extension in _LIBRARIES):
            raise Refusal(
                f"cannot write a table as {path.name}: end the name in .csv, .tsv or .jsonl "
                "(each also with .gz), .xlsx or .parquet"
            )
        if extension in _LIBRARIES:
            from_extra(_LIBRARIES[extension], f"Writing {extension}")


def beside(output: Path | None, tag: str, extension: str = "") -> Path | None:
    """The name for a further output, such as groups.centres.csv; None beside a stream."""
    if output is None or not format_of(output)[0]:
        return None
    own, zipped = format_of(output)
    ending = output.name[-len(own) - 3 * zipped :]
    return output.with_name(output.name.removesuffix(ending) + tag + (extension or ending))


def write_tables(path: Path | None, tables: Iterable[Table]) -> None:
    """Write tables with the same columns as one file; without a path, as CSV on standard output."""
    tables = iter(tables)
    first = next(tables)
    names, tables = first.names, chain([first], tables)
    if path is None:
        _write_delimited(sys.stdout.buffer, names, tables, mark=False)
        sys.stdout.buffer.flush()
        return
    extension, zipped = format_of(path)
    with ExitStack() as stack:
        stream: Any = stack.enter_context(write_whole(path))
        if zipped:  # no name and no time in the header: the same bytes on every run
            stream = stack.enter_context(gzip.GzipFile("", "wb", 3, stream, mtime=0))
        _WRITERS[extension](stream, names, tables)


def _write_delimited(
    stream: BinaryIO,
    names: list[str],
    tables: Iterator[Table],
    separator: str = ",",
    mark: bool = True,
) -> None:
    if mark:
        stream.write("\ufeff".encode())  # without it, Excel reads UTF-8 as the local code page
    stream.write((separator.join(_fields(names, separator)) + "\n").encode(errors="replace"))
    for table in chain.from_iterable(map(Table.parts, tables)):
        columns = [_fields(table.texts(column), separator) for column in range(len(names))]
        lines = map(separator.join, zip(*columns, strict=True))
        stream.write(("\n".join(lines) + "\n").encode(errors="replace"))


def _fields(texts: list[str], separator: str) -> list[str]:
    """Cells guarded and quoted. By the column, this is several times as fast as csv.writer."""
    joined = "\0".join(["", *texts, ""])
    if _MAYBE_FORMULA.search(joined):
        texts = ["'" + text if FORMULA.match(text) else text for text in texts]
    if any(character in joined for character in separator + '"\r\n'):
        texts = [
            '"' + t.replace('"', '""') + '"'
            if separator in t or '"' in t or "\n" in t or "\r" in t
            else t
            for t in texts
        ]
    return texts


def _write_json_lines(stream: BinaryIO, names: list[str], tables: Iterator[Table]) -> None:
    keys = _distinct(names)
    encode = json.JSONEncoder(ensure_ascii=False, default=as_text).encode
    for table in chain.from_iterable(map(Table.parts, tables)):
        columns = ([_finite(cell) for cell in table.cells(c)] for c in range(len(names)))
        records = (dict(zip(keys, row, strict=True)) for row in zip(*columns, strict=True))
        stream.write("".join(encode(r) + "\n" for r in records).encode(errors="backslashreplace"))


def _finite(cell: Any) -> Any:
    """JSON and sheets have no NaN or infinity."""
    return as_text(cell) or None if type(cell) is float and not math.isfinite(cell) else cell


def _distinct(names: list[str]) -> list[str]:
    """Names for formats that would lose one of two columns with the same name."""
    keys: dict[str, None] = {}
    for name in names:
        while name in keys:
            name += "_"
        keys[name] = None
    return list(keys)


def _write_workbook(stream: BinaryIO, names: list[str], tables: Iterator[Table]) -> None:
    xlsxwriter = from_extra("xlsxwriter", "Writing .xlsx")
    with tempfile.TemporaryDirectory() as scratch:
        options = {"constant_memory": True, "tmpdir": scratch, "remove_timezone": True}
        book = xlsxwriter.Workbook(stream, options | {"use_zip64": True})
        book.set_properties({"created": datetime.datetime(2000, 1, 1)})  # the same bytes
        sheet = book.add_worksheet()
        sheet.freeze_panes(1, 0)
        dates = {
            datetime.date: book.add_format({"num_format": "yyyy-mm-dd"}),
            datetime.time: book.add_format({"num_format": "hh:mm:ss"}),
            datetime.datetime: book.add_format({"num_format": "yyyy-mm-dd hh:mm:ss"}),
        }
        rows = (zip(*map(t.cells, range(len(names))), strict=True) for t in tables)
        for row, cells in enumerate(chain([names], chain.from_iterable(rows))):
            if row >= SHEET_ROWS or len(cells) > SHEET_COLUMNS:
                raise Refusal(
                    f"a sheet holds {SHEET_ROWS:,} rows of {SHEET_COLUMNS:,} columns at most. "
                    "Write .csv or .parquet instead"
                )
            for column, cell in enumerate(cells):
                _write_cell(sheet, row, column, _finite(cell), dates)
        book.close()  # not in a `with`: after Ctrl-C or an error, packing the sheet is wasted time


def _write_cell(sheet: Any, row: int, column: int, cell: Any, dates: dict[type, Any]) -> None:
    if isinstance(cell, bool):
        sheet.write_boolean(row, column, cell)
    elif isinstance(cell, float) or (isinstance(cell, int) and abs(cell) < 1e15):
        sheet.write_number(row, column, cell)  # longer integers would lose digits
    elif type(cell) in dates:
        sheet.write_datetime(row, column, cell, dates[type(cell)])
    elif text := as_text(cell).encode(errors="replace").decode():
        if len(text) > CELL_CHARACTERS:
            raise Refusal(
                f"row {row + 1} has a text of {len(text):,} characters, and a cell of a sheet "
                f"holds {CELL_CHARACTERS:,} at most. Write .csv or .parquet instead"
            )
        if text.startswith("<r>") and text.endswith("</r>"):  # XlsxWriter takes this for markup
            sheet.write_rich_string(row, column, text[0], text[1], text[2:])
        else:
            sheet.write_string(row, column, text)  # never a formula or a link


def _write_parquet(stream: BinaryIO, names: list[str], tables: Iterator[Table]) -> None:
    arrow = from_extra("pyarrow", "Writing Parquet")
    parquet = from_extra("pyarrow.parquet", "Writing Parquet")

    def typed(table: Table, column: int) -> Any:
        values = table.columns[column]
        if not isinstance(values, list):
            return values
        if "" in values and not all(isinstance(cell, str | None) for cell in values):
            values = [None if cell == "" else cell for cell in values]  # a sheet's empty cells
        try:
            array = arrow.array(values)
        except (arrow.ArrowException, OverflowError):  # a column of mixed types
            return arrow.array(table.texts(column))
        return array.cast(arrow.string()) if array.type == arrow.null() else array

    batches = (
        arrow.table([typed(t, c) for c in range(len(names))], _distinct(names)) for t in tables
    )
    first = next(batches)
    with parquet.ParquetWriter(stream, first.schema) as writer:
        for batch in chain([first], batches):
            try:
                writer.write_table(batch.cast(first.schema))
            except arrow.ArrowException as error:
                raise Refusal(
                    f"a column changes its type ({error}). Write .jsonl instead"
                ) from None


_WRITERS: dict[str, Any] = {
    "": partial(_write_delimited, mark=False),  # /dev/null, or a pipe
    ".csv": _write_delimited,
    ".tsv": partial(_write_delimited, separator="\t"),
    ".jsonl": _write_json_lines,
    ".ndjson": _write_json_lines,
    ".xlsx": _write_workbook,
    ".parquet": _write_parquet,
}
