"""Shortest paths, in place of scipy.sparse.csgraph.shortest_path."""

from emknn.backend.paths.interface import shortest_path

__all__ = ["shortest_path"]
