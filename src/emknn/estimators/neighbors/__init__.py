"""Drop-ins for scikit-learn's neighbour estimators."""

from emknn.estimators.neighbors.classifier import KNeighborsClassifier
from emknn.estimators.neighbors.nearest import NearestNeighbors

__all__ = ["KNeighborsClassifier", "NearestNeighbors"]
