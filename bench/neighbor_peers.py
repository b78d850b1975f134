"""The peers' searches. Each takes (X, metric) and returns search(queries, k) -> indices."""

import numpy as np

import emknn

THREADS = emknn.info()["threads"]


def scikit_learn(X, metric):
    from sklearn.neighbors import NearestNeighbors

    index = NearestNeighbors(metric=metric, n_jobs=THREADS).fit(X)
    return lambda queries, k: index.kneighbors(queries, k)[1]


def onedal(X, metric):
    from sklearnex.neighbors import NearestNeighbors

    index = NearestNeighbors(metric=metric, algorithm="brute", n_jobs=THREADS).fit(X)
    return lambda queries, k: index.kneighbors(queries, k)[1]


def faiss_flat(X, metric):
    import faiss

    faiss.omp_set_num_threads(THREADS)
    index = faiss.IndexFlat(
        X.shape[1], faiss.METRIC_L1 if metric == "manhattan" else faiss.METRIC_L2
    )
    index.add(X)
    return lambda queries, k: index.search(queries, k)[1]


def ckdtree(X, metric):
    from scipy.spatial import cKDTree

    tree = cKDTree(X, balanced_tree=False)
    return lambda queries, k: tree.query(queries, k, workers=THREADS)[1]


def pykdtree(X, metric):
    from pykdtree.kdtree import KDTree

    tree = KDTree(X)
    return lambda queries, k: tree.query(queries, k)[1]


def pynanoflann(X, metric):
    from pynanoflann import KDTree

    tree = KDTree()
    tree.fit(X)
    return lambda queries, k: tree.kneighbors(queries, k, n_jobs=THREADS)[1]


def sparse_dot_topn(X, metric):
    """For unit rows. It finds only rows that share a column; -1 stands for the others."""
    from sparse_dot_topn import sp_matmul_topn

    columns = X.T.tocsr()

    def search(queries, k):
        top = sp_matmul_topn(queries, columns, k, sort=True, n_threads=THREADS)
        indices = np.full((queries.shape[0], k), -1)
        indices[np.arange(k) < np.diff(top.indptr)[:, None]] = top.indices
        return indices

    return search


FLOAT64 = {"scikit-learn": scikit_learn, "oneDAL": onedal}
FLOAT32 = FLOAT64 | {"faiss": faiss_flat}  # faiss has no float64
TREES = {
    "scikit-learn": scikit_learn,
    "cKDTree": ckdtree,
    "pykdtree": pykdtree,
    "pynanoflann": pynanoflann,
}
SPARSE = {"scikit-learn": scikit_learn, "sparse_dot_topn": sparse_dot_topn}
