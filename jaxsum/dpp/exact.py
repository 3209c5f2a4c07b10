"""The most probable subset, by trying them all."""

import jax
import jax.numpy as jnp
from jaxtyping import Array, Bool

from jaxsum.dpp.batching import map_kernels
from jaxsum.dpp.kernels import (
    Kernel,
    LowRank,
    Mask,
    as_dense,
    as_mask,
    diagonal_of,
    prepare,
    round_off,
    size_of,
)
from jaxsum.dpp.marginals import condition
from jaxsum.errors import InputError
from jaxsum.layout import first_max

MAX_ITEMS = 24


@jax.jit
def exact_map(L: Kernel, *, given: Mask = None, where: Mask = None) -> Bool[Array, "*batch n"]:
    """Return the mask of the items S that maximise det L[given ∪ S], in O(2ⁿ) for n ≤ 24.

    The mask leaves out the given items. An item that does not raise the determinant is left out.

    >>> exact_map(jnp.array([[3.0, 2.0, 0], [2.0, 1.5, 0], [0, 0, 2.0]])).tolist()
    [True, False, True]
    """
    L = prepare(L, where)
    n = size_of(L)
    if n > MAX_ITEMS:
        raise InputError(f"exact_map takes at most {MAX_ITEMS} items, not {n}; use greedy_map")
    diagonal, vectors = diagonal_of(L), []
    noise = diagonal * round_off(diagonal.dtype, n)
    if (left := rank_left(L, as_mask(given, n, False, "given") & (diagonal > 0))) is not None:
        vectors = [left[..., None]]
    if given is not None:
        L = condition(L, given, where=where)
    return map_kernels(best_subset, as_dense(L), noise, *vectors, chunk=2 ** (17 - n))


def rank_left(L: Kernel, given: Array) -> Array | None:
    """Return how many items can join the given ones, if the kernel's form limits that.

    Elimination cannot tell: after small pivots, its round-off passes for a gain.
    """
    if not isinstance(L, LowRank) or L.features.shape[-1] >= size_of(L):
        return None
    added = 0 if L.diagonal is None else jnp.sum(L.diagonal > 0, axis=-1)
    return jnp.maximum(L.features.shape[-1] + added - given.sum(axis=-1), 0)


def best_subset(L: Array, noise: Array | None = None, most: Array | None = None) -> Array:
    without, with_last = subset_logdets(L, noise, most)
    _, best = first_max(jnp.maximum(without, with_last))
    return jnp.append(members(best, len(L) - 1), with_last[best] > without[best])


def members(position: Array, n: int) -> Array:
    """Return the mask of the subset at a position: bit i says whether it holds item i."""
    return (position[..., None] >> jnp.arange(n)) & 1 == 1


def subset_logdets(
    L: Array, noise: Array | None = None, most: Array | None = None
) -> tuple[Array, Array]:
    """Return log det of each subset without the last item, and with it.

    A subset is impossible if an item's gain is at most its `noise`, or it has over `most` items.
    """
    n = len(L)
    noise = L.diagonal() * round_off(L.dtype, n) if noise is None else noise
    # For each subset of the items so far (the last axis): its log det, and the Schur complement
    # of the items to come.
    rest, logdets = L[..., None], jnp.zeros(1, L.dtype)
    for item in range(n):
        pivot = rest[0, 0]
        usable = pivot > noise[item]
        if most is not None:
            usable &= jax.lax.population_count(jnp.arange(2**item)) < most
        pivot = jnp.where(usable, pivot, 1)
        with_item = jnp.where(usable, logdets + jnp.log(pivot), -jnp.inf)
        if item == n - 1:
            break
        logdets = jnp.concatenate([logdets, with_item])
        row = rest[0, 1:]
        rest = rest[1:, 1:]
        rest = jnp.concatenate([rest, rest - row[:, None] * (row / pivot)], axis=-1)
    return logdets, with_item
