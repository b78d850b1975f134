"""Labels as people type them, turned into classes."""

import re
from collections import Counter, defaultdict
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from emknn.command.console import Refusal, listing, note
from emknn.command.tables.read import text_lines
from emknn.command.tables.table import Source, as_text, plain
from emknn.command.tables.write import FORMULA

_MOST_NOTES = 10
_GARBLED_CHINESE = re.compile("([\xb0-\xf7][\xa1-\xfe])+")  # its byte pairs as Latin letters


@dataclass(frozen=True)
class Labels:
    """`codes` (n,) gives each row's position in `classes`, or -1 where it has no label."""

    classes: list[Any]
    codes: NDArray[np.intp]

    @property
    def names(self) -> list[str]:
        return [as_text(label) for label in self.classes]


def parse_labels(cells: list[Any], unlabelled: tuple[str, ...] = ()) -> Labels:
    """Group the spellings of each label. Only blanks and the `unlabelled` marks are no label."""
    texts = [cell if type(cell) is str else as_text(cell) for cell in cells]
    cell_of = dict(zip(texts, cells, strict=True))
    spellings = defaultdict(list)
    for text, _ in Counter(texts).most_common():
        spellings[_key(text)].append(text)
    if "-1" in spellings and "" not in spellings and not unlabelled:
        raise Refusal(
            "no label is blank and some are -1, which could be a class or mean 'no label'. "
            "Give --unlabelled=-1 if it means no label, or --unlabelled= if it is a class"
        )
    keys = sorted(spellings.keys() - {"", *map(_key, unlabelled)})
    classes: list[Any] = []
    code_of: dict[str, int] = {}
    for code, key in enumerate(keys):
        usual = cell_of[spellings[key][0]]
        classes.append(usual if isinstance(usual, int | float) else as_text(usual).strip())
        code_of |= dict.fromkeys(spellings[key], code)
    varied = [spellings[key] for key in keys if len(set(map(str.strip, spellings[key]))) > 1]
    for spelled in varied[:_MOST_NOTES]:
        note(f"The labels {listing(spelled, 5)} count as one class.")
    if len(varied) > _MOST_NOTES:
        note(f"Likewise for {len(varied) - _MOST_NOTES:,} more.")
    return Labels(classes, np.array([code_of.get(text, -1) for text in texts], dtype=np.intp))


def refuse_garbled(labels: Labels) -> None:
    """A few Chinese labels among pages of English are too few to show the file's encoding."""
    if garbled := [name for name in labels.names if _GARBLED_CHINESE.fullmatch(name)]:
        raise Refusal(
            f"the labels {listing(garbled, 3)} look like Chinese read in the wrong encoding. "
            "Give --encoding gb18030 if so, or else the file's encoding, such as cp1252"
        )


def read_label_file(path: Path, n_rows: int, unlabelled: tuple[str, ...]) -> Labels:
    """Labels kept apart from the samples: a 1-D .npy array, or a text file with one a line."""
    if path.suffix.lower() == ".npy":
        cells = np.lib.format.open_memmap(path, mode="r").ravel().tolist()
        unlabelled = unlabelled or ("-1",)  # the library's convention for arrays
    else:
        with text_lines(Source(path)) as lines:
            cells = list(lines)
    if len(cells) != n_rows:
        raise Refusal(f"{path} has {len(cells):,} labels, but the input has {n_rows:,} rows")
    return parse_labels(cells, unlabelled)


def _key(text: str) -> str:
    key = plain(text)
    key = key.rstrip(".。") or key
    if key.startswith("'") and FORMULA.match(key[1:]):  # as our own CSV output guards it
        return key[1:]
    whole = key.removesuffix(".0")  # pandas writes 3 as 3.0 in a column with blanks
    return whole if whole.removeprefix("-").isdecimal() else key
