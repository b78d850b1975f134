"""From the rows of a CSV file or a sheet to tables: find the header, drop empty rows."""

from collections.abc import Iterator, Sequence
from itertools import chain, compress, islice
from typing import Any

from emknn.command.console import Refusal, count, note
from emknn.command.tables.table import LABEL_NAMES, TEXT_NAMES, Source, Table, as_text, plain

HEADER_WINDOW = 30
BATCH_BYTES = 8_000_000
_ROWS_AT_ONCE = 64
_CELL_BYTES = 64  # a Python object and the pointer to it


def filled(cells: list[Any]) -> list[str]:
    """The cells that hold something, as text."""
    return [text for cell in cells if (text := as_text(cell).strip())]


def known_names(cells: list[Any], source: Source) -> int:
    """How many kinds of column (text, label, named by the user) a row would name as the header."""
    names = {plain(text) for text in filled(cells) if len(text) < 200}
    kinds = TEXT_NAMES, LABEL_NAMES, set(map(plain, source.named_columns))
    return sum(not names.isdisjoint(kind) for kind in kinds)


def find_header(rows: list[list[Any]], source: Source) -> int | None:
    """The position of the header among a file's first rows, or None if they are all empty.

    A row takes over from the rows above it only on evidence that they are a title or notes: it is
    wider and they are set apart, or it has more of the names that we look for.
    """
    header, best_width, best_known, after_gap = None, 0, 0, False
    for position, cells in enumerate(rows):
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


def tables_of(rows: Iterator[list[Any]], source: Source) -> Iterator[Table]:
    """The rows below the header, as tables of bounded size."""
    window = list(islice(rows, HEADER_WINDOW))
    header = find_header(window, source)
    if header is None:
        return
    cells = window[header]
    names, first = [as_text(cell) for cell in cells], header + 1
    if _is_data(filled(cells)):
        note("The first row holds only numbers, so it is read as data, not as a header.")
        names, first = numbered_names(len(cells)), header
    if skipped := sum(bool(filled(cells)) for cells in window[:header]):
        note(f"The table starts in row {header + 1}; left out {count(skipped, 'row')} above it.")
    yield from batched(names, chain(window[first:], rows), first + 1)


def batched(names: list[str], rows: Iterator[list[Any]], number: int) -> Iterator[Table]:
    """Tables of bounded size, without the empty rows. `number` is that of the first row."""
    width, n_bytes = len(names), 0
    numbers: list[int] = []
    cells: list[Any] = []  # row after row
    while some := list(islice(rows, _ROWS_AT_ONCE)):
        own: Sequence[int] = range(number, number := number + len(some))
        if set(map(len, some)) != {width}:
            some = [_of_width(row, width, n) for n, row in zip(own, some, strict=True)]
        try:
            joined = list(map("".join, some))
        except TypeError:
            joined = ["".join(map(as_text, row)) for row in some]
        if "" in joined or any(map(str.isspace, joined)):
            kept = list(map(str.strip, joined))
            some, own = list(compress(some, kept)), list(compress(own, kept))
        numbers += own
        cells += chain.from_iterable(some)
        n_bytes += sum(map(len, joined)) + _CELL_BYTES * width * len(some)
        if n_bytes >= BATCH_BYTES:
            yield Table(names, [cells[c::width] for c in range(width)], numbers, n_bytes)
            numbers, cells, n_bytes = [], [], 0
    yield Table(names, [cells[c::width] for c in range(width)], numbers, n_bytes)


def numbered_names(width: int) -> list[str]:
    """Names for the columns of a table without a header."""
    return [f"column_{number + 1}" for number in range(width)]


def _of_width(cells: list[Any], width: int, number: int) -> list[Any]:
    if filled(cells[width:]):  # a sign of broken quoting
        raise Refusal(
            f"row {number} has {len(cells)} fields, but the header has {width}. Put text "
            "that holds the separator in double quotes, and give every column a name"
        )
    return cells[:width] + [""] * (width - len(cells))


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
