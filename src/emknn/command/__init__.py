"""The `emknn` command. Nothing heavy is imported until a job needs it."""

import atexit
import gc
import signal
import sys

from emknn.command.cli import cli


def main() -> None:
    """Run the command on `sys.argv`, and exit."""
    # An exception, unlike the default action, lets half-written drafts be removed.
    signal.signal(signal.SIGTERM, lambda number, _: sys.exit(128 + number))
    # Imports and tables make many objects but little garbage: collect seldom, and not at exit.
    gc.set_threshold(200_000)
    atexit.register(gc.freeze)
    cli(prog_name="emknn")
