"""Read a sheet of an .xlsx workbook."""

import re
import zipfile
from collections.abc import Iterator
from itertools import islice
from pathlib import Path
from typing import Any

from emknn.backend.memory import require_memory
from emknn.command.console import Refusal, from_extra, listing, note
from emknn.command.tables.grid import HEADER_WINDOW, known_names, tables_of
from emknn.command.tables.table import Source, Table, plain


def read_workbook(source: Source) -> Iterator[Table]:
    """The tables in the sheet that the user named, or in the likeliest one."""
    calamine = from_extra("python_calamine", "Reading a spreadsheet")
    _check_workbook_size(source.path)
    with source.path.open("rb") as stream:
        book = calamine.CalamineWorkbook.from_filelike(stream)
    if source.sheet is None:
        shown = calamine.SheetVisibleEnum.Visible
        names = [sheet.name for sheet in book.sheets_metadata if sheet.visible == shown]
    elif not (names := [n for n in book.sheet_names if plain(n) == plain(source.sheet)]):
        raise Refusal(f"no sheet is named {source.sheet!r}; there are {listing(book.sheet_names)}")
    loaded = (book.get_sheet_by_name(name, load_merged_cells=False) for name in names)
    sheets = [sheet for sheet in loaded if sheet.start is not None]

    def promise(sheet: Any) -> tuple[int, int]:
        """The first sheet with the columns that we look for wins, or else the largest."""
        known = max(
            known_names(cells, source) for cells in islice(sheet.iter_rows(), HEADER_WINDOW)
        )
        return known, 0 if known else sheet.height * sheet.width

    if sheets:
        sheet = max(sheets, key=promise)
        if len(sheets) > 1:
            note(f"Reading the sheet {sheet.name!r} of {listing(names)}; --sheet picks another.")
        rows = (list(map(_whole, cells)) for cells in sheet.iter_rows())
        yield from tables_of(rows, source)


def _check_workbook_size(path: Path) -> None:
    """A sheet is loaded as a full rectangle, which one stray cell far away can make enormous."""
    with zipfile.ZipFile(path) as archive:
        size = 2 * sum(entry.file_size for entry in archive.infolist())
        for name in archive.namelist():
            with archive.open(name) as entry:
                corner = re.search(rb'<dimension ref="\w+:([A-Z]+)(\d+)"', entry.read(4096))
            if corner:
                width = sum((c - 64) * 26**place for place, c in enumerate(corner[1][::-1]))
                size += 32 * width * int(corner[2])
    require_memory(size, f"reading {path}", "clear cells far outside the table, or save as CSV")


def _whole(cell: Any) -> Any:
    """A sheet holds every number as a float; the label 3 must not become 3.0."""
    return int(cell) if type(cell) is float and cell.is_integer() and abs(cell) < 1e15 else cell
