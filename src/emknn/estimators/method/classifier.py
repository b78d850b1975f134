"""The method on vectors, as a scikit-learn classifier."""

import copy
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import cached_property, lru_cache, partial
from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import NDArray
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.utils import Tags, check_random_state
from sklearn.utils.validation import check_is_fitted, column_or_1d

from emknn.backend.checks import as_count, as_csr, is_sparse
from emknn.backend.partitions import as_dask_array, is_dask
from emknn.backend.threads import single_threaded_blas
from emknn.estimators.inputs import accept_rows
from emknn.estimators.labels import encode_labels
from emknn.estimators.method.rows import Scaling, each_row
from emknn.estimators.method.settings import Settings, check_settings
from emknn.estimators.method.suggestions import representatives
from emknn.estimators.method.training import STAGES, Training
from emknn.estimators.method.vote import Voters, probabilities
from emknn.estimators.mixture import GaussianMixture

_PER_ROW = ("transduction_", "label_distributions_", "embedding_", "clusters_", "candidates_")


class Vote(NamedTuple):
    """A prototype that voted on a prediction."""

    prototype: int
    label: Any
    similarity: float
    row: int  # the training row nearest its centre
    document: str | None  # the start of that row's text, if known


class EMKNNClassifier(ClassifierMixin, Settings, BaseEstimator):
    """Label vectors from a few examples: guided EM, then prototypes, then their nearest vote.

    X is dense (an array, frame, memory map or Dask array) or sparse. Sparse rows with no negative
    value are read as weights of terms, such as TF-IDF. docs/method.md describes the stages.

    Parameters
    ----------
    n_neighbors : int or None
        How many prototypes vote. None is 8 for sparse rows and 5 for dense ones.
    threshold : float
        `predict` abstains where the best probability is below this.
    metric : {"auto", "cosine", "euclidean", "manhattan"}
        "auto" is cosine for sparse rows and Euclidean for dense ones.
    standardize : bool
        Bring the features to one scale first. Use it when they are in different units.
    n_components : int
        The most dimensions of the latent vectors (LSA or PCA) that Gaussian EM sees.
    graph_neighbors : int
        Each row's neighbours in the graph. With 0, EM starts from the labelled rows' means.
    graph_rows : int
        The most unlabelled rows, and the most labelled ones, in the sample that has a graph.
    guidance : float
        How firmly each stage is held to the scores of those before it. With 0 they only start it.
    term_steps, em_steps : int
        Steps of multinomial EM (on terms only), and the most steps of Gaussian EM.
    covariance_type : {"tied", "full", "diag", "spherical"}
    shrinkage : float
        The share by which covariances move towards a sphere.
    power : float
        Tempers the Gaussian E-step; 1 is plain EM.
    calibrate : bool
        Weigh the stages and fit probabilities on held-out rows. Otherwise a probability is the
        class's share of the vote.
    rows_per_prototype : int or None
        The mean size of a cluster. None makes each class one cluster.
    outlier_share : float
        The share of rows, those farthest from any centre, that stay as prototypes of their own.
    evidence_share : float
        For terms: the share of similarity that comes from what they say about the classes.
    sharpness : float
        The power to which similarities are raised before they are summed.
    verbose : bool
        Show a progress bar on stderr.
    random_state : int, RandomState or None
    n_jobs : int or None
        Threads; None is every usable CPU. Results do not depend on it.

    Attributes
    ----------
    classes_, class_prior_ : (classes,)
        The labels, and their estimated shares of the rows.
    transduction_ : (n,)
        Each training row's label, given or inferred.
    label_distributions_ : (n, classes)
        One-hot if labelled; the prior if no label bears on the row.
    held_out_accuracy_ : float
        Measured on labels hidden in turn, so only as exact as they are many. NaN if too few.
    mixture_ : GaussianMixture
        A component for each class, over `embedding_`.
    em_curve_ : (steps,)
        The mean log-likelihood at each step of Gaussian EM.
    embedding_ : (n, at most n_components)
        The training rows' latent vectors.
    prototypes_ : (m, features)
        Centres of scaled rows: standardised if asked, and of unit length under cosine.
    prototype_labels_, prototype_sizes_, prototype_rows_ : (m,)
        Each one's class, its number of rows, and its most central training row.
    clusters_ : (n,)
        Each training row's prototype, or -1 if no label bears on the row.
    candidates_ : tuple
        What `suggest` picks from: row numbers, their vectors, and how much each needs a label.
    """

    def fit(self, X: Any, y: Any) -> Self:
        """Learn from all rows. In y, an unlabelled row is -1, None, NaN or ""."""
        with self._fitting() as announce:
            labels = self._read_labels(y)
            self._fit_vectors(self._accept(X, reset=True), *labels, announce)
        return self

    @contextmanager
    def _fitting(self, *first_stages: str) -> Iterator[Callable[[str], Any]]:
        """Yields a function to call with the name of each stage as it starts."""
        check_settings(self)
        if not self.verbose:
            yield str
            return
        from tqdm import tqdm

        stages = [*first_stages, *STAGES]
        with tqdm(total=len(stages), leave=False, bar_format="{l_bar}{bar}| {elapsed}") as bar:

            def announce(stage: str) -> None:
                bar.n = stages.index(stage)
                bar.set_description(stage)

            yield announce

    @staticmethod
    def _read_labels(y: Any) -> tuple[NDArray, NDArray]:
        if y is None:
            raise ValueError("fit requires y to be passed, but the target y is None")
        y = y.compute() if is_dask(y) else y
        if np.asarray(y).ndim == 2:
            y = column_or_1d(y if hasattr(y, "shape") else np.array(y, object), warn=True)
        classes, codes = encode_labels(y)
        if not len(classes):
            raise ValueError("No row is labelled. suggest_rows(X) says which to label first")
        if classes.dtype.kind == "f" and (np.isinf(classes) | (classes != classes.round())).any():
            raise ValueError("Unknown label type: y is continuous, but must name classes")
        if len(classes) == 1:
            raise ValueError(
                f"Only one class is labelled, {classes.tolist()[0]!r}: label rows of another. "
                "(-1, None, NaN and '' mean unlabelled.)"
            )
        return classes, codes

    def _accept(self, X: Any, reset: bool = False) -> Any:
        """Check the shape and feature names. Values are checked block by block."""
        X = accept_rows(self, X, reset, sparse=True)
        if is_sparse(X):
            return as_csr(X, dtype=np.float32)
        return as_dask_array(X) if is_dask(X) else X

    def _fit_vectors(
        self, X: Any, classes: NDArray, codes: NDArray, announce: Callable[[str], Any]
    ) -> None:
        with single_threaded_blas():
            found = Training(X, codes, self, self._rng(), announce)
        kept = found.sums.sizes > 0
        self.classes_, self.class_prior_ = classes, found.labelling.class_prior
        self.metric_, self.spacing_ = found.metric, found.spacing
        self.mean_, self.scale_ = found.scaling.mean, found.scaling.scale
        self.mixture_ = GaussianMixture.from_fit(found.labelling.fit)
        self.em_curve_ = np.array(found.labelling.fit.log_likelihoods)
        self.held_out_accuracy_ = found.accuracy
        self.prototypes_, self.term_evidence_ = found.prototypes, found.evidence
        self.prototype_codes_ = found.cluster_codes[kept]
        self.prototype_sizes_ = found.sums.sizes[kept]
        self.prototype_rows_ = found.sums.central_rows[kept]
        self.vote_weights_ = found.vote_weights
        self.embedding_ = found.latent.copy() if found.latent is found.X else found.latent
        self.label_distributions_ = shares = found.distributions
        self.transduction_ = each_row(partial(_best, classes), shares, dtype=classes.dtype)
        renumber = partial(_renumbered, np.append(kept.cumsum() - 1, -1))
        self.clusters_ = each_row(renumber, found.places, dtype=np.intp)
        self.candidates_ = found.candidates(codes)
        self._voters = self._index_prototypes()

    def _rng(self) -> np.random.Generator:
        draw = _first_draw if isinstance(self.random_state, int) else _draw
        return np.random.default_rng(draw(self.random_state))

    @property
    def prototype_labels_(self) -> NDArray:
        return self.classes_[self.prototype_codes_]

    @cached_property
    def _voters(self) -> Voters:
        """Not saved with the model, so rebuilt on first use."""
        return self._index_prototypes()

    def _index_prototypes(self) -> Voters:
        return Voters(
            self.prototypes_, self.prototype_codes_, len(self.classes_), self.term_evidence_,
            self.metric_, self.spacing_, self,
        )  # fmt: skip

    def _scaled(self, block: Any) -> Any:
        sparse = is_sparse(self.prototypes_)
        return Scaling(sparse, self.metric_ == "cosine", self.mean_, self.scale_)(block)

    def _each_query(self, method: str, X: Any, dtype: Any, width: int | None = None) -> Any:
        check_settings(self)
        model = copy.copy(self).compact() if is_dask(X) else self  # this travels to the workers
        return each_row(getattr(model, method), self._accept(X), dtype=dtype, width=width)

    def _block_probabilities(self, block: Any) -> NDArray:
        shares, best = self._voters.shares(self._scaled(block), self)
        shares = probabilities(shares, best, self.vote_weights_, self.class_prior_)
        return shares.astype(np.float64, copy=False)

    def _block_codes(self, block: Any) -> NDArray:
        if self.threshold:
            shares = self._block_probabilities(block)
            return np.where(shares.max(axis=1) >= self.threshold, shares.argmax(axis=1), -1)
        shares, best = self._voters.shares(self._scaled(block), self)
        return probabilities(shares, best, None, self.class_prior_).argmax(axis=1)

    def _block_labels(self, block: Any) -> NDArray:
        return self._answers()[self._block_codes(block)]

    def _answers(self) -> NDArray:
        """The classes, then what stands for an abstention if there can be any."""
        if not self.threshold:
            return self.classes_
        if self.classes_.dtype.kind in "iuf":
            return np.append(self.classes_, np.int8(-1))
        return np.append(self.classes_.astype(object), [None])

    def predict_proba(self, X: Any) -> Any:
        """(n, classes); lazy for Dask. A row like no prototype gets `class_prior_`."""
        check_is_fitted(self)
        return self._each_query("_block_probabilities", X, np.float64, len(self.classes_))

    def predict(self, X: Any) -> Any:
        """(n,); lazy for Dask. Below `threshold`: -1 among numeric classes, otherwise None."""
        check_is_fitted(self)
        return self._each_query("_block_labels", X, self._answers().dtype)

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """Accuracy on the rows that y labels. An abstention counts as wrong."""
        predicted = np.asarray(self.predict(X), dtype=object)
        classes, codes = encode_labels(y if np.ndim(y) == 1 else column_or_1d(y))
        known = codes >= 0
        if len(codes) != len(predicted) or not known.any():
            raise ValueError(f"y must have {len(predicted)} entries, and at least one label")
        right = predicted[known] == classes.astype(object)[codes[known]]
        weights = None if sample_weight is None else np.asarray(sample_weight)[known]
        return float(np.average(right, weights=weights))

    def explain(self, X: Any) -> list[list[Vote]]:
        """For each row, the prototypes that voted on it, most similar first."""
        check_is_fitted(self)
        rows = self._scaled(self._accept(X.compute() if is_dask(X) else X))
        similarities, numbers = self._voters.nearest(rows, self)
        labels, central = self.prototype_labels_.tolist(), self.prototype_rows_.tolist()
        documents = getattr(self, "prototype_documents_", None) or [None] * len(labels)
        return [
            [
                Vote(p, labels[p], s, central[p], documents[p])
                for p, s in zip(*row, strict=True)
                if s
            ]
            for row in zip(numbers.tolist(), similarities.tolist(), strict=True)
        ]

    def suggest(self, n: int = 10) -> NDArray:
        """The numbers of up to n unlabelled training rows to label next, most useful first."""
        check_is_fitted(self)
        if not hasattr(self, "candidates_"):
            raise ValueError("suggest needs the training rows, which this model no longer holds")
        rows, vectors, need = self.candidates_
        return rows[representatives(vectors, need, as_count(n, "n"), self._rng(), self.n_jobs)]

    def compact(self) -> Self:
        """Drop the arrays that have an entry for each training row. Only `suggest` needs them."""
        for name in _PER_ROW:
            self.__dict__.pop(name, None)
        return self

    def __getstate__(self) -> dict[str, Any]:
        state = super().__getstate__()
        return {n: value for n, value in state.items() if n != "_voters" and not is_dask(value)}

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "prototypes_")

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        return tags


def _draw(random_state: Any) -> int:
    return int(check_random_state(random_state).randint(2**31))


_first_draw = lru_cache(_draw)  # seeding a RandomState takes a twentieth of a small fit


def _best(classes: NDArray, shares: NDArray) -> NDArray:
    return classes[shares.argmax(axis=1)]


def _renumbered(numbers: NDArray, places: NDArray) -> NDArray:
    return numbers[places[:, 0].astype(np.intp)]
