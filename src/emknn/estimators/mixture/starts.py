"""Where EM starts. Everything here runs on local rows: all of them, or a bounded sample.

Random numbers are drawn as scikit-learn draws them, so that a seed gives the same start there
and here when all rows are used.
"""

import math
from collections.abc import Mapping
from functools import partial
from typing import Any, NamedTuple

import numpy as np
from numpy.random import RandomState
from numpy.typing import NDArray

from emknn.backend.mixture import CovarianceRule, Mixture, Rows, best_components, em_step, maximise
from emknn.backend.mixture.algebra import whiteners_from_precisions, with_whiteners
from emknn.backend.mixture.centres import capped_distances, centre_step
from emknn.backend.mixture.parameters import (
    checked_array,
    checked_matrices,
    checked_weights,
    nearest_mean_rule,
)

_SAMPLE_ROWS, _SAMPLE_VALUES, _SAMPLE_ROWS_PER_COMPONENT = 1 << 14, 1 << 20, 64
_LLOYD_STEPS, _BRIEF_STEPS, _LLOYD_TOLERANCE = 300, 10, 1e-4
_TRIES_ON_A_SAMPLE = 3  # a sample makes k-means cheap beside EM, so take the best of a few


class Start(NamedTuple):
    """Either the mixture itself, or a rule that deals each row to one component."""

    mixture: Mixture
    deals_rows: bool

    def on(self, rows: Rows, rule: CovarianceRule) -> Mixture:
        return em_step(rows, self.mixture, rule, hard=True)[0] if self.deals_rows else self.mixture


class Given(NamedTuple):
    """The parts of a start that the user has set, or None."""

    kind: str
    weights: Any
    means: Any
    whiteners: Any

    @classmethod
    def checked(cls, settings: Mapping[str, Any], k: int, rows: Rows) -> "Given":
        kind, d = settings["covariance_type"], rows.d
        if (weights := settings["weights_init"]) is not None:
            weights = checked_weights(weights, "weights_init", k)
        if (means := settings["means_init"]) is not None:
            means = checked_array(means, "means_init", (k, d)).astype(rows.dtype)
        if (precisions := settings["precisions_init"]) is None:
            return cls(kind, weights, means, None)
        precisions = checked_matrices(precisions, "precisions_init", kind, k, d)
        return cls(kind, weights, means, whiteners_from_precisions(precisions, "precisions_init"))

    @property
    def is_whole(self) -> bool:
        return all(part is not None for part in self)

    def over(self, drawn: Any) -> Mixture:
        """The drawn mixture, with these parts in place of its own."""
        weights = drawn.weights if self.weights is None else self.weights
        means = drawn.means if self.means is None else self.means
        if self.whiteners is None:
            return drawn._replace(weights=weights, means=means)
        return with_whiteners(self.kind, weights, means, self.whiteners)


def sample_size(d: int, k: int) -> int:
    return max(min(_SAMPLE_ROWS, _SAMPLE_VALUES // d), _SAMPLE_ROWS_PER_COMPONENT * k)


def _row_weights(rows: Rows) -> NDArray:
    weights = rows.arrays.weights
    return np.ones(rows.n) if weights is None else np.asarray(weights, np.float64)


def _pick(masses: NDArray, uniforms: NDArray) -> NDArray:
    ends = masses.cumsum()
    return np.minimum(ends.searchsorted(uniforms * ends[-1], "right"), len(masses) - 1)


def seed_centres(rows: Rows, k: int, rng: RandomState, taken: NDArray | None = None) -> NDArray:
    """k more centres beside those `taken`, by greedy k-means++ (Arthur and Vassilvitskii 2007)."""
    X, weights = rows.arrays.X, _row_weights(rows)
    centres = []
    if taken is None:
        taken = X[_pick(weights, rng.random_sample(1))]
        centres.append(taken[0])
    nearest = np.full(rows.n, np.inf, rows.dtype)
    for centre in taken:
        nearest = capped_distances(rows, centre[None], nearest)[0]
    while len(centres) < k:
        candidates = X[_pick(nearest * weights, rng.random_sample(2 + int(math.log(k))))]
        distances = capped_distances(rows, candidates, nearest)
        best = np.einsum("cn,n->c", distances, weights).argmin()
        nearest = distances[best]
        centres.append(candidates[best])
    return np.array(centres, rows.dtype)


def _lloyd(rows: Rows, centres: NDArray, variance: float, steps: int) -> tuple[float, Mixture]:
    """k-means: minus the scaled inertia, and the rule that deals rows to the final centres."""
    rule = nearest_mean_rule(centres, variance**-0.5)
    for _ in range(steps):
        shifts, score = centre_step(rows, rule)
        rule = rule._replace(means=(rule.means + shifts).astype(rows.dtype, copy=False))
        if np.einsum("kd,kd", shifts, shifts) <= _LLOYD_TOLERANCE * variance:
            break
    return score, rule


def _overall_variances(rows: Rows) -> NDArray:
    """(d,) and positive."""
    plain = Rows(rows.arrays.X, rows.arrays.weights, n_jobs=rows.n_jobs)
    first = rows.arrays.X[:1].astype(rows.dtype)
    whole = em_step(plain, nearest_mean_rule(first, 0.0), CovarianceRule("diag"), hard=True)[0]
    return whole.covariances[0]


def _from_rows(centres: NDArray, rule: CovarianceRule) -> Start:
    """Each component is one row, as narrow as the floor."""
    return Start(maximise(Rows(centres), np.eye(len(centres)), rule), False)


def _k_means_start(
    rows: Rows, k: int, variance: float, tries: int, rng: RandomState, steps: int = _LLOYD_STEPS
) -> Start:
    found = [_lloyd(rows, seed_centres(rows, k, rng), variance, steps) for _ in range(tries)]
    return Start(max(found, key=lambda pair: pair[0])[1], True)


def _random_start(rows: Rows, k: int, rule: CovarianceRule, rng: RandomState) -> Start:
    shares = rng.random_sample((rows.n, k))
    return Start(maximise(rows, shares / shares.sum(axis=1, keepdims=True), rule), False)


def _random_rows_start(rows: Rows, k: int, rule: CovarianceRule, rng: RandomState) -> Start:
    chances = None if rows.arrays.weights is None else _row_weights(rows) / _row_weights(rows).sum()
    repeats = chances is not None and int(np.count_nonzero(chances)) < k
    return _from_rows(rows.arrays.X[rng.choice(rows.n, k, repeats, chances)], rule)


def _labelled_start(rows: Rows, classes: NDArray, rng: RandomState) -> Start:
    """Deal rows to centres of the labelled rows, measuring each feature by its spread in a class.

    Components of no class start as far from those as k-means++ puts them.
    """
    X, weights, labels = rows.arrays[:3]
    known = np.flatnonzero((labels >= 0) & (_row_weights(rows) > 0))
    n_classes, overall = classes.max() + 1, _overall_variances(rows)
    members = labels[known, None] == np.arange(n_classes)
    if not members.any(axis=0).all():
        raise ValueError("Every class needs a labelled row with a weight above zero")
    each = maximise(Rows(X[known]), members, CovarianceRule("diag"))
    # One row's worth of the overall variance stands in where the labelled rows are too few.
    within = (len(known) * (each.weights @ each.covariances) + overall) / (
        len(known) - n_classes + 1
    )
    scales = (within**-0.5).astype(rows.dtype)
    centres = each.means[classes]
    for code in np.flatnonzero(np.bincount(classes[classes >= 0]) > 1):
        # The unlabelled rows nearest to the class fill it out before it is divided.
        dealt = rows.with_classes(np.arange(n_classes))
        own = best_components(dealt, nearest_mean_rule(each.means, scales)) == code
        part = Rows(X[own] * scales, None if weights is None else weights[own], n_jobs=rows.n_jobs)
        found = _k_means_start(part, int(np.sum(classes == code)), 1.0, 1, rng)
        centres[classes == code] = found.mixture.means / scales
    if n_free := int(np.sum(classes < 0)):
        scaled = Rows(X * scales, _row_weights(rows) * (labels < 0) + 1e-30, n_jobs=rows.n_jobs)
        centres[classes < 0] = (
            seed_centres(scaled, n_free, rng, centres[classes >= 0] * scales) / scales
        )
    return Start(nearest_mean_rule(centres, scales), True)


def _check_scale(rows: Rows) -> None:
    """Variances that underflow would make every feature look constant."""
    X, limits = rows.arrays.X, np.finfo(rows.dtype)
    if 0 < max(float(X.max()), -float(X.min())) < math.sqrt(limits.tiny / limits.eps):
        raise ValueError(f"X's values are too small to be squared in {rows.dtype}: rescale it")


def draw_starts(
    method: str, count: int, k: int, rule: CovarianceRule, n: int, rng: RandomState, rows: Rows
) -> list[Start]:
    """`count` starts of k components, from local `rows` that stand for n.

    `method` is an init_params or "brief kmeans". With labels there is only one method.
    """
    _check_scale(rows)
    if rows.component_classes is not None:
        draw = partial(_labelled_start, rows, rows.component_classes)
    elif method in {"kmeans", "brief kmeans"}:
        variance = float(_overall_variances(rows).mean())
        tries = 1 if rows.n == n else _TRIES_ON_A_SAMPLE
        steps = _LLOYD_STEPS if method == "kmeans" else _BRIEF_STEPS
        draw = partial(_k_means_start, rows, k, variance, tries, steps=steps)
    elif method == "k-means++":
        return [_from_rows(seed_centres(rows, k, rng), rule) for _ in range(count)]
    else:
        draw = partial(_random_start if method == "random" else _random_rows_start, rows, k, rule)
    return [draw(rng) for _ in range(count)]
