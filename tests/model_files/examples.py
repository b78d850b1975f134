"""One small fitted model of each kind, and what each answers for fixed queries."""

import numpy as np
from scipy import sparse

import emknn

# By formula, not by a random generator, whose stream a later NumPy may change.
GRID = np.sin(np.arange(144.0).reshape(48, 3) ** 2)
X = GRID + 2 * (np.arange(48) % 2)[:, None]
Y = np.array(["low", "高"] * 24, dtype=object)
FEW = np.where(np.arange(48) < 8, Y, None)
WORDS = [
    ["bread", "soup", "cheese", "onion", "butter", "饺子", "火锅"],
    ["bank", "loan", "stock", "bond", "tax", "银行", "股票"],
]
TEXTS = [" ".join(WORDS[n % 2][int(3.5 + 3.4 * v)] for v in row) for n, row in enumerate(GRID)]
QUERIES = X[:6] + 0.3
TEXT_QUERIES = ["soup with onion", "银行的股票", "bread tax bond", ""]

# name: (fit, answer)
EXAMPLES = {
    "mixture": (
        lambda: emknn.GaussianMixture(2, random_state=np.random.RandomState(0)).fit(X),
        lambda model: model.score_samples(QUERIES),
    ),
    "nearest": (
        lambda: emknn.NearestNeighbors(n_neighbors=3).fit(X.astype(np.float32)),
        lambda model: model.kneighbors(QUERIES)[0],
    ),
    "knn": (
        lambda: emknn.KNeighborsClassifier(weights="distance", metric="cosine").fit(
            sparse.csr_matrix(X), Y
        ),
        lambda model: model.predict_proba(sparse.csr_matrix(QUERIES)),
    ),
    "isomap": (
        lambda: emknn.Isomap(n_neighbors=8).fit(GRID[:24]),
        lambda model: model.transform(QUERIES),
    ),
    "landmark_isomap": (
        lambda: emknn.Isomap(n_neighbors=8, n_landmarks=10).fit(GRID),
        lambda model: model.transform(QUERIES),
    ),
    "emknn": (
        lambda: emknn.EMKNNClassifier(standardize=True).fit(X, FEW),
        lambda model: model.predict_proba(QUERIES),
    ),
    "vectorizer": (
        lambda: emknn.TextVectorizer().fit(TEXTS),
        lambda model: model.transform(TEXT_QUERIES).toarray(),
    ),
    "text": (
        lambda: emknn.TextClassifier().fit(TEXTS, FEW),
        lambda model: model.predict_proba(TEXT_QUERIES),
    ),
}
