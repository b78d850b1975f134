"""Read any input as a stream of tables of bounded size, or as one table."""

import gzip
import io
import json
from collections.abc import Iterator
from contextlib import contextmanager
from itertools import chain
from typing import Any

import numpy as np

from emknn.backend.memory import require_memory
from emknn.command.console import Refusal, count, from_extra, listing, note, progress
from emknn.command.tables.delimited import MAX_LINE, read_delimited
from emknn.command.tables.encoding import SAMPLE_BYTES, encoding_of
from emknn.command.tables.grid import BATCH_BYTES, batched, numbered_names
from emknn.command.tables.table import Source, Table, format_of, plain
from emknn.command.tables.workbook import read_workbook

UNLABELLED_FOLDERS = ("unlabelled", "unlabeled")
_WORKING_COPIES = 3  # the cells, their vectors and the results
_TOO_BIG = "train on a part of it, then label it all with `emknn predict`, which streams"


def read_batches(source: Source) -> Iterator[Table]:
    """The input's rows, in order, as tables with the same columns. There is at least one row."""
    extension, _ = format_of(source.path)
    reader = _read_folder if source.path.is_dir() else _READERS.get(extension, _read_csv)
    empty = True
    try:
        for table in filter(len, reader(source)):
            empty = False
            yield table
    except Refusal as error:
        raise Refusal(f"{source.path}: {error.message}") from None
    except (MemoryError, PermissionError):
        raise
    except Exception as error:  # each format's library has its own errors for a damaged file
        raise Refusal(f"{source.path} is damaged, or not a {extension} file: {error}") from error
    if empty:
        raise Refusal(f"{source.path} is empty: it has no rows of data")


def read_table(source: Source) -> Table:
    """The whole input."""
    batches, n_bytes = [], 0
    with progress("Reading", "rows") as advance:
        for batch in read_batches(source):
            batches.append(batch)
            advance(len(batch))
            n_bytes += batch.n_bytes
            require_memory(_WORKING_COPIES * n_bytes, f"the start of {source.path}", _TOO_BIG)
    if len(batches) == 1:
        return batches[0]
    columns = [_join(parts) for parts in zip(*(batch.columns for batch in batches), strict=True)]
    return Table(batches[0].names, columns, [n for batch in batches for n in batch.row_numbers])


def _join(parts: tuple[Any, ...]) -> Any:
    if isinstance(parts[0], list):
        return list(chain.from_iterable(parts))
    if isinstance(parts[0], np.ndarray):
        return np.concatenate(parts)
    return from_extra("pyarrow", "Parquet").chunked_array(parts)


@contextmanager
def text_lines(source: Source, quiet: bool = False) -> Iterator[Iterator[str]]:
    """The lines of a text file, unzipped and decoded."""
    opener: Any = gzip.open if format_of(source.path)[1] else open
    with opener(source.path, "rb") as stream:
        encoding = source.encoding or encoding_of(stream.read(SAMPLE_BYTES))
        if encoding is None:
            raise Refusal(
                "this is not a text file. The formats are .csv, .tsv, .jsonl (each also .gz), "
                ".xlsx, .parquet and .npy; if it is text, name its encoding with --encoding"
            )
        if not (quiet or source.encoding or encoding.startswith("utf")):
            note(f"Read as {encoding}; if letters look wrong, name another with --encoding.")
        stream.seek(0)
        try:
            yield chain.from_iterable(
                _blocks_of_lines(io.TextIOWrapper(stream, encoding, newline=""))
            )
        except UnicodeError as error:
            raise Refusal(
                f"not all of the file is in the encoding {encoding} ({error}). Name the right "
                "one with --encoding, such as cp1252 or gb18030"
            ) from None


def _blocks_of_lines(text: io.TextIOWrapper) -> Iterator[Iterator[str]]:
    """Whole lines, many at a time: quicker than one by one, and the last cannot be endless."""
    block = text.read(1 << 16).removeprefix("\ufeff")
    while block:
        if len(rest := text.readline(MAX_LINE)) == MAX_LINE:
            raise Refusal(f"a line is longer than the limit of {MAX_LINE:,} characters")
        yield io.StringIO(block + rest, newline="")
        block = text.read(1 << 16)


def _read_csv(source: Source) -> Iterator[Table]:
    with text_lines(source) as lines:
        yield from read_delimited(lines, source)


def _read_json_lines(source: Source) -> Iterator[Table]:
    # Two passes, since the last record may bring a new key.
    with text_lines(source) as lines:
        names = list(dict.fromkeys(key for record in _records(lines) for key in record))
    with text_lines(source, quiet=True) as lines:
        yield from batched(names, (list(map(record.get, names)) for record in _records(lines)), 1)


def _records(lines: Iterator[str]) -> Iterator[dict[str, Any]]:
    """One for each line; a blank line's is empty."""
    for line, text in enumerate(lines, 1):
        try:
            record = {} if text.isspace() else json.loads(text)
        except json.JSONDecodeError as error:
            record = error
        if not isinstance(record, dict):
            cause = record.msg if isinstance(record, json.JSONDecodeError) else "another value"
            raise Refusal(f"line {line} is not one whole JSON object, as JSON Lines asks ({cause})")
        yield record


def _read_parquet(source: Source) -> Iterator[Table]:
    parquet = from_extra("pyarrow.parquet", "Reading Parquet")
    with parquet.ParquetFile(source.path, buffer_size=1 << 20, pre_buffer=False) as file:
        start = 1
        for batch in file.iter_batches(batch_size=16_384):
            numbers = range(start, start + len(batch))
            yield Table(batch.schema.names, batch.columns, numbers, batch.nbytes)
            start += len(batch)


def _read_array(source: Source) -> Iterator[Table]:
    array = np.lib.format.open_memmap(source.path, mode="r")
    if array.ndim not in (1, 2) or array.dtype.kind not in "biufUSV" or not array.size:
        raise Refusal(f"expected rows of numbers or strings, got {array.dtype} {array.shape}")
    names = list(array.dtype.names or numbered_names(array[:1].size))
    step = max(1, BATCH_BYTES // array[:1].nbytes)
    for start in range(0, len(array), step):
        rows = np.array(array[start : start + step])
        columns = [rows[n] for n in names] if array.dtype.names else rows.reshape(len(rows), -1).T
        yield Table(names, list(columns), range(start + 1, start + len(rows) + 1), rows.nbytes)


def _read_folder(source: Source) -> Iterator[Table]:
    skipped: list[str] = []

    def rows() -> Iterator[list[str]]:
        for path in sorted(source.path.rglob("*")):
            name = path.relative_to(source.path)
            if not path.is_file() or any(p.startswith((".", "__MACOSX")) for p in name.parts):
                continue
            if path.stat().st_size > MAX_LINE:
                raise Refusal(f"{name} is larger than the limit of {MAX_LINE:,} bytes a document")
            data = path.read_bytes()
            try:
                encoding = source.encoding or encoding_of(data)
                text = data.decode(encoding) if encoding else None
            except Refusal as error:
                raise Refusal(f"{name}: {error.message}") from None
            except UnicodeError:
                raise Refusal(f"{name} is not in the encoding {encoding}") from None
            if text is None:
                skipped.append(name.as_posix())
            else:
                label = name.parts[0] if len(name.parts) > 1 else ""
                yield [name.as_posix(), text, "" if plain(label) in UNLABELLED_FOLDERS else label]

    yield from batched(["file", "text", "label"], rows(), 2)  # as in the output
    if skipped:
        note(f"Left out {count(len(skipped), 'file')} of other than text: {listing(skipped, 5)}.")


_READERS = {
    ".jsonl": _read_json_lines,
    ".ndjson": _read_json_lines,
    ".json": _read_json_lines,
    ".xlsx": read_workbook,
    ".xlsm": read_workbook,
    ".parquet": _read_parquet,
    ".npy": _read_array,
}
