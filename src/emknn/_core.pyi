from typing import Protocol

from numpy.typing import NDArray

from emknn.kernels.mixture import MixtureKernels
from emknn.kernels.neighbors import NeighborKernels
from emknn.kernels.paths import PathKernels
from emknn.kernels.text import TextKernels

def cpu_level() -> int: ...

class Kernels(MixtureKernels, NeighborKernels, PathKernels, TextKernels, Protocol):
    """What every build of this module offers. The name exists only for type checkers."""

    lanes: int
    def largest_magnitude(self, values: NDArray) -> float: ...
    def sort_rows(
        self,
        starts: NDArray,
        columns: NDArray,
        values: NDArray,
        column_bits: int,
        sorted_columns: NDArray,
        sorted_values: NDArray,
    ) -> None: ...
    def exp_in_place(self, values: NDArray) -> None: ...
    def log_in_place(self, values: NDArray) -> None: ...
