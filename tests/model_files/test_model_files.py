import io
import json
import os
import pickle
import random
import subprocess
import sys
import zipfile
from pathlib import Path

import numpy as np
import pytest
from model_files.examples import EXAMPLES, X
from scipy import sparse

import emknn
from emknn.estimators.model_file import ModelFileError
from emknn.estimators.model_file.state import ESTIMATORS, decode, encode

FORMAT_1 = Path(__file__).with_name("format_1")
FUZZ_ROUNDS = int(os.environ.get("EMKNN_FUZZ_ROUNDS", "60"))


@pytest.fixture
def path(tmp_path):
    return tmp_path / "model.emknn"


def entries_of(name):
    with zipfile.ZipFile(FORMAT_1 / f"{name}.emknn") as archive:
        return {entry: archive.read(entry) for entry in archive.namelist()}


def pack(path, entries, compression=zipfile.ZIP_STORED):
    with zipfile.ZipFile(path, "w", compression) as archive:
        for name, content in entries.items():
            archive.writestr(name, content)
    return path


def npy(array):
    np.save(stream := io.BytesIO(), array)
    return stream.getvalue()


def test_every_public_estimator_has_a_frozen_file():
    public = {name for name in emknn.__all__ if hasattr(getattr(emknn, name), "get_params")}
    frozen = {type(emknn.load(file)).__name__ for file in FORMAT_1.glob("*.emknn")}
    assert public == frozen == set(ESTIMATORS)


@pytest.mark.parametrize("name", EXAMPLES)
def test_a_file_of_format_1_opens_whole(name):
    """These files are never made again: if this fails, teach `load` to convert their state."""
    fit, answer = EXAMPLES[name]
    model = emknn.load(FORMAT_1 / f"{name}.emknn")
    assert model.__getstate__().keys() == fit().__getstate__().keys()
    expected = json.loads((FORMAT_1 / "answers.json").read_text())[name]
    np.testing.assert_allclose(answer(model), expected, rtol=1e-4, atol=1e-5)


@pytest.mark.parametrize("name", EXAMPLES)
def test_saving_and_pickling_change_nothing(name, path):
    fit, answer = EXAMPLES[name]
    expected = answer(model := fit())
    emknn.save(model, path)
    saved = path.read_bytes()
    np.testing.assert_array_equal(answer(loaded := emknn.load(path)), expected)
    np.testing.assert_array_equal(answer(pickle.loads(pickle.dumps(model))), expected)
    emknn.save(loaded, path)
    assert path.read_bytes() == saved


def test_a_new_process_answers_identically(tmp_path):
    expected = {}
    for name, (fit, answer) in EXAMPLES.items():
        emknn.save(model := fit(), tmp_path / name)
        expected[name] = answer(model).tolist()
    script = (
        "import emknn, json, runpy, sys; examples = runpy.run_path(sys.argv[1])['EXAMPLES'];"
        "print(json.dumps({n: e[1](emknn.load(f'{sys.argv[2]}/{n}')).tolist()"
        " for n, e in examples.items()}))"
    )
    line = [sys.executable, "-c", script, FORMAT_1.with_name("examples.py"), tmp_path]
    assert json.loads(subprocess.check_output(line)) == expected


def test_every_kind_of_value_keeps_its_type():
    values = [None, True, 2**70, -0.0, np.inf, np.nan, "\ud800中", (1, [2]), {1: "a", (2,): None}]
    values += [np.float32(0.1), np.str_("a"), np.bool_(True), np.array([["a", None, 1]], object)]
    values += [np.array(["a", "bc"]), np.empty((0, 2)), sparse.csr_array(np.eye(2))]
    text = json.dumps(encode(values, arrays := []), allow_nan=False)
    assert repr(decode(json.loads(text), arrays.__getitem__)) == repr(values)


def test_arrays_keep_their_type_and_order(path):
    arrays = [np.asfortranarray(X), X[::2, ::-1], np.array(3), np.empty((0, 2)), np.eye(2) > 0]
    arrays += [np.array(["a", "中文"]), np.array(["2020-01-02"], "M8[D]"), np.arange(99_999.0)]
    emknn.save(emknn.NearestNeighbors(metric_params=arrays), path)
    for old, new in zip(arrays, emknn.load(path).metric_params, strict=True):
        np.testing.assert_array_equal(new, old, strict=True)
        assert new.flags.writeable and new.flags.aligned


def test_code_is_not_saved_and_the_old_file_stays(path):
    path.write_text("old")
    with pytest.raises(TypeError, match=r"KNeighborsClassifier\.weights.*function"):
        emknn.save(emknn.KNeighborsClassifier(weights=lambda d: d), path)
    with pytest.raises(TypeError, match="emknn estimator"):
        emknn.save(X, path)
    assert path.read_text() == "old"


@pytest.mark.parametrize(
    ("changes", "cause"),
    [
        ({"emknn-model": "2"}, "newer version"),
        ({"model.json": '{"estimator": ["load", {}]}'}, "corrupt"),
        ({"model.json": '{"estimator": ["Isomap", {"transform": 1}]}'}, "not data"),
        ({"model.json": "[" * 100_000}, "corrupt"),
        ({"model.json": "[]"}, "no estimator"),
        ({"0.npy": npy(np.array([print], dtype=object))}, "corrupt"),
        (
            {
                "0.npy": npy(np.zeros(9)).replace(
                    b"(9,), }" + b" " * 12, b"(9" + b"0" * 12 + b",), }"
                )
            },
            "size",
        ),
    ],
)
def test_files_that_save_never_writes(changes, cause, path):
    with pytest.raises(ModelFileError, match=cause):
        emknn.load(pack(path, entries_of("mixture") | changes))


def test_other_files_and_large_ones(path):
    path.write_bytes(pickle.dumps(list(range(99))))
    with pytest.raises(ModelFileError, match="not an emknn model"):
        emknn.load(path)
    with pytest.raises(ModelFileError, match="too large"):
        emknn.load(FORMAT_1 / "mixture.emknn", max_bytes=1000)
    with pytest.raises(ModelFileError, match="more bytes than the file"):
        emknn.load(pack(path, entries_of("mixture") | {"x": bytes(10**6)}, zipfile.ZIP_DEFLATED))


@pytest.mark.parametrize("name", EXAMPLES)
def test_fuzzed_bytes_give_an_error_or_the_same_model(name, path):
    rng, whole = random.Random(0), (FORMAT_1 / f"{name}.emknn").read_bytes()
    answer = EXAMPLES[name][1]
    expected = answer(emknn.load(FORMAT_1 / f"{name}.emknn"))
    for _ in range(FUZZ_ROUNDS):
        at = rng.randrange(len(whole))
        path.write_bytes(whole[:at])
        with pytest.raises(ModelFileError, match="cut short"):
            emknn.load(path)
        path.write_bytes(
            whole[:at] + rng.randbytes(rng.randint(1, 4)) + whole[at + rng.randint(1, 4) :]
        )
        try:
            model = emknn.load(path)
        except ModelFileError:
            continue
        np.testing.assert_array_equal(answer(model), expected)  # a date, say, was hit


def places(node):
    """Every (container, key) in a JSON document."""
    for key in node if isinstance(node, dict) else range(min(len(node), 8)):
        yield node, key
        if isinstance(node[key], dict | list):
            yield from places(node[key])


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("name", EXAMPLES)
def test_fuzzed_state_under_valid_checksums_never_crashes(name, path):
    """Such a file may load and then fail to predict, but only with an exception."""
    rng, outcomes = random.Random(0), set()
    for _ in range(FUZZ_ROUNDS):
        entries = entries_of(name)
        if rng.random() < 0.4:
            document = json.loads(entries["model.json"])
            container, key = rng.choice(list(places(document)))
            container[key] = rng.choice([None, -1, 0, 7, 2**40, 0.5, "", [], {}, {"array": 0}])
            entries["model.json"] = json.dumps(document)
        else:
            entry = rng.choice([entry for entry in entries if entry.endswith(".npy")])
            old = np.load(io.BytesIO(entries[entry]))
            noise = np.frombuffer(rng.randbytes(old.nbytes), old.dtype).reshape(old.shape)
            changed = [
                old[:1],
                old[..., :1],
                old[:0],
                old[::-1],
                old.T,
                old.ravel(),
                np.tile(old, 9),
            ]
            entries[entry] = npy(rng.choice(changed + [noise] * 3 * (old.dtype.kind != "U")))
        try:
            model = emknn.load(pack(path, entries))
        except ModelFileError:
            outcomes.add("refused")
            continue
        try:
            EXAMPLES[name][1](model)
            outcomes.add("answered")
        except Exception:
            outcomes.add("raised")
    assert len(outcomes) > 1
