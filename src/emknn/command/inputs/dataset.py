"""The samples and labels of a table, chosen as the options say."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

from emknn.command.console import Refusal, count, listing, note
from emknn.command.inputs import columns as find
from emknn.command.inputs.labels import Labels, parse_labels, read_label_file, refuse_garbled
from emknn.command.inputs.margins import refuse_margins, refuse_totals
from emknn.command.inputs.numbers import numeric_columns, read_numbers
from emknn.command.tables.read import read_table
from emknn.command.tables.table import Source, Table, plain


@dataclass(frozen=True)
class Input:
    """The options that say what to read."""

    path: Path
    text_columns: tuple[str, ...] = ()
    label_column: str | None = None
    columns: str | None = None
    labels: Path | None = None
    unlabelled: tuple[str, ...] = ()
    encoding: str | None = None
    sheet: str | None = None
    decimal_comma: bool = False

    @property
    def source(self) -> Source:
        named = (*self.text_columns, self.label_column, *(self.columns or "").split(","))
        return Source(self.path, self.encoding, self.sheet, tuple(filter(None, named)))

    @property
    def paths(self) -> list[Path | None]:
        return [self.path, self.labels]


@dataclass(frozen=True)
class Dataset:
    """`samples` is a list of texts or a (rows, features) matrix, from the columns `features`."""

    name: str
    table: Table
    samples: Any
    features: list[str]
    labels: Labels | None

    @property
    def is_text(self) -> bool:
        return isinstance(self.samples, list)

    def take(self, rows: Any) -> Any:
        """The samples in the given rows."""
        return [self.samples[row] for row in rows] if self.is_text else self.samples[rows]

    def describe(self, row: int) -> str:
        """A row as a person would recognise it."""
        if self.is_text:
            return str(self.samples[row])
        pairs = zip(self.features[:12], self.samples[row], strict=False)
        return ", ".join(f"{name} = {value:.6g}" for name, value in pairs)


def read_dataset(options: Input, needs_labels: bool) -> Dataset:
    """Read the input and pick its columns. Without `needs_labels`, labels are used if obvious."""
    if options.text_columns and options.columns:
        raise Refusal("give --text-column for texts or --columns for numbers, not both")
    table = read_table(options.source)
    label: int | None
    if options.label_column:
        label = find.named_column(table, options.label_column, "--label-column")
    else:
        by_name = [] if options.labels else find.label_by_name(table)
        label = by_name[0] if len(by_name) == 1 else None
    texts = [] if options.columns else text_columns(table, options, label)
    numbers = _named_numbers(table, options.columns) if options.columns else []
    if label in texts + numbers:
        if options.label_column:
            raise Refusal(f"the column {options.label_column!r} cannot be both input and label")
        label = None
    if needs_labels and label is None and not options.labels:
        label = find.label_column(table, texts + numbers)

    if texts:
        samples: Any = joined_texts(table, texts)
        refuse_margins(table)
        _check_texts(table, texts, samples)
    else:
        numbers = numbers or numeric_columns(table, [] if label is None else [label])
        if len(numbers) < (2 if needs_labels and not options.columns else 1):
            problem = "cannot tell which column holds the texts"
            raise find.ask_for(table, problem, "--text-column, or numbers with --columns")
        unused = sorted(set(range(len(table.names))) - {*numbers, label})
        if unused and not options.columns:
            note(f"Not taken as measurements: {listing([table.names[c] for c in unused], 8)}.")
        samples = read_numbers(table, numbers, options.decimal_comma)
        refuse_totals(table, samples)

    features = [table.names[column].strip() for column in texts + numbers]
    found = (
        f"{count(len(table), 'row')}: {'texts' if texts else 'numbers'} in {listing(features, 8)}"
    )
    labels = None
    if options.labels:
        labels = read_label_file(options.labels, len(table), options.unlabelled)
    elif label is not None:
        unlabelled = options.unlabelled or (() if needs_labels else ("",))
        labels = parse_labels(table.cells(label), unlabelled)
        if not options.encoding:
            refuse_garbled(labels)
        found += f", labels in {table.names[label]!r}"
    note(f"Read {found}.")
    return Dataset(options.path.resolve().name, table, samples, features, labels)


def text_columns(table: Table, options: Input, label: int | None = None) -> list[int]:
    """The columns that the user named as texts, or else the obvious one, if any."""
    if options.text_columns:
        return [find.named_column(table, name, "--text-column") for name in options.text_columns]
    column = find.text_column(table, label)
    return [] if column is None else [column]


def joined_texts(table: Table, columns: list[int]) -> list[str]:
    """One text a row, from one column or several, such as a subject and a body."""
    return list(map("\n".join, zip(*map(table.texts, columns), strict=True)))


def _check_texts(table: Table, columns: list[int], texts: list[str]) -> None:
    empty = [
        n for n, text in zip(table.row_numbers, texts, strict=True) if not text or text.isspace()
    ]
    if len(empty) == len(texts):
        raise find.ask_for(
            table, f"the column {table.names[columns[0]]!r} is empty", "--text-column"
        )
    if empty:
        note(f"No text in {count(len(empty), 'row')}, first in row {empty[0]}.")


def _named_numbers(table: Table, names: str) -> list[int]:
    whole = plain(names) in map(plain, table.names)  # a name may itself hold a comma
    wanted = [names] if whole else names.split(",")
    return [find.named_column(table, name, "--columns") for name in wanted]
