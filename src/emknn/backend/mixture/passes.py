"""The E-step, and the passes that score rows."""

import math
from functools import lru_cache, partial
from typing import Any, NoReturn

import numpy as np
from numpy.typing import NDArray

from emknn.backend.checks import check_finite
from emknn.backend.mixture.parameters import KINDS, Mixture, nearest_mean_rule
from emknn.backend.mixture.rows import Block, Effort, Rows
from emknn.kernels import kernels

# By itemsize: how far, in logarithms, a responsibility may lie below the row's largest and count.
BELOW_ROUNDING = {4: 18.0, 8: 38.0}  # in a sum
_BELOW_RANGE = {4: 80.0, 8: 700.0}  # on its own
_GROUPED_FROM = 24  # features, from which grouping rows costs a small share of a full E-step
_GROUPED_ROWS = 16  # a component, so that a group can fill a strip


@lru_cache
def effort_of(kind: str, k: int, d: int, summing: bool = False) -> Effort:
    """Of scoring rows, with or without `summing` their moments."""
    cycles = 16 + k * (8 + d // 2) + 2 * d + {"full": k, "tied": 1}.get(kind, 0) * d * d // 6
    if summing:
        return Effort(cycles, 128 * k if kind == "full" else 16 * k + 128 * (kind == "tied"))
    return Effort(cycles, 32 + 4 * k if kind == "tied" else 32)  # a block whitens the means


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
        self.classes, self.means = rows.component_classes, means
        self.effort, self.grouping = effort_of(kind, *means.shape), None
        if kind == "full" and (rows.distributed or rows.n > _GROUPED_ROWS * len(means)):
            self.grouping = _grouping_rule(means, log_dets)
        if self.grouping:
            self.effort = self.effort._replace(fewest_rows=8 * _GROUPED_ROWS * len(means))

    def expectation(self, block: Block) -> Any:
        build, order = kernels(block.X.dtype), None
        if (rule := self.grouping) and len(block.X) > _GROUPED_ROWS * len(self.means):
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
            explain(block)

    def fill_responsibilities(self, block: Block, out: NDArray) -> None:
        self.fill(block, out, None)

    def fill_log_likelihoods(self, block: Block, out: NDArray) -> None:
        self.fill(block, None, out)

    def fill_best(self, block: Block, out: NDArray) -> None:
        if not math.isfinite(kernels(block.X.dtype).best_components(self.expectation(block), out)):
            explain(block)


def explain(block: Block) -> NoReturn:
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


def exact_scorer(rows: Rows, mixture: Mixture, power: float = 1.0) -> Scorer:
    """One that keeps every responsibility that the dtype can hold."""
    return Scorer(rows, mixture, power, _BELOW_RANGE[rows.dtype.itemsize])


def responsibilities(rows: Rows, mixture: Mixture, power: float = 1.0) -> Any:
    """(n, k); each row sums to one."""
    scorer = exact_scorer(rows, mixture, power)
    return rows.each(scorer.fill_responsibilities, scorer.effort, rows.dtype, len(mixture.weights))


def log_likelihoods(rows: Rows, mixture: Mixture) -> Any:
    """(n,)"""
    scorer = Scorer(rows, mixture, 1.0, BELOW_ROUNDING[rows.dtype.itemsize])
    return rows.each(scorer.fill_log_likelihoods, scorer.effort, rows.dtype)


def _total_log_likelihood(scorer: Scorer, block: Block) -> NDArray:
    each = np.empty(len(block.X), block.X.dtype)
    scorer.fill_log_likelihoods(block, each)
    return (each if block.weights is None else each * block.weights).sum(None, float, keepdims=True)


def mean_log_likelihood(rows: Rows, mixture: Mixture) -> float:
    scorer = Scorer(rows, mixture, 1.0, BELOW_ROUNDING[rows.dtype.itemsize])
    return float(rows.total(partial(_total_log_likelihood, scorer), scorer.effort)[0]) / rows.mass


def best_components(rows: Rows, mixture: Mixture) -> Any:
    """(n,) int64; of equals, the first."""
    scorer = Scorer(rows, mixture, 1.0, 0.0)
    return rows.each(scorer.fill_best, scorer.effort, np.int64)
