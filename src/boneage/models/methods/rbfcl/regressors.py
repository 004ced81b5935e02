"""Classical regressors, kept as plain arrays. `fitting` fits them."""

from collections.abc import Callable, Mapping
from typing import Literal

import numpy as np

from boneage.models.geometry import Array

Regressor = Literal["linear", "svr", "neighbours", "forest"]
Arrays = Mapping[str, Array]
NEIGHBOURS = 15


def components(arrays: Arrays, features: Array, male: Array) -> Array:
    """The principal components of one hand's features, or of several hands', and then the sex."""
    return np.concatenate([(features - arrays["mean"]) @ arrays["axes"], male[..., None]], axis=-1)


def _linear(arrays: Arrays, point: Array) -> Array:
    return np.asarray(point @ arrays["weights"] + arrays["offset"])


def _svr(arrays: Arrays, point: Array) -> Array:
    return _linear(arrays, np.exp(-arrays["gamma"] * _squared_distances(arrays, point)))


def _neighbours(arrays: Arrays, point: Array) -> Array:
    return arrays["months"][np.argsort(_squared_distances(arrays, point))[:NEIGHBOURS]]


def _forest(arrays: Arrays, point: Array) -> Array:
    """All trees' nodes are in one table, where a leaf is both of its own children."""
    nodes, before = arrays["roots"], None
    while not np.array_equal(nodes, before or []):
        right = point[arrays["features"][nodes]].astype(np.float32) > arrays["thresholds"][nodes]
        nodes, before = arrays["children"][nodes, right.astype(int)], nodes.tolist()
    return np.asarray(arrays["months"][nodes])


def _squared_distances(arrays: Arrays, point: Array) -> Array:
    return np.asarray(np.square(arrays["points"] - point.astype(np.float32)).sum(axis=1))


_VOTES: dict[Regressor, Callable[[Arrays, Array], Array]] = {
    "linear": _linear,
    "svr": _svr,
    "neighbours": _neighbours,
    "forest": _forest,
}


def predict(regressor: Regressor, arrays: Arrays, point: Array) -> float:
    return float(_VOTES[regressor](arrays, point).mean())
