"""GaussianMixture beside scikit-learn's."""

import inspect
import pickle

import numpy as np
import pandas as pd
import polars as pl
import pytest
from mixture import oracle
from numpy.testing import assert_allclose, assert_array_equal
from sklearn import mixture as reference
from sklearn.exceptions import ConvergenceWarning, NotFittedError
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils.estimator_checks import parametrize_with_checks

from emknn import GaussianMixture

pytestmark = pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
each_kind = pytest.mark.parametrize("kind", oracle.KINDS)
PARAMETERS = ["weights_", "means_", "covariances_", "precisions_", "precisions_cholesky_"]
X, LABELS = oracle.blobs(400, 3, 3, 1.5)


def both(*arguments, **settings):
    settings = {"reg_covar": 1e-6, "random_state": 0} | settings
    return (cls(*arguments, **settings) for cls in (GaussianMixture, reference.GaussianMixture))


def assert_same_fit(ours, theirs):
    for name in [*PARAMETERS, "lower_bound_", "n_iter_", "converged_"]:
        assert_allclose(getattr(ours, name), getattr(theirs, name), 1e-9, 1e-9, err_msg=name)


def start_of(X, labels, kind):
    weights, means, covariances = oracle.rough_mixture(X, labels, kind)
    precisions = np.linalg.inv(covariances) if kind in {"full", "tied"} else 1 / covariances
    return {"weights_init": weights, "means_init": means, "precisions_init": precisions}


@parametrize_with_checks([GaussianMixture(), GaussianMixture("auto", covariance_type="diag")])
def test_conventions(estimator, check):
    check(estimator)


def test_has_every_public_name():
    ours, theirs = (model.fit(X) for model in both(2))
    assert {name for name in dir(theirs) if name[0] != "_"} <= set(dir(ours))
    wanted = inspect.signature(reference.GaussianMixture).parameters
    defaults = GaussianMixture().get_params()
    assert [name for name in wanted if defaults[name] != wanted[name].default] == ["reg_covar"]


@each_kind
@pytest.mark.parametrize("d", [1, 3, 26])
def test_same_start_gives_the_same_model(kind, d):
    X, labels = oracle.blobs(500, d, 4, 2 / d**0.5)
    ours, theirs = both(4, covariance_type=kind, **start_of(X, labels, kind))
    assert_array_equal(ours.fit_predict(X), theirs.fit_predict(X))
    assert_same_fit(ours, theirs)
    for method in ("predict", "predict_proba", "score_samples", "score", "bic", "aic"):
        assert_allclose(getattr(ours, method)(X), getattr(theirs, method)(X), 1e-9, err_msg=method)


@each_kind
@pytest.mark.parametrize("start", ["kmeans", "k-means++", "random_from_data"])
def test_same_seed_gives_the_same_model(kind, start):
    if kind == "tied" and start != "kmeans":
        pytest.skip("scikit-learn starts from the rows' uncentred scatter, divided by k")
    ours, theirs = both(3, covariance_type=kind, init_params=start)
    assert_same_fit(ours.fit(X), theirs.fit(X))


@pytest.mark.parametrize("part", ["weights_init", "means_init", "precisions_init"])
def test_part_of_a_start(part):
    ours, theirs = both(3, **{part: start_of(X, LABELS, "full")[part]})
    assert_same_fit(ours.fit(X), theirs.fit(X))


@each_kind
def test_warm_start_goes_on_from_the_last_fit(kind):
    ours, theirs = both(3, covariance_type=kind, warm_start=True, max_iter=2)
    for _ in range(5):
        assert_same_fit(ours.fit(X), theirs.fit(X))


@each_kind
def test_no_iterations_leaves_the_start(kind):
    start = start_of(X, LABELS, kind)
    model = GaussianMixture(3, covariance_type=kind, max_iter=0, **start).fit(X)
    assert_allclose(model.precisions_, start["precisions_init"])
    assert_allclose(model.covariances_, oracle.rough_mixture(X, LABELS, kind)[2])
    assert (model.n_iter_, model.converged_) == (0, False)


@each_kind
def test_samples_follow_the_model(kind):
    model = GaussianMixture(3, covariance_type=kind, random_state=0).fit(X)
    drawn, components = model.sample(60_000)
    found = oracle.m_step(drawn, np.eye(3)[components], kind)
    for value, name in zip(found, PARAMETERS, strict=False):
        assert_allclose(value, getattr(model, name), atol=0.06)


@each_kind
def test_samples_depend_on_the_seed_alone(kind):
    model = GaussianMixture(3, covariance_type=kind, random_state=0).fit(
        oracle.blobs(300, 40, 3)[0]
    )
    drawn, components = model.sample(6000)
    assert (np.diff(components) >= 0).all()
    assert len(np.unique(drawn[:, 0])) == 6000, "no block repeats another's stream"
    for n_jobs in (1, 2, 5):
        assert_array_equal(model.set_params(n_jobs=n_jobs).sample(6000)[0], drawn)
    model.set_params(random_state=np.random.RandomState(1))
    first, second = model.sample(5)[0], model.sample(5)[0]
    assert (first != second).all()
    assert_array_equal(model.set_params(random_state=np.random.RandomState(1)).sample(5)[0], first)


def test_a_singular_covariance_can_be_sampled():
    model = GaussianMixture(random_state=0)
    model.weights_, model.means_, model.covariances_ = [1], [[0, 5]], [[[4, 4], [4, 4]]]
    drawn = model.sample(2000)[0]
    assert_allclose(drawn[:, 1] - drawn[:, 0], 5, atol=1e-6)
    assert_allclose(drawn.std(axis=0), 2, atol=0.1)


def test_attributes_set_by_hand_are_the_model():
    weights, means, covariances = oracle.rough_mixture(X, LABELS, "full")
    model = GaussianMixture(3)
    model.weights_, model.means_ = weights, means
    model.precisions_cholesky_ = np.linalg.cholesky(np.linalg.inv(covariances))
    assert_allclose(
        model.score_samples(X), oracle.e_step(X, weights, means, covariances, "full")[1]
    )
    with pytest.raises(ValueError, match="shape"):
        model.set_params(covariance_type="diag").predict(X)


@each_kind
def test_float32_stays_float32(kind):
    single = X.astype(np.float32)
    model = GaussianMixture(3, covariance_type=kind, random_state=0).fit(single)
    outputs = [model.predict_proba(single), model.score_samples(single)]
    assert {a.dtype.name for a in outputs + [getattr(model, p) for p in PARAMETERS]} == {"float32"}
    assert_allclose(model.predict_proba(X), outputs[0], atol=1e-5)


@pytest.mark.parametrize("frame", [pd.DataFrame, pl.DataFrame])
def test_frames_pipelines_and_pickles(frame):
    table = frame(dict(zip("abc", X.T, strict=True)))
    model = pickle.loads(pickle.dumps(GaussianMixture(3, random_state=0).fit(table)))
    assert model.feature_names_in_.tolist() == list("abc")
    assert_array_equal(model.predict(table), GaussianMixture(3, random_state=0).fit_predict(X))
    pipeline = make_pipeline(StandardScaler(), GaussianMixture(random_state=0))
    search = GridSearchCV(pipeline, {"gaussianmixture__n_components": [1, 3]}).fit(table, LABELS)
    assert search.best_params_ == {"gaussianmixture__n_components": 3}


@pytest.mark.parametrize("kind", ["full", "tied"])
def test_a_pickle_keeps_the_order_that_scoring_reads(kind):
    model = GaussianMixture(3, covariance_type=kind, random_state=0).fit(X)
    roots = pickle.loads(pickle.dumps(model)).precisions_cholesky_
    assert_array_equal(roots, model.precisions_cholesky_)
    assert roots.mT.flags.c_contiguous


def test_warns_and_shows_progress(capsys):
    with pytest.warns(ConvergenceWarning):
        GaussianMixture(3, max_iter=3, tol=0, verbose=1).fit(X)
    assert "3 iterations" in capsys.readouterr().err
    with pytest.raises(NotFittedError):
        GaussianMixture().predict(X)


@pytest.mark.parametrize(
    "settings",
    [
        {"n_components": 0}, {"n_components": "many"}, {"n_components": 401}, {"tol": -1},
        {"reg_covar": np.nan}, {"max_iter": 1.5}, {"n_init": 0}, {"init_params": "best"},
        {"covariance_type": None}, {"annealing": 2}, {"split_merge": "no"}, {"n_jobs": 0},
        {"weights_init": [0.5]}, {"means_init": [[0, 0]]}, {"precisions_init": [-np.eye(3)]},
        {"means_init": [[0, 0, 0]], "n_components": "auto"},
    ],
)  # fmt: skip
def test_bad_settings_are_named(settings):
    with pytest.raises(ValueError, match=next(iter(settings))):
        GaussianMixture(**settings).fit(X)
