"""Fit PCA and a classical regressor with scikit-learn, and keep only their numbers."""

import numpy as np
from sklearn.decomposition import PCA
from sklearn.ensemble import RandomForestRegressor
from sklearn.linear_model import LinearRegression
from sklearn.svm import SVR

from boneage.models.geometry import Array
from boneage.models.methods.rbfcl.regressors import Regressor

_COMPONENTS = 50
_GAMMA = 0.15


def fit_components(features: Array) -> dict[str, Array]:
    """Scaled together to a variance of 1, so that the sex weighs about as much as they do."""
    pca = PCA(min(_COMPONENTS, *features.shape), random_state=0).fit(features)
    scale = np.sqrt(pca.explained_variance_.sum()) + 1e-9
    return {"mean": pca.mean_, "axes": pca.components_.T / scale}


def fit_regressor(regressor: Regressor, points: Array, months: Array) -> dict[str, Array]:
    if regressor == "linear":
        line = LinearRegression().fit(points, months)
        return {"weights": line.coef_, "offset": np.array([line.intercept_])}
    if regressor == "svr":
        svr = SVR(gamma=_GAMMA, C=100, epsilon=2).fit(points, months)
        return {
            "points": svr.support_vectors_.astype(np.float32),
            "weights": svr.dual_coef_[0],
            "offset": svr.intercept_,
            "gamma": np.array([_GAMMA]),
        }
    if regressor == "neighbours":
        return {"points": points.astype(np.float32), "months": months}
    forest = RandomForestRegressor(min_samples_leaf=10, max_features=0.3, random_state=0, n_jobs=-1)
    return forest_arrays(forest.fit(points, months))


def forest_arrays(forest: RandomForestRegressor) -> dict[str, Array]:
    trees = [each.tree_ for each in forest.estimators_]
    roots = np.cumsum([0, *(tree.node_count for tree in trees[:-1])])
    children = []
    for root, tree in zip(roots, trees, strict=True):
        pairs = np.column_stack([tree.children_left, tree.children_right])
        children.append(root + np.where(pairs < 0, np.arange(tree.node_count)[:, None], pairs))
    return {
        "roots": roots,
        "children": np.concatenate(children).astype(np.int32),
        "features": np.concatenate([tree.feature for tree in trees]).clip(0).astype(np.int16),
        "thresholds": np.concatenate([tree.threshold for tree in trees]),
        "months": np.concatenate([tree.value.ravel() for tree in trees]),
    }
