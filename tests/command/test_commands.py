import gzip
import json
import os
import re
import sys
from pathlib import Path

import numpy as np
import pytest

import emknn
from emknn.command.cli import cli
from emknn.command.jobs.scores import Scores
from emknn.command.tables import grid


def column(result, name):
    return [row[name] for row in result.rows]


def numbers_csv(points, labels=None):
    labels = labels or [""] * len(points)
    return "x,y,label\n" + "".join(
        f"{x},{y},{c}\n" for (x, y), c in zip(points, labels, strict=True)
    )


@pytest.mark.parametrize("language", ["corpus", "chinese"])
def test_classify_fills_the_blanks_and_keeps_the_rest(language, request, write, run):
    corpus = request.getfixturevalue(language)
    write("in.csv", corpus.csv())
    result = run("classify in.csv")
    assert list(result.rows[0]) == ["id", "text", "label", "predicted_label", "confidence"]
    assert [list(row.values())[:3] for row in result.rows] == corpus.rows
    assert column(result, "predicted_label") == corpus.truth
    assert all(1 / 3 < float(value) <= 1 for value in column(result, "confidence"))
    assert "label rows" in result.stderr
    assert run("classify in.csv -j 1").stdout == result.stdout


def test_threshold_leaves_a_row_without_text_unlabelled(corpus, write, run):
    corpus.rows[20][1] = ""
    write("in.csv", corpus.csv())
    result = run("classify in.csv --threshold 0.5")
    assert column(result, "predicted_label") == [*corpus.truth[:20], "", *corpus.truth[21:]]


def test_classify_its_own_output(corpus, write, run):
    write("in.csv", corpus.csv())
    assert run("classify in.csv -o once.csv").stdout == ""
    result = run("classify once.csv")
    assert column(result, "previous_predicted_label") == column(result, "predicted_label")


def test_without_labels_it_says_which_rows_to_label(corpus, write, run):
    corpus.rows = corpus.rows[9:]
    write("in.csv", corpus.csv())
    message = run("classify in.csv -o out.csv", code=1).stderr
    lines = map(int, re.findall(r"\d+", message.partition("label rows")[2]))
    assert len({corpus.truth[line + 7] for line in lines}) == 3
    assert os.listdir() == ["in.csv"]


def test_arrays_with_labels_in_their_own_file(blobs, run):
    np.save("X.npy", blobs)
    np.save("y.npy", [0, 0] + [-1] * 116 + [1, 1])
    result = run("classify X.npy --labels y.npy --standardise")
    assert column(result, "predicted_label") == ["0"] * 80 + ["1"] * 40


def test_train_then_predict_in_batches(corpus, write, run, monkeypatch):
    names = {"food": "-1", "money": "007", "sport": "None", "": ""}
    corpus.rows = [[number, text, names[label]] for number, text, label in corpus.rows]
    write("in.csv", corpus.csv())
    run("train in.csv -o model.emknn")
    assert not any(text.encode() in Path("model.emknn").read_bytes() for _, text, _ in corpus.rows)
    whole = run("predict model.emknn in.csv")
    assert column(whole, "predicted_label") == [names[label] for label in corpus.truth]
    monkeypatch.setattr(grid, "BATCH_BYTES", 2000)
    run("predict model.emknn in.csv -o out.csv.gz")
    assert gzip.decompress(Path("out.csv.gz").read_bytes())[3:] == whole.stdout_bytes

    write("bad.csv", corpus.csv() + "1,2,3,4\n")
    assert "row 62" in run("predict model.emknn bad.csv -o part.csv", code=1).stderr
    assert not Path("part.csv").exists()
    assert "never overwritten" in run("train in.csv -o in.csv", code=1).stderr
    assert "not an emknn model" in run("predict in.csv in.csv", code=1).stderr


def test_a_numeric_model_finds_its_columns_by_name(blobs, write, run):
    write("in.csv", numbers_csv(blobs, ["a"] * 3 + [""] * 114 + ["b"] * 3))
    run("train in.csv --standardise -o model.emknn")
    write("new.csv", "Y,other,X\n3000,1,10\n1000,2,0\n")
    assert column(run("predict model.emknn new.csv"), "predicted_label") == ["b", "a"]
    write("new.csv", "y,z\n3000,1\n")
    assert "needs the columns 'x'" in run("predict model.emknn new.csv", code=1).stderr


def test_evaluate_scores_only_hidden_labels(corpus, write, run):
    for row, label in zip(corpus.rows, corpus.truth, strict=True):
        row[2] = label
    write("in.csv", corpus.csv())
    results = json.loads(run("evaluate in.csv --json --labels-per-class 4 --repeats 2").stdout)
    assert (results["kept"], results["hidden"], results["emknn"]["accuracy"]) == (12, 48, 1)
    assert results["confusion"] == (32 * np.eye(3)).tolist()
    text = run("evaluate in.csv --repeats 1").stdout
    assert all(word in text for word in ("macro-F1", "KNN on the labelled", "sport", "Confusion"))


def test_scores_by_hand():
    scores = Scores(np.array([[[3, 1, 0], [2, 4, 0], [0, 0, 0]]]))
    assert scores.accuracy == 0.7
    assert scores.precision.tolist() == [3 / 5, 4 / 5, 0]
    assert scores.recall.tolist() == [3 / 4, 4 / 6, 0]
    assert scores.macro_f1 == pytest.approx((6 / 9 + 8 / 11) / 2)


@pytest.mark.parametrize("options", ["", "-k 2 --standardise", "-k 2 --covariance diag"])
def test_cluster_reports_in_the_units_of_the_input(options, blobs, write, run):
    write("in.csv", numbers_csv(blobs))
    run(f"cluster in.csv -o out.csv {options}")

    def load(name, columns):
        return np.loadtxt(name, delimiter=",", skiprows=1, usecols=columns, encoding="utf-8")

    expected = [[0, 1, 0]] * 80 + [[1, 0, 1]] * 40
    np.testing.assert_allclose(load("out.csv", (3, 4, 5)), expected, atol=1e-4)
    parts = blobs[:80], blobs[80:]
    np.testing.assert_allclose(load("out.centres.csv", (3, 4)), [p.mean(0) for p in parts], 1e-4)
    matrices = [np.cov(part.T, bias=True) for part in parts]
    expected = list(map(np.diag, matrices)) if "diag" in options else np.vstack(matrices)
    np.testing.assert_allclose(load("out.covariances.csv", (-2, -1)), expected, 1e-2)


def test_cluster_texts(corpus, write, run):
    write("in.csv", corpus.csv())
    clusters = column(run("cluster in.csv -k 3 --centres centres.csv"), "cluster")
    assert len(set(clusters)) == len(set(zip(clusters, corpus.truth, strict=True))) == 3
    assert "stadium" in Path("centres.csv").read_text()


@pytest.mark.parametrize("options", ["", "--landmarks 20"])
def test_embed_unrolls_a_spiral(options, write, run):
    turn = np.linspace(3, 12, 200)
    labels = ["$x^$", "_中文"] + [""] * 198
    write("in.csv", numbers_csv(np.c_[turn * np.cos(turn), turn * np.sin(turn)], labels))
    result = run(f"embed in.csv --neighbours 4 --picture map.png {options}")
    steps = np.diff(np.array(column(result, "isomap_1"), dtype=float))
    assert (steps > 0).all() or (steps < 0).all()
    assert Path("map.png").read_bytes().startswith(b"\x89PNG")


def test_embed_texts(corpus, write, run):
    write("in.csv", corpus.csv())
    result = run("embed in.csv")
    places = np.array([column(result, "isomap_1"), column(result, "isomap_2")], dtype=float).T
    nearest = emknn.knn(places, k=1)[1][:, 0]
    assert [corpus.truth[row] for row in nearest] == corpus.truth


def test_demo_beats_plain_knn(run):
    ours, plain = re.findall(r"^(?:EM-KNN|KNN on).*?([\d.]+)%", run("demo").stdout, re.MULTILINE)
    assert float(ours) > float(plain)


def test_info(run):
    assert json.loads(run("info --json").stdout) == emknn.info()
    assert f"isa: {emknn.info()['isa']}" in run("info").stdout


@pytest.mark.parametrize("name", cli.commands)
def test_help_has_an_example(name, run):
    assert f"Example:\n    emknn {name}" in run(f"{name} --help").stdout


@pytest.mark.parametrize(
    ("module", "line"),
    [
        ("python_calamine", "classify in.xlsx"),
        ("xlsxwriter", "classify in.csv -o out.xlsx"),
        ("pyarrow.parquet", "classify in.csv -o out.parquet"),
        ("matplotlib", "embed in.csv --picture map.png"),
    ],
)
def test_a_missing_library_names_the_extra(module, line, write, run, monkeypatch):
    write("in.csv", ""), write("in.xlsx", "")
    monkeypatch.setitem(sys.modules, module, None)
    assert "emknn[cli]" in run(line, code=1).stderr


def test_wrong_use_exits_with_2(write, run):
    write("in.csv", "")
    for line in "classify absent.csv", "classify in.csv --encoding none", "cluster in.csv -k 0":
        assert run(line, code=2).stdout == ""
