from typing import Any, Protocol

from numpy.typing import NDArray

class MixtureKernels(Protocol):
    def Expectation(
        self,
        X: NDArray,
        kind: int,
        weights: NDArray,
        means: NDArray,
        whiteners: NDArray,
        log_dets: NDArray,
        power: float,
        cutoff: float,
        labels: NDArray | None = ...,
        component_classes: NDArray | None = ...,
        log_prior: NDArray | None = ...,
        order: NDArray | None = ...,
    ) -> Any: ...
    def MixtureSums(self, X: NDArray, kind: int, k: int, centres: NDArray, out: NDArray) -> Any: ...
    def expect_rows(
        self, step: Any, responsibilities: NDArray | None, log_likelihoods: NDArray | None
    ) -> float: ...
    def best_components(self, step: Any, out: NDArray) -> float: ...
    def expect_and_sum(self, step: Any, weights: NDArray | None, sums: Any) -> float: ...
    def sum_given(
        self, responsibilities: NDArray, weights: NDArray | None, negligible: float, sums: Any
    ) -> float: ...
    def capped_square_distances(
        self, X: NDArray, centres: NDArray, caps: NDArray, out: NDArray
    ) -> None: ...
    def guess_means(self, X: NDArray, means: NDArray) -> None: ...
    def share_centre(
        self, weights: NDArray, means: NDArray, variances: NDArray | None, tied: bool, out: NDArray
    ) -> float: ...
    def estimate_gaussians(
        self,
        all_sums: NDArray,
        summed_kind: int,
        centres: NDArray,
        kind: int,
        scaled: bool,
        ridge: float,
        shrinkage: float,
        least_weight: float,
        floors: NDArray,
        weights: NDArray,
        means: NDArray,
        covariances: NDArray,
    ) -> tuple[float, float]: ...
    def factor_covariances(
        self, covariances: NDArray, d: int, whiteners: NDArray, log_dets: NDArray
    ) -> bool: ...
    def measure_whiteners(self, whiteners: NDArray, d: int, log_dets: NDArray) -> bool: ...
    def are_symmetric(self, stacked: NDArray, tolerance: float) -> bool: ...
