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
from emknn.backend.threads import run_blocks
from emknn.estimators.method.blend import fit_weights, softmax
from emknn.estimators.method.graph import (
    Graph,
    linear_scores,
    nearest_mean_scores,
    one_hot,
    without_commonest,
)
from emknn.estimators.method.rows import each_row, rank_in_class
from emknn.estimators.method.settings import Settings
from emknn.estimators.method.terms import LABELLED_WEIGHT, TermCounts
from emknn.estimators.mixture import run_em

_FOLDS, _ENOUGH_HELD_OUT = 5, 200
_EXPECTED_WEIGHT, _WEIGHT_DOUBT = 0.2, 0.5
_UNTESTED_WEIGHT = 0.16  # with one label a class, none can be held out
_GRAPH_PRIOR, _TERM_PRIOR = 3.5, 1.4  # how firmly each holds Gaussian EM, at guidance 1
_EXTENSION_NEIGHBORS = 5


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


def _run_mixtures(rows: Examples, seed: Any, settings: Settings, effort: float = 1) -> Outcome:
    """`effort` scales the numbers of steps."""
    n_classes = seed.shape[1]
    views = [_GRAPH_PRIOR * seed]
    if rows.terms is not None:
        steps = math.ceil(effort * settings.term_steps)
        odds = rows.terms.log_odds(seed, settings.guidance * seed, rows.codes, steps)
        views = [*views, _TERM_PRIOR * odds]
    scores = sum(views[1:], views[0])
    guided = Rows(
        rows.latent,
        rows.reached + (LABELLED_WEIGHT - 1) * (rows.codes >= 0),
        rows.codes,
        np.arange(n_classes),
        settings.guidance / settings.power * scores,
        settings.n_jobs,
    )
    start = each_row(_with_labels, scores, rows.codes, dtype=np.float32, width=n_classes)
    rule, steps = _rule(settings), math.ceil(effort * settings.em_steps)
    fit = run_em(guided, maximise(guided, start, rule), rule, steps, power=settings.power)
    alone = responsibilities(Rows(rows.latent, n_jobs=settings.n_jobs), fit.mixture, settings.power)
    views = [settings.guidance * view for view in views]
    return Outcome([*views, np.log(alone + 1e-30).astype(np.float32)], fit)


def _with_labels(logits: NDArray, codes: NDArray) -> NDArray:
    shares = softmax(logits)
    shares[codes >= 0] = one_hot(codes[codes >= 0], shares.shape[1])
    return shares


def _folds(codes: NDArray, rng: np.random.Generator) -> list[NDArray]:
    """Sets of labelled rows to hide in turn. No class ever loses its last label."""
    labelled = rng.permutation(np.flatnonzero(codes >= 0))
    labelled = labelled[np.bincount(codes[labelled])[codes[labelled]] > 1]
    turns = rank_in_class(codes[labelled]) % _FOLDS
    folds = [labelled[turns == turn] for turn in np.unique(turns)]
    return folds[: np.searchsorted(np.cumsum([len(fold) for fold in folds]), _ENOUGH_HELD_OUT) + 1]


def _weigh_views(views: NDArray, truth: NDArray, class_sizes: NDArray) -> tuple[NDArray, float]:
    """The views' weights and their accuracy, from held-out rows' views (v, rows, classes)."""
    stands_for = class_sizes[truth] / np.bincount(truth)[truth]
    importance = np.sqrt(stands_for) / np.sqrt(stands_for).mean()  # in full, a few would decide
    targets = one_hot(truth, views.shape[2]) * importance[:, None]
    weights = fit_weights(views, targets, np.full(len(views), _EXPECTED_WEIGHT), _WEIGHT_DOUBT)
    right = np.tensordot(weights, views, 1).argmax(axis=1) == truth
    return weights, float(np.average(right, weights=stands_for))


def _from_neighbours(known: NDArray, values: NDArray, n_jobs: int | None, rows: NDArray) -> NDArray:
    """The mean of `values` over each row's nearest `known` rows; an equal row's own values."""
    distances, nearest = knn(known, rows, k=_EXTENSION_NEIGHBORS, n_jobs=n_jobs)
    weights = np.where(
        distances[:, :1] > 1e-4 * distances[:, -1:], 1, distances <= distances[:, :1]
    )
    weights = (weights / weights.sum(axis=1, keepdims=True)).astype(np.float32)
    return np.einsum("nk,nkc->nc", weights, values[nearest])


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
                hops = graph.hops(codes)
                self.seed = partial(graph.diffuse, float(hops[hops < np.inf].max()))
                reached = graph.reached(X, codes, hops < np.inf, metric)
        self.sample = Examples(latent, codes, reached, terms)

    def _run(self, hidden: NDArray) -> tuple[NDArray, Outcome]:
        """Label the sample without the labels of the rows `hidden`; those alone are returned."""
        codes = self.sample.codes.copy()
        codes[hidden] = -1
        seed, effort = self.seed(codes, self.n_classes), 0.4 if len(hidden) else 1
        outcome = _run_mixtures(self.sample._replace(codes=codes), seed, self.settings, effort)
        if len(hidden):
            return np.array([view[hidden] for view in outcome.views]), outcome._replace(views=[])
        return seed, outcome

    def label(self, latent: Any, codes: Any, X: Any, rng: np.random.Generator) -> Labelling:
        """Label all rows: the sample itself, or more. X is needed only for counts of terms."""
        rows, settings = self.sample, self.settings
        folds = _folds(rows.codes, rng) if settings.calibrate else []
        # Small runs share the threads. Long ones take turns, so that Ctrl-C never waits for one.
        size = len(rows.codes) * (self.n_classes + rows.latent.shape[1] // 8)
        threads = settings.n_jobs if 1 << 12 < size < 1 << 21 else 1
        (seed, outcome), *tests = run_blocks(self._run, [np.arange(0), *folds], threads)
        weights, accuracy = np.full(len(outcome.views), 1.0), math.nan
        best = sum(outcome.views[1:], outcome.views[0]).argmax(axis=1)
        best = np.where(rows.codes >= 0, rows.codes, best)[rows.reached]
        sizes = np.bincount(best, minlength=self.n_classes)
        if folds:
            views = np.concatenate([views for views, _ in tests], axis=1)
            weights, accuracy = _weigh_views(views, rows.codes[np.concatenate(folds)], sizes)
        elif settings.calibrate:
            weights *= _UNTESTED_WEIGHT
        if latent is not rows.latent:
            rows, seed = self._extend(latent, codes, X, seed)
            outcome = _run_mixtures(rows, seed, settings)
        prior = sizes / sizes.sum()
        logits = sum(float(w) * view for w, view in zip(weights, outcome.views, strict=True))
        logits = np.where(rows.reached[:, None], logits, np.log(prior, dtype=np.float32))
        shares = each_row(_with_labels, logits, rows.codes, dtype=np.float32, width=len(prior))
        return Labelling(shares, rows.reached, prior, outcome.fit, accuracy)

    def _extend(self, latent: Any, codes: Any, X: Any, seed: NDArray) -> tuple[Examples, Any]:
        """Carry the first scores from the sample to all rows."""
        values, n_jobs = np.column_stack([seed, self.sample.reached]), self.settings.n_jobs
        carry = partial(_from_neighbours, self.sample.latent, values, n_jobs)
        values = each_row(carry, latent, dtype=np.float32, width=values.shape[1])
        values = values.persist() if is_dask(values) else values
        terms = None if self.sample.terms is None else TermCounts(X, n_jobs)
        reached = (values[:, -1] > 0) | (codes >= 0) if terms is None else terms.reached(codes)
        return Examples(latent, codes, reached, terms), values[:, :-1]


def given_labelling(latent: Any, codes: Any, counts: NDArray, settings: Settings) -> Labelling:
    """Every row has its label, so one step of EM is exact. `counts` are the classes' sizes."""
    n_classes, rule = len(counts), _rule(settings)
    shares = each_row(
        partial(one_hot, n_classes=n_classes), codes, dtype=np.float32, width=n_classes
    )
    rows = Rows(latent, None, codes, np.arange(n_classes), None, settings.n_jobs)
    fit = run_em(rows, maximise(rows, shares, rule), rule, 1)
    return Labelling(shares, codes >= 0, counts / counts.sum(), fit, math.nan)
