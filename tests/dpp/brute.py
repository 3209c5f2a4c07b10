"""Answers by enumeration, in NumPy."""

from itertools import product

import jax
import numpy as np
from jax.flatten_util import ravel_pytree

from jaxsum.dpp import LowRank

FORMS = ["dense", "low-rank", "diagonal"]


def kernel(form, n=6, rank=3, seed=0, scale=1.0, dtype=float):
    """Return a random kernel in one form, and its float64 matrix."""
    rng = np.random.default_rng(seed)
    features = (
        rng.normal(size=(n, n + 2 if form == "dense" else rank)) * (scale / 3) ** 0.5
    ).astype(dtype)
    matrix = features.astype(float) @ features.astype(float).T
    if form == "dense":
        return matrix.astype(dtype), matrix
    if form == "low-rank":
        return LowRank(features), matrix
    diagonal = (scale * rng.uniform(0.1, 1, n)).astype(dtype)
    return LowRank(features, diagonal), matrix + np.diag(diagonal)


def subsets(n):
    return np.array(list(product([False, True], repeat=n)))


def weights(matrix):
    """Return det(L_S) for each of `subsets`, with exact zeros beyond the rank."""
    rank = np.linalg.matrix_rank(matrix)
    return np.array(
        [np.linalg.det(matrix[np.ix_(s, s)]) * (s.sum() <= rank) for s in subsets(len(matrix))]
    )


def chances(matrix, given=False, where=True, k=None):
    """Return the probability of each of `subsets`, which lists the given items too."""
    masks = subsets(len(matrix))
    possible = (masks >= given).all(axis=1) & (masks <= where).all(axis=1)
    if k is not None:
        possible &= (masks > given).sum(axis=1) == k
    own = weights(matrix) * possible
    return own / own.sum() if own.any() else own


def spoiled(L, where):
    """Put NaN in the padding."""
    if not isinstance(L, LowRank):
        return np.where(np.outer(where, where), L, np.nan)
    diagonal = None if L.diagonal is None else np.where(where, L.diagonal, np.nan)
    return LowRank(np.where(where[:, None], L.features, np.nan), diagonal)


def dense(L):
    return np.asarray(L.dense() if isinstance(L, LowRank) else L)


def check_derivatives(function, x):
    """Compare the gradient, forward mode and a Hessian product with central differences."""
    flat, rebuild = ravel_pytree(x)
    direction, step = np.random.default_rng(0).normal(size=len(flat)), 1e-6

    @jax.jit
    def derivatives(at):
        return jax.jvp(jax.value_and_grad(lambda v: function(rebuild(v))), (at,), (direction,))

    (_, gradient), (forward, curvature) = derivatives(flat)
    above, below = (derivatives(flat + sign * step * direction)[0] for sign in (1, -1))
    slope, bend = ((a - b) / (2 * step) for a, b in zip(above, below, strict=True))
    np.testing.assert_allclose([gradient @ direction, forward], slope, rtol=1e-5, atol=1e-6)
    np.testing.assert_allclose(curvature, bend, rtol=1e-4, atol=1e-5)
