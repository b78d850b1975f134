"""The estimator: its parameters, restarts, and the order in which a fit's stages run."""

import warnings
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from functools import partial
from typing import Any, Self

import numpy as np
from numpy.random import RandomState
from numpy.typing import NDArray
from sklearn.exceptions import ConvergenceWarning
from sklearn.utils import check_random_state

from emknn.backend.mixture import CovarianceRule, Mixture, Rows, best_components
from emknn.backend.mixture.passes import mean_log_likelihood
from emknn.backend.mixture.steps import require_room
from emknn.estimators.inputs import accept_rows
from emknn.estimators.mixture import search, settings, starts
from emknn.estimators.mixture.em import Fit, Report, anneal, run_em, stream_step
from emknn.estimators.mixture.fitted import FittedMixture

_FIRST_POWER = 0.7  # of annealing=True; lower ones collapse the start and found worse optima
_RIVAL_MARGIN = 0.25  # nats a row: about what a hard partition of overlapping clusters loses


@contextmanager
def _progress(verbose: int, interval: int) -> Iterator[Report]:
    if not verbose:
        yield None
        return
    from tqdm.auto import tqdm

    with tqdm(desc="EM", unit=" iterations") as bar:

        def report(log_likelihood: float) -> None:
            bar.set_postfix_str(f"log-likelihood {log_likelihood:.5f}", bar.n % interval == 0)
            bar.update()

        yield report


class GaussianMixture(FittedMixture):
    """A Gaussian mixture fitted by EM, with the interface of scikit-learn's.

    X may also be a memory map of any numeric dtype, or a Dask array.

    Parameters
    ----------
    n_components : int or "auto"
        "auto" finds the count with the shortest message length, up to `max_components`.
    covariance_type : "full", "tied", "diag" or "spherical"
    tol, max_iter : stop once the mean log-likelihood changes by less, or after so many iterations.
    reg_covar : float or "auto"
        Added to every variance. "auto" is 1e-6, scaled down for features of variance below 1.
    n_init : restarts, of which the best is kept.
    init_params : "kmeans", "k-means++", "random" or "random_from_data"
    weights_init, means_init, precisions_init : replace that part of the start.
    random_state, warm_start : as in scikit-learn.
    verbose, verbose_interval : show a progress bar, redrawn at least every so many iterations.
    annealing : bool or float
        Deterministic annealing, from this power of the responsibilities (True: 0.7).
    split_merge : after EM, merge two components and split one for as long as that helps.
    components_per_class : int or "auto"
        With `labels`. "auto" is as many as n_components allows. Any left over have no class.
    unlabelled_weight : with `labels`, multiplies the weight of the rows that have none.
    learning_decay : `partial_fit` gives a batch the share (its rows / rows seen) ** learning_decay.
    n_jobs : threads; by default every CPU that the process may use.

    Attributes
    ----------
    weights_ (k,), means_ (k, d), covariances_, precisions_, precisions_cholesky_, converged_,
    n_iter_, lower_bound_, lower_bounds_, n_features_in_, feature_names_in_ : as in scikit-learn.
    n_components_ : k.
    reg_covar_ : (d,) what was added to each feature's variances.
    n_samples_seen_ : the total weight of the rows fitted.
    classes_, component_classes_ : with `labels`, the classes, and each component's place among
        them or -1.
    """

    def __init__(
        self,
        n_components: int | str = 1,
        *,
        covariance_type: str = "full",
        tol: float = 1e-3,
        reg_covar: float | str = "auto",
        max_iter: int = 100,
        n_init: int = 1,
        init_params: str = "kmeans",
        weights_init: Any = None,
        means_init: Any = None,
        precisions_init: Any = None,
        random_state: Any = None,
        warm_start: bool = False,
        verbose: int = 0,
        verbose_interval: int = 10,
        annealing: bool | float = False,
        split_merge: bool = False,
        max_components: int = 100,
        components_per_class: int | str = "auto",
        unlabelled_weight: float = 1.0,
        learning_decay: float = 0.7,
        n_jobs: int | None = None,
    ) -> None:
        self.n_components = n_components
        self.covariance_type = covariance_type
        self.tol = tol
        self.reg_covar = reg_covar
        self.max_iter = max_iter
        self.n_init = n_init
        self.init_params = init_params
        self.weights_init = weights_init
        self.means_init = means_init
        self.precisions_init = precisions_init
        self.random_state = random_state
        self.warm_start = warm_start
        self.verbose = verbose
        self.verbose_interval = verbose_interval
        self.annealing = annealing
        self.split_merge = split_merge
        self.max_components = max_components
        self.components_per_class = components_per_class
        self.unlabelled_weight = unlabelled_weight
        self.learning_decay = learning_decay
        self.n_jobs = n_jobs

    @classmethod
    def from_fit(cls, fit: Fit) -> Self:
        """A fitted estimator around the result of run_em."""
        model = cls(len(fit.mixture.weights), covariance_type=fit.mixture.kind)
        model._store(fit)
        model.n_features_in_ = fit.mixture.means.shape[1]
        return model

    def fit(self, X: Any, y: Any = None, sample_weight: Any = None, *, labels: Any = None) -> Self:
        """Fit to X (n, d); y is ignored.

        sample_weight (n,) counts as repeating rows. labels (n,) ties rows to the components of
        their class; -1, None, NaN and "" mean unlabelled.
        """
        self._fit(X, sample_weight, labels, self.warm_start and hasattr(self, "converged_"))
        self._warn_unless_converged()
        return self

    def fit_predict(
        self, X: Any, y: Any = None, sample_weight: Any = None, *, labels: Any = None
    ) -> NDArray:
        """Fit, and return each row's likeliest component; a labelled row stays in its class."""
        rows = self._fit(X, sample_weight, labels, self.warm_start and hasattr(self, "converged_"))
        self._warn_unless_converged()
        return best_components(rows, self._mixture(rows.dtype))

    def partial_fit(
        self, X: Any, y: Any = None, sample_weight: Any = None, *, labels: Any = None
    ) -> Self:
        """Learn from one more batch. The first is fitted in full, so it must show every class."""
        if not hasattr(self, "converged_"):
            self._fit(X, sample_weight, labels, resume=False)
            return self
        rows = self._rows(X, sample_weight, labels, resume=True)[0]
        seen = getattr(self, "n_samples_seen_", rows.mass) + rows.mass
        mixture = self._mixture(rows.dtype)._replace(
            stacked_covariances=self._stacked("covariances_").astype(np.float64),
            floors=self.reg_covar_,
        )
        share = (rows.mass / seen) ** self.learning_decay
        mixture, log_likelihood = stream_step(rows, mixture, self._rule, share)
        converged = abs(log_likelihood - self.lower_bound_) < self.tol
        self._store(Fit(mixture, [log_likelihood], converged))
        self.n_samples_seen_ = seen
        return self

    @property
    def _rule(self) -> CovarianceRule:
        floor = None if settings.is_auto(self.reg_covar) else float(self.reg_covar)
        return CovarianceRule(self.covariance_type, floor)

    def _warn_unless_converged(self) -> None:
        if not self.converged_ and self.max_iter:
            message = "The best initialization did not converge: raise max_iter or tol"
            warnings.warn(message, ConvergenceWarning, stacklevel=3)

    def _rows(self, X: Any, weights: Any, labels: Any, resume: bool) -> tuple[Rows, NDArray | None]:
        """The checked rows, and their classes if any row has one."""
        settings.check_settings(vars(self))
        X = accept_rows(self, X, reset=not resume, fewest_rows=1 if resume else 2)
        known = getattr(self, "classes_", None) if resume else None
        classes, codes = (None, None) if labels is None else settings.class_codes(labels, known)
        if classes is None or not len(classes):
            return Rows(X, weights, n_jobs=self.n_jobs), None
        if known is not None:
            dealt = self.component_classes_
        elif resume:
            raise ValueError("The fit began without labels, so it cannot go on with them")
        else:
            each, k = self.components_per_class, self.n_components
            if isinstance(k, str):
                k = len(classes) * (1 if isinstance(each, str) else each)
            dealt = settings.deal_components(k, len(classes), each)
        rows = Rows(X, weights, codes, dealt, n_jobs=self.n_jobs)
        if self.unlabelled_weight != 1:
            X, weights, codes = rows.arrays[:3]
            factors = np.where(codes < 0, self.unlabelled_weight, 1.0)
            weights = factors if weights is None else factors * weights
            rows = Rows(X, weights, codes, dealt, n_jobs=self.n_jobs)
        return rows, classes

    def _fit(self, X: Any, sample_weight: Any, labels: Any, resume: bool) -> Rows:
        rows, classes = self._rows(X, sample_weight, labels, resume)
        with _progress(self.verbose, self.verbose_interval) as report:
            if resume:
                start, previous = self._mixture(rows.dtype), self.lower_bound_
                fit = run_em(rows, start, self._rule, self.max_iter, self.tol, 1, report, previous)
            else:
                rng = check_random_state(self.random_state)
                rows, fit = self._best_fit(rows, rng, report)
        self._store(fit)
        self.n_samples_seen_ = rows.mass
        if classes is not None:
            self.classes_, self.component_classes_ = classes, rows.component_classes
        elif not resume and hasattr(self, "classes_"):
            del self.classes_, self.component_classes_
        return rows

    def _best_fit(self, rows: Rows, rng: RandomState, report: Report) -> search.State:
        drawn = self._starts(self.init_params, self.n_init, rows, rng)
        best = max((self._fit_from(start, rows, rng, report) for start in drawn), key=self._merit)
        # Random shares make all components alike, on a plateau that can pass for convergence.
        at_random = self.init_params == "random" and self.means_init is None
        if at_random and best.fit.converged and best.k > 1:
            (rival,) = self._starts("brief kmeans", 1, rows, rng)
            if mean_log_likelihood(rows, rival) > best.fit.bound - _RIVAL_MARGIN:
                return max(best, self._fit_from(rival, rows, rng, report), key=self._merit)
        return best

    def _merit(self, state: search.State) -> float:
        if settings.is_auto(self.n_components):
            return -search.message_length(state)
        return state.fit.bound

    def _starts(self, method: str, count: int, rows: Rows, rng: RandomState) -> Iterable[Mixture]:
        k = 1 if isinstance(self.n_components, str) else self.n_components
        k = k if rows.component_classes is None else len(rows.component_classes)
        if rows.n < k:
            raise ValueError(
                f"Expected n_samples >= n_components but got n_components = {k}, "
                f"n_samples = {rows.n}"
            )
        require_room(self.covariance_type, k, rows.d)
        given = starts.Given.checked(vars(self), k, rows)
        if given.is_whole:
            return [given.over(None)] * (count if self.annealing else 1)
        draw = partial(starts.draw_starts, method, count, k, self._rule, rows.n, rng)
        drawn = rows.on_sample(draw, starts.sample_size(rows.d, k), rng.random_sample)
        return (given.over(start.on(rows, self._rule)) for start in drawn)

    def _fit_from(
        self, start: Mixture, rows: Rows, rng: RandomState, report: Report
    ) -> search.State:
        """EM from one start, then whichever search was asked for."""
        if self.annealing and self.max_iter:
            power = _FIRST_POWER if self.annealing == 1 else float(self.annealing)
            start = anneal(rows, start, self._rule, power, rng, report)
        state = search.State(
            rows, run_em(rows, start, self._rule, self.max_iter, self.tol, 1, report)
        )
        most = self.max_components if settings.is_auto(self.n_components) else None
        twins = self.annealing and state.fit.converged  # low powers pull components together
        if not self.max_iter or not (most or self.split_merge or twins):
            return state
        plan = search.Search(
            self._rule, self.max_iter, self.tol, None if rows.distributed else report
        )
        improve = partial(plan.improve, state.fit, rows.n, most, self.split_merge)
        size = max(starts.sample_size(rows.d, state.k), plan.rows_wanted(rows.d))
        found = rows.on_sample(improve, size, rng.random_sample)
        if found is None:
            return state
        fit, classes, on_all_rows = found
        rows = rows.with_classes(classes)
        if not on_all_rows:
            fit = run_em(rows, fit.mixture, self._rule, self.max_iter, self.tol, 1, report)
        return max(state, search.State(rows, fit), key=self._merit)
