"""Exact nearest neighbours, distance matrices and class scores."""

from emknn.backend.neighbors.pairwise import pairwise_distances
from emknn.backend.neighbors.search import knn
from emknn.backend.neighbors.votes import knn_scores

__all__ = ["knn", "knn_scores", "pairwise_distances"]
