"""The report of classify, evaluate and demo: the method, step by step."""

import math
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from emknn.command.console import count
from emknn.command.inputs.dataset import Dataset
from emknn.command.inputs.labels import Labels
from emknn.command.jobs import Settings
from emknn.command.jobs.fitting import estimated_accuracy
from emknn.command.report import document_map
from emknn.command.report.document_map import excerpt, rounded
from emknn.command.report.page import colour, write_page


def write_method_report(
    path: Path,
    data: Dataset,
    labels: Labels,
    model: Any,
    suggestions: NDArray,
    settings: Settings,
    threshold: float = 0.0,
    evaluation: dict[str, Any] | None = None,
) -> None:
    """`model` was fitted to the samples of `data` and the codes of `labels`."""
    n, n_classes = len(labels.codes), len(labels.classes)
    labelled = np.flatnonzero(labels.codes >= 0)
    confidence = model.label_distributions_.max(axis=1)
    final = np.where(confidence < threshold, -1, model.transduction_)
    rows = document_map.rows_to_show(n, labelled, suggestions, settings.seed)
    votes = [row[: document_map.VOTES] for row in model.explain(data.take(rows))]

    # Only prototypes that a shown row belongs to or heard from. Each sits on its nearest row.
    voters = np.array([vote.prototype for row in votes for vote in row], dtype=int)
    shown = np.union1d(model.clusters_[rows], voters)
    shown = shown[shown >= 0]
    number = {prototype: place for place, prototype in enumerate(shown.tolist())}
    anchors = model.prototype_rows_[shown]
    mapped = np.union1d(rows, anchors)
    axes = document_map.positions(model.embedding_[mapped], model.transduction_[mapped], settings)

    terms = model.top_terms(8) if data.is_text else {}
    sizes = np.bincount(final[final >= 0], minlength=n_classes)
    given = np.bincount(labels.codes[labelled], minlength=n_classes)
    content = {
        "title": f"Labels for {data.name}",
        "noun": "class",
        "total": n,
        "facts": [
            [f"{n:,}", "rows"],
            [f"{len(labelled):,}", "labels given"],
            [f"{n_classes:,}", "classes"],
            [f"{len(model.prototype_rows_):,}", "prototypes"],
            *_accuracy_facts(model, evaluation),
        ],
        "steps": _steps(n, len(labelled), len(model.prototype_rows_)),
        "groups": [
            {
                "name": name[:80],
                "colour": colour(code),
                "size": int(sizes[code]),
                "given": int(given[code]),
                "terms": list(terms.get(code, [])),
            }
            for code, name in enumerate(labels.names)
        ],
        "points": document_map.points(
            data,
            rows,
            axes[:, np.searchsorted(mapped, rows)],
            given=labels.codes[rows].tolist(),
            group=final[rows].tolist(),
            truth=data.labels.codes[rows].tolist() if evaluation and data.labels else None,
            confidence=rounded(confidence[rows]),
            prototype=[number.get(prototype, -1) for prototype in model.clusters_[rows].tolist()],
            votes=[[[number[v.prototype], round(v.similarity, 3)] for v in row] for row in votes],
        ),
        "prototypes": {
            "heading": "Prototypes that voted, and their similarity",
            "axes": axes[:, np.searchsorted(mapped, anchors)].tolist(),
            "group": model.prototype_labels_[shown].tolist(),
            "size": model.prototype_sizes_[shown].tolist(),
            "text": [excerpt(data, row, 160) for row in anchors],
        },
        "curve": np.asarray(model.em_curve_, dtype=np.float64).tolist(),
        "trust": {
            "summary": _trust(model, len(labelled), evaluation),
            "histogram": np.histogram(confidence[labels.codes < 0].clip(0, 1), 10, (0, 1))[
                0
            ].tolist(),
        },
        "next": {
            "summary": "Labels on these rows should help most. Fill them in and run again.",
            "points": np.searchsorted(rows, suggestions).tolist(),
        },
        "evaluation": evaluation,
    }
    write_page(path, content)


def _steps(n: int, n_labelled: int, n_prototypes: int) -> list[list[str]]:
    return [
        [
            "given",
            "The labelled few",
            f"{n_labelled:,} of the {n:,} rows have a label. Similar rows lie close together.",
        ],
        [
            "clusters",
            "The clusters",
            "EM groups all the rows, guided by the labelled ones. Lines join each to its centre.",
        ],
        [
            "prototypes",
            "The prototypes",
            f"Centres, and rows that fit no cluster, stand in for the rest: "
            f"{count(n_prototypes, 'prototype')}.",
        ],
        [
            "final",
            "The final labels",
            "The paler a dot, the less certain its class. Ringed dots had a label.",
        ],
    ]


def _accuracy_facts(model: Any, evaluation: dict[str, Any] | None) -> list[list[str]]:
    if evaluation:
        return [
            [f"{evaluation['emknn']['accuracy']:.1%}", "accuracy"],
            [f"{evaluation['plain_knn']['accuracy']:.1%}", "with plain KNN"],
        ]
    estimate = model.held_out_accuracy_
    return [] if math.isnan(estimate) else [[f"{estimate:.0%}", "estimated accuracy"]]


def _trust(model: Any, n_labelled: int, evaluation: dict[str, Any] | None) -> str:
    if evaluation:
        ours, plain = evaluation["emknn"], evaluation["plain_knn"]
        return (
            f"Measured on {count(evaluation['hidden'], 'hidden label')}, over "
            f"{count(evaluation['draws'], 'draw')}: accuracy {ours['accuracy']:.1%}, macro-F1 "
            f"{ours['macro_f1']:.1%}. KNN on the labelled rows alone gets {plain['accuracy']:.1%} "
            f"and {plain['macro_f1']:.1%}."
        )
    caution = "Labelled rows that are easier than the rest make any estimate too high."
    return f"{estimated_accuracy(model, n_labelled)} {caution}"
