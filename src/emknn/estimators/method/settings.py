"""The method's parameters, written once for both of its classifiers."""

from dataclasses import KW_ONLY, dataclass
from numbers import Real
from typing import Any

from emknn.backend.checks import as_count
from emknn.backend.mixture.parameters import check_kind
from emknn.backend.threads import check_n_jobs

METRICS = ("auto", "cosine", "euclidean", "manhattan")
_LOWEST_COUNTS = {
    "n_neighbors": 1,
    "n_components": 1,
    "graph_neighbors": 0,
    "graph_rows": 10,
    "term_steps": 0,
    "em_steps": 1,
    "rows_per_prototype": 1,
}
_MAY_BE_NONE = ("n_neighbors", "rows_per_prototype")
_RANGES = {
    "threshold": (0, 1),
    "guidance": (0, 100),
    "shrinkage": (0, 1),
    "power": (0.001, 1),
    "outlier_share": (0, 1),
    "evidence_share": (0, 1),
    "sharpness": (0, 100),
}


@dataclass(repr=False, eq=False)
class Settings:
    """See EMKNNClassifier."""

    _: KW_ONLY
    n_neighbors: int | None = None
    threshold: float = 0.0
    metric: str = "auto"
    standardize: bool = False
    n_components: int = 100
    graph_neighbors: int = 10
    graph_rows: int = 20_000
    guidance: float = 1.0
    term_steps: int = 10
    em_steps: int = 4
    covariance_type: str = "tied"
    shrinkage: float = 0.5
    power: float = 0.3
    calibrate: bool = True
    rows_per_prototype: int | None = 7
    outlier_share: float = 0.02
    evidence_share: float = 0.5
    sharpness: float = 10.0
    verbose: bool = False
    random_state: Any = 0
    n_jobs: int | None = None


def check_settings(settings: Settings) -> None:
    for name, lowest in _LOWEST_COUNTS.items():
        if getattr(settings, name) is not None or name not in _MAY_BE_NONE:
            as_count(getattr(settings, name), name, lowest)
    for name, (low, high) in _RANGES.items():
        value = getattr(settings, name)
        if not isinstance(value, Real) or not low <= float(value) <= high:
            raise ValueError(f"{name} must be a number from {low} to {high}, got {value!r}")
    if settings.metric not in METRICS:
        raise ValueError(f"metric must be one of {METRICS}, got {settings.metric!r}")
    check_kind(settings.covariance_type)
    check_n_jobs(settings.n_jobs)
