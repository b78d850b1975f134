"""From a few labels to a class distribution for every row.

The graph gives first scores. Multinomial EM (for counts of terms) and Gaussian EM each add a view,
and keep the earlier ones as each row's prior, since EM left alone drifts from the labels. Labels
held out in turn then weigh the views. The graph and that test use a bounded sample; EM, all rows.
"""

import math
from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from emknn.backend.mixture import CovarianceRule, Rows, maximise, responsibilities
from emknn.backend.neighbors import knn
from emknn.backend.partitions import is_dask
from emknn.backend.text.graph import Graph, without_commonest
from emknn.backend.text.scores import fit_weights, one_hot, softmax
from emknn.estimators.method.rows import each_row, rank_in_class
from emknn.estimators.method.seeds import (
    diffused_scores,
    extend_by_neighbours,
    extend_linearly,
    linear_scores,
    nearest_mean_scores,
)
from emknn.estimators.method.settings import Settings
from emknn.estimators.method.terms import LABELLED_WEIGHT, TermCounts
from emknn.estimators.mixture import run_em

_FOLDS, _ENOUGH_HELD_OUT, _MOST_HELD_OUT_COLUMNS = 5, 200, 1000
_HELD_OUT_EFFORT = 0.4  # the share of multinomial EM's steps that runs on held-out labels take
_EXPECTED_WEIGHT, _WEIGHT_DOUBT = 0.2, 0.5
_UNTESTED_WEIGHT = 0.16  # with one label a class, none can be held out
_GRAPH_PRIOR, _TERM_PRIOR = 3.5, 1.4  # how firmly each holds Gaussian EM, at guidance 1


class Examples(NamedTuple):
    """Training rows. All but `terms` may be Dask arrays."""

    latent: Any  # (n, d)
    codes: Any  # (n,) -1 if unlabelled
    reached: Any  # (n,) whether any label bears on the row
    terms: TermCounts | None


class Outcome(NamedTuple):
    views: list  # each (n, classes): the graph's, the terms' if any, and the Gaussians'
    fit: Any


def _rule(settings: Settings) -> CovarianceRule:
    return CovarianceRule(settings.covariance_type, None, settings.shrinkage)


def _prior_views(rows: Examples, seed: Any, codes: Any, settings: Settings, effort: float) -> list:
    """The graph's view and the terms' if any, for each run: (n, runs, classes)."""
    if rows.terms is None:
        return [_GRAPH_PRIOR * seed]
    steps = math.ceil(effort * settings.term_steps)
    odds = rows.terms.log_odds(seed, settings.guidance * seed, codes, steps)
    return [_GRAPH_PRIOR * seed, _TERM_PRIOR * odds]


def _gaussian_view(latent: Any, mixture: Any, settings: Settings) -> Any:
    alone = responsibilities(Rows(latent, n_jobs=settings.n_jobs), mixture, settings.power)
    return np.log(alone + 1e-30).astype(np.float32)


def _run_mixtures(rows: Examples, seed: Any, settings: Settings) -> Outcome:
    """From the first scores (n, classes), with every label."""
    views = _prior_views(rows, seed[:, None], rows.codes[:, None], settings, 1)
    views, n_classes = [view[:, 0] for view in views], seed.shape[1]
    scores = sum(views[1:], views[0])
    guided = Rows(
        rows.latent,
        rows.reached + (LABELLED_WEIGHT - 1) * (rows.codes >= 0),
        rows.codes,
        np.arange(n_classes),
        settings.guidance / settings.power * scores,
        settings.n_jobs,
    )
    start = each_row(softmax, scores, rows.codes, dtype=np.float32, width=n_classes)
    rule, steps = _rule(settings), settings.em_steps
    fit = run_em(guided, maximise(guided, start, rule), rule, steps, power=settings.power)
    views = [settings.guidance * view for view in views]
    return Outcome([*views, _gaussian_view(rows.latent, fit.mixture, settings)], fit)


def _test_mixtures(
    rows: Examples, seeds: NDArray, codes: NDArray, hidden: NDArray, runs: NDArray,
    settings: Settings,
) -> NDArray:  # fmt: skip
    """The views (v, hidden, classes) of the rows `hidden`, each in the run that lacks its label.

    The Gaussians take one M-step, and one E-step as a single mixture of every run's components.
    The runs share covariances, which therefore come from no label that any of them hides.
    """
    (n, n_runs, k), latent = seeds.shape, rows.latent
    views = _prior_views(rows, seeds, codes, settings, _HELD_OUT_EFFORT)
    shares = softmax(sum(views[1:], views[0]), codes, LABELLED_WEIGHT)
    blind = shares[:, 0].copy()
    blind[hidden] = shares[hidden, runs]
    mixture = maximise(Rows(latent, rows.reached, n_jobs=settings.n_jobs), blind, _rule(settings))
    shares = shares.reshape(n, -1) * rows.reached[:, None]
    masses, copies = shares.sum(axis=0, dtype=np.float64), 1 if mixture.kind == "tied" else n_runs
    mixture = mixture._replace(
        weights=masses / masses.sum(),
        means=(latent[0] + shares.T @ (latent - latent[0]) / masses[:, None]).astype(latent.dtype),
        whiteners=np.concatenate([mixture.whiteners] * copies),
        log_dets=np.concatenate([mixture.log_dets] * copies),
    )
    gaussian = _gaussian_view(latent[hidden], mixture, settings).reshape(-1, n_runs, k)
    own = [settings.guidance * view[hidden, runs] for view in views]
    return np.array([*own, gaussian[np.arange(len(runs)), runs]])


def _hold_out(codes: NDArray, n_classes: int, rng: np.random.Generator) -> tuple[NDArray, NDArray]:
    """Labelled rows to hide, and the run that hides each. No class ever loses its last label."""
    labelled = rng.permutation(np.flatnonzero(codes >= 0))
    labelled = labelled[np.bincount(codes[labelled])[codes[labelled]] > 1]
    runs = rank_in_class(codes[labelled]) % _FOLDS
    enough = np.bincount(runs).cumsum().searchsorted(_ENOUGH_HELD_OUT)
    kept = runs <= min(enough, _MOST_HELD_OUT_COLUMNS // n_classes)
    return labelled[kept], runs[kept]


def _weigh_views(views: NDArray, truth: NDArray, class_sizes: NDArray) -> tuple[NDArray, float]:
    """The views' weights and their accuracy, from held-out rows' views (v, rows, classes)."""
    stands_for = class_sizes[truth] / np.bincount(truth)[truth]
    importance = np.sqrt(stands_for)  # in full, a few would decide
    targets = one_hot(truth, views.shape[2]) * (importance * len(truth) / importance.sum())[:, None]
    weights = fit_weights(views, targets, _EXPECTED_WEIGHT, _WEIGHT_DOUBT)
    right = (views.T @ weights).argmax(axis=0) == truth
    return weights, float(right @ stands_for / stands_for.sum())


def _reached(X: Any, codes: NDArray, joined: NDArray, metric: str, n_jobs: int | None) -> NDArray:
    """False for rows that the graph has not `joined` to a label, and that lie farther from the
    labels than any row that it has. Such islands mean nothing if they are most of the graph."""
    if joined.all() or joined[codes < 0].mean() < 0.25:
        return np.ones_like(joined)
    distances = knn(X[codes >= 0], X, k=1, metric=metric, n_jobs=n_jobs)[0][:, 0]
    return distances <= distances[joined].max()


class Labelling(NamedTuple):
    distributions: Any  # (n, classes) float32
    reached: Any  # (n,)
    class_prior: NDArray
    fit: Any  # the Gaussian mixture's
    accuracy: float  # on held-out labels, or NaN


class Labeller:
    """The stages that see only the sample: X (scaled), its latent vectors and its codes."""

    def __init__(self, X: Any, latent: NDArray, codes: NDArray, counts: bool, metric: str,
                 settings: Settings) -> None:  # fmt: skip
        self.settings, self.n_classes = settings, int(codes.max()) + 1
        terms = TermCounts(X, settings.n_jobs) if counts and settings.term_steps else None
        reached = np.ones(len(codes), bool) if terms is None else terms.reached(codes)
        self.seed: Callable[[NDArray, int], NDArray] = partial(nearest_mean_scores, latent)
        self.smoothed = latent
        if settings.graph_neighbors:
            nodes = without_commonest(X) if counts else X
            graph = Graph(nodes, settings.graph_neighbors, metric, settings.n_jobs)
            if counts:  # documents mix topics, and a linear model resists that better than a walk
                self.smoothed = graph.smooth(latent)
                self.seed = partial(linear_scores, np.hstack([self.smoothed, latent]))
            else:
                hops = graph.hops(codes >= 0)
                self.seed = partial(diffused_scores, graph, int(hops.max()))
                reached = _reached(X, codes, hops >= 0, metric, settings.n_jobs)
        self.sample = Examples(latent, codes, reached, terms)

    def label(self, latent: Any, codes: Any, X: Any, rng: np.random.Generator) -> Labelling:
        """Label all rows: the sample itself, or more. X is needed only for counts of terms."""
        rows, settings = self.sample, self.settings
        hidden, runs = np.empty((2, 0), np.intp)
        if settings.calibrate:
            hidden, runs = _hold_out(rows.codes, self.n_classes, rng)
        all_codes = rows.codes[:, None].repeat(runs.max(initial=-1) + 2, axis=1)
        all_codes[hidden, runs + 1] = -1  # the first run has every label
        seeds = self.seed(all_codes, self.n_classes)
        seed = seeds[:, 0]
        outcome = _run_mixtures(rows, seed, settings)
        weights, accuracy = np.full(len(outcome.views), 1.0), math.nan
        best = sum(outcome.views[1:], outcome.views[0]).argmax(axis=1)
        best = np.where(rows.codes >= 0, rows.codes, best)[rows.reached]
        sizes = np.bincount(best, minlength=self.n_classes)
        if len(hidden):
            views = _test_mixtures(rows, seeds[:, 1:], all_codes[:, 1:], hidden, runs, settings)
            weights, accuracy = _weigh_views(views, rows.codes[hidden], sizes)
        elif settings.calibrate:
            weights *= _UNTESTED_WEIGHT
        if latent is not rows.latent:
            rows, seed = self._extend(latent, codes, X, seed)
            outcome = _run_mixtures(rows, seed, settings)
        prior = sizes / sizes.sum()
        logits = sum(float(w) * view for w, view in zip(weights, outcome.views, strict=True))
        logits = np.where(rows.reached[:, None], logits, np.log(prior, dtype=np.float32))
        shares = each_row(softmax, logits, rows.codes, dtype=np.float32, width=len(prior))
        return Labelling(shares, rows.reached, prior, outcome.fit, accuracy)

    def _extend(self, latent: Any, codes: Any, X: Any, seed: NDArray) -> tuple[Examples, Any]:
        """Carry the first scores from the sample to all rows."""
        known, n_jobs = self.sample.latent, self.settings.n_jobs
        if self.sample.terms is not None:  # their scores are nearly linear, which saves a search
            terms = TermCounts(X, n_jobs)
            return Examples(latent, codes, terms.reached(codes), terms), extend_linearly(
                known, seed, latent
            )
        values = np.column_stack([seed, self.sample.reached])
        carry = partial(extend_by_neighbours, known, values, n_jobs)
        values = each_row(carry, latent, dtype=np.float32, width=values.shape[1])
        values = values.persist() if is_dask(values) else values
        return Examples(latent, codes, (values[:, -1] > 0) | (codes >= 0), None), values[:, :-1]


def given_labelling(latent: Any, codes: Any, counts: NDArray, settings: Settings) -> Labelling:
    """Every row has its label, so one step of EM is exact. `counts` are the classes' sizes."""
    n_classes, rule = len(counts), _rule(settings)
    shares = each_row(
        partial(one_hot, n_classes=n_classes), codes, dtype=np.float32, width=n_classes
    )
    rows = Rows(latent, None, codes, np.arange(n_classes), None, settings.n_jobs)
    fit = run_em(rows, maximise(rows, shares, rule), rule, 1)
    return Labelling(shares, codes >= 0, counts / counts.sum(), fit, math.nan)
