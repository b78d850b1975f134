"""Accuracy with few labels, beside the peers. Nothing here is timed."""

import functools

import numpy as np
import pytest
import text_protocol as protocol
from text_protocol import CORPORA, PEERS, SEEDS, corpus, dense, hide_labels

from emknn import EMKNNClassifier
from emknn.estimators.method import suggest_rows

PLAIN = {
    "graph_neighbors": 0,
    "guidance": 0,
    "term_steps": 0,
    "covariance_type": "full",
    "shrinkage": 0,
    "power": 1,
    "em_steps": 20,
    "calibrate": False,
    "rows_per_prototype": None,
    "evidence_share": 0,
    "sharpness": 1,
}
ABLATIONS = {
    "defaults": {},
    "no graph": {"graph_neighbors": 0},
    "no guidance": {"guidance": 0},
    "no multinomial EM": {"term_steps": 0},
    "next to no Gaussian EM": {"power": 0.001, "em_steps": 1},
    "no held-out rows": {"calibrate": False},
    "one centre a class": {"rows_per_prototype": None, "outlier_share": 0},
    "no evidence in the vote": {"evidence_share": 0},
    "the plain method": PLAIN,
    "plain, nearest centre": {**PLAIN, "n_neighbors": 1, "outlier_share": 0},
}


def line(name, values, digits=1):
    """A row of a Markdown table, ending with the mean."""
    return f"| {name} | " + " | ".join(f"{v:.{digits}f}" for v in [*values, np.mean(values)]) + " |"


def accuracy(predict, labels, keep, seeds=SEEDS):
    """The mean percentage of test rows that predict(partial labels) gets right."""
    draws = [hide_labels(labels[0], keep, seed) for seed in seeds]
    return 100 * np.mean([predict(y) == labels[1] for y in draws])


def ours(vectors, labels, keep, seeds=SEEDS, **options):
    """Accuracy and calibration error, as means over the seeds."""
    scores = []
    for seed in seeds:
        model = EMKNNClassifier(**options).fit(vectors[0], hide_labels(labels[0], keep, seed))
        shares = model.predict_proba(vectors[1])
        right = shares.argmax(axis=1) == labels[1]
        scores.append([100 * right.mean(), protocol.calibration_error(shares, labels[1])])
    return np.mean(scores, axis=0)


def on_corpora(keep, seeds=SEEDS, **options):
    pairs = [(data.vectors, data.labels) for data in map(corpus, CORPORA)]
    return np.transpose([ours(*pair, keep, seeds, **options) for pair in pairs])


def peer_on_corpora(peer, keep, seeds=SEEDS):
    return np.array(
        [accuracy(lambda y, d=d: peer(d, y), d.labels, keep, seeds) for d in map(corpus, CORPORA)]
    )


@pytest.mark.parametrize("keep", [1, 5, 20, 100])
def test_few_labels(report, keep):
    scores, errors = on_corpora(keep)
    peers = {name: peer_on_corpora(peer, keep) for name, peer in PEERS.items()}
    report(f"{keep} labels a class: {CORPORA}")
    for name, values in {**peers, "emknn": scores}.items():
        report(line(name, values))
    report(line("emknn's calibration error", errors, 3))
    assert scores.mean() > max(values.mean() for values in peers.values())
    if keep == 5:
        assert scores.mean() >= 76
        assert errors.mean() < 0.1
        assert (scores >= peers["logistic regression"]).all()


def test_fresh_seeds(report):
    seeds = [100, 101, 102]
    scores, errors = on_corpora(5, seeds)
    report(
        line(
            f"logistic regression, {seeds}", peer_on_corpora(PEERS["logistic regression"], 5, seeds)
        )
    )
    report(line(f"emknn, {seeds}", scores))
    report(line("its calibration error", errors, 3))
    assert scores.mean() >= 76


def test_all_labels(report):
    scores, shares = [], []
    for data in map(corpus, CORPORA):
        model = EMKNNClassifier().fit(data.vectors[0], data.labels[0])
        scores.append(100 * model.score(data.vectors[1], data.labels[1]))
        shares.append(len(model.prototype_sizes_) / len(data.labels[0]))
    knn = peer_on_corpora(PEERS["KNN"], None, [0])
    report(line("all labels: KNN", knn))
    report(line("all labels: emknn", scores))
    report(line("prototypes a row", shares, 2))
    assert np.mean(scores) >= knn.mean()
    assert max(shares) <= 0.2


@pytest.mark.parametrize("name", ["mnist", "pendigits"])
def test_dense_vectors(report, name):
    vectors, labels = dense(name)
    score = ours(vectors, labels, 5)[0]
    peers = {
        peer.__name__: round(accuracy(lambda y, p=peer: p(vectors, y), labels, 5).item(), 1)
        for peer in (protocol.label_spreading, protocol.self_training)
    }
    report(f"{name}, 5 labels a class: emknn {score:.1f}, {peers}")
    assert score > max(peers.values())


def embed(texts):
    """all-MiniLM-L6-v2, from its ONNX copy."""
    hub, runtime, tokenizers = map(
        pytest.importorskip, ["huggingface_hub", "onnxruntime", "tokenizers"]
    )
    name = "Xenova/all-MiniLM-L6-v2"
    tokenizer = tokenizers.Tokenizer.from_file(hub.hf_hub_download(name, "tokenizer.json"))
    network = runtime.InferenceSession(hub.hf_hub_download(name, "onnx/model.onnx"))
    tokenizer.no_padding()
    tokenizer.enable_truncation(256)
    rows = []
    for text in texts:
        ids = np.array([tokenizer.encode(text).ids])
        feed = {"input_ids": ids, "attention_mask": ids * 0 + 1, "token_type_ids": ids * 0}
        rows.append(network.run(None, feed)[0][0].mean(axis=0))
    return rows / np.linalg.norm(rows, axis=1, keepdims=True)


@functools.cache
def embedded(name, folder):
    path, (train, test) = folder / f"{name}.npy", corpus(name).texts
    if not path.exists():
        np.save(path, embed(train + test))
    return np.split(np.load(path), [len(train)]), corpus(name).labels


@pytest.mark.parametrize("name", ["agnews", "banking77"])
def test_sentence_embeddings(report, cache, name):
    vectors, labels = embedded(name, cache.mkdir("embeddings"))
    score = ours(vectors, labels, 5)[0]
    peer = accuracy(lambda y: protocol.logistic(vectors, y), labels, 5)
    report(
        f"{name} embeddings, 5 labels a class: emknn {score:.1f}, logistic regression {peer:.1f}"
    )
    assert score >= peer + 3


def test_ablation(report, cache):
    others = [dense("mnist"), dense("pendigits"), embedded("agnews", cache.mkdir("embeddings"))]
    report(f"ablation, 5 labels a class: {CORPORA}, mean, calibration error, then dense sets")
    means = {}
    for name, options in ABLATIONS.items():
        scores, errors = on_corpora(5, **options)
        rest = [f"{ours(*pair, 5, **options)[0]:.1f}" for pair in others]
        report(f"{line(name, scores)} {errors.mean():.2f} | {' | '.join(rest)} |")
        means[name] = scores.mean()
    assert means["defaults"] > means["the plain method"]


@pytest.mark.parametrize("keep", [0, 3])
def test_suggestions_beat_random_picks(report, keep):
    """From `keep` labels a class, label four more rows for each class there is."""
    gains = []
    for data in map(corpus, CORPORA):
        (X, test), (y, truth), scores = data.vectors, data.labels, []
        budget = 4 * (y.max() + 1)
        for seed in SEEDS:
            start = hide_labels(y, keep, seed)
            drawn = np.random.default_rng(seed).choice(np.flatnonzero(start < 0), budget, False)
            if keep:
                chosen = EMKNNClassifier().fit(X, start).suggest(budget)
            else:
                chosen = suggest_rows(X, budget, random_state=seed)
            for rows in (drawn, chosen):
                known = start.copy()
                known[rows] = y[rows]
                scores.append(100 * EMKNNClassifier().fit(X, known).score(test, truth))
        gains.append(np.reshape(scores, (-1, 2)).mean(axis=0))
    at_random, suggested = np.transpose(gains)
    report(line(f"from {keep} a class: random", at_random))
    report(line(f"from {keep} a class: suggested", suggested))
    assert suggested.mean() > at_random.mean()
