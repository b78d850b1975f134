"""The method on raw strings."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from sklearn.base import clone
from sklearn.utils import Tags
from sklearn.utils.validation import check_is_fitted

from emknn.backend.checks import as_count, as_csr, as_matrix, is_sparse
from emknn.backend.partitions import is_dask
from emknn.backend.text import telling_terms
from emknn.estimators.method import EMKNNClassifier
from emknn.estimators.text.vectorizer import TextVectorizer, as_texts

_KEPT_CHARACTERS = 300


@dataclass(repr=False, eq=False)
class TextClassifier(EMKNNClassifier):
    """Label documents in any script from a few examples.

    X is a sequence of strings or a one-column table; `predict` also takes a Dask series. A missing
    value is an empty document. All parameters, methods and attributes of EMKNNClassifier apply.

    Parameters
    ----------
    vectorizer : transformer or None
        Anything with `fit_transform` and `transform` from a list of strings to rows, sparse or
        dense. It is cloned. None is TextVectorizer().
    keep_documents : bool
        Keep the start of one training document for each prototype, for `explain`. That text then
        goes wherever the model does.

    Attributes
    ----------
    vectorizer_ : the fitted transformer
    prototype_documents_ : list of str, or None
        The first 300 characters of each prototype's most central document.
    """

    vectorizer: Any = None
    keep_documents: bool = True

    def fit(self, X: Any, y: Any) -> Self:
        """Learn from all documents. In y, an unlabelled one is -1, None, NaN or ""."""
        with self._fitting("terms") as announce:
            classes, codes = self._read_labels(y)
            texts = as_texts(X.compute() if is_dask(X) else X)
            if len(texts) != len(codes):
                raise ValueError(f"There are {len(texts)} documents, but {len(codes)} labels")
            announce("terms")
            vectorizer = TextVectorizer(n_jobs=self.n_jobs)
            if self.vectorizer is not None:
                vectorizer = clone(self.vectorizer, safe=False)
            vectors = vectorizer.fit_transform(texts)
            vectors = as_csr(vectors) if is_sparse(vectors) else as_matrix(vectors)
            self._fit_vectors(vectors, classes, codes, announce)
        self.vectorizer_, self.prototype_documents_ = vectorizer, None
        if self.keep_documents:
            self.prototype_documents_ = [texts[i][:_KEPT_CHARACTERS] for i in self.prototype_rows_]
        return self

    def _accept(self, X: Any, reset: bool = False) -> Any:
        if not is_dask(X):
            return as_texts(X)
        return X.astype(object).to_dask_array() if hasattr(type(X), "to_dask_array") else X

    def _scaled(self, block: Any) -> Any:
        return super()._scaled(self.vectorizer_.transform(as_texts(block)))

    def top_terms(self, n: int = 10) -> dict[Any, list[str]]:
        """Each class's n most telling terms, best first."""
        check_is_fitted(self)
        if not (is_sparse(self.prototypes_) and hasattr(self.vectorizer_, "get_feature_names_out")):
            raise ValueError("top_terms needs a vectorizer whose sparse columns are named terms")
        names = np.asarray(self.vectorizer_.get_feature_names_out())
        masses = self.prototypes_.multiply(self.prototype_sizes_[:, None])
        best = telling_terms(masses, self.prototype_codes_, len(self.classes_), as_count(n, "n"))
        terms = [names[columns[columns >= 0]].tolist() for columns in best]
        return dict(zip(self.classes_.tolist(), terms, strict=True))

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.string = True
        tags.input_tags.two_d_array = tags.input_tags.sparse = False
        return tags
