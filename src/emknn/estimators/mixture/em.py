"""The EM loop, with its annealed and its streaming forms."""

import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from numpy.random import RandomState

from emknn.backend.mixture import CovarianceRule, Mixture, Rows, em_step
from emknn.backend.mixture.algebra import Gaussians, diagonals, pool
from emknn.backend.mixture.parameters import complete
from emknn.backend.mixture.steps import em_estimate

Report = Callable[[float], None] | None

_COOLING = 1.2  # the factor from one annealing power to the next
_STEPS_PER_POWER = 10
_JITTER = 0.1  # in standard deviations


class Fit(NamedTuple):
    """log_likelihoods holds the mean of a row before each M-step."""

    mixture: Mixture
    log_likelihoods: list[float]
    converged: bool

    @property
    def bound(self) -> float:
        return self.log_likelihoods[-1] if self.log_likelihoods else -math.inf


def run_em(
    rows: Rows,
    mixture: Mixture,
    rule: CovarianceRule,
    max_iter: int = 100,
    tol: float = 1e-3,
    power: float = 1.0,
    report: Report = None,
    previous: float = -math.inf,
) -> Fit:
    """Iterate until the mean log-likelihood, `previous` at first, changes by less than `tol`."""
    history = []
    for _ in range(max_iter):
        mixture, log_likelihood = em_step(rows, mixture, rule, power)
        history.append(log_likelihood)
        if report:
            report(log_likelihood)
        if abs(log_likelihood - previous) < tol:
            return Fit(mixture, history, True)
        previous = log_likelihood
    return Fit(mixture, history, False)


def anneal(
    rows: Rows,
    mixture: Mixture,
    rule: CovarianceRule,
    power: float,
    rng: RandomState,
    report: Report,
) -> Mixture:
    """Raise the responsibilities' power towards 1 (Ueda and Nakano 1998).

    Low powers smooth the likelihood and pull components together; the jitter lets them part.
    """
    while power < 1:
        mixture = run_em(rows, mixture, rule, _STEPS_PER_POWER, 1e-4, power, report).mixture
        deviations = np.sqrt(diagonals(mixture.stacked_covariances))
        means = mixture.means + _JITTER * deviations * rng.standard_normal(mixture.means.shape)
        mixture = mixture._replace(means=means.astype(mixture.means.dtype))
        power *= _COOLING
    return mixture


def stream_step(
    rows: Rows, mixture: Mixture, rule: CovarianceRule, share: float
) -> tuple[Mixture, float]:
    """Stepwise EM: the sufficient statistics move `share` of the way to those of this batch.

    A batch may be too small to show the data's scale, so the mixture's floors are kept.
    """
    floor = mixture.floors if rule.floor is None else rule.floor
    batch, log_likelihood = em_estimate(rows, mixture, rule._replace(floor=floor))
    weights, means, covariances = pool(
        Gaussians((1 - share) * mixture.weights, mixture.means, mixture.stacked_covariances),
        Gaussians(share * batch.weights, batch.means, batch.stacked_covariances),
    )
    if rule.kind == "tied":
        covariances = np.einsum("k,kab->ab", weights, covariances)[None]
    blended = batch._replace(
        weights=weights, means=means.astype(mixture.means.dtype), stacked_covariances=covariances
    )
    return complete(blended, rule, rows.n_jobs), log_likelihood
