"""cluster."""

from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

import emknn
from emknn.backend.text import telling_terms
from emknn.command.console import Refusal, count, note, progress
from emknn.command.inputs.dataset import Input, read_dataset
from emknn.command.jobs import Settings
from emknn.command.jobs.vectors import dense_vectors, sparse_vectors, standardised
from emknn.command.report.clusters import write_cluster_report
from emknn.command.tables.table import Table, table_of
from emknn.command.tables.write import beside, check_format, check_outputs, write_tables

MOST_CLUSTERS = 20  # unless asked for more: text can always be split further
RESTARTS = 3


def cluster(
    given: Input,
    settings: Settings,
    clusters: int | None,
    covariance: str | None,
    output: Path | None,
    centres: Path | None,
    covariances: Path | None,
    report: Path | None,
) -> None:
    centres = centres or beside(output, ".centres")
    covariances = covariances or beside(output, ".covariances")
    for path in output, centres, covariances:
        check_format(path)
    check_outputs(given.paths, [output, centres, covariances, report])
    data = read_dataset(given, needs_labels=False)
    if len(data.table) < max(2, clusters or 0):
        raise Refusal(f"{count(len(data.table), 'row')} cannot make {clusters or 2} clusters")

    with progress("Clustering", "stages", 2) as advance:
        if data.is_text:
            weights, vectorizer = sparse_vectors(data, settings)
            X = dense_vectors(weights, settings)
            features = [f"latent_{number + 1}" for number in range(X.shape[1])]
            offset, scale = np.zeros(X.shape[1]), np.ones(X.shape[1])
        else:
            X, offset, scale = standardised(data, settings.standardise)
            features = data.features
        advance(1)
        mixture = _fit(X, clusters, covariance or ("tied" if data.is_text else "full"), settings)

    # Number the clusters from the largest, so that their names do not depend on the start.
    order = np.argsort(-mixture.weights_, kind="stable")
    responsibilities = mixture.predict_proba(X)[:, order].astype(np.float64)
    groups = responsibilities.argmax(axis=1)
    terms: list[list[str]] = [[] for _ in order]
    if data.is_text:
        names = vectorizer.get_feature_names_out()
        terms = [list(names[row[row >= 0]]) for row in telling_terms(weights, groups, len(order))]
    added = {f"responsibility_{k}": r.round(6) for k, r in enumerate(responsibilities.T)}
    write_tables(output, [data.table.with_columns({"cluster": groups} | added)])

    sizes = np.bincount(groups, minlength=len(order))
    means = mixture.means_[order] * scale + offset  # in the input's own units
    if centres:
        summary = {
            "cluster": np.arange(len(order)),
            "rows": sizes,
            "weight": mixture.weights_[order],
        }
        summary |= {"terms": [" ".join(words) for words in terms]} if data.is_text else {}
        write_tables(centres, [_with_features(table_of(summary), features, means)])
    if covariances:
        write_tables(covariances, [_covariance_table(mixture, order, features, scale)])
    note(f"Found {count(len(order), 'cluster')}, of {', '.join(map(str, sizes))} rows.")
    if not clusters and len(order) == MOST_CLUSTERS:
        note("That is the most that are tried; -k asks for more, or for fewer.")
    if report:
        if not data.is_text:
            pairs = (zip(features[:6], mean, strict=False) for mean in means)
            terms = [[f"{name} {value:.4g}" for name, value in pair] for pair in pairs]
        write_cluster_report(report, data, X, mixture, order, responsibilities, terms, settings)


def _fit(X: NDArray, clusters: int | None, covariance: str, settings: Settings) -> Any:
    return emknn.GaussianMixture(
        clusters or "auto",
        covariance_type=covariance,
        n_init=RESTARTS if clusters else 1,
        max_components=MOST_CLUSTERS,
        random_state=settings.seed,
        n_jobs=settings.n_jobs,
    ).fit(X)


def _covariance_table(mixture: Any, order: NDArray, features: list[str], scale: NDArray) -> Table:
    """A row for each row of each cluster's matrix; if those are diagonal, one of variances."""
    k, d = mixture.means_.shape
    if mixture.covariance_type in ("diag", "spherical"):
        variances = mixture.covariances_.reshape(k, -1)[order] * scale**2
        return _with_features(table_of({"cluster": np.arange(k)}), features, variances)
    matrices = np.broadcast_to(mixture.covariances_, (k, d, d))[order] * np.outer(scale, scale)
    table = table_of({"cluster": np.arange(k).repeat(d), "feature": features * k})
    return _with_features(table, features, matrices.reshape(k * d, d))


def _with_features(table: Table, features: list[str], values: NDArray) -> Table:
    return Table([*table.names, *features], [*table.columns, *values.T], table.row_numbers)
