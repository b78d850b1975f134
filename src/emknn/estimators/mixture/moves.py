"""Proposals for the search: which components to merge, and how to split one."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from emknn.backend.mixture import CovarianceRule, Mixture, Rows
from emknn.backend.mixture.algebra import Gaussians, is_square, log_determinants, pool
from emknn.backend.mixture.parameters import Estimate, IllDefinedCovariance, complete
from emknn.backend.mixture.passes import mean_log_likelihood
from emknn.backend.threads import cut
from emknn.estimators.mixture.em import run_em

_SMALLEST_SHARE = 0.01  # of a row, for it to take part in a component's split
_TRIAL_STEPS, _FINISHING_STEPS, _SPLIT_TOLERANCE = 2, 8, 3e-3
_POWER_STEPS = 4


class Split(NamedTuple):
    gain: float  # in mean log-likelihood of all rows, before the others adapt
    halves: Gaussians


def gaussians_of(mixture: Mixture) -> Gaussians:
    return Gaussians(mixture.weights, mixture.means, mixture.stacked_covariances)


def merged(mixture: Mixture, pair: list[int]) -> Gaussians:
    whole = gaussians_of(mixture)
    return pool(whole.select(pair[:1]), whole.select(pair[1:]))


def merge_costs(mixture: Mixture, classes: NDArray | None) -> list[tuple[float, list[int]]]:
    """(cost, pair) for all pairs of one class, cheapest first.

    The cost is the entropy that pooling adds, which bounds the mean log-likelihood lost.
    """
    (k, d), whole = mixture.means.shape, gaussians_of(mixture)
    own = -2 * mixture.weights * mixture.log_dets
    first, second = np.triu_indices(k, 1)
    if classes is not None:
        first, second = (side[classes[first] == classes[second]] for side in (first, second))
    costs = -(own[first] + own[second]) / 2
    for part in cut(len(first), (1 << 20) // whole.covariances[0].size):
        both = pool(whole.select(first[part]), whole.select(second[part]))
        costs[part] += both.weights * log_determinants(both.covariances, d) / 2
    return [(costs[i], [first[i], second[i]]) for i in costs.argsort(kind="stable")]


def _steps_apart(gaps: NDArray, weights: NDArray, parent: Mixture) -> Iterator[NDArray]:
    """Steps of about one standard deviation: along the widest axis, and along the flattest one.

    Thin clusters side by side part along a narrow axis, which shows as a low fourth moment.
    """
    widest = gaps[np.einsum("nd,nd->n", gaps, gaps).argmax()]
    for _ in range(_POWER_STEPS):
        along = gaps @ widest
        widest = (weights * along) @ gaps / np.sqrt(weights @ (along * along) + 1e-300)
    yield widest
    whitener = parent.whiteners[0]
    if is_square(parent.whiteners):
        white = gaps @ whitener.T
        fourth = (white.T * (weights * np.einsum("nd,nd->n", white, white))) @ white
        along = white @ np.linalg.eigh(fourth)[1][:, 0]
    else:
        squares = np.square(gaps * whitener)
        second = weights @ squares
        flattest = ((weights @ np.square(squares) + 1e-9) / (second * second + 1e-18)).argmin()
        along = gaps[:, flattest] * whitener[0, flattest % whitener.size]
    yield (weights * along) @ gaps


def _pairs(gaps: NDArray, weights: NDArray, parent: Mixture) -> Iterator[Mixture]:
    """Two-component starts: side by side, and one inside the other."""
    kind, d, halves = parent.kind, gaps.shape[1], np.full(2, 0.5)
    whiteners = parent.whiteners if kind == "tied" else parent.whiteners.repeat(2, axis=0)
    pair = parent._replace(weights=halves, whiteners=whiteners)
    for step in _steps_apart(gaps, weights, parent):
        # So far apart that the first E-step all but cuts the rows along a plane.
        yield pair._replace(means=(parent.means + [[3], [-3]] * step).astype(parent.means.dtype))
    if kind != "tied":
        scales = np.array([2, 0.5], whiteners.dtype) ** (d**-0.5)
        yield pair._replace(
            means=parent.means.repeat(2, axis=0),
            whiteners=whiteners * scales[:, None, None],
            log_dets=parent.log_dets + d * np.log(scales, dtype=np.float64),
        )


def best_split(
    rows: Rows, component: Gaussians, shares: NDArray, rule: CovarianceRule, fewest: float
) -> Split | None:
    """Fit two Gaussians to one component's share (n,) of the rows; each must keep `fewest`."""
    X, row_weights = rows.arrays[:2]
    weights = shares if row_weights is None else shares * row_weights
    members = np.flatnonzero((shares > _SMALLEST_SHARE) & (weights > 0))
    weights = weights[members]
    if (mass := float(weights.sum())) < 2 * fewest:
        return None
    own = Rows(X[members], weights, n_jobs=rows.n_jobs)
    found = Estimate(np.ones(1), component.means.astype(rows.dtype), component.covariances)
    try:
        parent = complete(found, rule)
        pairs = _pairs(own.arrays.X - component.means.astype(np.float64), weights / mass, parent)
        trial = max((run_em(own, p, rule, _TRIAL_STEPS, 0) for p in pairs), key=lambda f: f.bound)
        fit = run_em(
            own, trial.mixture, rule, _FINISHING_STEPS, _SPLIT_TOLERANCE, 1, None, trial.bound
        )
    except IllDefinedCovariance:
        return None
    if fit.mixture.weights.min() * mass < fewest:
        return None
    halves = gaussians_of(fit.mixture).select([0, 1])
    gain = (fit.bound - mean_log_likelihood(own, parent)) * mass / rows.mass
    return Split(gain, halves._replace(weights=halves.weights * component.weights))
