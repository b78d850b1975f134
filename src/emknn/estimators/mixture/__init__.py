"""GaussianMixture, and the EM loop that EMKNNClassifier shares with it."""

from emknn.estimators.mixture.em import Fit, run_em
from emknn.estimators.mixture.gaussian_mixture import GaussianMixture

__all__ = ["Fit", "GaussianMixture", "run_em"]
