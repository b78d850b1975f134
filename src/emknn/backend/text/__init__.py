"""Text as numbers (tokens, TF-IDF, latent vectors), and the method's graph, scores and centres."""

from emknn.backend.text.evidence import telling_terms
from emknn.backend.text.latent import latent_vectors

__all__ = ["latent_vectors", "telling_terms"]
