"""The stages in order, from checked input to what a fitted classifier keeps."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from emknn.backend.checks import is_sparse
from emknn.backend.memory import require_memory
from emknn.backend.partitions import Partitions, is_dask
from emknn.backend.text.evidence import term_evidence
from emknn.backend.text.products import Operator
from emknn.estimators.method.labelling import Labeller, Labelling, given_labelling
from emknn.estimators.method.prototypes import Sums, class_centres, gather_clusters, sum_rows
from emknn.estimators.method.rows import (
    Projection,
    Scaling,
    checked,
    choose_sample,
    each_row,
    standard_scale,
)
from emknn.estimators.method.settings import Settings
from emknn.estimators.method.vote import Voters, calibrate_vote, typical_spacing

STAGES = ("latent vectors", "graph", "EM", "prototypes", "calibration")
_VOTE_SMOOTHING, _TYPICAL_EVIDENCE = 0.5, 1.5
_MOST_HELD_OUT = 1000
_WORKING_COPIES = 12  # of an (n, classes) or (terms, classes) array, at the peak


def _latent(scaling: Scaling, projection: Projection, n_jobs: int | None, X: Any) -> NDArray:
    return projection(scaling(X), n_jobs)


def _best_class(shares: NDArray, reached: NDArray) -> NDArray:
    return np.where(reached, shares.argmax(axis=1), -1)


def _kept(array: Any) -> Any:
    """A Dask array is computed once, and held by the workers."""
    return array.persist() if is_dask(array) else array


class Training:
    """One fit. X is dense (in memory, mapped or Dask) or CSR; codes (n,) are -1 if unlabelled."""

    def __init__(
        self,
        X: Any,
        codes: NDArray,
        settings: Settings,
        rng: np.random.Generator,
        announce: Callable[[str], Any],
    ) -> None:
        self.settings, self.rng, self.n_classes = settings, rng, int(codes.max()) + 1
        announce("latent vectors")
        self._take_sample(X, codes)
        self._project()
        announce("graph")
        self.smoothed = self.sample_latent
        if codes.min() >= 0:
            self.labelling = given_labelling(self.latent, self.codes, np.bincount(codes), settings)
        else:
            sample = self.sample_X, self.sample_latent, codes[self.sample]
            labeller = Labeller(*sample, self.counts, self.metric, settings)
            self.smoothed = labeller.smoothed
            announce("EM")
            self.labelling = labeller.label(self.latent, self.codes, self.X, rng)
        announce("prototypes")
        self._make_prototypes(self.labelling)
        announce("calibration")
        self.accuracy = self.labelling.accuracy
        self.vote_weights: NDArray | None = None
        if settings.calibrate:
            self._calibrate(all_labelled=codes.min() >= 0)

    def _take_sample(self, X: Any, codes: NDArray) -> None:
        settings, parts = self.settings, Partitions(X, codes)
        self.sample = choose_sample(codes, settings.graph_rows, self.rng)
        self.whole = len(self.sample) == len(codes) and not parts.distributed
        rows = checked(X if self.whole else parts.take(self.sample))
        sparse = is_sparse(rows)
        if sparse and parts.distributed:
            raise TypeError("A Dask array must have dense chunks: reduce the rows first")
        local_rows = len(self.sample if parts.distributed else codes) + sparse * rows.shape[1]
        require_memory(
            4 * local_rows * (_WORKING_COPIES * self.n_classes + 3 * settings.n_components),
            f"Labelling {len(codes):,} rows with {self.n_classes:,} classes",
            "fit on fewer rows and predict the rest, or pass dense vectors as a Dask array",
        )
        automatic = "cosine" if sparse else "euclidean"
        self.metric = automatic if settings.metric == "auto" else settings.metric
        mean, scale = standard_scale(rows) if settings.standardize else (None, None)
        self.scaling = Scaling(sparse, self.metric == "cosine", mean, scale)
        self.sample_X, (self.codes,) = self.scaling(rows), parts.columns
        # Sparse rows are in memory anyway, so they are scaled once; dense ones, block by block.
        self.X, self.pending = parts.X, self.scaling
        if self.whole or sparse:
            self.X = self.sample_X if self.whole else self.scaling(X)
            self.pending = Scaling(sparse, cosine=False, mean=None, scale=None)
        self.counts = sparse and self.metric == "cosine" and self.X.data.min(initial=0) >= 0

    def _project(self) -> None:
        n_jobs = self.settings.n_jobs
        projection = Projection.fit(self.sample_X, self.settings.n_components, self.rng, n_jobs)
        self.latent = self.sample_latent = projection(self.sample_X, n_jobs)
        if not self.whole:
            project, like = partial(_latent, self.pending, projection, n_jobs), self.sample_latent
            self.latent = _kept(each_row(project, self.X, dtype=like.dtype, width=like.shape[1]))

    def _of_sample(self, array: Any) -> NDArray:
        return array if self.whole else Partitions(array).take(self.sample)

    def _make_prototypes(self, labelling: Labelling) -> None:
        self.distributions = shares = _kept(labelling.distributions)
        labels = each_row(_best_class, shares, labelling.reached, dtype=np.intp)
        centres = class_centres(
            self.sample_latent, self._of_sample(labels), self.settings, self.rng
        )
        self.places, self.sums = gather_clusters(
            self.X, self.pending, self.latent, labels, shares, centres, self.counts,
            self.settings.n_jobs,
        )  # fmt: skip
        self.cluster_codes = centres.codes
        self.prototypes, self.evidence = self._summarise(self.sums)
        self.spacing = typical_spacing(self.prototypes, self.metric, self.settings.n_jobs)

    def candidates(self, codes: NDArray) -> tuple[NDArray, NDArray, NDArray]:
        """The sample's unlabelled rows: their numbers, vectors and need of a label."""
        worth = codes[self.sample] < 0
        if self.counts:
            worth &= np.diff(self.sample_X.indptr) > 0  # an empty document teaches nothing
        second, first = np.sort(self._of_sample(self.distributions)[worth])[:, -2:].T
        return self.sample[worth], self.smoothed[worth], np.sqrt(1.001 - first + second)

    def _summarise(self, sums: Sums) -> tuple[Any, NDArray | None]:
        """The centres, and the terms' evidence on a scale that does not depend on the corpus."""
        centres = sums.centres().astype(self.sample_X.dtype, copy=False)
        if not (self.counts and self.settings.evidence_share):
            return centres, None
        evidence = term_evidence(np.maximum(sums.term_masses, 0), _VOTE_SMOOTHING)
        held = Operator(centres, self.settings.n_jobs) @ evidence
        typical = np.median(np.linalg.norm(held, axis=1)) or 1
        return centres, evidence * np.float32(_TYPICAL_EVIDENCE / typical)

    def _calibrate(self, all_labelled: bool) -> None:
        """Vote on some rows with prototypes made without them. Sums make that a subtraction."""
        places = self._of_sample(self.places)
        placed = np.flatnonzero(places[:, 0] >= 0)
        held = self.rng.permutation(placed)[: min(_MOST_HELD_OUT, len(placed) // 5)]
        X, targets = self.sample_X[held], self._of_sample(self.distributions)[held]
        if not len(held):
            return
        rest = self.sums.without(
            sum_rows(X, places[held], targets, len(self.sums.sizes), self.counts)
        )
        centres, evidence = self._summarise(rest)
        voters = Voters(
            centres, self.cluster_codes[rest.sizes > 0], self.n_classes, evidence, self.metric,
            self.spacing, self.settings,
        )  # fmt: skip
        shares, best = voters.shares(X, self.settings)
        self.vote_weights = calibrate_vote(shares, best, targets)
        if all_labelled:
            self.accuracy = float(np.mean(shares.argmax(axis=1) == targets.argmax(axis=1)))
