"""The report of cluster."""

from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

import emknn
from emknn.command.inputs.dataset import Dataset
from emknn.command.jobs import Settings
from emknn.command.report import document_map
from emknn.command.report.document_map import excerpt, rounded
from emknn.command.report.page import colour, write_page


def write_cluster_report(
    path: Path,
    data: Dataset,
    X: NDArray,
    mixture: Any,
    order: NDArray,
    responsibilities: NDArray,
    terms: list[list[str]],
    settings: Settings,
) -> None:
    """`mixture` was fitted to X (rows, d); cluster j of the output is its component `order[j]`."""
    n, k = responsibilities.shape
    groups, confidence = responsibilities.argmax(axis=1), responsibilities.max(axis=1)
    sizes = np.bincount(groups, minlength=k).tolist()
    centres = mixture.means_[order].astype(X.dtype)
    typical = emknn.knn(X, centres, k=1, n_jobs=settings.n_jobs)[1][:, 0]
    to_label = np.array(list(dict.fromkeys(typical[:100].tolist())))
    rows = document_map.rows_to_show(n, to_label[:0], to_label, settings.seed)
    mapped = np.union1d(rows, typical)
    axes = document_map.positions(X[mapped], groups[mapped], settings)
    shares = responsibilities[rows]
    ranks = np.argsort(-shares, axis=1, kind="stable")[:, : document_map.VOTES].tolist()

    content = {
        "title": f"Clusters in {data.name}",
        "noun": "cluster",
        "total": n,
        "facts": [[f"{n:,}", "rows"], [f"{k:,}", "clusters"], [f"{X.shape[1]:,}", "dimensions"]],
        "steps": [
            ["given", "The rows", "Similar rows lie close together."],
            ["clusters", "The clusters", "EM groups the rows. Lines join each to its centre."],
            ["prototypes", "The centres", "Each centre stands for its rows."],
            [
                "final",
                "The result",
                "Every row has a cluster. The paler the dot, the less certain.",
            ],
        ],
        "groups": [
            {"name": f"cluster {j}", "colour": colour(j), "size": sizes[j], "terms": terms[j]}
            for j in range(k)
        ],
        "points": document_map.points(
            data,
            rows,
            axes[:, np.searchsorted(mapped, rows)],
            given=[-1] * len(rows),
            group=groups[rows].tolist(),
            confidence=rounded(confidence[rows]),
            prototype=groups[rows].tolist(),
            votes=[
                [[j, row[j]] for j in best if row[j] > 0]
                for best, row in zip(ranks, map(rounded, shares), strict=True)
            ],
        ),
        "prototypes": {
            "heading": "Centres, and their responsibility for it",
            "axes": axes[:, np.searchsorted(mapped, typical)].tolist(),
            "group": list(range(k)),
            "size": sizes,
            "text": [excerpt(data, row, 160) for row in typical],
        },
        "curve": np.asarray(mixture.lower_bounds_, dtype=np.float64).tolist(),
        "trust": {
            "summary": (
                f"{(confidence >= 0.9).mean():.0%} of the rows belong to one cluster with a "
                "responsibility of 0.9 or more. That shows how little the clusters overlap; "
                "without labels, accuracy cannot be estimated."
            ),
            "histogram": np.histogram(confidence.clip(0, 1), 10, (0, 1))[0].tolist(),
        },
        "next": {
            "summary": "The row nearest each centre. Label these, then run emknn classify.",
            "points": np.searchsorted(rows, to_label).tolist(),
        },
    }
    write_page(path, content)
