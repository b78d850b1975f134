"""Label many documents from a few, on fast and exact mixture, neighbour and path kernels.

Names load on first use, so that the backend never imports scikit-learn.
"""

import os
from importlib import import_module
from typing import TYPE_CHECKING, Any

__version__ = "0.1.0"
# Read once, as OpenMP runtimes do: starting a Dask cluster sets it to 1 in the client too.
_OMP_NUM_THREADS = os.environ.get("OMP_NUM_THREADS", "")

if TYPE_CHECKING:
    from emknn.backend.about import info as info
    from emknn.backend.mixture import e_step as e_step
    from emknn.backend.mixture import m_step as m_step
    from emknn.backend.neighbors import knn as knn
    from emknn.backend.neighbors import knn_scores as knn_scores
    from emknn.backend.neighbors import pairwise_distances as pairwise_distances
    from emknn.backend.paths import shortest_path as shortest_path
    from emknn.estimators.isomap import Isomap as Isomap
    from emknn.estimators.method import EMKNNClassifier as EMKNNClassifier
    from emknn.estimators.mixture import GaussianMixture as GaussianMixture
    from emknn.estimators.model_file import load as load
    from emknn.estimators.model_file import save as save
    from emknn.estimators.neighbors import KNeighborsClassifier as KNeighborsClassifier
    from emknn.estimators.neighbors import NearestNeighbors as NearestNeighbors
    from emknn.estimators.text import TextClassifier as TextClassifier
    from emknn.estimators.text import TextVectorizer as TextVectorizer

_HOMES = {
    "info": "backend.about",
    "e_step": "backend.mixture",
    "m_step": "backend.mixture",
    "knn": "backend.neighbors",
    "knn_scores": "backend.neighbors",
    "pairwise_distances": "backend.neighbors",
    "shortest_path": "backend.paths",
    "Isomap": "estimators.isomap",
    "EMKNNClassifier": "estimators.method",
    "GaussianMixture": "estimators.mixture",
    "load": "estimators.model_file",
    "save": "estimators.model_file",
    "KNeighborsClassifier": "estimators.neighbors",
    "NearestNeighbors": "estimators.neighbors",
    "TextClassifier": "estimators.text",
    "TextVectorizer": "estimators.text",
}
__all__ = list(_HOMES)


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'emknn' has no attribute {name!r}")
    globals()[name] = getattr(import_module(f"emknn.{_HOMES[name]}"), name)
    return globals()[name]


def __dir__() -> list[str]:
    return [*__all__, "__version__"]
