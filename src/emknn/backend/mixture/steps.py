"""The M-step, for given responsibilities or fused with the E-step, and the centres of its sums.

Sums about each component's own mean lose no digits. Sums about one shared centre are up to twice
as fast, and tied ones k times, so they are taken where the means lie close enough together.
"""

import math
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from emknn.backend.memory import require_memory
from emknn.backend.mixture.algebra import diagonals
from emknn.backend.mixture.parameters import (
    LEAST_WEIGHT,
    SUM_KINDS,
    CovarianceRule,
    Estimate,
    Mixture,
    complete,
    estimate,
    sums_size,
)
from emknn.backend.mixture.passes import BELOW_ROUNDING, Scorer, effort_of, explain, too_large
from emknn.backend.mixture.rows import Block, Rows
from emknn.kernels import kernels

# By itemsize: the factor by which cancellation may magnify the rounding of the sums.
_MOST_CANCELLATION = {4: 1e2, 8: 1e4}
_MOST_FOR_SPEED = {4: 16.0, 8: 256.0}  # where own centres would cost at most twice as much
_PLANNED_FROM_CYCLES = 300_000  # a shorter pass costs less to repeat than to plan
_SHARED_FROM_COMPONENTS, _SHARED_FROM_FEATURES = 5, 8  # fewer gain nothing by a shared centre
_PILOT_ROWS = 256


def require_room(kind: str, k: int, d: int) -> None:
    """Parameters, sums and their copies in flight come to about a dozen sets of sums."""
    way_out = "use covariance_type='diag', or fewer features or components"
    require_memory(96 * sums_size(kind, k, d), f"A {kind} mixture of {k} x {d}", way_out)


def _sum_block(
    add: Callable[[Block, Any], float], kind: str, k: int, centres: NDArray, block: Block
) -> NDArray:
    sums = np.zeros(sums_size(kind, k, centres.shape[1]))
    target = kernels(centres.dtype).MixtureSums(block.X, SUM_KINDS[kind], k, centres, sums)
    sums[-1] = total = add(block, target)
    if not math.isfinite(total):
        explain(block)
    return sums


def sum_moments(
    rows: Rows, add: Callable[[Block, Any], float], k: int, kind: str, centres: NDArray
) -> NDArray:
    """The sums of k components, about k centres or one, that add(block, sums) collects."""
    return rows.total(partial(_sum_block, add, kind, k, centres), effort_of(kind, k, rows.d, True))


def _plan(
    kind: str, weights: NDArray, means: NDArray, variances: NDArray | None
) -> tuple[str, NDArray]:
    """The kind of sums to take, and their centres. `variances` (k or 1, d or 1) may be unknown."""
    (k, d), tied = means.shape, kind == "tied"
    gains = kind != "full" and k >= _SHARED_FROM_COMPONENTS and d >= _SHARED_FROM_FEATURES
    if not tied and (variances is None or not gains):
        return kind, means
    centre = np.empty((1, d), means.dtype)
    spread = kernels(means.dtype).share_centre(weights, means, variances, tied, centre)
    if 2 * spread <= (_MOST_CANCELLATION if tied else _MOST_FOR_SPEED)[means.itemsize]:
        return kind, centre
    return "full" if tied else kind, means


def _estimate_stably(
    rows: Rows,
    add: Callable[[Block, Any], float],
    plan: tuple[str, NDArray],
    means: NDArray,
    rule: CovarianceRule,
) -> tuple[Estimate, float]:
    """Estimate from one pass, or from more if the centres prove too far from the new means.

    Also returns the total log-likelihood. An empty component keeps its row of `means`.
    """
    kind, centres = plan
    for _ in range(3):
        sums = sum_moments(rows, add, len(means), kind, centres)
        found = estimate(sums, kind, centres, means, rule)
        if math.isnan(found.mass):
            raise too_large(means.dtype)
        limit = _MOST_CANCELLATION if centres is means or kind == "tied" else _MOST_FOR_SPEED
        if found.cancellation <= limit[means.itemsize]:
            break
        centres = means = found.means
        if kind == "tied":
            kind, centres = _plan(kind, found.weights, means, diagonals(found.stacked_covariances))
    return found, float(sums[-1])


def em_estimate(
    rows: Rows, mixture: Mixture, rule: CovarianceRule, power: float = 1.0, hard: bool = False
) -> tuple[Estimate, float]:
    """em_step, without factoring the new covariances."""
    scorer = Scorer(rows, mixture, power, 0.0 if hard else BELOW_ROUNDING[rows.dtype.itemsize])
    kind, means, variances = rule.kind, scorer.means, None
    if kind == mixture.kind != "full" and not hard:
        if mixture.stacked_covariances.size:
            variances = diagonals(mixture.stacked_covariances)
        elif kind != "tied":
            variances = 1 / np.square(diagonals(mixture.whiteners), dtype=np.float64)
    plan = _plan(kind, mixture.weights, means, variances)
    found, total = _estimate_stably(rows, scorer.add_to, plan, means, rule)
    return found, total / rows.mass


def em_step(
    rows: Rows, mixture: Mixture, rule: CovarianceRule, power: float = 1.0, hard: bool = False
) -> tuple[Mixture, float]:
    """One iteration: the next mixture, and the mean log-likelihood of a row under this one.

    Responsibilities are proportional to (weight * density * prior) ** power, or with `hard` go
    wholly to the best component.
    """
    found, log_likelihood = em_estimate(rows, mixture, rule, power, hard)
    return complete(found, rule, rows.n_jobs), log_likelihood


def _add_given(negligible: float, block: Block, sums: Any) -> float:
    return kernels(block.X.dtype).sum_given(block.given, block.weights, negligible, sums)


def _estimate_unplanned(rows: Rows, rule: CovarianceRule) -> Estimate:
    """From local rows, beginning with sums about a guess at their mean."""
    means = np.empty((rows.arrays.given.shape[1], rows.d), rows.dtype)
    kernels(rows.dtype).guess_means(rows.whole().X, means)
    return _estimate_stably(rows, partial(_add_given, 0.0), (rule.kind, means[:1]), means, rule)[0]


def _pilot(sample: Rows) -> tuple[Estimate, float]:
    """Rough parameters, and a responsibility too small to matter to even the lightest component."""
    found = _estimate_unplanned(sample, CovarianceRule("diag", 0.0))
    lightest = (found.weights.min() - LEAST_WEIGHT) * found.mass / sample.mass
    return found, lightest * float(np.finfo(sample.dtype).eps) ** 2


def given_estimate(rows: Rows, rule: CovarianceRule) -> Estimate:
    """The M-step for rows that carry responsibilities, without factoring the covariances."""
    kind, k = rule.kind, rows.arrays.given.shape[1]
    if k == 0:
        raise ValueError("responsibilities has no columns")
    require_room(kind, k, rows.d)
    few = rows.n <= 2 * _PILOT_ROWS and kind != "full"
    short = rows.n * effort_of(kind, k, rows.d).cycles_per_row < _PLANNED_FROM_CYCLES
    if not rows.distributed and (few or short):
        found = _estimate_unplanned(rows, rule)
    else:
        pilot, negligible = rows.on_sample(_pilot, _PILOT_ROWS, partial(np.full, fill_value=0.5))
        plan = _plan(kind, pilot.weights, pilot.means, pilot.stacked_covariances[:, 0])
        add = partial(_add_given, negligible * rows.mass / rows.n)
        found = _estimate_stably(rows, add, plan, pilot.means, rule)[0]
    if found.mass == 0:
        raise ValueError("responsibilities are all zero")
    return found


def maximise(rows: Rows, given: Any, rule: CovarianceRule) -> Mixture:
    """The M-step for responsibilities (n, k), each multiplied by its row's weight."""
    with_given = Rows(*rows.arrays[:2], n_jobs=rows.n_jobs, given=given)
    return complete(given_estimate(with_given, rule), rule, rows.n_jobs)
