"""Log-likelihoods: plain, conditional and of a fixed size."""

from functools import partial

import jax
import jax.numpy as jnp
from jaxtyping import Array, Bool, Float

from jaxsum.dpp import determinants as dets
from jaxsum.dpp.batching import map_kernels
from jaxsum.dpp.kernels import (
    Kernel,
    LowRank,
    Mask,
    add_diagonal,
    as_count,
    as_mask,
    has_jitter,
    matmul,
    prepare,
    size_of,
)
from jaxsum.dpp.marginals import condition
from jaxsum.dpp.sizes import log_elementary


def log_prob(
    L: Kernel,
    subset: Bool[Array, "*batch n"],
    *,
    given: Mask = None,
    where: Mask = None,
    jitter: float | Array = 0,
    k: int | None = None,
) -> Float[Array, " *batch"]:
    """Return log P(subset) = log det L[G ∪ S] - log det(L + I_C), for the kernel L + jitter·I.

    G are the `given` items, known to be chosen; `subset` may list them or not. C are the other
    items. With `k`, only subsets with k items of C are possible. Impossible ones get -inf.

    >>> L = jnp.array([[2.0, 1.0], [1.0, 2.0]])
    >>> round(float(jnp.exp(log_prob(L, jnp.array([True, True])))), 3)  # 3 / (1 + 2 + 2 + 3)
    0.375
    """
    return _log_prob(L, subset, given, where, jitter if has_jitter(jitter) else None, as_count(k))


def log_normalizer(
    L: Kernel,
    *,
    given: Mask = None,
    where: Mask = None,
    jitter: float | Array = 0,
    k: int | None = None,
) -> Float[Array, " *batch"]:
    """Return log Σ det L[G ∪ S] over the subsets S that `log_prob` deems possible."""
    return _log_normalizer(L, given, where, jitter if has_jitter(jitter) else None, as_count(k))


@partial(jax.jit, static_argnums=5)
def _log_prob(
    L: Kernel, subset: Array, given: Mask, where: Mask, jitter: Array | None, k: int | None
) -> Array:
    normalizer = _log_normalizer(L, given, where, jitter, k)
    L = _smaller_form(prepare(L, where, jitter))
    n = size_of(L)
    real, known = as_mask(where, n, True, "where"), as_mask(given, n, False, "given")
    chosen = as_mask(subset, n, False, "subset") & real & ~known
    value = _log_weight(L, chosen | known & real)
    impossible = (value == -jnp.inf) | (normalizer == -jnp.inf)
    if k is not None:
        impossible |= chosen.sum(axis=-1) != k
    return jnp.where(impossible, -jnp.inf, value - normalizer)


@partial(jax.jit, static_argnums=2)
def log_prob_of_draws(L: Kernel, masks: Array, k: int | None) -> Array:
    """Return the log-probability of what `sample` drew, which is min(k, rank) items."""
    if k is None:
        return log_prob(L, masks)
    L = _smaller_form(L)
    return _log_weight(L, masks) - map_kernels(partial(log_elementary, k=k), L)[0]


def _smaller_form(L: Kernel) -> Kernel:
    """With no more items than features, the dense form is both cheaper and more accurate."""
    return L.dense() if isinstance(L, LowRank) and size_of(L) <= L.features.shape[-1] else L


def _log_weight(L: Kernel, members: Array) -> Array:
    """Return log det L[members]."""
    if not isinstance(L, LowRank):
        return dets.logdet_of(L, members)
    features, diagonal = L
    if diagonal is not None:
        return dets.logdet_low_rank(features, features, diagonal, members)
    rank = features.shape[-1]
    index, exists = dets.first_members(members, rank)
    rows = dets.take_rows(features, index)
    value = dets.logdet_of(matmul(rows, rows.mT), exists)
    return jnp.where(members.sum(axis=-1) > rank, -jnp.inf, value)


@partial(jax.jit, static_argnums=4)
def _log_normalizer(
    L: Kernel, given: Mask, where: Mask, jitter: Array | None, k: int | None
) -> Array:
    L = _smaller_form(prepare(L, where, jitter))
    n = size_of(L)
    known = as_mask(given, n, False, "given") & as_mask(where, n, True, "where")
    if k is not None:
        weight: Array | int = 0
        if given is not None:
            weight = _log_weight(L, known)
            L = condition(L, known & (weight != -jnp.inf)[..., None])
        value, size = map_kernels(partial(log_elementary, k=k), L)
        return jnp.where((size == k) | jnp.isnan(value), weight + value, -jnp.inf)
    if not isinstance(L, LowRank):
        return dets.logdet(add_diagonal(L, ~known))
    features, diagonal = L
    if given is not None:
        own = (~known).astype(features.dtype) + (0 if diagonal is None else diagonal)
        return dets.logdet_low_rank(features, features, own, jnp.ones(n, bool))
    if diagonal is None:
        return dets.logdet_gram(features)
    scaled = features * jax.lax.rsqrt(1 + diagonal)[..., None]
    return jnp.log1p(diagonal).sum(axis=-1) + dets.logdet_gram(scaled)
