"""The command, as a process: its accuracy, its cost over the library, and the report's."""

import json
import os
import random
import re
import shutil
import subprocess
import sys
import time
from collections import Counter
from itertools import product

import numpy as np
import pandas as pd
import pytest

from emknn.command.console import Refusal
from emknn.command.tables.encoding import encoding_of

EMKNN = [sys.executable, "-m", "emknn"]

# A child's peak memory starts from its parent's, so the parent has to be a small process.
LAUNCHER = """
import json, resource, subprocess, sys, time
start = time.perf_counter()
output = subprocess.check_output(sys.argv[1:], text=True)
seconds = time.perf_counter() - start
print(json.dumps([seconds, resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss / 1e3, output]))
"""

# What a program would do instead of the command. Reading the file is not counted against it.
LIBRARY = """
import pickle, sys, time
start = time.perf_counter()
texts, y = pickle.load(open(sys.argv[1], "rb"))
print(time.perf_counter() - start)
import emknn
emknn.TextClassifier().fit(texts, y).transduction_
"""

# The same jobs as scripts on pandas and scikit-learn.
_READ = "import joblib, pandas as pd; t = pd.read_csv('in.csv', keep_default_na=False)\n"
_TFIDF = """
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.neighbors import KNeighborsClassifier
v = TfidfVectorizer(sublinear_tf=True); X = v.fit_transform(t.text); given = (t.label != '').values
m = KNeighborsClassifier(5, weights='distance', metric='cosine').fit(X[given], t.label[given])
"""
_SPREAD = """
from sklearn.decomposition import TruncatedSVD
from sklearn.preprocessing import normalize
from sklearn.semi_supervised import LabelSpreading
Z = normalize(TruncatedSVD(100).fit_transform(X)); y = t.label.where(given).factorize()[0]
t['predicted_label'] = LabelSpreading('knn', n_neighbors=15, alpha=0.9).fit(Z, y).transduction_
"""
_DUMP = "joblib.dump((v, m), 'theirs.joblib')"
_WRITE = "\nt.to_csv('theirs.csv', index=False)"
SCRIPTS = {
    "classify": _TFIDF + _SPREAD + _WRITE,
    "train": _TFIDF + _SPREAD + _DUMP,
    "evaluate": _TFIDF + _SPREAD + "m.score(X, t.label)",
    "predict": "v, m = joblib.load('theirs.joblib'); p = m.predict_proba(v.transform(t.text));"
    "t['predicted_label'], t['confidence'] = m.classes_[p.argmax(1)], p.max(1)" + _WRITE,
    "cluster": "from sklearn.mixture import GaussianMixture; m = GaussianMixture(4).fit(t);"
    "t = t.join(pd.DataFrame(m.predict_proba(t).round(6)))" + _WRITE,
    "embed": "from sklearn.manifold import Isomap;"
    "t = t.join(pd.DataFrame(Isomap(n_neighbors=10).fit_transform(t)))" + _WRITE,
}
ARGUMENTS = {
    "classify": "in.csv -o out.csv",
    "train": "in.csv -o model.emknn",
    "evaluate": "in.csv --repeats 1 --labels-per-class 4",
    "predict": "model.emknn in.csv -o out.csv",
    "cluster": "in.csv -k 4 -o out.csv",
    "embed": "in.csv",
}
WESTERN = "don’t it’s I’m “great” ‘ok’ — – £5 €10 café naïve résumé 20°C Acme® wait… José Zürich ½"


@pytest.fixture(autouse=True)
def _in_a_new_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def run(*line, rounds=1):
    """The best seconds of a process, its peak memory in MB, and its standard output."""
    runs = (subprocess.check_output([sys.executable, "-c", LAUNCHER, *line]) for _ in range(rounds))
    return min(map(json.loads, runs))


def read_corpus(folder, name):
    return pd.read_csv(folder / f"{name}.csv.gz", keep_default_na=False, dtype=str)


def write_with_five_labels(table, seed=0):
    """Write in.csv with five labels a class, and return its table."""
    rng, labels = np.random.default_rng(seed), table.label.to_numpy()
    kept = [rng.permutation(np.flatnonzero(labels == name))[:5] for name in sorted(set(labels))]
    few = table.assign(
        label=np.where(np.isin(np.arange(len(table)), np.concatenate(kept)), labels, "")
    )
    few.to_csv("in.csv", index=False)
    return few


def many_texts(folder, n_rows):
    """Distinct texts without end: each is two random questions of one banking77 class."""
    table, rng = read_corpus(folder, "banking77"), np.random.default_rng(0)
    table = table[table.label.isin(sorted(set(table.label))[:10])].sort_values("label")
    labels, texts = table.label.to_numpy(), table.text.to_numpy()
    first = rng.integers(len(table), size=n_rows)
    second = rng.integers(*(np.searchsorted(labels, labels[first], s) for s in ("left", "right")))
    return pd.DataFrame({"text": texts[first] + " " + texts[second], "label": labels[first]})


@pytest.mark.parametrize("name", ["20ng", "zh_titles"])
def test_accuracy_from_five_labels(name, shared_data, report):
    table = read_corpus(shared_data, name).query("split == 'train'")
    accuracies = []
    for seed in range(3):
        blank = write_with_five_labels(table, seed).label.to_numpy() == ""
        run(*EMKNN, "classify", "in.csv", "-o", "out.csv")
        predicted = pd.read_csv("out.csv", keep_default_na=False, dtype=str).predicted_label
        accuracies.append((predicted.to_numpy() == table.label.to_numpy())[blank].mean())
    each = ", ".join(f"{accuracy:.1%}" for accuracy in accuracies)
    report(f"emknn classify, {name}: {np.mean(accuracies):.1%} of blanks ({each}; target: 65%)")
    assert np.mean(accuracies) >= 0.65


def test_cost_over_the_library(shared_data, report):
    table = write_with_five_labels(read_corpus(shared_data, "20ng"))
    pd.to_pickle((table.text.tolist(), table.label.tolist()), "in.pickle")
    library, _, reading = run(sys.executable, "-c", LIBRARY, "in.pickle", rounds=2)
    library -= float(reading)
    line = [*EMKNN, "classify", "in.csv", "-o", "out.csv"]
    plain, with_report = run(*line, rounds=2)[0], run(*line, "--report", "r.html", rounds=2)[0]
    report(
        f"emknn classify, all of 20ng: {plain:.2f} s, {plain / library:.2f}x the library call plus "
        f"imports ({library:.2f} s; target: 1.5x). --report adds {with_report - plain:.2f} s, "
        f"{(with_report - plain) / library:.2f}x (target: 1.5x)"
    )


def test_report_of_200_000_rows(shared_data, report):
    playwright = pytest.importorskip("playwright.sync_api")
    if not (chromium := shutil.which("chromium")):
        pytest.skip("chromium is not on PATH")
    write_with_five_labels(many_texts(shared_data, 200_000))
    seconds, peak, _ = run(*EMKNN, "classify", "in.csv", "-o", "out.csv", "--report", "r.html")
    with playwright.sync_playwright() as driver:
        page = driver.chromium.launch(executable_path=chromium, args=["--disable-gpu"]).new_page()
        start = time.perf_counter()
        page.goto(f"file://{os.path.abspath('r.html')}")
        opening = time.perf_counter() - start
        # Reading a pixel back makes the browser finish the drawing.
        slowest = page.evaluate("""Math.max(...[0, 1, 2, 3].map((step) => {
            const start = performance.now();
            showStep(step); explain(rowNear({offsetX: rowAt[9][0], offsetY: rowAt[9][1]})); draw();
            pen.getImageData(0, 0, 1, 1);
            return performance.now() - start }))""")
    size = os.path.getsize("r.html") / 1e6
    report(
        f"emknn classify --report, 200,000 rows: {seconds:.1f} s, {peak:.0f} MB; the page is "
        f"{size:.1f} MB (target: 10), opens in {opening:.2f} s and redraws in {slowest:.0f} ms"
    )
    assert size < 10


def test_predict_streams(shared_data, report):
    write_with_five_labels(many_texts(shared_data, 10_000))
    run(*EMKNN, "train", "in.csv", "-o", "model.emknn")
    peaks = []
    for n_rows in 100_000, 1_000_000:
        many_texts(shared_data, n_rows).to_csv("in.csv", index=False)
        seconds, peak, _ = run(*EMKNN, "predict", "model.emknn", "in.csv", "-o", "out.csv")
        report(f"emknn predict, {n_rows:,} rows: {seconds:.1f} s, {peak:.0f} MB")
        peaks.append(peak)
    assert peaks[1] < 1.5 * peaks[0]


@pytest.mark.parametrize("n_rows", [100, 10_000, 1_000_000])
@pytest.mark.parametrize(
    "commands", [("classify", "train", "predict", "evaluate"), ("cluster",), ("embed",)], ids=str
)
def test_beside_a_script(commands, n_rows, shared_data, report):
    """Scripts that need every row's neighbours are left out at a million rows."""
    if commands == ("embed",) and n_rows == 10_000:
        n_rows = 5000  # the most that the command embeds exactly
    if "classify" in commands:
        write_with_five_labels(many_texts(shared_data, n_rows))
    else:
        rng = np.random.default_rng(0)
        points = rng.normal(size=(n_rows, 6)) + rng.normal(0, 2, (4, 6))[np.arange(n_rows) % 4]
        pd.DataFrame(points.round(4), columns=list("abcdef")).to_csv("in.csv", index=False)
    rounds = 3 if n_rows == 100 else 1  # there, imports are nearly all, and their time varies
    for command in commands:
        ours, peak, _ = run(*EMKNN, command, *ARGUMENTS[command].split(), rounds=rounds)
        line = f"emknn {command}, {n_rows:,} rows: {ours:.2f} s, {peak:.0f} MB"
        if n_rows == 1_000_000 and command == "predict":
            run(sys.executable, "-c", _READ + "t = t[t.label != '']" + _TFIDF + _DUMP)
        if n_rows < 1_000_000 or command in ("predict", "cluster"):
            theirs, their_peak, _ = run(
                sys.executable, "-c", _READ + SCRIPTS[command], rounds=rounds
            )
            line += f"; {theirs / ours:.1f}x a script ({theirs:.2f} s, {their_peak:.0f} MB)"
        report(line)


@pytest.mark.parametrize("encoding", ["cp1252", "gbk", "big5"])
def test_encodings_of_nearly_english_files(encoding, shared_data, report):
    """The words are Western ones, or pieces of Chinese headlines that the encoding can hold."""
    english = [text for text in read_corpus(shared_data, "agnews").text if text.isascii()]
    words = re.findall("[\u4e00-\u9fff]{2,3}", " ".join(read_corpus(shared_data, "zh_titles").text))
    words = WESTERN.split() if encoding == "cp1252" else words
    words = [word for word in words if word.encode(encoding, "ignore").decode(encoding) == word]
    rng, outcomes = random.Random(0), {n_words: Counter() for n_words in (1, 2, 5, 30)}
    for n_words, _ in product(outcomes, range(200)):
        parts = " ".join(rng.sample(english, 300)).split(" ")
        for word in rng.choices(words, k=n_words):
            parts.insert(rng.randrange(len(parts)), word)
        data = (text := " ".join(parts)).encode(encoding)
        try:
            outcome = "right" if data.decode(encoding_of(data)) == text else "misread"
        except (Refusal, UnicodeError):
            outcome = "asked"
        outcomes[n_words][outcome] += 1
    report(f"emknn reads {encoding}: { {n: dict(found) for n, found in outcomes.items()} }")
    assert not outcomes[30]["misread"]


@pytest.mark.parametrize("argument", ["--help", "info", "demo"])
def test_start(argument, report):
    report(f"emknn {argument}: {run(*EMKNN, argument, rounds=2)[0]:.2f} s")
