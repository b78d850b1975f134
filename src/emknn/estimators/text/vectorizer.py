"""Raw strings in any script to TF-IDF rows."""

from collections.abc import Iterable
from functools import cached_property
from numbers import Real
from typing import TYPE_CHECKING, Any, Self

import numpy as np
from numpy.typing import NDArray
from sklearn.base import BaseEstimator, TransformerMixin
from sklearn.utils import Tags
from sklearn.utils.validation import check_is_fitted

from emknn.backend.checks import as_count
from emknn.backend.text import tfidf
from emknn.estimators.labels import is_missing

if TYPE_CHECKING:
    from emknn.kernels.text import TermTable

_SMALL_CORPUS = 500  # documents; below this, most terms are seen once, and still needed


def as_texts(texts: Any) -> list[str]:
    """A list of strings, from any iterable or one-column table. A missing value becomes ""."""
    if isinstance(texts, str | bytes) or not isinstance(texts, Iterable):
        raise ValueError(f"Expected a sequence of documents, got one {type(texts).__name__}")
    if hasattr(texts, "shape"):
        column = np.asarray(texts, dtype=object)
        if column.ndim == 0 or column.shape[1:] not in {(), (1,)}:
            raise ValueError(f"Expected one column of documents, got shape {texts.shape}")
        texts = column.ravel().tolist()
    documents = [text if isinstance(text, str) else _as_text(text) for text in texts]
    if not documents:
        raise ValueError("There are no documents")
    return documents


def _as_text(value: Any) -> str:
    if np.ndim(value) == 0 and is_missing(value):
        return ""
    way_out = "decode it" if isinstance(value, bytes) else "for vectors, use EMKNNClassifier"
    raise TypeError(f"A document must be a str, got {type(value).__name__}: {way_out}")


class TextVectorizer(TransformerMixin, BaseEstimator):
    """TF-IDF for any script, or mix of scripts, with no setting.

    Text is normalised (NFKC) and case-folded. Terms are words where words are spaced, 1-grams and
    2-grams of Chinese, Japanese and Korean, 2-grams and 3-grams of Thai and its neighbours, and
    single symbols such as emoji. Rows are float32 CSR of (1 + log count) * idf, at unit length.

    Parameters
    ----------
    min_df : int or "auto"
        Keep terms found in at least this many documents. "auto" is 2, or 1 in a corpus of under
        500 documents or one where no term repeats.
    max_df : float in (0, 1]
        Keep terms found in at most this share of the documents.
    max_features : int or None
        Keep at most this many terms, the commonest.
    n_jobs : int or None
        Threads; None is every usable CPU.

    Attributes
    ----------
    terms_ : list of str
        The columns' terms, commonest first.
    idf_ : (terms,)
        1 + log((1 + documents) / (1 + documents with the term)).
    """

    def __init__(
        self,
        min_df: int | str = "auto",
        max_df: float = 1.0,
        max_features: int | None = 200_000,
        n_jobs: int | None = None,
    ) -> None:
        self.min_df = min_df
        self.max_df = max_df
        self.max_features = max_features
        self.n_jobs = n_jobs

    def fit(self, X: Any, y: Any = None) -> Self:
        """Learn the terms and their weights from the documents X."""
        self._learn(X)
        return self

    def fit_transform(self, X: Any, y: Any = None) -> Any:
        """fit, then transform, reading the documents once."""
        census, kept = self._learn(X)
        return tfidf.census_tfidf(census, kept, self.idf_, self.n_jobs)

    def transform(self, X: Any) -> Any:
        """(documents, terms). A document with no known term gives a zero row."""
        check_is_fitted(self)
        return tfidf.tfidf(as_texts(X), self._table, self.idf_, self.n_jobs)

    def get_feature_names_out(self, input_features: Any = None) -> NDArray:
        check_is_fitted(self)
        return np.array(self.terms_, dtype=object)

    def _learn(self, X: Any) -> tuple[tfidf.Census, NDArray]:
        texts = as_texts(X)
        census = tfidf.take_census(texts, self.n_jobs)
        kept = self._choose_terms(census.document_counts, len(texts))
        self.terms_ = tfidf.spell_terms(census.table, kept)
        rarity = (1 + len(texts)) / (1 + census.document_counts[kept])
        self.idf_ = (1 + np.log(rarity)).astype(np.float32)
        self.__dict__.pop("_table", None)
        return census, kept

    def _choose_terms(self, counts: NDArray, n_documents: int) -> NDArray:
        if not isinstance(self.max_df, Real) or not 0 < self.max_df <= 1:
            raise ValueError(f"max_df must be a share in (0, 1], got {self.max_df!r}")
        if not len(counts):
            raise ValueError("The documents hold no words: all are empty or only punctuation")
        if self.min_df == "auto":
            fewest = 1 if n_documents < _SMALL_CORPUS else min(2, counts.max())
        else:
            fewest = as_count(self.min_df, "min_df")
        kept = np.flatnonzero((counts >= fewest) & (counts <= self.max_df * n_documents))
        if not len(kept):
            raise ValueError("No term is left: lower min_df or raise max_df")
        most = None if self.max_features is None else as_count(self.max_features, "max_features")
        return kept[np.argsort(-counts[kept], kind="stable")[:most]]

    @cached_property
    def _table(self) -> "TermTable":
        return tfidf.term_table(self.terms_)

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in super().__getstate__().items() if name != "_table"}

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.string, tags.input_tags.two_d_array = True, False
        return tags
