"""The rows that a mixture is fitted to, wherever they lie: in memory, in a file, or on workers.

Every pass is a function of one block. Blocks run on threads inside each partition, and are
converted to the working dtype one at a time, so X is never copied whole.
"""

import math
from collections.abc import Callable
from copy import copy
from functools import cached_property, partial
from typing import Any, NamedTuple, TypeVar

import numpy as np
from numpy.typing import DTypeLike, NDArray

from emknn.backend.checks import as_numbers, check_matrix_shape, contiguous, working_dtype
from emknn.backend.memory import require_memory
from emknn.backend.partitions import Partitions, as_dask_array, check_length, is_dask, map_rows
from emknn.backend.threads import check_n_jobs, cut, map_blocks, run_blocks

Result = TypeVar("Result")

_BLOCK_VALUES = 1 << 20  # the most values of X that are converted at once
_SHARED_FROM_CYCLES = 1_500_000  # less work is done before another thread has woken
_MOST_CYCLES = 1_500_000_000  # in a block, so that Ctrl-C is seen in time
_LABELLED_KEPT = 64  # rows of each class, from each partition, that every sample holds


class Block(NamedTuple):
    """X and the columns that go with it, any of which may be None."""

    X: Any
    weights: Any
    labels: Any
    log_prior: Any
    given: Any  # responsibilities


class Effort(NamedTuple):
    """What a pass costs, for cutting blocks."""

    cycles_per_row: int
    fewest_rows: int = 1  # to repay what a block costs to set up and merge


def cut_rows(X: NDArray, effort: Effort) -> list[slice]:
    """Equal blocks, an even number if there are several. Both their number and their size grow as
    the root of the work, which balances the cost of starting one against that of waiting for one.
    """
    n, d = X.shape
    cycles = n * effort.cycles_per_row
    most = max(n / effort.fewest_rows, min(2, n // 128))  # a second thread nearly always pays
    count = min(math.sqrt(cycles / _SHARED_FROM_CYCLES) * 2, most)
    count = max(count, min(n / 64, max(n * d / _BLOCK_VALUES, cycles / _MOST_CYCLES)))
    if cycles < _SHARED_FROM_CYCLES or count <= 1:
        return [slice(0, n)]
    return cut(n, math.ceil(n / (2 * round(count / 2))))


def as_block(arrays: tuple, part: slice | None = None) -> Block:
    """Local rows, or a part of them, as the kernels take them."""
    if part is not None:
        arrays = tuple(array if array is None else array[part] for array in arrays)
    X, weights, labels, log_prior, given = arrays
    dtype = working_dtype(X)
    return Block(
        contiguous(X, dtype),
        weights if weights is None else contiguous(weights, dtype),
        labels if labels is None else contiguous(labels, np.int64),
        log_prior if log_prior is None else contiguous(log_prior, dtype),
        given if given is None else contiguous(given, dtype),
    )


def _sum_blocks(
    task: Callable[[Block], NDArray], effort: Effort, n_jobs: int | None, _: int, *arrays: Any
) -> NDArray:
    parts = cut_rows(arrays[0], effort)
    results = map_blocks(lambda part: task(as_block(arrays, part)), parts, n_jobs)
    total = next(results)
    for result in results:
        total += result
    return total


def _fill_blocks(
    task: Callable[..., None], effort: Effort, n_jobs: int | None, arrays: tuple, *outputs: NDArray
) -> None:
    parts = cut_rows(arrays[0], effort)
    run_blocks(lambda p: task(as_block(arrays, p), *(out[p] for out in outputs)), parts, n_jobs)


def new_output(n: int, width: int | None, dtype: DTypeLike) -> NDArray:
    n_bytes = n * (width or 1) * np.dtype(dtype).itemsize
    require_memory(n_bytes, "The result", "pass fewer rows at a time, or a Dask array")
    return np.empty(n if width is None else (n, width), dtype)


def _filled(
    task: Callable[..., None],
    effort: Effort,
    n_jobs: int | None,
    width: int | None,
    dtype: DTypeLike,
    *arrays: Any,
) -> NDArray:
    out = new_output(len(arrays[0]), width, dtype)
    _fill_blocks(task, effort, n_jobs, arrays, out)
    return out


def _numbers(values: Any, name: str) -> Any:
    if not is_dask(values):
        return as_numbers(values, name)
    array = as_dask_array(values)
    if array.dtype.kind == "c":
        raise ValueError(f"{name} must hold real numbers, got dtype {array.dtype}")
    return array


def _mass(first_row: int, X: NDArray, weights: NDArray | None, *_: Any) -> tuple[int, float]:
    if weights is None:
        return first_row, float(len(X))
    if not 0 <= weights.min() <= weights.max() < np.inf:
        raise ValueError("Row weights must be finite and not negative")
    return first_row, float(weights.sum(dtype=np.float64))


class Rows:
    """X (n, d) with optional columns.

    weights (n,) count as repeats. A row with labels (n,) >= 0 belongs only to components whose
    entry in component_classes (k,) is equal. log_prior (n, k) is added in every E-step. `given`
    (n, k) is for `maximise`. NaN and infinity in X are found by the passes, not here.
    """

    def __init__(
        self,
        X: Any,
        weights: Any = None,
        labels: Any = None,
        component_classes: Any = None,
        log_prior: Any = None,
        n_jobs: int | None = None,
        given: Any = None,
    ) -> None:
        check_n_jobs(n_jobs)
        X = _numbers(X, "X")
        check_matrix_shape(X.shape, "X")
        self.distributed, self.n_jobs = is_dask(X), n_jobs
        self.dtype, self.d = working_dtype(X), X.shape[1]
        self.component_classes = None if labels is None else contiguous(component_classes, np.int64)
        self.arrays = Block(
            X,
            self._column(X, weights, "sample_weight", 1),
            self._column(X, labels, "labels", 1),
            self._column(X, log_prior, "log_prior", 2),
            self._column(X, given, "responsibilities", 2),
        )
        self._converted = not self.distributed and X.size <= _BLOCK_VALUES
        if self._converted:  # once, not at every pass
            self.arrays = as_block(self.arrays)
        elif self.distributed and any(column is not None for column in self.arrays[1:]):
            self.arrays = Block(self.partitions.X, *self.partitions.columns)
        if weights is not None and self.mass <= 0:
            raise ValueError("Row weights are all zero: at least one must be non-zero")

    def _column(self, X: Any, values: Any, name: str, ndim: int) -> Any:
        if values is None:
            return None
        array = _numbers(
            values if self.distributed or not is_dask(values) else values.compute(), name
        )
        if array.ndim != ndim:
            raise ValueError(f"{name} must be {ndim}-D, got shape {array.shape}")
        if not self.distributed:
            check_length(array, len(X))
        return array

    @cached_property
    def partitions(self) -> Partitions:
        """Put off, because finding the sizes of a Dask array's chunks is not lazy."""
        partitions = Partitions(*self.arrays)
        check_matrix_shape(partitions.shape, "X")
        return partitions

    @property
    def n(self) -> int:
        return self.partitions.shape[0] if self.distributed else len(self.arrays.X)

    @cached_property
    def _masses(self) -> dict[int, float]:
        return dict(self.partitions.map(_mass))

    @cached_property
    def mass(self) -> float:
        """The total weight."""
        return float(self.n) if self.arrays.weights is None else sum(self._masses.values())

    def with_classes(self, component_classes: NDArray | None) -> "Rows":
        other = copy(self)
        other.component_classes = component_classes
        return other

    def check_components(self, k: int) -> None:
        """The kernels trust these widths."""
        classes, prior = self.component_classes, self.arrays.log_prior
        if classes is not None and len(classes) != k:
            raise ValueError(f"Expected classes for {k} components, got {len(classes)}")
        if prior is not None and prior.shape[1] != k:
            raise ValueError(f"Expected log_prior for {k} components, got shape {prior.shape}")

    def whole(self) -> Block:
        """All of a few local rows."""
        return self.arrays if self._converted else as_block(self.arrays)

    def _is_one_block(self, effort: Effort) -> bool:
        """Small problems skip the cutting, which would cost as much as the pass."""
        return self._converted and len(self.arrays.X) * effort.cycles_per_row < _SHARED_FROM_CYCLES

    def total(self, task: Callable[[Block], NDArray], effort: Effort) -> NDArray:
        """The sum of task(block) over all blocks, added in row order."""
        if self._is_one_block(effort):
            return task(self.arrays)
        return self.partitions.merge(partial(_sum_blocks, task, effort, self.n_jobs), np.add)

    def fill(self, task: Callable[..., None], effort: Effort, *outputs: NDArray) -> None:
        """Call task(block, *its rows of the outputs) on every block of local rows."""
        if self._is_one_block(effort):
            task(self.arrays, *outputs)
        else:
            _fill_blocks(task, effort, self.n_jobs, self.arrays, *outputs)

    def each(
        self, task: Callable[..., None], effort: Effort, dtype: DTypeLike, width: int | None = None
    ) -> Any:
        """The (n,) or (n, width) array that task(block, out) fills; lazy for Dask."""
        if self.distributed:
            fill = partial(_filled, task, effort, self.n_jobs, width, dtype)
            return map_rows(fill, *self.arrays, dtype=dtype, width=width)
        out = new_output(self.n, width, dtype)
        self.fill(task, effort, out)
        return out

    def on_sample(
        self, function: Callable[["Rows"], Result], size: int, draw: Callable[[int], NDArray]
    ) -> Result:
        """function(local rows): all of them if there are at most 2 * size, else about `size`.

        Rows are drawn by weight, one from each equal stretch, at the offsets draw(size) in [0, 1).
        For Dask the sample is put together, and the function run, on one worker.
        """
        if self.n <= 2 * size and not self.distributed:
            return function(self)
        points = None
        if self.n > 2 * size:
            points = (np.arange(size) + draw(size)) * (self.mass / size)
        mass_before = None
        if self.arrays.weights is not None:
            starts = np.cumsum([0, *self._masses.values()])
            mass_before = dict(zip(self._masses, starts, strict=False))
        finish = partial(_call_on_pieces, function, self.component_classes, self.n_jobs)
        return self.partitions.gather(partial(_sample_piece, points, mass_before), finish)


def _sample_piece(
    points: NDArray | None, mass_before: dict | None, first_row: int, *arrays: Any
) -> tuple:
    """The rows of one partition that lie under `points` on the axis of cumulative weight."""
    if points is None:
        return arrays
    X, weights, labels = arrays[:3]
    if mass_before is None:
        rows = points.astype(np.int64) - first_row
    else:
        ends = np.cumsum(weights, dtype=np.float64)
        rows = ends.searchsorted(points[points >= mass_before[first_row]] - mass_before[first_row])
    rows, counts = rows[(rows >= 0) & (rows < len(X))], None
    if labels is not None:
        labelled = np.flatnonzero(labels >= 0 if weights is None else (labels >= 0) & (weights > 0))
        codes = labels[labelled]
        kept = [labelled[codes == code][:_LABELLED_KEPT] for code in np.unique(codes)]
        rows = np.concatenate([rows, *kept])
    if weights is not None or labels is not None:  # a row may have come up many times
        rows, counts = np.unique(rows, return_counts=True)
    return (X[rows], counts, *(None if array is None else array[rows] for array in arrays[2:]))


def _call_on_pieces(
    function: Callable[[Rows], Result], classes: NDArray | None, n_jobs: int | None, pieces: list
) -> Result:
    X, weights, labels, log_prior, given = (
        column[0] if column[0] is None or len(column) == 1 else np.concatenate(column)
        for column in zip(*pieces, strict=True)
    )
    return function(Rows(X, weights, labels, classes, log_prior, n_jobs, given))
