"""EMKNNClassifier."""

import pickle

import numpy as np
import pandas as pd
import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.sparse import csr_array
from scipy.spatial.distance import cdist
from sklearn.datasets import make_moons
from sklearn.utils.estimator_checks import parametrize_with_checks
from text.examples import blobs, hide_labels

import emknn
from emknn import EMKNNClassifier
from emknn.estimators.method import suggest_rows
from emknn.estimators.method.rows import choose_sample

X, Y = blobs()
FEW = hide_labels(Y, 4)
QUERIES, ANSWERS = blobs(seed=1)


@pytest.fixture(scope="module")
def model():
    return EMKNNClassifier().fit(X, FEW)


@parametrize_with_checks(
    [EMKNNClassifier()],
    expected_failed_checks=lambda _: {"check_classifiers_classes": "-1 means unlabelled"},
)
def test_conventions(estimator, check):
    check(estimator)


def test_unlabelled_rows_help(model):
    alone = emknn.KNeighborsClassifier(1).fit(X[FEW >= 0], Y[FEW >= 0])
    assert model.score(QUERIES, ANSWERS) > max(0.98, alone.score(QUERIES, ANSWERS) + 0.03)
    assert (model.transduction_ == Y).mean() > 0.98
    assert (model.label_distributions_[FEW >= 0] == np.eye(3)[Y[FEW >= 0]]).all()


def test_labels_follow_a_curved_class():
    points, y = make_moons(600, noise=0.06, random_state=0)
    fits = [EMKNNClassifier().fit(points, hide_labels(y, 3, seed)) for seed in range(3)]
    assert np.mean([fit.score(points, y) for fit in fits]) > 0.97


def test_prototypes_are_the_centres_of_their_rows():
    model = EMKNNClassifier().fit(X, Y)
    assert len(model.prototypes_) <= len(X) / 5
    for number, centre in enumerate(model.prototypes_):
        members = model.clusters_ == number
        np.testing.assert_allclose(centre, X[members].mean(axis=0), atol=1e-12)
        assert set(Y[members]) == {model.prototype_labels_[number]}
        assert members.sum() == model.prototype_sizes_[number]
        assert members[model.prototype_rows_[number]]


def test_a_row_far_from_every_centre_is_its_own_prototype():
    far = np.full((1, 20), 5.0)
    model = EMKNNClassifier(rows_per_prototype=None).fit(np.vstack([X, far]), [*Y, 0])
    assert (model.prototypes_ == far).all(axis=1).any()


@pytest.mark.parametrize("metric", ["euclidean", "manhattan", "cosine"])
def test_plain_settings_give_the_similarity_sum_of_the_nearest(metric):
    model = EMKNNClassifier(
        metric=metric, graph_neighbors=0, guidance=0, covariance_type="full", shrinkage=0, power=1,
        em_steps=100, calibrate=False, rows_per_prototype=None, sharpness=1,
    ).fit(X, FEW)  # fmt: skip
    distances = cdist(QUERIES, model.prototypes_, metric.replace("manhattan", "cityblock"))
    similar = 1 - distances if metric == "cosine" else 1 / (1 + (distances / model.spacing_) ** 2)
    similar[similar < np.sort(similar)[:, [-5]].clip(0)] = 0
    scores = similar @ np.eye(3)[model.prototype_labels_]
    np.testing.assert_allclose(model.predict_proba(QUERIES), scores / scores.sum(1, keepdims=True))
    nearest = model.prototype_labels_[distances.argmin(axis=1)]
    assert (model.set_params(n_neighbors=1).predict(QUERIES) == nearest).all()


def test_probabilities_and_the_accuracy_estimate_are_honest():
    (rows, y), (queries, answers) = blobs(1500, apart=2), blobs(1500, apart=2, seed=1)
    model = EMKNNClassifier().fit(rows, hide_labels(y, 40))
    accuracy = model.score(queries, answers)
    assert model.predict_proba(queries).max(axis=1).mean() == pytest.approx(accuracy, abs=0.08)
    assert model.held_out_accuracy_ == pytest.approx(accuracy, abs=0.1)


@pytest.mark.parametrize("kind", ["tied", "full", "diag", "spherical"])
def test_hidden_labels_do_not_leak_into_their_own_test(kind):
    """Labels that are noise must look like noise, though 100 features could learn them by heart."""
    rows, y = np.random.default_rng(0).normal(size=(150, 100)), np.arange(150) % 3
    assert (
        EMKNNClassifier(covariance_type=kind).fit(rows, hide_labels(y, 25)).held_out_accuracy_ < 0.5
    )
    assert EMKNNClassifier(covariance_type=kind).fit(X, hide_labels(Y, 20)).held_out_accuracy_ > 0.9


@pytest.mark.parametrize(("names", "abstention"), [([0, 1, 2], -1), (["a", "b", "c"], None)])
def test_threshold_abstains(names, abstention):
    model = EMKNNClassifier().fit(X, [names[code] if code >= 0 else None for code in FEW])
    confidence = model.predict_proba(QUERIES).max(axis=1)
    predicted = model.set_params(threshold=np.median(confidence)).predict(QUERIES)
    assert [label == abstention for label in predicted] == list(confidence < model.threshold)


def test_an_island_that_no_label_reaches_gets_the_prior():
    island = np.random.default_rng(0).normal(500, 1, (60, 20))
    model = EMKNNClassifier().fit(np.vstack([X, island]), [*FEW, *[-1] * 60])
    np.testing.assert_allclose(model.label_distributions_[-60:] / model.class_prior_, 1, rtol=1e-5)
    np.testing.assert_allclose(model.predict_proba(island) / model.class_prior_, 1, rtol=0.2)
    assert (model.clusters_[-60:] == -1).all()
    assert (model.suggest(6) >= len(X)).any()


def test_repeated_rows_are_not_islands():
    rows, y = X[:80].repeat(15, axis=0), Y[:80].repeat(15)
    assert EMKNNClassifier().fit(rows, hide_labels(y, 8)).score(QUERIES, ANSWERS) > 0.9


@pytest.mark.parametrize(
    "change",
    [
        lambda rows: rows * 1e-9,
        lambda rows: rows + 1.7e9,
        lambda rows: np.float32(rows * 1e6),
        lambda rows: np.tile(rows, 8) + 1.7e9,
        lambda rows: np.column_stack([rows, np.ones(len(rows))]),
        lambda rows: (rows * 10).astype(np.int8),
        np.asfortranarray,
        csr_array,
        pd.DataFrame,
        pl.DataFrame,
    ],
)
def test_units_and_containers_do_not_matter(change):
    assert EMKNNClassifier().fit(change(X), FEW).score(change(QUERIES), ANSWERS) > 0.97


def test_standardize_is_part_of_the_model():
    units = np.logspace(-3, 6, 20)
    model = EMKNNClassifier(standardize=True).fit(X * units, FEW)
    assert model.score(QUERIES * units, ANSWERS) > 0.9


@pytest.mark.parametrize("rows", [np.zeros((12, 3)), csr_array((12, 3)), np.eye(2), np.eye(3, 200)])
def test_degenerate_rows_give_valid_probabilities(rows):
    model = EMKNNClassifier().fit(rows, [0, 1, *[-1] * (rows.shape[0] - 2)])
    np.testing.assert_allclose(model.predict_proba(rows).sum(axis=1), 1, rtol=1e-6)
    np.testing.assert_allclose(model.label_distributions_.sum(axis=1), 1, rtol=1e-6)


@pytest.mark.filterwarnings("error")
@settings(max_examples=100)
@given(st.integers(0, 2**32), st.integers(2, 40), st.integers(1, 6), st.booleans(), st.booleans())
def test_any_small_table_gives_valid_probabilities(seed, n, d, sparse, standardize):
    rng = np.random.default_rng(seed)
    rows = rng.integers(0, 3, (n, d)) * (rng.random((n, d)) < rng.random())
    rows, y = csr_array(rows) if sparse else rows, rng.integers(-1, 4, n)
    y[rng.random(n) < rng.random()], y[:2] = -1, [0, 1]
    options = {"graph_rows": rng.choice([10, 100]), "n_components": rng.choice([2, 100])}
    options["metric"] = rng.choice(["auto", "cosine", "manhattan"])
    model = EMKNNClassifier(standardize=standardize, **options).fit(rows, y)
    for shares in (model.predict_proba(rows), model.label_distributions_):
        np.testing.assert_allclose(shares.sum(axis=1), 1, rtol=1e-5)
    assert (model.transduction_[y >= 0] == y[y >= 0]).all()
    assert (y[model.suggest(3)] < 0).all()


def test_threads_change_nothing():
    rows, y = blobs(3000, 120)
    fits = [EMKNNClassifier(n_jobs=n).fit(rows, hide_labels(y, 4)) for n in (1, 2, 5)]
    assert all((fits[0].predict_proba(rows) == fit.predict_proba(rows)).all() for fit in fits[1:])


def test_a_memory_map_larger_than_the_graph(tmp_path):
    np.save(tmp_path / "rows.npy", X.astype(np.float16))
    rows = np.load(tmp_path / "rows.npy", mmap_mode="r")
    model = EMKNNClassifier(graph_rows=150).fit(rows, FEW)
    assert model.prototype_sizes_.sum() == len(X)
    assert (model.predict(rows) == Y).mean() > 0.98


def test_the_sample_keeps_rare_labels_and_is_bounded():
    codes = np.array([0] * 500 + [1] * 3 + [-1] * 500)
    sample = choose_sample(codes, 50, np.random.default_rng(0))
    assert np.bincount(codes[sample] + 1).tolist() == [50, 47, 3]


def test_a_compact_model_file_predicts_the_same(model, tmp_path):
    small = pickle.loads(pickle.dumps(model)).compact()
    emknn.save(small, tmp_path / "model")
    loaded = emknn.load(tmp_path / "model")
    assert (loaded.predict_proba(QUERIES) == model.predict_proba(QUERIES)).all()
    with pytest.raises(ValueError, match="no longer holds"):
        loaded.suggest()


def test_suggestions_are_distinct_and_unlabelled(model):
    for n in (1, 30, 5000):
        rows = model.suggest(n)
        assert len(set(rows)) == len(rows) == min(n, (FEW < 0).sum())
        assert (FEW[rows] < 0).all()
    assert len(EMKNNClassifier().fit(X, Y).suggest()) == 0


def test_suggestions_before_any_label_cover_the_classes():
    rows, y = blobs(n_classes=8, apart=8)
    assert len(set(y[suggest_rows(rows, 8)])) == 8
    assert set(suggest_rows(X[:5], 9, exclude=[0, 3])) == {1, 2, 4}


@pytest.mark.parametrize(
    ("y", "options", "message"),
    [
        (np.full(600, -1), {}, "No row is labelled"),
        (np.where(FEW == 1, 1, -1), {}, "Only one class"),
        (FEW[:-1], {}, "600 rows"),
        (FEW, {"threshold": 2}, "threshold"),
        (FEW, {"metric": "hamming"}, "metric"),
        (FEW, {"n_neighbors": 0}, "n_neighbors"),
    ],
)
def test_bad_input_names_its_cause(y, options, message):
    with pytest.raises(ValueError, match=message):
        EMKNNClassifier(**options).fit(X, y)


def test_a_job_beyond_memory_is_refused():
    n = 300_000
    with pytest.raises(MemoryError, match="300,000 classes"):
        EMKNNClassifier().fit(np.zeros((n, 1)), np.arange(n))
