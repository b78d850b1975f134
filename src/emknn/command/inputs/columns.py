"""Which columns hold the texts and the labels: named by the user, obvious, or asked for."""

import numpy as np

from emknn.command.console import Refusal, listing
from emknn.command.tables.table import LABEL_NAMES, TEXT_NAMES, Table, plain

_SIDE_TEXT_NAMES = ("title", "headline", "标题")  # often beside the real text


def ask_for(table: Table, problem: str, option: str) -> Refusal:
    """The error for a column that the user has to name."""
    return Refusal(f"{problem}. Name it with {option}. The columns are {listing(table.names)}")


def named_column(table: Table, name: str, option: str) -> int:
    """The column called `name`; letter case and spaces count only when they tell two apart."""
    found = [column for column, own in enumerate(table.names) if own == name]
    found = found or _called(table, {plain(name)})
    if len(found) > 1:
        raise Refusal(f"{len(found)} columns are called {name!r}. Rename all but one")
    if not found:
        raise ask_for(table, f"no column is called {name!r}", option)
    return found[0]


def filled_texts(table: Table, column: int) -> list[str]:
    """The cells of a column that are not blank."""
    return list(filter(None, map(str.strip, table.texts(column))))


def text_column(table: Table, label: int | None) -> int | None:
    """The column of texts, or None if no column looks like one."""
    found = _called(table, {"text"}) or _called(table, TEXT_NAMES)
    if all(plain(table.names[column]) in _SIDE_TEXT_NAMES for column in found):
        sample = table.sample()
        found += [c for c in range(len(table.names)) if c not in found and _is_prose(sample, c)]
    found = [column for column in found if column != label]
    if len(found) > 1:
        names = listing([table.names[column] for column in found])
        raise ask_for(table, f"the texts could be in any of {names}", "--text-column")
    if found and len(table.names[found[0]]) > 60 and not table.names[found[0]].endswith("?"):
        raise _no_header(table, found[0], "--text-column")
    return found[0] if found else None


def label_by_name(table: Table) -> list[int]:
    """The columns whose name says that they hold labels."""
    return _called(table, {"label"}) or _called(table, LABEL_NAMES)


def label_column(table: Table, taken: list[int]) -> int:
    """The column of labels, among those not `taken` by the texts."""
    found = [column for column in label_by_name(table) if column not in taken]
    if not found:
        found, sample = [c for c in range(len(table.names)) if c not in taken], table.sample()
        if len(found) > 1:  # then only one that is mostly blank is obviously there to be filled in
            found = [c for c in found if 2 * len(filled_texts(sample, c)) < len(sample)]
        found = [column for column in found if _repeats(table, column)]
        if len(found) == 1 and table.names[found[0]] in table.texts(found[0]):
            raise _no_header(table, found[0], "--label-column")
    if len(found) != 1:
        raise ask_for(table, "cannot tell which column holds the labels", "--label-column")
    return found[0]


def _called(table: Table, names: set[str]) -> list[int]:
    return [column for column, name in enumerate(table.names) if plain(name) in names]


def _is_prose(table: Table, column: int) -> bool:
    values = table.columns[column]
    if isinstance(values, np.ndarray) and values.dtype.kind not in "US":
        return False
    texts = filled_texts(table, column)
    wordy = sum(_is_wordy(text[:200]) for text in texts)
    return 2 * wordy > len(texts) and 4 * len(set(texts)) > len(texts)


def _is_wordy(text: str) -> bool:
    """Three words, or six letters of a script that is written without spaces."""
    words = sum(word[0].isalpha() for word in text.split())
    return words >= 3 or sum(letter >= "\u0e00" and letter.isalpha() for letter in text) >= 6


def _repeats(table: Table, column: int) -> bool:
    texts = filled_texts(table, column)
    return 1 < len(set(texts)) < len(texts)


def _no_header(table: Table, column: int, option: str) -> Refusal:
    return Refusal(
        f"the file seems to have no header: {table.names[column][:60]!r} looks like data. Add a "
        f"first row of column names, such as text,label, or confirm the name with {option}"
    )
