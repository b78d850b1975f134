import pickle
from collections import Counter
from itertools import groupby

import numpy as np
import pandas as pd
import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from sklearn.feature_extraction.text import TfidfVectorizer

from emknn import TextVectorizer
from emknn.backend.text import alphabet

GRAM_SIZES = {alphabet.SYMBOL: [1], alphabet.SYLLABLE: [1, 2], alphabet.UNSPACED_LETTER: [2, 3]}
AWKWARD = "aAßİiı é e\u0301\u0307ΣςﬁＡ①…™好差，がｶﾞ\u3099"
AWKWARD += "한\u1112\u1161\u11abㄱㅏไทยำहिन्😀\ufe0f\u200d\xad\0\ud800"


def oracle_terms(text):
    """Fold the whole text, then cut it into runs of one kind."""
    kept = [c for c in alphabet.fold(text) if alphabet.kind_of(c) != alphabet.IGNORED]
    terms = []
    for kind, characters in groupby(kept, alphabet.kind_of):
        run = "".join(characters)
        if kind == alphabet.LETTER:
            terms.append(run[:64])
        terms += [run[i : i + n] for n in GRAM_SIZES.get(kind, []) for i in range(len(run) - n + 1)]
    return terms


def assert_matches_oracle(train, test, **options):
    ours = TextVectorizer(**options)
    theirs = TfidfVectorizer(analyzer=oracle_terms, sublinear_tf=True, **options)
    pairs = [(ours.fit_transform(train), theirs.fit_transform(train))]
    pairs.append((ours.transform(test), theirs.transform(test)))
    assert Counter(ours.terms_) == Counter(list(theirs.vocabulary_))
    columns = [theirs.vocabulary_[term] for term in ours.terms_]
    for mine, expected in pairs:
        assert abs(mine - expected[:, columns]).max() < 1e-6
        assert (mine.indices == mine.tocoo().tocsr().sorted_indices().indices).all()


def zipf_corpus(n, seed=0):
    rng = np.random.default_rng(seed)
    lengths = rng.integers(0, 120, n)
    return [" ".join(f"w{i}" for i in rng.zipf(1.15, size) % 30_000) for size in lengths]


documents = st.lists(st.text(st.characters() | st.sampled_from(AWKWARD), max_size=30), max_size=6)


@settings(max_examples=150)
@given(documents, documents)
def test_any_text_gives_the_oracles_rows(build, train, test):
    assert_matches_oracle([*train, "word"], [*test, ""], min_df=1)


def test_many_blocks_and_a_growing_table(build):
    assert_matches_oracle(zipf_corpus(900), zipf_corpus(50, 1), min_df=1, max_df=0.5)


def test_threads_change_nothing():
    texts = zipf_corpus(2000)
    one, *others = (TextVectorizer(n_jobs=n).fit_transform(texts) for n in (1, 2, 5))
    assert all((one != other).nnz == 0 for other in others)


@pytest.mark.parametrize(
    ("text", "terms"),
    [
        ("Straße STRASSE ＳＴＲＡＳＳＥ", ["strasse"]),
        ("café cafe\u0301 CAFÉ", ["café"]),
        ("İstanbul istanbul", ["istanbul"]),
        ("co\xadoperate", ["cooperate"]),
        ("हिन्दी भाषा", ["हिन्दी", "भाषा"]),
        ("新iPhone很好，好", ["新", "iphone", "很", "好", "很好"]),
        ("ไทย", ["ไท", "ทย", "ไทย"]),
        ("good👍️!", ["good", "👍"]),
        ("x" * 100_000, ["x" * 64]),
    ],
    ids=range(9),
)
def test_terms_by_script(text, terms):
    assert TextVectorizer().fit([text]).terms_ == terms


def test_reviews_that_differ_in_one_character_differ():
    X = TextVectorizer().fit_transform(["这个产品很好", "这个产品很差"])
    assert 0.2 < (X @ X.T)[0, 1] < 0.9


def test_large_corpora_drop_terms_seen_once_unless_all_are():
    unique = [f"w{i}" for i in range(600)]
    assert len(TextVectorizer().fit(unique).terms_) == 600
    assert TextVectorizer().fit([*unique, "w7"]).terms_ == ["w7"]
    assert TextVectorizer(max_features=1).fit(["a b", "b"]).terms_ == ["b"]


@pytest.mark.parametrize(
    "wrap",
    [
        iter,
        lambda texts: np.array(texts, object),
        lambda texts: pd.Series(texts, dtype="string"),
        lambda texts: pd.DataFrame({"text": texts}),
        pl.Series,
        lambda texts: pl.DataFrame({"text": texts}),
    ],
)
def test_containers_and_missing_values(wrap):
    X = TextVectorizer().fit_transform(wrap(["a b", None, "b"]))
    assert np.diff(X.indptr).tolist() == [2, 0, 1]


@pytest.mark.parametrize(
    ("texts", "options", "message"),
    [
        ("one string", {}, "sequence of documents"),
        ([], {}, "no documents"),
        (["", "?!"], {}, "no words"),
        ([b"bytes"], {}, "decode"),
        ([[1.0, 2.0]], {}, "EMKNNClassifier"),
        (np.array([["a", "b"]]), {}, "one column"),
        (["a", "b"], {"min_df": 2}, "No term is left"),
        (["a"], {"max_df": 3}, "max_df"),
    ],
)
def test_bad_input_names_its_cause(texts, options, message):
    with pytest.raises((ValueError, TypeError), match=message):
        TextVectorizer(**options).fit(texts)


def test_refitting_and_pickling_rebuild_the_table():
    vectorizer = TextVectorizer().fit(["old"])
    vectorizer.transform(["old"])
    vectorizer.fit(["new 词"]).transform(["new"])
    X = pickle.loads(pickle.dumps(vectorizer)).transform(["old", "词"])
    assert X.toarray().tolist() == [[0, 0], [0, 1]]
