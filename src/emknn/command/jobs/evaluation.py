"""evaluate."""

import json
import unicodedata
from pathlib import Path
from typing import Any

import click
import numpy as np

from emknn.command.console import Refusal, count, printable, progress
from emknn.command.inputs.dataset import Dataset, Input, read_dataset
from emknn.command.inputs.labels import Labels
from emknn.command.jobs import Settings
from emknn.command.jobs.fitting import N_SUGGESTIONS, fit_method, usable_labels
from emknn.command.jobs.scores import Scores, count_confusion, hide_labels, plain_knn, plain_vectors
from emknn.command.report.method import write_method_report
from emknn.command.tables.write import check_outputs

WIDEST_MATRIX = 25  # classes; beyond that, only the commonest confusions are listed


def evaluate(
    given: Input,
    settings: Settings,
    labels_per_class: int,
    repeats: int,
    as_json: bool,
    report: Path | None,
) -> None:
    check_outputs(given.paths, [report])
    data = read_dataset(given, needs_labels=True)
    results, _ = measure(data, settings, labels_per_class, repeats, report)
    if as_json:
        click.echo(json.dumps(results, indent=2))
    else:
        text = "\n\n".join(part(results) for part in (headline, _per_class, _confusion))
        click.echo(text.encode(errors="replace"))  # UTF-8 in any locale, like the tables


def measure(
    data: Dataset, settings: Settings, per_class: int, repeats: int, report: Path | None
) -> tuple[dict[str, Any], Any]:
    """The results over `repeats` draws, and the last draw's model, which the report shows."""
    truth = usable_labels(data, settings)
    if (truth.codes >= 0).sum() == len(truth.classes):
        raise Refusal("each class has only one label, so none can be hidden. Label more rows")
    ours, plain, vectors = [], [], None
    with progress("Evaluating", "draws", repeats) as advance:
        for draw in range(repeats):
            kept = hide_labels(truth, per_class, settings.seed + draw)
            model = fit_method(data, kept.codes, settings)
            vectors = plain_vectors(data, model, settings) if vectors is None else vectors
            ours.append(count_confusion(truth, kept, model.transduction_))
            plain.append(count_confusion(truth, kept, plain_knn(vectors, kept, settings)))
            advance(1)
    results = _results(kept, Scores(np.array(ours)), Scores(np.array(plain)))
    if report:
        suggestions = model.suggest(N_SUGGESTIONS)
        write_method_report(report, data, kept, model, suggestions, settings, evaluation=results)
    return results, model


def _results(kept: Labels, ours: Scores, plain: Scores) -> dict[str, Any]:
    def summary(scores: Scores) -> dict[str, Any]:
        each = scores.accuracies.tolist()
        return {"accuracy": scores.accuracy, "macro_f1": scores.macro_f1, "accuracy_by_draw": each}

    draws = len(ours.counts)
    return {
        "draws": draws,
        "kept": int((kept.codes >= 0).sum()),
        "hidden": int(ours.hidden.sum()) // draws,
        "emknn": summary(ours),
        "plain_knn": summary(plain),
        "classes": [
            {
                "label": name,
                "hidden": int(ours.hidden[code]) // draws,
                "precision": ours.precision[code],
                "recall": ours.recall[code],
                "f1": ours.f1[code],
                "plain_knn_f1": plain.f1[code],
            }
            for code, name in enumerate(kept.names)
        ],
        "confusion": ours.confusion.tolist(),
    }


def headline(results: dict[str, Any]) -> str:
    """Accuracy and macro-F1 of the method and of plain KNN."""
    several = results["draws"] > 1
    rows = [["", "accuracy", "macro-F1", *["range of accuracy"] * several]]
    for name, key in ("EM-KNN", "emknn"), ("KNN on the labelled rows", "plain_knn"):
        scores = results[key]
        each = scores["accuracy_by_draw"]
        spread = [f"{min(each):.1%} to {max(each):.1%}"] * several
        rows.append([name, f"{scores['accuracy']:.1%}", f"{scores['macro_f1']:.1%}", *spread])
    mean = f"; mean of {results['draws']} draws" * several
    method = (
        f"Learned from {count(results['kept'], 'label')}, scored on {results['hidden']:,} hidden"
    )
    return f"{method}{mean}.\n\n{_aligned(rows)}"


def _per_class(results: dict[str, Any]) -> str:
    rows = [["class", "hidden", "precision", "recall", "F1", "plain KNN F1"]]
    for entry in results["classes"]:
        shares = (entry[key] for key in ("precision", "recall", "f1", "plain_knn_f1"))
        figures = [f"{share:.1%}" if entry["hidden"] else "-" for share in shares]
        rows.append([entry["label"], f"{entry['hidden']:,}", *figures])
    return _aligned(rows)


def _confusion(results: dict[str, Any]) -> str:
    names, counts = [entry["label"] for entry in results["classes"]], np.array(results["confusion"])
    if len(names) <= WIDEST_MATRIX:
        rows = [["", *range(1, len(names) + 1)]]
        rows += [[f"{n + 1:>2} {name}", *counts[n]] for n, name in enumerate(names)]
        return f"Confusion over all draws (rows: true, columns: predicted)\n{_aligned(rows)}"
    np.fill_diagonal(counts, 0)
    worst = np.argsort(-counts, axis=None, kind="stable")[: min(20, np.count_nonzero(counts))]
    pairs = zip(*np.unravel_index(worst, counts.shape), strict=True)
    rows = [[f"{names[true]} -> {names[taken]}", counts[true, taken]] for true, taken in pairs]
    return _aligned([["Commonest confusion over all draws (true -> predicted)", "rows"], *rows])


def _aligned(rows: list[list[Any]]) -> str:
    """Text columns: the first to the left, the others to the right. Chinese is twice as wide."""

    def width(text: str) -> int:
        return sum(2 if unicodedata.east_asian_width(letter) in "WF" else 1 for letter in text)

    texts = [[printable(str(cell)).replace("\n", " ") for cell in row] for row in rows]
    widths = [max(map(width, column)) for column in zip(*texts, strict=True)]
    lines = []
    for row in texts:
        gaps = [" " * (room - width(text)) for room, text in zip(widths, row, strict=True)]
        lines.append("  ".join([row[0] + gaps[0], *map(str.__add__, gaps[1:], row[1:])]))
    return "\n".join(lines)
