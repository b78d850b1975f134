"""A table in memory, and what its cells mean as text."""

import json
import unicodedata
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np

from emknn.command.console import note

TEXT_NAMES = (
    {"text", "texts", "document", "doc", "content", "body", "message", "sentence", "review"}
    | {"comment", "description", "tweet", "abstract", "question", "title", "headline"}
    | {"文本", "内容", "正文", "评论", "标题"}
)
LABEL_NAMES = (
    {"label", "labels", "class", "category", "target"}
    | {"topic", "tag", "intent", "sentiment"}
    | {"标签", "类别", "分类"}
)


@dataclass(frozen=True)
class Source:
    """A file or folder to read, and what the user has said about it."""

    path: Path
    encoding: str | None = None
    sheet: str | None = None
    named_columns: tuple[str, ...] = ()


@dataclass(frozen=True)
class Table:
    """Named columns of equal length.

    A column is a list, or a NumPy or Arrow array, which keeps its type on the way to the output.
    `row_numbers` are those that a spreadsheet would show for the file, and `n_bytes` is roughly
    the memory that the cells take.
    """

    names: list[str]
    columns: list[Any]
    row_numbers: Sequence[int]
    n_bytes: int = 0

    def __len__(self) -> int:
        return len(self.row_numbers)

    def __getitem__(self, rows: slice) -> "Table":
        return Table(self.names, [column[rows] for column in self.columns], self.row_numbers[rows])

    def cells(self, column: int) -> list[Any]:
        """A column as Python values."""
        values = self.columns[column]
        if isinstance(values, list):
            return values
        return list(values.tolist() if isinstance(values, np.ndarray) else values.to_pylist())

    def texts(self, column: int) -> list[str]:
        """A column as strings; a missing value is empty."""
        values = self.columns[column]
        if isinstance(values, np.ndarray) and values.dtype.kind in "iuf":
            distinct, places = np.unique(values, return_inverse=True)  # spelling one is slow
            numbers = (
                distinct if values.dtype == np.float32 else distinct.tolist()
            )  # shortest digits
            spell = as_text if np.isnan(distinct).any() else str
            return list(np.array(list(map(spell, numbers)), object)[places].tolist())
        cells = self.cells(column)
        return cells if set(map(type, cells)) == {str} else list(map(as_text, cells))

    def parts(self) -> Iterator["Table"]:
        """Runs of rows few enough that their cells stay in the cache, column after column."""
        step = max(500, 50_000 // len(self.names))
        return (self[start : start + step] for start in range(0, len(self), step))

    def sample(self) -> "Table":
        """About a thousand rows, spread evenly."""
        return self[:: max(1, len(self) // 1000)]

    def with_columns(self, added: dict[str, Any], quiet: bool = False) -> "Table":
        """This table and more columns. Those of an earlier run are renamed, never overwritten."""
        names = list(self.names)
        for column, name in enumerate(self.names):
            if name in added:
                while names[column] in added or names.count(names[column]) > 1:
                    names[column] = f"previous_{names[column]}"
                if not quiet:
                    note(f"The input's column {name!r} is kept as {names[column]!r}.")
        return replace(self, names=[*names, *added], columns=[*self.columns, *added.values()])


def table_of(columns: dict[str, Any]) -> Table:
    """A table of results."""
    values = list(columns.values())
    return Table(list(columns), values, range(2, len(values[0]) + 2))


def as_text(cell: Any) -> str:
    """A cell as a CSV file would hold it."""
    if cell is None or cell != cell:  # NaN
        return ""
    if isinstance(cell, list | dict):
        return json.dumps(cell, ensure_ascii=False, default=str)
    return cell.decode(errors="replace") if isinstance(cell, bytes) else str(cell)


def plain(name: str) -> str:
    """What is left of a header or label when letter case, spacing and Unicode form do not count."""
    return " ".join(unicodedata.normalize("NFKC", name).casefold().split())


def format_of(path: Path) -> tuple[str, bool]:
    """The extension that gives a file's format, in lower case, and whether .gz follows it."""
    name = path.name.lower()
    return Path(name.removesuffix(".gz")).suffix, name.endswith(".gz")
