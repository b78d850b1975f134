"""Passes over rows: the E-step, the M-step, and the two fused."""

import math
from collections.abc import Callable
from functools import partial
from typing import Any, NoReturn

import numpy as np
from numpy.typing import NDArray

from emknn.backend.checks import check_finite
from emknn.backend.memory import require_memory
from emknn.backend.mixture.parameters import (
    KINDS,
    CovarianceRule,
    Estimate,
    Mixture,
    complete,
    estimate,
    nearest_mean_rule,
    sums_size,
)
from emknn.backend.mixture.rows import Block, Effort, Rows
from emknn.kernels import kernels

# By itemsize: how far, in logarithms, a responsibility may lie below the row's largest and count.
_BELOW_ROUNDING = {4: 18.0, 8: 38.0}  # in a sum
_BELOW_RANGE = {4: 80.0, 8: 700.0}  # on its own
_MOST_CANCELLATION = {4: 1e2, 8: 1e4}
_GROUPED_FROM = 24  # features, from which grouping rows costs a small share of a full E-step
_PILOT_ROWS = 512


def effort_of(kind: str, k: int, d: int) -> Effort:
    cycles = k * (8 + d // 2) + 2 * d + {"full": k, "tied": 1}.get(kind, 0) * d * d // 6
    return Effort(cycles, 128 * k if kind == "full" else 16 * k)


def require_room(kind: str, k: int, d: int) -> None:
    """Parameters, sums and their copies in flight come to about a dozen sets of sums."""
    way_out = "use covariance_type='diag', or fewer features or components"
    require_memory(96 * sums_size(kind, k, d), f"A {kind} mixture of {k} x {d}", way_out)


def _grouping_rule(means: NDArray, log_dets: NDArray) -> Mixture | None:
    """Taking rows in order of their nearest mean lets the kernel leave far components early.

    It changes no responsibility. None if it cannot pay: few features, or means that all but meet.
    """
    k, d = means.shape
    if d < _GROUPED_FROM or k < 3:
        return None
    scale = math.exp(log_dets.mean() / d)
    spread = scale**2 * means.var(axis=0, dtype=np.float64).sum()
    return nearest_mean_rule(means, scale) if spread > 2 else None


class Scorer:
    """An E-step, waiting for a block. It holds no covariances, since it travels to workers."""

    def __init__(self, rows: Rows, mixture: Mixture, power: float, cutoff: float) -> None:
        if mixture.means.shape[1] != rows.d:
            raise ValueError(
                f"X has {rows.d} features, but the means have {mixture.means.shape[1]}"
            )
        rows.check_components(len(mixture.weights))
        kind, weights, means, _, whiteners, log_dets, _ = mixture.astype(rows.dtype)
        self.model = KINDS[kind], weights, means, whiteners, log_dets, power, cutoff
        self.classes, self.kind, self.means = rows.component_classes, kind, means
        self.effort = effort_of(kind, *means.shape)
        self.grouping = _grouping_rule(means, log_dets) if kind == "full" else None

    def expectation(self, block: Block) -> Any:
        build, order = kernels(block.X.dtype), None
        if (rule := self.grouping) and len(block.X) > 16 * len(self.means):
            model = KINDS[rule.kind], rule.weights, rule.means, rule.whiteners, rule.log_dets
            nearest = np.empty(len(block.X), np.int64)
            build.best_components(build.Expectation(block.X, *model, 1, 0), nearest)
            order = nearest.astype(np.uint16).argsort(kind="stable")  # 16 bits get a radix sort
        return build.Expectation(
            block.X, *self.model, block.labels, self.classes, block.log_prior, order
        )

    def add_to(self, block: Block, sums: Any) -> float:
        return kernels(block.X.dtype).expect_and_sum(self.expectation(block), block.weights, sums)

    def fill(self, block: Block, shares: NDArray | None, log_likelihood: NDArray | None) -> None:
        total = kernels(block.X.dtype).expect_rows(self.expectation(block), shares, log_likelihood)
        if not math.isfinite(total):
            _explain(block)

    def fill_responsibilities(self, block: Block, out: NDArray) -> None:
        self.fill(block, out, None)

    def fill_log_likelihoods(self, block: Block, out: NDArray) -> None:
        self.fill(block, None, out)

    def fill_best(self, block: Block, out: NDArray) -> None:
        if not math.isfinite(kernels(block.X.dtype).best_components(self.expectation(block), out)):
            _explain(block)


def _explain(block: Block) -> NoReturn:
    """Name the cause of a result that is not finite."""
    check_finite(block.X, "X")
    if block.given is not None:
        check_finite(block.given, "responsibilities")
        if block.given.min() < 0:
            raise ValueError("responsibilities must not be negative")
    if block.log_prior is not None and not np.isfinite(block.log_prior.max(axis=1)).all():
        raise ValueError("log_prior contains NaN or +infinity, or rules out every component")
    barred = "" if block.labels is None else ", or a label has no component with any weight"
    raise too_large(block.X.dtype, barred)


def too_large(dtype: np.dtype, other_cause: str = "") -> ValueError:
    return ValueError(f"X holds values whose squares overflow {dtype}: rescale it{other_cause}")


def _sum_block(
    add: Callable[[Block, Any], float], kind: str, centres: NDArray, block: Block
) -> NDArray:
    sums = np.zeros(sums_size(kind, *centres.shape))
    sums[-1] = add(block, kernels(centres.dtype).MixtureSums(block.X, KINDS[kind], centres, sums))
    if not math.isfinite(sums[-1] if block.given is None else sums.sum()):
        _explain(block)
    return sums


def sum_expected(rows: Rows, scorer: Scorer, kind: str, centres: NDArray) -> NDArray:
    """The sums for the responsibilities that `scorer` finds."""
    effort = scorer.effort if scorer.kind == kind else effort_of(kind, *centres.shape)
    return rows.total(partial(_sum_block, scorer.add_to, kind, centres), effort)


def _add_given(negligible: float, block: Block, sums: Any) -> float:
    return kernels(block.X.dtype).sum_given(block.given, block.weights, negligible, sums)


def _sum_given(rows: Rows, negligible: float, kind: str, centres: NDArray) -> NDArray:
    task = partial(_sum_block, partial(_add_given, negligible), kind, centres)
    return rows.total(task, effort_of(kind, *centres.shape))


def _estimate_stably(
    sum_about: Callable[[str, NDArray], NDArray], kind: str, centres: NDArray, rule: CovarianceRule
) -> tuple[Estimate, float]:
    """Estimate from one pass, or from more if the centres prove too far from the means.

    Also returns the total log-likelihood.
    """
    for _ in range(3):
        sums = sum_about(kind, centres)
        found = estimate(sums, kind, centres, rule)
        if math.isnan(found.mass):
            raise too_large(centres.dtype)
        if found.cancellation <= _MOST_CANCELLATION[centres.itemsize]:
            break
        centres = found.means
        if kind == "tied" and _far_apart(centres, found.stacked_covariances):
            kind = "full"
    return found, float(sums[-1])


def _far_apart(means: NDArray, tied: NDArray) -> bool:
    """Whether a tied covariance would be lost in the total one, and needs each component's sums."""
    limit = _MOST_CANCELLATION[means.itemsize] / 2
    return bool((np.square(means - means[0]).mean(axis=0) > limit * tied[0].diagonal()).any())


def em_estimate(
    rows: Rows, mixture: Mixture, rule: CovarianceRule, power: float = 1.0, hard: bool = False
) -> tuple[Estimate, float]:
    """em_step, without factoring the new covariances."""
    scorer = Scorer(rows, mixture, power, 0.0 if hard else _BELOW_ROUNDING[rows.dtype.itemsize])
    kind, covariances = rule.kind, mixture.stacked_covariances
    if (
        kind == mixture.kind == "tied"
        and covariances.size
        and _far_apart(scorer.means, covariances)
    ):
        kind = "full"
    found, total = _estimate_stably(partial(sum_expected, rows, scorer), kind, scorer.means, rule)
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


def _pilot(sample: Rows) -> tuple[NDArray, float]:
    """Rough means, and a responsibility too small to matter to even the lightest component."""
    X, given = sample.arrays.X, sample.arrays.given
    centres = np.repeat(X[:1], given.shape[1], axis=0).astype(sample.dtype)
    sums = _sum_given(sample, 0.0, "diag", centres)
    lightest = sums[:-1].reshape(len(centres), -1)[:, 0].min() / sample.mass
    means = estimate(sums, "diag", centres, CovarianceRule("diag", 0.0)).means
    return means, lightest * float(np.finfo(sample.dtype).eps) ** 2


def given_estimate(rows: Rows, given: Any, rule: CovarianceRule) -> Estimate:
    """maximise, without factoring the covariances."""
    if given is None:
        raise ValueError("responsibilities must be an (n, k) array, got None")
    rows = rows.with_given(given)
    k = rows.arrays.given.shape[1]
    if k == 0:
        raise ValueError("responsibilities has no columns")
    require_room(rule.kind, k, rows.d)
    centres, negligible = rows.on_sample(_pilot, _PILOT_ROWS, partial(np.full, fill_value=0.5))
    sum_about = partial(_sum_given, rows, negligible * rows.mass / rows.n)
    found = _estimate_stably(sum_about, rule.kind, centres, rule)[0]
    if found.mass == 0:
        raise ValueError("responsibilities are all zero")
    return found


def maximise(rows: Rows, given: Any, rule: CovarianceRule) -> Mixture:
    """The M-step for responsibilities (n, k), each multiplied by its row's weight."""
    return complete(given_estimate(rows, given, rule), rule, rows.n_jobs)


def exact_scorer(rows: Rows, mixture: Mixture, power: float = 1.0) -> Scorer:
    """One that keeps every responsibility that the dtype can hold."""
    return Scorer(rows, mixture, power, _BELOW_RANGE[rows.dtype.itemsize])


def responsibilities(rows: Rows, mixture: Mixture, power: float = 1.0) -> Any:
    """(n, k); each row sums to one."""
    scorer = exact_scorer(rows, mixture, power)
    return rows.each(scorer.fill_responsibilities, scorer.effort, rows.dtype, len(mixture.weights))


def log_likelihoods(rows: Rows, mixture: Mixture) -> Any:
    """(n,)"""
    scorer = Scorer(rows, mixture, 1.0, _BELOW_ROUNDING[rows.dtype.itemsize])
    return rows.each(scorer.fill_log_likelihoods, scorer.effort, rows.dtype)


def _total_log_likelihood(scorer: Scorer, block: Block) -> NDArray:
    each = np.empty(len(block.X), block.X.dtype)
    scorer.fill_log_likelihoods(block, each)
    return (each if block.weights is None else each * block.weights).sum(None, float, keepdims=True)


def mean_log_likelihood(rows: Rows, mixture: Mixture) -> float:
    scorer = Scorer(rows, mixture, 1.0, _BELOW_ROUNDING[rows.dtype.itemsize])
    return float(rows.total(partial(_total_log_likelihood, scorer), scorer.effort)[0]) / rows.mass


def best_components(rows: Rows, mixture: Mixture) -> Any:
    """(n,) int64; of equals, the first."""
    scorer = Scorer(rows, mixture, 1.0, 0.0)
    return rows.each(scorer.fill_best, scorer.effort, np.int64)
