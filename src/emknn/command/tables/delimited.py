"""CSV and TSV: find how the fields are separated and quoted, then stream the rows."""

import csv
import re
from collections.abc import Iterable, Iterator
from contextlib import suppress
from itertools import chain, islice
from typing import Any

from emknn.command.console import Refusal
from emknn.command.tables.grid import HEADER_WINDOW, find_header, known_names, tables_of
from emknn.command.tables.table import Source, Table, format_of

MAX_LINE = 64_000_000  # characters in a line or a cell
_SAMPLE_CHARACTERS = 1_000_000
_FENCE = re.compile(r"```\w*\s*")


def read_delimited(lines: Iterator[str], source: Source) -> Iterator[Table]:
    """The tables in the lines of a CSV or TSV file."""
    csv.field_size_limit(MAX_LINE)
    sample, characters = [], 0
    for line in lines:
        sample.append(line)
        if (characters := characters + len(line)) > _SAMPLE_CHARACTERS:
            break
    separators = "\t,;|" if format_of(source.path)[0] == ".tsv" else ",;\t|"
    if sample and len(hint := sample[0].strip("\r\n")) == 5 and hint.lower().startswith("sep="):
        separators = sample.pop(0)[4]  # Excel's way to name the separator
    if fenced := bool(sample and _FENCE.fullmatch(sample[0])):  # pasted from Markdown
        sample[0] = "\n"
    dialect = max((_try(sample, s, source) for s in separators), key=lambda trial: trial[0])[1]
    if dialect["delimiter"] == "\t" and _has_stray_quotes(sample, dialect):
        dialect["quoting"] = csv.QUOTE_NONE  # many programs write TSV without any quoting
    rows = _rows(chain(sample, lines), dialect)
    if fenced:
        rows = ([] if row == ["```"] else row for row in rows)
    return tables_of(rows, source)


def _rows(
    lines: Iterable[str], dialect: dict[str, Any], strict: bool = True
) -> Iterator[list[str]]:
    # Without strict, one unclosed quote would swallow the rows below it.
    reader = csv.reader(lines, strict=strict, **dialect)
    line = 1
    try:
        for row in reader:
            yield row
            line = reader.line_num + 1
    except csv.Error as error:
        raise Refusal(
            f"the row that starts on line {line} is not valid CSV ({error}). A field that opens "
            'with a quote must close with one, and a quote inside it is written twice ("")'
        ) from None


def _try(sample: list[str], separator: str, source: Source) -> tuple[Any, dict[str, Any]]:
    """How well a separator explains the first rows (larger is better), and the dialect."""
    dialect: dict[str, Any] = {"delimiter": separator}
    rows: list[list[str]] = []
    with suppress(Refusal):
        rows.extend(islice(_rows(sample, dialect, strict=False), HEADER_WINDOW))
    header = find_header(rows, source)
    if header is None:
        return (0, 0.0, False), dialect
    names = rows[header]
    dialect["skipinitialspace"] = len(names) > 1 and all(n[:1] in ("", " ") for n in names[1:])
    widths = [len(cells) for cells in rows[header:] if cells]
    regular = widths.count(len(names)) / len(widths) if len(names) > 1 else 0.0
    # Rows such as 1,5;2,5 split evenly on commas too, but the reverse does not happen by chance.
    rare = separator in ";\t" and regular == 1
    return (known_names(names, source), regular, rare), dialect


def _has_stray_quotes(sample: list[str], dialect: dict[str, Any]) -> bool:
    """Whether quotes fail as CSV quoting in a file that has one whole row on every line."""
    if len({line.count("\t") for line in sample if "\t" in line}) > 1:
        return False
    cut_short = sum(map(len, sample)) > _SAMPLE_CHARACTERS
    reader = csv.reader(sample, strict=True, **dialect)
    try:
        rows = sum(len(cells) > 1 for cells in reader)
    except csv.Error:
        return not (cut_short and reader.line_num == len(sample))
    return rows < sum("\t" in line for line in sample)
