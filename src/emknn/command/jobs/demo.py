"""demo: the main job on text that every installation already has."""

import inspect
import re
from importlib import import_module
from pathlib import Path

import click

from emknn.command.console import Refusal
from emknn.command.inputs.dataset import Dataset
from emknn.command.inputs.labels import parse_labels
from emknn.command.jobs import Settings
from emknn.command.jobs.evaluation import headline, measure
from emknn.command.jobs.fitting import prediction_columns
from emknn.command.jobs.scores import hide_labels
from emknn.command.tables.table import table_of
from emknn.command.tables.write import check_format, check_outputs, write_tables

SUBPACKAGES = ("interpolate", "linalg", "ndimage", "optimize", "signal", "special", "stats")
LABELS_PER_CLASS = 5
DRAWS = 3
# Examples and cross-references spell out the subpackage, which would give the answer away.
_APPENDIX = re.compile(r"\n(?:See Also|Notes|References|Examples)\n")
_GIVEAWAY = re.compile(rf"\b(?:scipy\.)?(?:{'|'.join(SUBPACKAGES)})\.(?=\w)|\bscipy\.\w+")


def demo(settings: Settings, output: Path | None, report: Path | None) -> None:
    check_format(output)
    check_outputs([], [output, report])
    data = scipy_docstrings()
    assert data.labels is not None
    click.echo(f"Sorting {len(data.table):,} SciPy docstrings into {', '.join(SUBPACKAGES)}.")
    results, model = measure(data, settings, LABELS_PER_CLASS, DRAWS, report)
    click.echo(headline(results))
    if output:
        kept = hide_labels(data.labels, LABELS_PER_CLASS, settings.seed + DRAWS - 1)
        added = {"label": [[*kept.names, ""][code] for code in kept.codes]}
        added |= prediction_columns(kept.classes, model.label_distributions_, 0.0)
        write_tables(output, [data.table.with_columns(added)])


def scipy_docstrings() -> Dataset:
    """The docstrings of SciPy's public functions and classes, labelled with their subpackage."""
    found: dict[str, tuple[str, str]] = {}
    for subpackage in SUBPACKAGES:
        module = import_module(f"scipy.{subpackage}")
        for name in sorted(module.__all__):
            member = vars(module).get(name)
            if callable(member) and (docstring := inspect.getdoc(member)):
                text = _GIVEAWAY.sub("", _APPENDIX.split(docstring)[0])
                found.setdefault(re.sub(r"\n-{3,}", ":", text), (name, subpackage))
    if len({subpackage for _, subpackage in found.values()}) < len(SUBPACKAGES):
        raise Refusal("the demo reads SciPy's docstrings, which Python's -OO option removes")
    names, subpackages = map(list, zip(*found.values(), strict=True))
    table = table_of({"name": names, "text": list(found), "subpackage": subpackages})
    return Dataset("SciPy's docstrings", table, list(found), ["text"], parse_labels(subpackages))
