"""Units below the header and totals below the data would pass for samples. They are refused, not
dropped, since only the user knows for sure."""

import math
import re
from typing import Any

import numpy as np
from numpy.typing import NDArray

from emknn.command.console import Refusal
from emknn.command.inputs.numbers import NUMBER_LIKE, is_numeric
from emknn.command.tables.table import Table, plain

_TOTAL = re.compile(r"(?:(?:grand )?totals?|sum|合计|总计):?")


def refuse_totals(table: Table, matrix: NDArray[Any]) -> None:
    """`matrix` (rows, columns) holds the table's numbers."""
    adds_up = np.isclose(matrix[:-1].sum(axis=0), matrix[-1], rtol=1e-4, atol=0) & (matrix[-1] != 0)
    if len(matrix) > 4 and (adds_up.all() or (_says_total(table) and adds_up.any())):
        raise Refusal(f"row {table.row_numbers[-1]} holds the totals of the rows above. Delete it")


def refuse_margins(table: Table) -> None:
    """For a table of texts, which may have numbers beside them."""
    if len(table) < 5:
        return
    if _says_total(table):
        numbers = [list(map(_number, table.texts(column))) for column in _filled(table, -1)]
        refuse_totals(table, np.array(numbers).T)
    below = table[1:200]
    if (first := _filled(table, 0)) and all(
        not NUMBER_LIKE.fullmatch(text[:50]) and is_numeric(below, column)
        for column, text in first.items()
    ):
        raise Refusal(f"row {table.row_numbers[0]} holds only units or notes, not data. Delete it")


def _filled(table: Table, row: int) -> dict[int, str]:
    """A row's cells that hold something, by column."""
    one = table[row : row + 1 or None]
    return {c: text for c in range(len(table.names)) if (text := one.texts(c)[0].strip())}


def _says_total(table: Table) -> bool:
    return any(_TOTAL.fullmatch(plain(text)) for text in _filled(table, -1).values())


def _number(text: str) -> float:
    try:
        number = float(text.replace(",", "" if "." in text else "."))
    except ValueError:
        return 0
    return number if math.isfinite(number) else 0
