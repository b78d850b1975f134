"""Small made-up data with few labels."""

import numpy as np


def hide_labels(y, keep, seed=0):
    """y with all but `keep` labels a class set to -1."""
    rng, hidden = np.random.default_rng(seed), np.full(len(y), -1)
    for label in np.unique(y):
        hidden[rng.permutation(np.flatnonzero(y == label))[:keep]] = label
    return hidden


def blobs(n=600, d=20, n_classes=3, apart=4.0, seed=0):
    rng = np.random.default_rng(seed)
    y = rng.integers(n_classes, size=n)
    return rng.normal(size=(n, d)) + apart * np.eye(n_classes, d)[y], y


def topics(n=600, shares=(1, 1, 1), words=12, seed=0):
    """Half of a document's words are its class's own 150, and the rest are common to all."""
    rng = np.random.default_rng(seed)
    y = rng.choice(len(shares), n, p=np.divide(shares, sum(shares)))
    owners = np.where(rng.random((n, words)) < 0.5, y[:, None], -1)
    names = np.array([*"abcdefghijklmnopqrstuvwxy", "z"])[owners]
    numbers = rng.integers(150, size=(n, words)).astype(str)
    return [" ".join(row) for row in np.char.add(names, numbers)], y
