"""The corpora, the few-label protocol, and the peers that are scored under it."""

import os
import warnings
from functools import cache, cached_property
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from scipy.sparse import csr_array
from sklearn.decomposition import TruncatedSVD
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.linear_model import LogisticRegression
from sklearn.naive_bayes import MultinomialNB
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import Normalizer, normalize
from sklearn.semi_supervised import LabelSpreading, SelfTrainingClassifier

import emknn

CORPORA = ["20ng", "r8", "agnews", "zh_titles", "webkb", "banking77"]
SEEDS = [0, 1, 2]


def data_file(name):
    path = Path(os.environ.get("EMKNN_DATA", "../shared/data"), name)
    if not path.exists():
        pytest.skip(f"{path} is absent: set EMKNN_DATA")
    return path


def hide_labels(y, keep, seed):
    """y with all but `keep` labels a class set to -1."""
    rng, hidden = np.random.default_rng(seed), np.full(len(y), -1)
    for label in np.unique(y):
        hidden[rng.permutation(np.flatnonzero(y == label))[:keep]] = label
    return hidden


def peer_vectorizer(name):
    terms = {"analyzer": "char", "ngram_range": (1, 2)} if name == "zh_titles" else {}
    return TfidfVectorizer(sublinear_tf=True, min_df=2, max_df=0.5, **terms)


class Corpus:
    """Each of texts, labels and the kinds of vector is a pair: training rows, then test rows."""

    def __init__(self, name):
        table = pd.read_csv(data_file(f"{name}.csv.gz"), keep_default_na=False)
        codes, train = np.unique(table.label, return_inverse=True)[1], table.split == "train"
        self.name = name
        self.texts = table.text[train].tolist(), table.text[~train].tolist()
        self.labels = codes[train], codes[~train]

    @staticmethod
    def _through(transformer, pair):
        return transformer.fit_transform(pair[0]), transformer.transform(pair[1])

    @cached_property
    def vectors(self):
        return self._through(emknn.TextVectorizer(), self.texts)

    @cached_property
    def tfidf(self):
        return self._through(peer_vectorizer(self.name), self.texts)

    @cached_property
    def lsa(self):
        reducer = make_pipeline(TruncatedSVD(100, random_state=0), Normalizer())
        return self._through(reducer, self.tfidf)

    @cached_property
    def graphs(self):
        """Similarities to the 15 nearest training rows."""

        def graph(queries):
            distances, rows = emknn.knn(self.tfidf[0], queries, k=15, metric="cosine")
            parts = (1 - distances).ravel(), rows.ravel(), np.arange(0, rows.size + 1, 15)
            return csr_array(parts, (len(rows), len(self.labels[0])))

        return graph(None), graph(self.tfidf[1])


corpus = cache(Corpus)


def spliced(name, characters, n):
    """n documents and their classes. Each is the start of one text and the end of another."""
    texts, y = corpus(name).texts[0], corpus(name).labels[0]
    by_class, sizes, half = np.argsort(y, kind="stable"), np.bincount(y), characters // 2
    labels = np.arange(n) % len(sizes)
    places = np.random.default_rng(0).integers(sizes[labels], size=(2, n))
    pairs = by_class[places + (sizes.cumsum() - sizes)[labels]].tolist()
    return [f"{texts[a][:half]} {texts[b][-half:]}" for a, b in zip(*pairs, strict=True)], labels


@cache
def dense(name):
    """Vectors and labels, split 70/30 at random."""
    data = np.load(data_file(f"{name}.npz"))
    X, y = (data["X"] / data["X"].max()).astype(np.float32), data["y"].astype(int)
    train = np.random.default_rng(0).random(len(y)) < 0.7
    return (X[train], X[~train]), (y[train], y[~train])


def labelled_only(model, vectors, y):
    return model.fit(vectors[0][y >= 0], y[y >= 0]).predict(vectors[1])


def logistic(vectors, y):
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "The number of unique classes")
        return labelled_only(LogisticRegression(C=10, max_iter=300), vectors, y)


def label_spreading(vectors, y):
    model = LabelSpreading("knn", n_neighbors=15, alpha=0.9, max_iter=100)
    return model.fit(vectors[0], y).predict(vectors[1])


def self_training(vectors, y):
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "The number of unique classes")
        model = SelfTrainingClassifier(LogisticRegression(C=10, max_iter=300))
        return model.fit(vectors[0], y).predict(vectors[1])


def plain_knn(vectors, y):
    k = min(15, np.bincount(y[y >= 0]).min())
    model = emknn.KNeighborsClassifier(k, metric="cosine", weights="similarity")
    return labelled_only(model, vectors, y)


def poisson_learning(graphs, y):
    edges = graphs[0] + graphs[0].T
    degrees = edges.sum(axis=1)[:, None] + 1e-9
    sources = np.eye(y.max() + 1)[y] * (y >= 0)[:, None]
    sources[y >= 0] -= sources[y >= 0].mean(axis=0)
    scores = np.zeros_like(sources)
    for _ in range(60):
        scores = (edges @ scores + sources) / degrees
    return (graphs[1] @ scores).argmax(axis=1)


def em_naive_bayes(tfidf, y, steps=10):
    """On rows of equal length."""
    train, test = (normalize(X, "l1") * (X.nnz / X.shape[0]) for X in tfidf)
    shares = MultinomialNB(alpha=0.3).fit(train[y >= 0], y[y >= 0]).predict_proba(train)
    for _ in range(steps):
        shares[y >= 0] = np.eye(y.max() + 1)[y[y >= 0]]
        masses = train.T @ shares + 0.3
        logs, log_sizes = np.log(masses / masses.sum(axis=0)), np.log(shares.sum(axis=0))
        logits = train @ logs + log_sizes
        shares = normalize(np.exp(logits - logits.max(axis=1, keepdims=True)), "l1")
    return (test @ logs + log_sizes).argmax(axis=1)


PEERS = {
    "KNN": lambda data, y: plain_knn(data.tfidf, y),
    "LabelSpreading": lambda data, y: label_spreading(data.lsa, y),
    "logistic regression": lambda data, y: logistic(data.lsa, y),
    "SelfTraining": lambda data, y: self_training(data.lsa, y),
    "Poisson learning": lambda data, y: poisson_learning(data.graphs, y),
    "EM naive Bayes": lambda data, y: em_naive_bayes(data.tfidf, y),
}


def as_accurate(truth, slack):
    """The check of a race between two sets of labels, or of probabilities."""

    def agree(*answers):
        ours, theirs = (np.mean((a.argmax(1) if a.ndim > 1 else a) == truth) for a in answers)
        assert ours >= theirs - slack

    return agree


def calibration_error(shares, truth):
    """Expected calibration error, over ten equal bins of confidence."""
    confidence = shares.max(axis=1)
    bins = np.minimum(10 * confidence, 9).astype(int)
    return np.abs(np.bincount(bins, confidence - (shares.argmax(axis=1) == truth))).sum() / len(
        bins
    )
