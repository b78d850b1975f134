"""An estimator's state as JSON values plus a list of arrays, and back.

None, booleans, finite numbers, strings and lists stand for themselves. Anything else is an object
with one key that names its kind.
"""

import math
from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

import emknn
from emknn.backend.checks import check_sparse_structure

# All that a file can ask to have built. They go by public name, so that modules are free to move.
ESTIMATORS = (
    "EMKNNClassifier",
    "GaussianMixture",
    "Isomap",
    "KNeighborsClassifier",
    "NearestNeighbors",
    "TextClassifier",
    "TextVectorizer",
)
_CSR_TYPES = {"csr_array": sparse.csr_array, "csr_matrix": sparse.csr_matrix}


def is_estimator(value: object) -> bool:
    """Whether `value` is one of emknn's estimators, and not a subclass, whose code we lack."""
    name = type(value).__name__
    return name in ESTIMATORS and type(value) is getattr(emknn, name)


def encode(value: Any, arrays: list[NDArray[Any]], where: str = "") -> Any:
    """The JSON form of `value`. Its arrays are appended to `arrays`; `where` names it in errors."""

    def each(values: Any) -> list[Any]:
        return [item if type(item) is str else encode(item, arrays, where) for item in values]

    match value:
        case np.ndarray() if value.dtype.kind in "OT":
            return {"objects": [list(value.shape), each(value.ravel().tolist())]}
        case np.ndarray() if value.dtype.names is None:
            known = [number for number, array in enumerate(arrays) if array is value]
            if not known:
                arrays.append(value)
            return {"array": known[0] if known else len(arrays) - 1}
        case np.generic() if value.dtype.kind in "biufU" and value.dtype != np.longdouble:
            return {"scalar": [value.dtype.str, *each([value.item()])]}
        case float() if not math.isfinite(value):
            return {"float": repr(value)}
        case None | bool() | int() | float() | str():
            return value
        case list():
            return each(value)
        case tuple():
            return {"tuple": each(value)}
        case dict():
            return {"dict": [each(value), each(value.values())]}
        case sparse.csr_array() | sparse.csr_matrix():
            kind = "csr_array" if isinstance(value, sparse.csr_array) else "csr_matrix"
            return {kind: each([value.data, value.indices, value.indptr, value.shape])}
        case np.random.RandomState():
            return {"random_state": each(value.get_state())}
    if not is_estimator(value):
        raise TypeError(
            f"cannot save {where}: a model file holds data only, not a {type(value).__name__}"
        )
    name = type(value).__name__
    state = value.__getstate__().items()
    return {"estimator": [name, {key: encode(v, arrays, f"{name}.{key}") for key, v in state}]}


def decode(node: Any, array: Callable[[int], NDArray[Any]]) -> Any:
    """The value that `encode` turned into `node`; `array(number)` reads an array."""

    def each(nodes: list[Any]) -> list[Any]:
        return [item if type(item) is str else decode(item, array) for item in nodes]

    if isinstance(node, list):
        return each(node)
    if not isinstance(node, dict):
        return node
    (item,) = node.items()
    match item:
        case "array", int(number):
            return array(number)
        case "objects", [list(shape), list(items)]:
            return np.fromiter(each(items), dtype=object, count=len(items)).reshape(shape)
        case "scalar", [str(dtype), value] if np.dtype(dtype).kind in "biufU":
            return np.dtype(dtype).type(decode(value, array))
        case "float", str(word):
            return float(word)
        case "tuple", list(items):
            return tuple(each(items))
        case "dict", [list(keys), list(values)]:
            return dict(zip(each(keys), each(values), strict=True))
        case kind, list(parts) if kind in _CSR_TYPES:
            data, indices, indptr, shape = each(parts)
            matrix = _CSR_TYPES[kind]((data, indices, indptr), shape=shape)
            check_sparse_structure(matrix, "an array")  # kernels index memory with these
            return matrix
        case "random_state", list(parts):
            return _random_state(tuple(each(parts)))
        case "estimator", [str(name), dict(state)] if name in ESTIMATORS:
            return _estimator(name, dict(zip(state, each(list(state.values())), strict=True)))
    raise ValueError(f"unknown or malformed value {item!r:.60}")


def _random_state(state: tuple[Any, ...]) -> np.random.RandomState:
    _, key, position, *_ = state
    if not 0 <= position <= len(key) == 624:  # NumPy would read outside the key
        raise ValueError("malformed random state")
    generator = np.random.RandomState(0)
    generator.set_state(state)
    return generator


def _estimator(name: str, state: dict[str, Any]) -> Any:
    model = getattr(emknn, name)()  # parameters added after the file was saved get their defaults
    for key in state:
        if key.startswith("__") or callable(getattr(type(model), key, None)):
            raise ValueError(f"{key!r} is not data of {name}")
    model.__setstate__(state)
    return model
