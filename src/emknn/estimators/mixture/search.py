"""Leaving poor optima by splitting and merging components, on local rows.

With a fixed count this is split-and-merge EM (Ueda et al. 2000). With a free one, single splits
and merges compete (Zhang et al. 2004) on the message length of Figueiredo and Jain (2002).
"""

import math
from collections.abc import Callable, Iterator
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from emknn.backend.mixture import CovarianceRule, Rows, responsibilities
from emknn.backend.mixture.algebra import Gaussians, diagonals, parameter_count
from emknn.backend.mixture.parameters import Estimate, IllDefinedCovariance, complete
from emknn.backend.threads import single_threaded_blas
from emknn.estimators.mixture.em import Fit, Report, run_em
from emknn.estimators.mixture.moves import Split, best_split, gaussians_of, merge_costs, merged

_FAILURES_ALLOWED = 10  # moves in a row that do not raise the likelihood
_TWIN_COST = 0.1  # nats a row: merging two components this alike loses next to nothing
_SPLITS_PAST_BEST = 2
_FEWEST_ROWS = 12
_MOST_SAMPLE_VALUES = 1 << 22


class State(NamedTuple):
    """A fit, with the rows that carry its components' classes."""

    rows: Rows
    fit: Fit

    @property
    def k(self) -> int:
        return len(self.fit.mixture.weights)


def _own_parameters(kind: str, d: int) -> int:
    """Of one component, its weight aside."""
    return parameter_count(kind, 2, d) - parameter_count(kind, 1, d) - 1


def message_length(state: State) -> float:
    """In nats: Figueiredo and Jain's length, with two changes against spurious components.

    Theirs rewards a component of under 12 rows, so here it counts as 12. And it is no dearer for
    being narrow, so here each mean also pays for being placed within the range of the data.
    """
    n, mixture = state.rows.mass, state.fit.mixture
    weights, own = mixture.weights, _own_parameters(mixture.kind, state.rows.d)
    sizes = np.log(np.maximum(n * weights / 12, 1)).sum()
    fixed = state.k * (math.log(max(n / 12, 1)) + own + 1)
    gaps = mixture.means - weights @ mixture.means
    overall = weights @ (diagonals(mixture.stacked_covariances) + gaps * gaps)
    places = state.k * np.maximum(mixture.log_dets + np.log(overall).sum() / 2, 0).mean()
    return (own * sizes + fixed) / 2 + places - n * state.fit.bound


class Search:
    def __init__(self, rule: CovarianceRule, max_iter: int, tol: float, report: Report) -> None:
        self.rule, self.max_iter, self.tol, self.report = rule, max(1, max_iter), tol, report

    def rows_wanted(self, d: int) -> int:
        """A sample large enough to pay for the parameters of dozens of components."""
        return min(64 * _own_parameters(self.rule.kind, d), _MOST_SAMPLE_VALUES // d)

    def improve(
        self, fit: Fit, n: int, most: int | None, exchange: bool, rows: Rows
    ) -> tuple[Fit, NDArray | None, bool] | None:
        """A better fit to local `rows`, its components' classes, and whether those were all n.

        `most` lets the count change, up to that. Without it or `exchange`, only twins are parted.
        """
        if rows.n != n:
            fit = run_em(rows, fit.mixture, self.rule, self.max_iter, self.tol)
        state = State(rows, fit)
        with single_threaded_blas():
            state = self._choose_count(state, most) if most else self._climb(state, self._partings)
            if exchange:
                state = self._polished(self._climb(state, self._exchanges))
        return None if state.fit is fit else (state.fit, state.rows.component_classes, rows.n == n)

    def _polished(self, state: State) -> State:
        """Find the last digits, which were not worth finding for every candidate."""
        fit = run_em(state.rows, state.fit.mixture, self.rule, self.max_iter, self.tol * 1e-4)
        return State(state.rows, fit._replace(converged=fit.converged or state.fit.converged))

    def _refit(self, state: State, removed: list[int], added: list[Gaussians]) -> State | None:
        """EM after a move. What is added inherits the class of what is removed."""
        rows, kept = state.rows, [c for c in range(state.k) if c not in removed]
        parts = [gaussians_of(state.fit.mixture).select(np.array(kept, int)), *added]
        weights, means, covariances = map(np.concatenate, zip(*parts, strict=True))
        weights /= weights.sum()
        if self.rule.kind == "tied":
            covariances = np.einsum("k,kab->ab", weights, covariances)[None]
        if rows.component_classes is not None:
            parents = kept + removed[:1] * (len(weights) - len(kept))
            rows = rows.with_classes(rows.component_classes[parents])
        found = Estimate(weights, means.astype(rows.dtype), covariances)
        try:
            start = complete(found, self.rule, rows.n_jobs)
            return State(
                rows, run_em(rows, start, self.rule, self.max_iter, self.tol, 1, self.report)
            )
        except IllDefinedCovariance:
            return None

    def _splits(self, state: State, shares: NDArray, fewest: float) -> list[Split | None]:
        whole = gaussians_of(state.fit.mixture)
        return [
            best_split(state.rows, whole.select([c]), shares[:, c], self.rule, fewest)
            for c in range(state.k)
        ]

    def _partings(self, state: State) -> Iterator[State | None]:
        """Merge and split again each pair that EM has left on top of each other."""
        rows, mixture = state.rows, state.fit.mixture
        pairs = merge_costs(mixture, rows.component_classes)
        twins = [pair for cost, pair in pairs if cost < _TWIN_COST * mixture.weights[pair].sum()]
        for pair in twins[:_FAILURES_ALLOWED]:
            shares = responsibilities(rows, mixture)[:, pair].sum(axis=1)
            if again := best_split(rows, merged(mixture, pair), shares, self.rule, 2):
                yield self._refit(state, pair, [again.halves])

    def _exchanges(self, state: State) -> Iterator[State | None]:
        """Merge two and split one (perhaps the merged one), the most promising first."""
        rows, mixture = state.rows, state.fit.mixture
        pairs = merge_costs(mixture, rows.component_classes)[:_FAILURES_ALLOWED]
        shares, classes = responsibilities(rows, mixture), rows.component_classes
        splits, moves = self._splits(state, shares, 2), []
        for cost, pair in pairs:
            both = merged(mixture, pair)
            for c, split in enumerate(splits):
                if split and c not in pair and (classes is None or classes[c] == classes[pair[0]]):
                    moves.append((split.gain - cost, [*pair, c], [both, split.halves]))
            if again := best_split(rows, both, shares[:, pair].sum(axis=1), self.rule, 2):
                moves.append((again.gain - cost, pair, [again.halves]))
        moves.sort(key=lambda move: -move[0])
        for _, removed, added in moves[:_FAILURES_ALLOWED]:
            yield self._refit(state, removed, added)

    def _climb(self, state: State, moves: Callable[[State], Iterator[State | None]]) -> State:
        """Take the first move that raises the likelihood, until none does."""
        for _ in range(self.max_iter):
            needed = state.fit.bound + max(self.tol, 1e-6)
            if not (better := next((s for s in moves(state) if s and s.fit.bound > needed), None)):
                break
            state = better
        return state

    def _fewest_rows(self, rows: Rows) -> float:
        """A component that cannot pay for half its parameters is removed."""
        return max(_own_parameters(self.rule.kind, rows.d) / 2, min(_FEWEST_ROWS, rows.mass / 10))

    def _shrunk(self, state: State) -> State:
        """Merge components while one is starved, or while that shortens the message."""
        while pairs := merge_costs(state.fit.mixture, state.rows.component_classes):
            masses = state.fit.mixture.weights * state.rows.mass
            starved = [p for _, p in pairs if masses[p].min() < self._fewest_rows(state.rows)]
            pair = (starved or [pairs[0][1]])[0]
            fewer = self._refit(state, pair, [merged(state.fit.mixture, pair)])
            if not fewer or not (starved or message_length(fewer) < message_length(state)):
                break
            state = fewer
        return state

    def _choose_count(self, state: State, most: int) -> State:
        """Take the best split each time, a little past the shortest message; then try merges."""
        best, failures, fewest = state, 0, self._fewest_rows(state.rows)
        while failures < _SPLITS_PAST_BEST and state.k < most:
            shares = responsibilities(state.rows, state.fit.mixture)
            splits = [(s, c) for c, s in enumerate(self._splits(state, shares, fewest)) if s]
            if not splits:
                break
            split, c = max(splits, key=lambda pair: pair[0].gain)
            if not (grown := self._refit(state, [c], [split.halves])):
                break
            state, failures = grown, failures + 1
            fed = state.fit.mixture.weights.min() * state.rows.mass >= fewest
            if fed and message_length(state) < message_length(best):
                best, failures = state, 0
        return min(best, self._shrunk(state), key=message_length)
