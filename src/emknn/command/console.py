"""What the command says besides its results: notes, errors and progress, on standard error."""

import importlib
import re
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

import click

_CONTROL = re.compile(r"[\x00-\x09\x0b-\x1f\x7f-\x9f]")


class Refusal(click.ClickException):
    """The job cannot be done as asked; the message names the cause. Exit code 1."""

    def format_message(self) -> str:
        return printable(self.message)


def printable(text: str) -> str:
    """`text` without the control characters that a terminal would act on."""
    return _CONTROL.sub("\ufffd", text)


def note(message: str) -> None:
    """Tell the user something, above any progress bar."""
    write = sys.modules["tqdm"].tqdm.write if "tqdm" in sys.modules else print
    write(printable(message), file=sys.stderr)


@contextmanager
def progress(
    description: str, unit: str, total: int | None = None
) -> Iterator[Callable[[int], Any]]:
    """Yields a function that advances a bar by so many units. It shows only on a terminal."""
    if not sys.stderr.isatty():
        yield int
        return
    from tqdm import tqdm  # slow to import

    with tqdm(None, description, total, leave=False, unit=f" {unit}", unit_scale=not total) as bar:
        yield bar.update


def count(number: int, noun: str) -> str:
    """'1 row', '2,000 rows'."""
    return f"{number:,} {noun}{'' if number == 1 else 'es' if noun.endswith('s') else 's'}"


def listing(names: list[str], most: int = 20) -> str:
    """Names from the user's file, quoted and cut to a readable length."""
    shown = ", ".join(repr(name[:40]) for name in names[:most])
    return shown + (f" and {len(names) - most:,} more" if len(names) > most else "")


def from_extra(module: str, purpose: str) -> Any:
    """Import a library that only the `cli` extra installs."""
    try:
        return importlib.import_module(module)
    except ImportError:
        raise Refusal(
            f"{purpose} needs {module.partition('.')[0]}, which comes with the extra emknn[cli]. "
            "In emknn's folder, run: pip install '.[cli]'"
        ) from None
