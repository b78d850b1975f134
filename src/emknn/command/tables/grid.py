"""From the rows of a CSV file or a sheet to tables: find the header, drop empty rows."""

from collections.abc import Iterable, Iterator
from itertools import chain, islice
from typing import Any

from emknn.command.console import Refusal, count, note
from emknn.command.tables.table import LABEL_NAMES, TEXT_NAMES, Source, Table, as_text, plain

Row = tuple[int, list[Any]]  # row number, cells
HEADER_WINDOW = 30
BATCH_BYTES = 8_000_000
_CELL_BYTES = 64  # a Python object and the pointer to it


def filled(cells: list[Any]) -> list[str]:
    """The cells that hold something, as text."""
    return [text for cell in cells if (text := as_text(cell).strip())]


def known_names(cells: list[Any], source: Source) -> int:
    """How many kinds of column (text, label, named by the user) a row would name as the header."""
    names = {plain(text) for text in filled(cells) if len(text) < 200}
    kinds = TEXT_NAMES, LABEL_NAMES, set(map(plain, source.named_columns))
    return sum(not names.isdisjoint(kind) for kind in kinds)


def find_header(rows: list[Row], source: Source) -> int | None:
    """The position of the header among a file's first rows, or None if they are all empty.

    A row takes over from the rows above it only on evidence that they are a title or notes: it is
    wider and they are set apart, or it has more of the names that we look for.
    """
    header, best_width, best_known, after_gap = None, 0, 0, False
    for position, (_, cells) in enumerate(rows):
        texts = filled(cells)
        width, known = len(texts), known_names(cells, source)
        if not width:
            after_gap = True
            continue
        numbers = sum(map(_is_number, texts))
        if numbers == width and header is not None and 2 * best_width > width:
            break  # the data has begun
        if header is None or (known > best_known and (known > 1 or after_gap)):
            takes_over = True
        elif numbers or width <= best_width or known < best_known:
            takes_over = False
        else:
            takes_over = known > best_known or (
                (after_gap or 2 * best_width <= width + (best_width > 1))
                and (not known or best_width == 1)
            )
        if takes_over:
            header, best_width, best_known = position, width, known
        after_gap = False
    return header


def tables_of(rows: Iterator[Row], source: Source, open_ended: bool) -> Iterator[Table]:
    """Cut rows into tables of bounded size.

    With `open_ended` rows (CSV), cells beyond the header's last are a sign of broken quoting.
    """
    window = list(islice(rows, HEADER_WINDOW))
    header = find_header(window, source)
    if header is None:
        return
    number, cells = window[header]
    names, first = [as_text(cell) for cell in cells], header + 1
    if _is_data(filled(cells)):
        note("The first row holds only numbers, so it is read as data, not as a header.")
        names, first = numbered_names(len(cells)), header
    if skipped := sum(bool(filled(cells)) for _, cells in window[:header]):
        note(f"The table starts in row {number}; left out {count(skipped, 'row')} above it.")
    body = chain(window[first:], rows)
    yield from batched(names, _of_width(body, len(names)) if open_ended else body)


def batched(names: list[str], rows: Iterable[Row]) -> Iterator[Table]:
    """Tables of bounded size from rows of equal width, without the empty rows."""
    numbers: list[int] = []
    batch: list[list[Any]] = []
    n_bytes = 0
    for number, cells in rows:
        try:
            joined = "".join(cells)
        except TypeError:
            joined = "".join(map(as_text, cells))
        if not joined or joined.isspace():
            continue
        numbers.append(number)
        batch.append(cells)
        n_bytes += len(joined) + _CELL_BYTES * len(cells)
        if n_bytes >= BATCH_BYTES:
            yield Table(names, list(map(list, zip(*batch, strict=True))), numbers, n_bytes)
            numbers, batch, n_bytes = [], [], 0
    if batch:
        yield Table(names, list(map(list, zip(*batch, strict=True))), numbers, n_bytes)


def numbered_names(width: int) -> list[str]:
    """Names for the columns of a table without a header."""
    return [f"column_{number + 1}" for number in range(width)]


def _of_width(rows: Iterable[Row], width: int) -> Iterator[Row]:
    for number, cells in rows:
        if len(cells) != width:
            if filled(cells[width:]):
                raise Refusal(
                    f"row {number} has {len(cells)} fields, but the header has {width}. Put text "
                    "that holds the separator in double quotes, and give every column a name"
                )
            cells = cells[:width] + [""] * (width - len(cells))
        yield number, cells


def _is_data(texts: list[str]) -> bool:
    """Whether a first row is numbers, other than the 0, 1, 2 or the years that head columns."""
    if not all(map(_is_number, texts)):
        return False
    start = int(texts[0]) if texts[0].isdecimal() else -1
    counting = texts == [str(start + step) for step in range(len(texts))]
    return not (counting and len(texts) > 1 and (start == 0 or 1900 <= start <= 2100))


def _is_number(text: str) -> bool:
    try:
        float(text.replace(",", "."))
    except ValueError:
        return False
    return True
