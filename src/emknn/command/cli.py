"""The commands, their options and their help. The work is in `jobs`."""

import json
from importlib import import_module
from typing import Any

import click

import emknn
from emknn.command import options


class _Commands(click.Group):
    """Turns what can go wrong into one line and an exit code."""

    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(self.commands)  # in the order of use

    def invoke(self, ctx: click.Context) -> Any:
        try:
            return super().invoke(ctx)
        except KeyboardInterrupt:
            click.echo("Interrupted.", err=True)
            ctx.exit(130)
        except BrokenPipeError:
            raise  # click ends quietly, as `emknn ... | head` expects
        except (ValueError, OSError, MemoryError) as error:
            raise click.ClickException(str(error) or "out of memory") from error


def _run(job: str, arguments: dict[str, Any]) -> None:
    import_module("emknn.command.jobs").run(job, arguments)


@click.group(
    cls=_Commands,
    context_settings={
        "help_option_names": ["-h", "--help"],
        "show_default": True,
        "max_content_width": 100,
    },
)
@click.version_option(emknn.__version__, message="emknn %(version)s")
def cli() -> None:
    """Label many texts from a few labels.

    Input is a .csv, .tsv or .jsonl file (also gzipped), .xlsx, .parquet, .npy, or a folder of text
    files with a subfolder for each class. Results go to standard output, and the rest to
    standard error.

    \b
    Example:
      emknn classify tickets.csv -o labelled.csv --report report.html
    """


@cli.command()
@options.output
@options.report
@options.threshold
@options.training
@options.settings
def classify(**arguments: Any) -> None:
    """Label the rows whose label is blank.

    Writes every row and column of INPUT, plus predicted_label and confidence. Five labelled rows
    for each class are a good start.

    \b
    Example:
      emknn classify tickets.xlsx -o labelled.xlsx --report report.html
    """
    _run("labelling.classify", arguments)


@cli.command()
@click.option(
    "-o", "--output", "--model", type=options.NEW_FILE, required=True, help="The model file."
)
@click.option(
    "--keep-documents",
    is_flag=True,
    help="Store the start of each prototype's text in the model, for explanations in Python.",
)
@options.training
@options.settings
def train(**arguments: Any) -> None:
    """Learn from labelled and unlabelled rows, and save the model.

    \b
    Example:
      emknn train tickets.csv -o tickets.emknn
    """
    _run("labelling.train", arguments)


@cli.command()
@click.argument("model", type=options.EXISTING_FILE)
@options.output
@options.threshold
@options.samples
@options.threads
def predict(**arguments: Any) -> None:
    """Label every row with a saved model.

    Streams, so INPUT may be larger than memory. Writes every row and column of INPUT, plus
    predicted_label and confidence.

    \b
    Example:
      emknn predict tickets.emknn new.csv.gz -o labelled.csv.gz
    """
    _run("labelling.predict", arguments)


@cli.command()
@click.option(
    "--labels-per-class",
    type=click.IntRange(1),
    default=5,
    help="Labels of each class to learn from. At least one is always hidden.",
)
@click.option("--repeats", type=click.IntRange(1), default=3, help="Draws of the labels to keep.")
@click.option("--json", "as_json", is_flag=True, help="Print the results as JSON.")
@options.report
@options.training
@options.settings
def evaluate(**arguments: Any) -> None:
    """Hide labels, and measure how well they are recovered.

    Prints accuracy and macro-F1 beside those of plain KNN on the same few labels, then a table of
    the classes and the confusion between them.

    \b
    Example:
      emknn evaluate tickets.csv --labels-per-class 10 --report report.html
    """
    _run("evaluation.evaluate", arguments)


@cli.command()
@click.option(
    "-k", "--clusters", type=click.IntRange(1), help="How many.  [default: the best, up to 20]"
)
@click.option(
    "--covariance",
    type=click.Choice(["full", "tied", "diag", "spherical"]),
    help="The clusters' shape.  [default: full for numbers, tied for texts]",
)
@options.output
@click.option(
    "--centres", type=options.NEW_FILE, help="The table of centres.  [default: beside the output]"
)
@click.option(
    "--covariances",
    type=options.NEW_FILE,
    help="The table of covariances.  [default: beside the output]",
)
@options.report
@options.training
@options.settings
def cluster(**arguments: Any) -> None:
    """Group texts or numeric columns with a Gaussian mixture.

    Needs no labels. Writes every row and column of INPUT, plus its cluster and a responsibility for
    each cluster. With -o groups.csv it also writes groups.centres.csv and groups.covariances.csv.

    \b
    Example:
      emknn cluster geyser.csv --columns eruptions,waiting --standardise -k 2 -o groups.csv
    """
    _run("clustering.cluster", arguments)


@cli.command()
@click.option("--dimensions", type=click.IntRange(1), default=2, help="Coordinates for each row.")
@click.option(
    "--neighbours", "--neighbors", type=click.IntRange(1), default=10, help="Edges from each row."
)
@click.option(
    "--landmarks",
    type=click.IntRange(2),
    help="Measure paths from only this many rows.  [default: all up to 5,000 rows, then 200]",
)
@options.output
@click.option(
    "--picture",
    type=options.NEW_FILE,
    help="A .png, .svg or .pdf file, coloured by label.  [default: .png beside the output]",
)
@options.training
@options.settings
def embed(**arguments: Any) -> None:
    """Map texts or numeric columns to a few coordinates with Isomap.

    Writes every row and column of INPUT, plus isomap_1, isomap_2 and so on.

    \b
    Example:
      emknn embed tickets.csv -o map.csv --picture map.png
    """
    _run("embedding.embed", arguments)


@cli.command()
@click.option("-o", "--output", type=options.NEW_FILE, help="Also write the labelled table.")
@options.report
@options.threads
def demo(**arguments: Any) -> None:
    """Label real text, with no download.

    Sorts the docstrings of the installed SciPy by subpackage from five labels each, and prints the
    accuracy beside that of KNN on the labelled rows alone.

    \b
    Example:
      emknn demo --report demo.html
    """
    _run("demo.demo", arguments)


@cli.command()
@click.option("--json", "as_json", is_flag=True, help="Print it as JSON.")
def info(as_json: bool) -> None:
    """Show the version, the instruction set in use and the threads.

    \b
    Example:
      emknn info
    """
    facts = emknn.info()
    lines = (f"{name}: {value}" for name, value in facts.items())
    click.echo(json.dumps(facts) if as_json else "\n".join(lines))
