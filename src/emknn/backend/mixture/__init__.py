"""Gaussian mixtures: rows, parameters, and the passes that lead from one to the other."""

from emknn.backend.mixture.functions import e_step, m_step
from emknn.backend.mixture.parameters import CovarianceRule, Mixture
from emknn.backend.mixture.passes import (
    best_components,
    em_step,
    log_likelihoods,
    maximise,
    responsibilities,
)
from emknn.backend.mixture.rows import Rows

__all__ = [
    "CovarianceRule",
    "Mixture",
    "Rows",
    "best_components",
    "e_step",
    "em_step",
    "log_likelihoods",
    "m_step",
    "maximise",
    "responsibilities",
]
