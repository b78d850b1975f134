"""Refuse a job that cannot fit in memory before it allocates."""

import os
from pathlib import Path

import numpy as np
from numpy.typing import DTypeLike, NDArray

_ALWAYS_FITS = 1 << 26  # below this, asking the system would cost more than the job
_CONTAINER_LIMITS = ("/sys/fs/cgroup/memory.max", "/sys/fs/cgroup/memory/memory.limit_in_bytes")
_CACHE_LINE = 64


def memory_limit() -> int:
    """Bytes of physical memory, or the container's limit if that is lower."""
    limits = [os.sysconf("SC_PAGE_SIZE") * os.sysconf("SC_PHYS_PAGES")]
    for path in map(Path, _CONTAINER_LIMITS):
        if os.access(path, os.R_OK) and (text := path.read_text().strip()).isdecimal():
            limits.append(int(text))
    return min(limits)


def require_memory(n_bytes: float, what: str, way_out: str) -> None:
    """Raise MemoryError, giving the size and the way out, if `what` cannot fit."""
    if n_bytes > _ALWAYS_FITS and n_bytes > (limit := memory_limit()):
        raise MemoryError(
            f"{what} needs {n_bytes / 1e9:,.1f} GB of memory, "
            f"but this machine has {limit / 1e9:,.1f} GB: {way_out}"
        )


def aligned_empty(shape: tuple[int, ...], dtype: DTypeLike) -> NDArray:
    """np.empty that starts on a cache line, so that no vector load straddles two."""
    size = np.dtype(dtype).itemsize
    for length in shape:
        size *= length
    raw = np.empty(size + _CACHE_LINE, np.uint8)
    return np.ndarray(shape, dtype, raw, -raw.ctypes.data % _CACHE_LINE)
