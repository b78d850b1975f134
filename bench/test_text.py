"""The speed of the method and of its vectoriser."""

import re

import numpy as np
import pytest
from harness import measure
from sklearn.decomposition import TruncatedSVD
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import Normalizer
from sklearn.semi_supervised import SelfTrainingClassifier
from text_protocol import CORPORA, as_accurate, corpus, dense, hide_labels, peer_vectorizer, spliced
from threadpoolctl import threadpool_limits

from emknn import EMKNNClassifier, KNeighborsClassifier, TextClassifier, TextVectorizer


@pytest.mark.parametrize("name", ["20ng", "zh_titles", "agnews"])
def test_raw_text_to_labels(race, name):
    (train, test), (y, truth) = corpus(name).texts, corpus(name).labels
    few = hide_labels(y, 5, 0)
    peer = make_pipeline(
        peer_vectorizer(name),
        TruncatedSVD(100, random_state=0),
        Normalizer(),
        SelfTrainingClassifier(LogisticRegression(C=10)),
    )

    def on_one_blas_thread():
        with threadpool_limits(1):
            return peer.fit(train, few).predict(test)

    race(
        lambda: TextClassifier().fit(train, few).predict(test),
        {
            "scikit-learn": lambda: peer.fit(train, few).predict(test),
            "scikit-learn, one BLAS thread": on_one_blas_thread,
        },
        as_accurate(truth, 0),
        target="4x" if name == "20ng" else "",
    )


@pytest.mark.parametrize(
    ("name", "dropped", "terms"),
    [
        ("20ng", "[^A-Za-z0-9]+|[A-Za-z0-9]{65,}", {"token_pattern": r"\w+"}),
        ("zh_titles", "[^\u4e00-\u9fa5]+", {"analyzer": "char", "ngram_range": (1, 2)}),
    ],
    ids=["english", "chinese"],
)
def test_text_to_tfidf(race, name, dropped, terms):
    """The text is first cut down to characters from which both make the same terms."""
    texts = [re.sub(dropped, " " * (name == "20ng"), text) for text in corpus(name).texts[0]]
    ours, peer = TextVectorizer(), TfidfVectorizer(sublinear_tf=True, min_df=2, **terms)

    def agree(mine, theirs):
        assert mine.shape == theirs.shape
        assert abs(mine - theirs[:, [peer.vocabulary_[term] for term in ours.terms_]]).max() < 1e-6

    peers = {"scikit-learn": lambda: peer.fit_transform(texts)}
    race(lambda: ours.fit_transform(texts), peers, agree, target="5x")


@pytest.mark.parametrize("name", CORPORA)
def test_predict_beside_knn_on_all_rows(race, name):
    (train, test), (y, truth) = corpus(name).vectors, corpus(name).labels
    model = EMKNNClassifier().fit(train, y)
    knn = KNeighborsClassifier(15, metric="cosine", weights="similarity").fit(train, y)
    peers = {"emknn's KNN": lambda: knn.predict(test)}
    race(lambda: model.predict(test), peers, as_accurate(truth, 0), target="3x")


@pytest.mark.parametrize("name", ["mnist", "pendigits"])
def test_predict_on_dense_vectors(race, name):
    (train, test), (y, truth) = dense(name)
    model, knn = EMKNNClassifier().fit(train, y), KNeighborsClassifier(15).fit(train, y)
    peers = {"emknn's KNN": lambda: knn.predict(test)}
    race(lambda: model.predict(test), peers, as_accurate(truth, 0.01))


def test_ten_times_the_documents(report):
    costs = []
    for n in (20_000, 200_000):
        documents, labels = spliced("20ng", 1200, n)
        few = hide_labels(labels, 5, 0)
        model, seconds, peak = measure(lambda d=documents, f=few: TextClassifier().fit(d, f))
        right = (model.transduction_ == labels).mean()
        report(f"{n:,} documents: {seconds:.2f} s, {peak / 1e6:.0f} MB, {right:.1%} right")
        costs.append((seconds, peak))
        assert right > 0.75
    report("time x{:.1f}, memory x{:.1f}  (target: 15, 10)".format(*np.divide(costs[1], costs[0])))
