"""Isomap, in place of scikit-learn's."""

from emknn.estimators.isomap.estimator import Isomap

__all__ = ["Isomap"]
