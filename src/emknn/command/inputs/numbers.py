"""Columns of numbers. A cell that could mean two things is an error, never a guess."""

import math
import re
import unicodedata
from typing import Any

import numpy as np
from numpy.typing import NDArray

from emknn.command.console import Refusal
from emknn.command.inputs.columns import filled_texts
from emknn.command.tables.table import Table, as_text, plain

# Loose on purpose: a column of "$1,200" or "(3)" must get an error, not be passed over as text.
NUMBER_LIKE = re.compile(r"[-+−($€£¥\s]*[.,]?\d[\d.,'\s]*(?:[eE][-+]?\d+)?[-%)€\s]*")
_DATE = re.compile(r"\d{1,2}\.\d{1,2}\.\d{2}(?:\d\d)?")
_NOT_A_MEASURE = re.compile(
    r"|#|no\.?|index|row|unnamed: \d+|(?:.*[ _])?(?:id|date)|编号|序号|日期"
    r"|(?:previous_)*(?:predicted_label|confidence|cluster|responsibility_\d+|isomap_\d+)"
)
_SURELY_DECIMAL_COMMA = re.compile(
    r"[-+−]?(?:\d*,(?:\d\d?|\d{4,})|(?:0|\d{4,}|\d+(?:[.\s]\d{3})+),\d+)(?:[eE].*)?"
)
_GROUPED = re.compile(r"[-+]?\d{1,3}(?:[, ']\d{3})+(?:\.\d+)?")
_AMBIGUOUS = re.compile(r"[-+]?\d{1,3},\d{3}")


def numeric_columns(table: Table, taken: list[int]) -> list[int]:
    """The columns of measurements: mostly numbers, and not identifiers, dates or our results."""
    sample = table.sample()
    return [
        column
        for column, name in enumerate(table.names)
        if column not in taken
        and not _NOT_A_MEASURE.fullmatch(plain(name))
        and is_numeric(sample, column)
    ]


def read_numbers(table: Table, columns: list[int], decimal_comma: bool) -> NDArray[Any]:
    """The (rows, columns) matrix of finite numbers: float32 if the input is, else float64."""
    if not decimal_comma and (matrix := _plain_numbers(table, columns)) is not None:
        return matrix
    odd = [column for column in columns if _plain_numbers(table, [column]) is None]
    cells = (cell.strip() for column in odd for cell in table.texts(column))
    decimal_comma = decimal_comma or any(map(_SURELY_DECIMAL_COMMA.fullmatch, cells))
    parsed = {c: _parse(table, c, decimal_comma) for c in (columns if decimal_comma else odd)}
    return np.stack([parsed[c] if c in parsed else _floats(table.columns[c]) for c in columns], 1)


def is_numeric(table: Table, column: int) -> bool:
    """Whether at least half of a column's filled cells look like numbers."""
    values = table.columns[column]
    if isinstance(values, np.ndarray):
        return values.dtype.kind in "biuf"
    texts = filled_texts(table, column)
    numbers = sum(bool(NUMBER_LIKE.fullmatch(t[:50])) and not _DATE.fullmatch(t) for t in texts)
    return numbers > 0 and 2 * numbers >= len(texts)


def _plain_numbers(table: Table, columns: list[int]) -> NDArray[Any] | None:
    """The matrix, if every cell is a finite number as Python writes them."""
    own = Table(
        [table.names[c] for c in columns], [table.columns[c] for c in columns], table.row_numbers
    )
    try:
        matrix = np.concatenate([np.stack(list(map(_floats, p.columns)), 1) for p in own.parts()])
    except (TypeError, ValueError, OverflowError):
        return None
    return matrix if matrix.ndim == 2 and np.isfinite(matrix).all() else None


def _floats(values: Any) -> NDArray[Any]:
    if isinstance(values, list):
        return np.fromiter(map(float, values), np.float64, len(values))
    array = np.asarray(values)
    return array if array.dtype == np.float32 else array.astype(np.float64)


def _parse(table: Table, column: int, decimal_comma: bool) -> NDArray[np.float64]:
    texts = [
        unicodedata.normalize("NFKC", t).replace("−", "-").strip() for t in table.texts(column)
    ]
    cells = table.cells(column)
    if decimal_comma:
        swap = str.maketrans(",.", ".,")
        texts = [
            t.translate(swap) if type(c) is str else t for t, c in zip(texts, cells, strict=True)
        ]
    # 1,234 alone could be either; beside 1,234.5 or 1,234,567 its comma separates thousands.
    grouped = any(_GROUPED.fullmatch(t) and not _AMBIGUOUS.fullmatch(t) for t in texts)
    numbers = np.empty(len(table))
    for row, text in enumerate(texts):
        if grouped and _GROUPED.fullmatch(text):
            text = re.sub("[, ']", "", text)
        try:
            number = float(text)
        except ValueError:
            number = math.nan
        if not math.isfinite(number):
            raise _not_a_number(table, row, column, as_text(cells[row]).strip(), decimal_comma)
        numbers[row] = number
    return numbers


def _not_a_number(table: Table, row: int, column: int, text: str, decimal_comma: bool) -> Refusal:
    problem = f"cannot read {text[:40]!r} as a number" if text else "the value is missing"
    advice = "Correct it, delete the row, or choose other columns with --columns"
    if NUMBER_LIKE.fullmatch(text[:50]):
        example = "-1234,5, as the file has decimal commas" if decimal_comma else "-1234.5"
        advice = f"Write it without thousands separators or symbols, like {example}"
        if "," in text and not decimal_comma:
            advice += ", or give --decimal-comma if the comma is the decimal mark"
    return Refusal(
        f"row {table.row_numbers[row]}, column {table.names[column]!r}: {problem}. {advice}"
    )
