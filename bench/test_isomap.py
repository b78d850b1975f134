"""Isomap beside scikit-learn's, both on every CPU."""

import numpy as np
import pytest
from harness import measure
from scipy.stats import spearmanr
from sklearn import manifold
from sklearn.datasets import make_s_curve

import emknn

pytestmark = pytest.mark.filterwarnings(
    "ignore:The number of connected", "ignore::scipy.sparse.SparseEfficiencyWarning"
)


def same_embedding(ours, theirs):
    assert abs(ours - theirs).max() < 1e-7 * abs(theirs).max()


def race_fits(race, points, target, **parameters):
    ours, theirs = emknn.Isomap(**parameters), manifold.Isomap(n_jobs=-1, **parameters)
    peers = {"scikit-learn": lambda: theirs.fit_transform(points)}
    race(lambda: ours.fit_transform(points), peers, same_embedding, target)


@pytest.fixture(params=["s_curve", "mnist", "pendigits"])
def halves(request):
    """5,000 points to fit and 5,000 to transform."""
    if request.param == "s_curve":
        return np.split(make_s_curve(10_000, random_state=0)[0], 2)
    points = np.load(request.getfixturevalue("shared_data") / f"{request.param}.npz")["X"][:10_000]
    if request.param == "pendigits":  # its neighbours tie, which the libraries settle differently
        points = points + np.random.default_rng(0).uniform(0, 0.01, points.shape)
    return np.split(points.astype(np.float64), 2)


def test_isomap_fit(race, halves):
    race_fits(race, halves[0], "15x", n_neighbors=10)


def test_isomap_transform(race, halves):
    train, new = halves
    ours = emknn.Isomap(n_neighbors=10).fit(train)
    theirs = manifold.Isomap(n_neighbors=10, n_jobs=-1).fit(train)
    peers = {"scikit-learn": lambda: theirs.transform(new)}
    race(lambda: ours.transform(new), peers, same_embedding, "15x")


@pytest.mark.parametrize(("n", "target"), [(100, "not slower"), (1000, "10x")])
def test_isomap_small(race, n, target):
    race_fits(race, make_s_curve(n, random_state=0)[0], target, n_neighbors=5)


def test_isomap_memory(report):
    points = make_s_curve(15_000, random_state=0)[0]
    isomap, seconds, peak = measure(lambda: emknn.Isomap(n_neighbors=10).fit(points))
    matrices = peak / isomap.dist_matrix_.nbytes
    report(f"isomap_memory  (target: 1.2)\n    {matrices:.2f} n x n matrices, {seconds:.2f} s")


def test_isomap_landmarks(race, report):
    points, position = make_s_curve(1_000_000, random_state=0)

    def both_unrolled(*embeddings):
        ours, theirs = (abs(spearmanr(e[:, 0], position[: len(e)]).statistic) for e in embeddings)
        assert min(ours, theirs) > 0.99
        report(f"isomap_landmarks: rank correlation with the position {ours:.5f}")

    theirs = manifold.Isomap(n_neighbors=10, n_jobs=-1)
    race(
        lambda: emknn.Isomap(n_neighbors=10, n_landmarks=100).fit_transform(points),
        {"scikit-learn on 10,000": lambda: theirs.fit_transform(points[:10_000])},
        both_unrolled,
        "faster, under 4 GB",
    )
