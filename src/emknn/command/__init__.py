"""The `emknn` command. Nothing heavy is imported until a job needs it."""

import signal
import sys

from emknn.command.cli import cli


def main() -> None:
    """Run the command on `sys.argv`, and exit."""
    # An exception, unlike the default action, lets half-written drafts be removed.
    signal.signal(signal.SIGTERM, lambda number, _: sys.exit(128 + number))
    cli(prog_name="emknn")
