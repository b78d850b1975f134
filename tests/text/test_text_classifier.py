import numpy as np
import pandas as pd
import pytest
from sklearn.decomposition import TruncatedSVD
from sklearn.feature_extraction.text import HashingVectorizer, TfidfVectorizer
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.utils import estimator_checks
from text.examples import hide_labels, topics

import emknn
from emknn import EMKNNClassifier, TextClassifier, TextVectorizer

TEXTS, Y = topics()
FEW = hide_labels(Y, 3)
QUERIES, ANSWERS = topics(seed=1)


@pytest.fixture(scope="module")
def model():
    return TextClassifier().fit(TEXTS, FEW)


@pytest.mark.parametrize("estimator", [TextClassifier(), TextVectorizer()])
@pytest.mark.parametrize(
    "check",
    [
        estimator_checks.check_no_attributes_set_in_init,
        estimator_checks.check_parameters_default_constructible,
        estimator_checks.check_get_params_invariance,
        estimator_checks.check_set_params,
        estimator_checks.check_estimators_unfitted,
    ],
)
def test_conventions_that_need_no_numbers(estimator, check):
    check(type(estimator).__name__, estimator)


def test_three_labels_a_class_are_enough(model):
    assert model.score(QUERIES, ANSWERS) > 0.97


def test_very_unequal_classes():
    texts, y = topics(1000, shares=(19, 1))
    model = TextClassifier().fit(texts, hide_labels(y, 5))
    assert model.score(*topics(1000, shares=(19, 1), seed=1)) > 0.97
    assert model.class_prior_[1] == pytest.approx(0.05, abs=0.025)


def test_a_corpus_larger_than_the_graph():
    assert TextClassifier(graph_rows=200).fit(TEXTS, FEW).score(QUERIES, ANSWERS) > 0.95


def test_ten_rows_in_two_scripts_with_one_label_each():
    texts = ["猫吃鱼", "小猫睡觉", "猫和鱼", "可爱的小猫", "猫 cat"]
    texts += ["stock market", "market falls", "Stock rises", "stock price", "股票 stock"]
    model = TextClassifier().fit(texts, ["pet", *[None] * 4, "money", *[None] * 4])
    assert model.transduction_.tolist() == ["pet"] * 5 + ["money"] * 5
    assert model.predict(["一只小猫", "PRICE of stock"]).tolist() == ["pet", "money"]
    assert np.isnan(model.held_out_accuracy_)


def test_documents_that_no_label_reaches_get_the_prior():
    strays = ["", None, "?!", "autre langue", "autre langue"]
    model = TextClassifier().fit(TEXTS + strays, [*FEW, *[-1] * 5])
    for shares in (model.label_distributions_[-5:], model.predict_proba([*strays, "unseen"])):
        np.testing.assert_allclose(shares / model.class_prior_, 1, rtol=1e-5)
    assert model.explain([""]) == [[]]
    assert model.set_params(threshold=0.6).predict(["", QUERIES[0]]).tolist() == [-1, ANSWERS[0]]


def test_duplicates_and_a_labelled_empty_document():
    texts, y = TEXTS[:200] + TEXTS[:10] * 20 + [""], [*FEW[:200], *[-1] * 200, 3]
    y[:200] = hide_labels(Y[:200], 4)
    model = TextClassifier().fit(texts, y)
    assert model.transduction_[-1] == 3
    assert model.score(QUERIES, ANSWERS) > 0.85


def test_top_terms_are_each_classs_own(model):
    assert {c: {t[0] for t in terms} for c, terms in model.top_terms(20).items()} == {
        0: {"a"},
        1: {"b"},
        2: {"c"},
    }


def test_votes_name_real_documents_and_decide_the_class(model):
    for votes, predicted in zip(model.explain(QUERIES), model.predict(QUERIES), strict=True):
        assert all(vote.document == TEXTS[vote.row] for vote in votes)
        assert all(vote.label == model.transduction_[vote.row] for vote in votes)
        powers = [vote.similarity**model.sharpness for vote in votes]
        assert np.bincount([vote.label for vote in votes], powers).argmax() == predicted


def test_documents_can_be_left_out_of_the_model():
    model = TextClassifier(keep_documents=False).fit(TEXTS, FEW)
    assert model.prototype_documents_ is model.explain(QUERIES[:1])[0][0].document is None


@pytest.mark.parametrize(
    "vectorizer",
    [
        TfidfVectorizer(),
        HashingVectorizer(n_features=2**16, alternate_sign=False),
        make_pipeline(TextVectorizer(), TruncatedSVD(10, random_state=0)),
    ],
)
def test_any_vectorizer(vectorizer):
    assert TextClassifier(vectorizer).fit(TEXTS, FEW).score(QUERIES, ANSWERS) > 0.9


def test_equals_the_pipeline_of_its_parts(model):
    parts = make_pipeline(TextVectorizer(), EMKNNClassifier()).fit(TEXTS, FEW)
    assert (parts.predict_proba(QUERIES) == model.predict_proba(QUERIES)).all()


def test_grid_search_scores_only_labelled_rows():
    search = GridSearchCV(TextClassifier(), {"n_neighbors": [1, 8]}, cv=2, n_jobs=2)
    assert search.fit(pd.Series(TEXTS), hide_labels(Y, 10)).best_score_ > 0.9


def test_model_file(model, tmp_path):
    model.predict(QUERIES)
    emknn.save(model, tmp_path / "model")
    loaded = emknn.load(tmp_path / "model")
    assert loaded.explain(QUERIES) == model.explain(QUERIES)
    assert loaded.suggest().tolist() == model.suggest().tolist()


def test_progress_goes_to_stderr(capsys):
    TextClassifier(verbose=True).fit(TEXTS, FEW)
    shown = capsys.readouterr()
    assert "prototypes" in shown.err
    assert not shown.out
