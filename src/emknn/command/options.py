"""Options that several commands share."""

import codecs
from collections.abc import Callable
from pathlib import Path
from typing import Any

import click

Decorator = Callable[[Any], Any]
EXISTING_FILE = click.Path(exists=True, dir_okay=False, path_type=Path)
NEW_FILE = click.Path(dir_okay=False, readable=False, path_type=Path)


def _together(*decorators: Decorator) -> Decorator:
    def apply(command: Any) -> Any:
        for decorator in reversed(decorators):
            command = decorator(command)
        return command

    return apply


def _known_encoding(_context: Any, _parameter: Any, name: str | None) -> str | None:
    try:
        return name and codecs.lookup(name).name
    except LookupError as error:
        raise click.BadParameter(str(error)) from None


def _dash_is_stdout(_context: Any, _parameter: Any, path: Path | None) -> Path | None:
    return None if str(path) in ("-", "/dev/stdout") else path


# These two give the fields of `inputs.dataset.Input`.
samples = _together(
    click.argument("path", metavar="INPUT", type=click.Path(exists=True, path_type=Path)),
    click.option(
        "--text-column",
        "text_columns",
        metavar="NAME",
        multiple=True,
        help="The column of texts, if it is not obvious. Repeat it to join several.",
    ),
    click.option("--sheet", metavar="NAME", help="The sheet of an .xlsx file, if not obvious."),
    click.option(
        "--encoding",
        metavar="NAME",
        callback=_known_encoding,
        help="The input's encoding, such as gb18030 or cp1252.  [default: detected]",
    ),
    click.option("--decimal-comma", is_flag=True, help="Read 1,234 as a number between 1 and 2."),
)
training = _together(
    samples,
    click.option("--columns", metavar="A,B,...", help="Use these numeric columns, not texts."),
    click.option("--label-column", metavar="NAME", help="The column of labels, if not obvious."),
    click.option(
        "--labels", type=EXISTING_FILE, help="Labels in a file of their own: .npy, or one a line."
    ),
    click.option(
        "--unlabelled",
        metavar="MARK",
        multiple=True,
        help="A label that means 'no label', such as -1 or ?. A blank always does.",
    ),
)
# These give the fields of `jobs.Settings`.
threads = click.option(
    "-j", "--jobs", "n_jobs", type=click.IntRange(1), help="Threads.  [default: every CPU]"
)
settings = _together(
    click.option(
        "--standardise",
        "--standardize",
        is_flag=True,
        help="Scale each numeric column to mean 0 and variance 1.",
    ),
    click.option(
        "--seed", type=click.IntRange(0, 2**31), default=0, help="Seed of random choices."
    ),
    threads,
)
output = click.option(
    "-o",
    "--output",
    type=NEW_FILE,
    callback=_dash_is_stdout,
    help="A .csv, .tsv, .jsonl, .xlsx or .parquet file.  [default: CSV on standard output]",
)
report = click.option(
    "--report", type=NEW_FILE, metavar="FILE.html", help="Also write a page to look at, offline."
)
threshold = click.option(
    "--threshold",
    type=click.FloatRange(0, 1),
    default=0.0,
    help="Leave predicted_label empty where the confidence is below this.",
)
