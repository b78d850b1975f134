import numpy as np
import pandas as pd
import polars as pl
import pytest

from emknn.estimators.labels import encode_labels


@pytest.mark.parametrize(
    "y",
    [
        ["dog", "cat", -1, -1],
        ["dog", "cat", None, float("nan")],
        ("dog", "cat", "", pd.NA),
        np.array(["dog", "cat", -1, ""]),
        np.array(["dog", "cat", np.nan, -1.0]),
        pd.Series(["dog", "cat", None, ""], dtype="string"),
        pd.Series(["dog", "cat", None, None], dtype="category"),
        pl.Series(["dog", "cat", None, ""]),
    ],
)
def test_every_mark_for_unlabelled_among_strings(y):
    classes, codes = encode_labels(y)
    assert (classes.tolist(), codes.tolist()) == (["cat", "dog"], [1, 0, -1, -1])


@pytest.mark.parametrize(
    "y", [[7, 0, -1], [7, 0, None], [7.0, 0.0, np.nan], [7, 0, ""], pd.array([7, 0, None], "Int64")]
)
def test_every_mark_for_unlabelled_among_numbers(y):
    classes, codes = encode_labels(y)
    assert (classes.tolist(), codes.tolist()) == ([0, 7], [1, 0, -1])


def test_the_python_string_minus_one_is_a_class():
    assert encode_labels(["-1", "1", -1])[0].tolist() == ["-1", "1"]


def test_strings_and_numbers_do_not_mix():
    with pytest.raises(ValueError, match="all strings or all numbers"):
        encode_labels(["cat", 3])
