"""Whole fits, scoring, the step functions, and the searches for better optima."""

from functools import lru_cache, partial

import numpy as np
import pytest
from mixture import oracle
from numpy.testing import assert_allclose
from sklearn.decomposition import PCA
from sklearn.mixture import GaussianMixture as Reference

import emknn
from emknn import GaussianMixture

pytestmark = pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
SEEDS = range(5)
SMALL_CASES = {
    "three_bars": (oracle.three_bars, 3),
    "strips": (oracle.strips, 2),
    "four_overlapping": (oracle.four_overlapping, 4),
}


@pytest.fixture
def load(request):
    """load(name) gives rows and a number of components."""

    def rows_and_count(name):
        if name in SMALL_CASES:
            return SMALL_CASES[name][0](0)[0], SMALL_CASES[name][1]
        if name == "1Mx8":
            return oracle.blobs(1_000_000, 8, 8, 2.0)[0], 8
        X = np.load(request.getfixturevalue("shared_data") / f"{name}.npz")["X"].astype(float)
        if name == "mnist":
            X = PCA(50, random_state=0).fit_transform(X / 255)
        return X, 2 if name == "faithful" else 10

    return rows_and_count


def compare_scores(report, X, slack):
    """An `agree` for lists of models."""

    def agree(ours, theirs):
        ours, theirs = (np.mean([model.score(X) for model in side]) for side in (ours, theirs))
        report(f"log-likelihood in the next case: {ours:.4f}, scikit-learn {theirs:.4f}")
        assert ours >= theirs - slack

    return agree


@pytest.mark.parametrize("name", ["faithful", "pendigits", "mnist", "1Mx8"])
def test_default_fit(race, report, load, name):
    X, k = load(name)

    def fits(estimator):
        return [estimator(k, random_state=seed).fit(X) for seed in SEEDS]

    peers, target = (
        {"scikit-learn": partial(fits, Reference)},
        "5x" if name == "faithful" else "10x",
    )
    race(partial(fits, GaussianMixture), peers, compare_scores(report, X, 1e-3), target, len(SEEDS))


@pytest.mark.parametrize("start", ["kmeans", "k-means++", "random", "random_from_data"])
@pytest.mark.parametrize("kind", ["full", "diag"])
def test_tiny_fit(race, report, kind, start):
    X = oracle.blobs(100, 3, 2, 5.0)[0]

    def fits(estimator):
        settings = {"covariance_type": kind, "init_params": start, "reg_covar": 1e-6}
        return [estimator(2, random_state=seed, **settings).fit(X) for seed in SEEDS]

    peers = {"scikit-learn": partial(fits, Reference)}
    race(partial(fits, GaussianMixture), peers, compare_scores(report, X, 1e-3), "1x", len(SEEDS))


@lru_cache(4)
def fitted_pair(kind, n, d=16, k=16):
    """Rows in clusters that touch, and the same model in both libraries."""
    X = oracle.blobs(max(n, 2000), d, k, 4 / d**0.5)[0]
    settings = {"covariance_type": kind, "max_iter": 2, "random_state": 0, "reg_covar": 1e-6}
    return X[:n], *(cls(k, **settings).fit(X[:2000]) for cls in (GaussianMixture, Reference))


close = partial(assert_allclose, atol=1e-8)


@pytest.mark.parametrize("method", ["predict", "predict_proba", "score_samples"])
@pytest.mark.parametrize("kind", oracle.KINDS)
@pytest.mark.parametrize("n", [100, 100_000])
def test_scoring(race, n, kind, method):
    X, ours, theirs = fitted_pair(kind, n)
    peers = {"scikit-learn": partial(getattr(theirs, method), X)}
    race(partial(getattr(ours, method), X), peers, close, "5x" if n > 100 else "1x")


@pytest.mark.parametrize("kind", ["full", "tied"])
@pytest.mark.parametrize("n", [1, 10, 100])
def test_scoring_wide_rows(race, n, kind):
    X, ours, theirs = fitted_pair(kind, n, 400, 5)
    race(partial(ours.score_samples, X), {"scikit-learn": partial(theirs.score_samples, X)}, close)


@pytest.mark.parametrize("kind", oracle.KINDS)
@pytest.mark.parametrize("n", [100, 100_000])
def test_sample(race, n, kind):
    _, ours, theirs = fitted_pair(kind, n)

    def agree(a, b):
        assert_allclose(a[0].std(axis=0), b[0].std(axis=0), atol=8 / n**0.5)

    race(partial(ours.sample, n), {"scikit-learn": partial(theirs.sample, n)}, agree)


each_step_shape = pytest.mark.parametrize(
    ("n", "d", "k"), [(100_000, 16, 16), (100, 21, 9), (10_000, 21, 9), (1_000_000, 21, 9)]
)


@pytest.mark.parametrize("kind", oracle.KINDS)
@each_step_shape
def test_e_step(race, n, d, k, kind):
    """scikit-learn has no public E-step; predict_proba is that and one exp."""
    X, _, theirs = fitted_pair(kind, n, d, k)
    ours = partial(emknn.e_step, X, theirs.weights_, theirs.means_, theirs.covariances_, kind)
    peers = {"scikit-learn": partial(theirs.predict_proba, X)}
    race(lambda: ours()[0], peers, close, "5x" if d == 16 else "1x")


def m_step_by_products(X, shares, kind):
    """scikit-learn has no public M-step either. These are the matrix products that it uses."""
    masses = shares.sum(axis=0)
    means = shares.T @ X / masses[:, None]
    if kind == "full":
        gaps = (X - mean for mean in means)
        return np.array([(r * e.T) @ e / m for r, e, m in zip(shares.T, gaps, masses, strict=True)])
    if kind == "tied":
        return (X.T @ X - masses * means.T @ means) / len(X)
    variances = shares.T @ (X * X) / masses[:, None] - means**2
    return variances if kind == "diag" else variances.mean(axis=1)


@pytest.mark.parametrize("kind", oracle.KINDS)
@each_step_shape
def test_m_step(race, n, d, k, kind):
    X, ours, _ = fitted_pair(kind, n, d, k)
    arguments = X, ours.predict_proba(X), kind
    peers = {"scikit-learn's formulas": partial(m_step_by_products, *arguments)}
    race(lambda: emknn.m_step(*arguments)[2], peers, close, "5x" if d == 16 else "1x")


@pytest.mark.parametrize("name", SMALL_CASES)
def test_automatic_count(race, report, name):
    draw, k = SMALL_CASES[name]
    samples = [draw(seed)[0] for seed in range(100)]
    right = sum(GaussianMixture("auto").fit(X).n_components_ == k for X in samples)
    report(f"{name}: the true count in {right} of 100 (target: 95)")

    def sweep(X):
        return 1 + np.argmin([Reference(n, random_state=0).fit(X).bic(X) for n in range(1, 11)])

    race(
        lambda: [GaussianMixture("auto").fit(X).n_components_ for X in samples[:3]],
        {"scikit-learn BIC sweep": lambda: [sweep(X) for X in samples[:3]]},
        lambda ours, _: np.testing.assert_equal(ours, [k] * 3),
        "10x",
        per=3,
    )


@pytest.mark.parametrize("name", [*SMALL_CASES, "pendigits", "mnist"])
def test_split_and_merge(race, report, load, name):
    X, k = load(name)
    race(
        lambda: [GaussianMixture(k, split_merge=True, random_state=0).fit(X)],
        {"scikit-learn, 10 restarts": lambda: [Reference(k, n_init=10, random_state=0).fit(X)]},
        compare_scores(report, X, 0),
        "1x",
    )


@pytest.mark.parametrize("name", ["three_bars", "four_overlapping"])
def test_annealing_from_a_bad_start(report, name):
    """Every mean starts on one of the leftmost rows."""
    (draw, k), scores = SMALL_CASES[name], []
    for seed in range(20):
        X = draw(seed)[0]
        start = {"means_init": X[X[:, 0].argsort()[:k]], "weights_init": np.full(k, 1 / k)}
        start |= {"precisions_init": [np.eye(2)] * k, "random_state": seed}
        scores.append(
            [GaussianMixture(k, annealing=on, **start).fit(X).score(X) for on in (0, True)]
        )
    plain, annealed = np.mean(scores, axis=0)
    report(f"{name} from a bad start: log-likelihood {plain:.3f}, annealed {annealed:.3f}")
    assert annealed > plain
