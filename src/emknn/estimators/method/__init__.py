"""The method, a module a stage: graph, mixtures, held-out blend, prototypes, vote."""

from emknn.estimators.method.classifier import EMKNNClassifier, Vote
from emknn.estimators.method.suggestions import suggest_rows

__all__ = ["EMKNNClassifier", "Vote", "suggest_rows"]
