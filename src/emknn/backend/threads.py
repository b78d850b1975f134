"""The one thread pool: run a function on blocks, and hand back its results in block order.

Callers cut blocks by problem size, never by thread count, and merge in that order, so results
are bit-identical on any number of threads. The calling thread works too and sees Ctrl-C between
blocks, so a block should take from about 0.2 ms to 200 ms. A single block runs inline, as does a
map inside a block.
"""

import os
import sys
import threading
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager, nullcontext
from contextvars import ContextVar
from functools import cache
from numbers import Integral
from queue import SimpleQueue
from typing import Any, Generic, TypeVar

import emknn

Block = TypeVar("Block")
Result = TypeVar("Result")
Outcome = tuple[Any, BaseException | None]

MOST_THREADS = 512
_BLOCKS_AHEAD_PER_THREAD = 4
_INTEGERS = int, Integral  # the first is far quicker to test

_default_threads: ContextVar[int | None] = ContextVar("default_threads", default=None)
_current_job: ContextVar["_Job | None"] = ContextVar("current_job", default=None)
_holds_blas = ContextVar("holds_blas", default=False)


@cache
def _usable_cpus() -> int:
    from joblib import cpu_count

    return int(cpu_count())


def check_n_jobs(n_jobs: int | None) -> None:
    if n_jobs is not None and (not isinstance(n_jobs, _INTEGERS) or n_jobs == 0):
        raise ValueError(f"n_jobs must be None or a non-zero integer, got {n_jobs!r}")


def thread_count(n_jobs: int | None) -> int:
    """None and -1 mean every CPU that the process may use, -2 all but one, and so on."""
    check_n_jobs(n_jobs)
    if n_jobs is not None and n_jobs > 0:
        return min(int(n_jobs), MOST_THREADS)
    usable = _default_threads.get() or _usable_cpus()
    asked = emknn._OMP_NUM_THREADS.partition(",")[0].strip()
    if asked.isdecimal() and int(asked) > 0:
        usable = min(usable, int(asked))
    return max(1, usable + 1 + int(n_jobs or -1))


@contextmanager
def default_threads(count: int) -> Iterator[None]:
    """In this thread, take `count` as the number of usable CPUs."""
    token = _default_threads.set(count)
    try:
        yield
    finally:
        _default_threads.reset(token)


def cut(n: int, size: int) -> list[slice]:
    """range(n) as the fewest slices of at most `size`."""
    if 0 < n <= size:
        return [slice(0, n)]
    size = max(1, size)
    return [slice(start, min(start + size, n)) for start in range(0, n, size)]


class _Job(Generic[Block, Result]):
    """Blocks that threads claim in order, at most `ahead` beyond the last one handed back."""

    def __init__(
        self, function: Callable[[Block], Result], blocks: Sequence[Block], ahead: int
    ) -> None:
        self.function, self.blocks, self.ahead = function, blocks, ahead
        self.claimed = 0
        self.claim_limit = min(ahead, len(blocks))
        self.outcomes: dict[int, Outcome] = {}
        self.finished: SimpleQueue[tuple[int, Outcome]] = SimpleQueue()
        self.claiming = threading.Lock()

    def run_one(self, catch: type[BaseException]) -> bool:
        """Run the next block, if one may be claimed."""
        with self.claiming:
            position = self.claimed
            if position >= self.claim_limit:
                return False
            self.claimed += 1
        token = _current_job.set(self)
        outcome: Outcome
        try:
            outcome = self.function(self.blocks[position]), None
        except catch as error:
            outcome = None, error
        finally:
            _current_job.reset(token)
        self.finished.put((position, outcome))
        return True

    def assist(self, hold_blas: bool) -> None:
        """Leaves rather than waits, so an abandoned job cannot hold a thread."""
        # A BLAS on OpenMP is limited thread by thread; any other, by the caller for all.
        with _limit_blas(1) if hold_blas and _blas_limit_is_local() else nullcontext():
            while self.run_one(BaseException):
                pass

    def take(self, position: int) -> Result:
        """Work until block `position` is done, and let the others go one block further."""
        while position not in self.outcomes:
            if self.finished.empty():
                self.run_one(Exception)
            done, outcome = self.finished.get()
            self.outcomes[done] = outcome
        result, error = self.outcomes.pop(position)
        self.claim_limit = min(position + 1 + self.ahead, len(self.blocks))
        if error is not None:
            raise error
        return result


def is_abandoned() -> bool:
    """Whether Ctrl-C or an error has ended this block's map. A long block asks now and then."""
    job = _current_job.get()
    return job is not None and not job.claim_limit


def map_blocks(
    function: Callable[[Block], Result],
    blocks: Sequence[Block],
    n_jobs: int | None,
    ahead: int | None = None,
) -> Iterator[Result]:
    """Yield function(block) in order, holding only a few results (`ahead`) at a time."""
    check_n_jobs(n_jobs)
    threads = 1 if len(blocks) < 2 or _current_job.get() else thread_count(n_jobs)
    if threads == 1:
        yield from map(function, blocks)
        return
    job = _Job(function, blocks, ahead or _BLOCKS_AHEAD_PER_THREAD * threads)
    assistants: list[Future[None]] = []
    try:
        for position in range(len(blocks)):
            if job.claimed < job.claim_limit:
                assistants = [a for a in assistants if not a.done()]
                missing = min(threads, len(blocks)) - 1 - len(assistants)
                assistants += [
                    _shared.pool.submit(job.assist, _holds_blas.get()) for _ in range(missing)
                ]
            yield job.take(position)
    finally:
        job.claim_limit = 0
        for assistant in assistants:  # no block may outlive the call
            if not assistant.cancel():
                assistant.result()


def run_blocks(
    function: Callable[[Block], Result], blocks: Sequence[Block], n_jobs: int | None
) -> list[Result]:
    """map_blocks for results that are small, or that are all kept anyway."""
    if len(blocks) == 1:
        check_n_jobs(n_jobs)
        return [function(blocks[0])]
    return list(map_blocks(function, blocks, n_jobs, ahead=len(blocks)))


@cache
def _find_blas(scipy_blas_loaded: bool) -> Any:
    """Finding it takes milliseconds, so look again only once SciPy has loaded its own."""
    from threadpoolctl import ThreadpoolController

    return ThreadpoolController().select(user_api="blas")


@cache
def _blas_limit_is_local() -> bool:
    libraries = _find_blas("scipy.linalg" in sys.modules).info()
    return any(
        library.get("threading_layer") in ("intel", "gnu", "openmp") for library in libraries
    )


def _limit_blas(threads: int | None) -> Any:
    return _find_blas("scipy.linalg" in sys.modules).limit(limits=threads)


@contextmanager
def single_threaded_blas() -> Iterator[None]:
    """Hold BLAS to one thread: wrap a map whose blocks call it. Calls may nest and overlap.

    The first holder sets the limit and the last lifts it, perhaps on another thread. threadpoolctl
    ignores every thread but the one that set a limit until that one leaves a `with` block.
    """
    shared = _shared
    with shared.blas_lock:
        if not shared.blas_holders:
            shared.blas_limit = _limit_blas(1)
            with _limit_blas(None):
                pass
        shared.blas_holders += 1
    token = _holds_blas.set(True)
    try:
        yield
    finally:
        _holds_blas.reset(token)
        with shared.blas_lock:
            shared.blas_holders -= 1
            if not shared.blas_holders:
                with shared.blas_limit:  # leaving it lifts the limit
                    pass


class _ProcessState:
    def __init__(self) -> None:
        self.pool = ThreadPoolExecutor(MOST_THREADS, "emknn")  # starts threads only on demand
        self.blas_lock = threading.Lock()
        self.blas_holders = 0
        self.blas_limit: Any = None


def _start_afresh() -> None:
    """A forked child has none of its parent's threads, and their locks may be held."""
    global _shared
    _shared = _ProcessState()
    _usable_cpus.cache_clear()


_shared = _ProcessState()
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_start_afresh)
