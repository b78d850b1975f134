"""Choose a build of the kernels. Only baseline code runs until the CPU has been probed."""

from __future__ import annotations

import os
from functools import cache
from importlib import import_module
from importlib.util import find_spec
from typing import TYPE_CHECKING, cast

import numpy as np

from emknn._core import cpu_level

if TYPE_CHECKING:
    from emknn._core import Kernels

# The highest level wins and, among equals, the first: lanes64 is only for tests.
_CPU_LEVEL_NEEDED = {"baseline": 0, "avx2": 1, "lanes64": 1, "avx512": 2}


def _module_name(isa: str, bits: int) -> str:
    return "emknn._core" if (isa, bits) == ("baseline", 64) else f"emknn._core_{isa}_{bits}"


def usable_isas() -> list[str]:
    """The builds that are installed and that this CPU can run."""
    return [
        name
        for name, level in _CPU_LEVEL_NEEDED.items()
        if level <= cpu_level() and find_spec(_module_name(name, 32))
    ]


def _choose_isa() -> str:
    usable = usable_isas()
    forced = os.environ.get("EMKNN_ISA", "").strip().lower()
    if forced and forced not in usable:
        raise ValueError(f"EMKNN_ISA is {forced!r}, but this machine can run only {usable}")
    return forced or max(usable, key=_CPU_LEVEL_NEEDED.__getitem__, default="baseline")


isa = _choose_isa()


@cache
def _load(name: str, dtype: np.dtype | type) -> Kernels:
    return cast("Kernels", import_module(_module_name(name, 8 * np.dtype(dtype).itemsize)))


def kernels(dtype: np.dtype | type = np.float64) -> Kernels:
    """The build in use, for float32 or float64."""
    return _load(isa, dtype)
