"""Isomap against scikit-learn's, and where that one falls short."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from scipy.spatial.distance import cdist, pdist, squareform
from scipy.stats import spearmanr
from sklearn import manifold
from sklearn.datasets import make_s_curve
from sklearn.model_selection import GridSearchCV
from sklearn.neighbors import KNeighborsRegressor, KNeighborsTransformer
from sklearn.pipeline import make_pipeline
from sklearn.utils.estimator_checks import parametrize_with_checks

from emknn import Isomap, load, save

X, POSITION = make_s_curve(500, noise=0.02, random_state=0)
TRAIN, NEW = X[:400], X[400:]
allow_parts = pytest.mark.filterwarnings("ignore:The number of connected components")


def assert_same_as_scikit_learn(train, new, atol=1e-8, **parameters):
    ours, theirs = Isomap(**parameters), manifold.Isomap(**parameters)
    assert_allclose(ours.fit_transform(train), theirs.fit_transform(train), atol=atol, strict=True)
    assert_allclose(ours.dist_matrix_, theirs.dist_matrix_, atol=atol, strict=True)
    assert_allclose(ours.transform(new), theirs.transform(new), atol=atol, strict=True)
    assert ours.reconstruction_error() == pytest.approx(theirs.reconstruction_error(), abs=atol)
    assert_allclose(ours.kernel_pca_.eigenvalues_, theirs.kernel_pca_.eigenvalues_, rtol=atol)
    kernel = -0.5 * theirs.dist_matrix_[:9] ** 2
    assert_allclose(ours.kernel_pca_.transform(kernel), theirs.embedding_[:9], atol=atol)
    assert_array_equal(ours.get_feature_names_out(), theirs.get_feature_names_out())


@allow_parts
@pytest.mark.filterwarnings("ignore::scipy.sparse.SparseEfficiencyWarning")
@pytest.mark.parametrize(
    "parameters",
    [
        {},
        {"n_neighbors": 2},
        {"n_neighbors": 10, "n_components": 11},
        {"n_neighbors": None, "radius": 0.6},
        {"eigen_solver": "dense", "path_method": "FW"},
        {"eigen_solver": "arpack", "path_method": "D", "neighbors_algorithm": "brute"},
        {"metric": "manhattan"},
        {"metric": "cosine", "n_neighbors": 12},
        {"p": 3},
        {"metric": "mahalanobis", "metric_params": {"VI": np.diag([1.0, 2, 3])}},
    ],
    ids=str,
)
def test_equals_scikit_learn(parameters):
    assert_same_as_scikit_learn(TRAIN, NEW, **parameters)


@allow_parts
@pytest.mark.filterwarnings("ignore::scipy.sparse.SparseEfficiencyWarning")
def test_other_kinds_of_input_equal_scikit_learn(build):
    assert_same_as_scikit_learn(TRAIN.astype("f4"), NEW.astype("f4"), atol=1e-3, n_neighbors=8)
    assert_same_as_scikit_learn(sparse.csr_matrix(TRAIN), sparse.csr_matrix(NEW), n_neighbors=8)
    distances = cdist(TRAIN, TRAIN), cdist(NEW, TRAIN)
    assert_same_as_scikit_learn(*distances, metric="precomputed", n_neighbors=2)
    graphs = KNeighborsTransformer(n_neighbors=8).fit(TRAIN).transform
    assert_same_as_scikit_learn(graphs(TRAIN), graphs(NEW), metric="precomputed", n_neighbors=8)


@allow_parts
@parametrize_with_checks([Isomap(), Isomap(n_landmarks=8)])
def test_conventions(estimator, check):
    check(estimator)


@pytest.mark.parametrize("library", ["pandas", "polars"])
def test_frames_in_and_out(library):
    frame = pytest.importorskip(library).DataFrame(dict(zip("xyz", TRAIN.T, strict=True)))
    isomap = Isomap(n_neighbors=8).set_output(transform=library)
    embedded = isomap.fit_transform(frame)
    assert list(embedded.columns) == ["isomap0", "isomap1"]
    assert list(isomap.feature_names_in_) == ["x", "y", "z"]
    assert_allclose(isomap.transform(frame), embedded, atol=1e-8)


def test_in_a_grid_search():
    pipeline = make_pipeline(Isomap(n_components=1), KNeighborsRegressor())
    search = GridSearchCV(pipeline, {"isomap__n_neighbors": [10, 200]}, cv=3).fit(X, POSITION)
    assert search.best_score_ > 0.99


@pytest.mark.parametrize("n_landmarks", [None, 40])
@pytest.mark.parametrize(
    "points", [np.r_[X[:99], X[:99] + 50], X[:99].repeat(6, axis=0)], ids=["far blobs", "six times"]
)
def test_parts_are_bridged_by_no_less_than_the_straight_line(points, n_landmarks):
    with pytest.warns(UserWarning, match="connected components"):
        isomap = Isomap(n_landmarks=n_landmarks).fit(points)
    assert np.isfinite(isomap.dist_matrix_).all()
    assert (isomap.dist_matrix_ >= cdist(points, points[isomap.landmarks_]) - 1e-12).all()


@allow_parts
def test_landmarks_unroll_a_curve_of_many_parts():
    points, position = make_s_curve(1500, random_state=0)
    embedded = Isomap(n_landmarks=50).fit_transform(points.repeat(6, axis=0))
    assert abs(spearmanr(embedded[::6, 0], position).statistic) > 0.99


@allow_parts
@pytest.mark.parametrize("n_landmarks", [None, 50])
def test_identical_points_sit_at_the_origin(n_landmarks):
    isomap = Isomap(n_landmarks=n_landmarks).fit(np.ones((200, 3)))
    assert not isomap.embedding_.any()
    assert not isomap.transform(X).any()


@allow_parts
def test_landmarks_are_not_wasted_on_copies():
    line = np.r_[np.zeros(3000), 1:11][:, None]
    embedded = Isomap(n_components=1, n_landmarks=8).fit_transform(line)
    assert_allclose(abs(embedded - embedded[0]), line, atol=1e-9)


def test_a_circle_fits_the_same_every_time_on_any_threads():
    angles = np.arange(240) * 2 * np.pi / 240
    circle = np.c_[np.cos(angles), np.sin(angles)]
    first, *others = (Isomap(n_neighbors=4, n_jobs=j).fit_transform(circle) for j in (1, 1, 2, 5))
    for other in others:
        assert_array_equal(other, first)
    assert np.ptp(np.linalg.norm(first, axis=1)) < 1e-3


def test_landmarks_come_close_to_the_full_fit():
    full, few = (Isomap(n_neighbors=10, n_landmarks=count).fit(TRAIN) for count in (None, 60))
    assert_allclose(few.dist_matrix_, full.dist_matrix_[:, few.landmarks_])
    assert np.corrcoef(pdist(few.embedding_), pdist(full.embedding_))[0, 1] > 0.998
    assert_allclose(few.transform(TRAIN), few.embedding_, atol=1e-12)
    assert_array_equal(
        Isomap(n_neighbors=10, n_landmarks=999).fit_transform(TRAIN), full.embedding_
    )


@pytest.mark.parametrize("n_landmarks", [None, 60])
def test_residual_variance_shows_the_dimension(n_landmarks):
    isomap = Isomap(n_neighbors=10, n_components=3, n_landmarks=n_landmarks).fit(TRAIN)
    pairs = np.arange(400)[:, None] != isomap.landmarks_
    for dimension, found in enumerate(isomap.residual_variance(), 1):
        straight = squareform(pdist(isomap.embedding_[:, :dimension]))[:, isomap.landmarks_]
        correlation = np.corrcoef(straight[pairs], isomap.dist_matrix_[pairs])[0, 1]
        assert found == pytest.approx(1 - correlation**2)
        assert (found < 0.003) == (dimension >= 2)


def test_a_new_point_outside_every_radius_links_to_its_nearest():
    line = np.arange(30.0)[:, None]
    isomap = Isomap(n_neighbors=None, radius=1.5, n_components=1).fit(line)
    placed = isomap.transform([[-9.0], [-5], [3], [40]]) * np.sign(isomap.embedding_[-1])
    assert_allclose(placed.ravel() + 14.5, [-9, -5, 3, 40])


def test_inconsistent_fitted_state_is_an_error():
    isomap = Isomap(n_neighbors=10).fit(TRAIN)
    isomap.dist_matrix_ = isomap.dist_matrix_[:5]
    with pytest.raises(ValueError, match="differ in shape"):
        isomap.transform(NEW)


def test_a_model_file_keeps_the_whole_fit(tmp_path):
    isomap = Isomap(n_neighbors=10, n_landmarks=30).fit(TRAIN)
    save(isomap, tmp_path / "model")
    assert_array_equal(load(tmp_path / "model").transform(NEW), isomap.transform(NEW))


def test_too_many_points_are_refused_before_any_work():
    with pytest.raises(MemoryError, match=r"32,000.0 GB.*n_landmarks"):
        Isomap().fit(np.zeros((2_000_000, 1)))


def test_a_sparse_precomputed_graph_cannot_be_bridged():
    graph = KNeighborsTransformer(n_neighbors=5).fit_transform(np.r_[X[:50], X[:50] + 50])
    with pytest.raises(RuntimeError, match="connected components"):
        Isomap(metric="precomputed").fit(graph)


@pytest.mark.parametrize(
    "parameters",
    [
        {"radius": 1.0},
        {"n_neighbors": None},
        {"n_components": 0},
        {"n_landmarks": 2},
        {"tol": -1},
        {"max_iter": 0},
        {"eigen_solver": "lobpcg"},
        {"path_method": "J"},
    ],
    ids=str,
)
def test_bad_parameters_are_named(parameters):
    with pytest.raises(ValueError, match=next(iter(parameters))):
        Isomap(**parameters).fit(TRAIN)
