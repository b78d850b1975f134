import dask.array as da
import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal
from sklearn.datasets import make_s_curve

from emknn import Isomap

X = make_s_curve(400, random_state=0)[0]


@pytest.mark.parametrize("dtype", [np.float32, np.float64, np.int64])
def test_transform_is_lazy_and_equals_the_local_one(client, dtype):
    points = (100 * X).astype(dtype)
    isomap = Isomap(n_neighbors=10, n_landmarks=40).fit(points)
    uneven = da.from_array(points, chunks=((1, 0, 250, 149), (2, 1)))
    whole_rows = da.from_array(points, chunks=(90, 3))
    of_unknown_size = whole_rows[whole_rows[:, 0] > 0]
    for rows, local in (uneven, points), (of_unknown_size, points[points[:, 0] > 0]):
        lazy, expected = isomap.transform(rows), isomap.transform(local)
        assert isinstance(lazy, da.Array)
        assert lazy.dtype == expected.dtype
        assert_array_equal(lazy.compute(), expected, strict=True)


def test_the_columns_of_a_frame_are_checked_at_once(client):
    frame = pd.DataFrame(X, columns=list("xyz"))
    isomap, lazy = Isomap(n_neighbors=10).fit(frame), dd.from_pandas(frame, npartitions=3)
    assert_array_equal(isomap.transform(lazy).compute(), isomap.transform(frame))
    with pytest.raises(ValueError, match="feature names"):
        isomap.transform(lazy[list("zyx")])
