"""Gaussian mixtures: rows, parameters, and the passes that lead from one to the other."""

from emknn.backend.mixture.functions import e_step, m_step
from emknn.backend.mixture.parameters import CovarianceRule, Mixture
from emknn.backend.mixture.passes import best_components, log_likelihoods, responsibilities
from emknn.backend.mixture.rows import Rows
from emknn.backend.mixture.steps import em_step, maximise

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
