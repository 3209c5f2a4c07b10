"""Exact sampling from DPPs and k-DPPs.

Each eigenvector is kept with probability λ / (1 + λ), and the kept ones span a projection DPP.
That is sampled by rejection (Barthelmé, Tremblay and Amblard, 2023): an item is proposed in
proportion to its squared length in the span, and accepted with the share of it that earlier picks
leave unexplained. So after the decomposition, picking costs almost nothing for each further item.
"""

import math
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from jaxtyping import Array, Bool

from jaxsum.dpp.batching import map_in_chunks, map_kernels
from jaxsum.dpp.determinants import first_members
from jaxsum.dpp.greedy import factorize
from jaxsum.dpp.kernels import Kernel, LowRank, Mask, as_count, matmul, prepare, round_off, scale
from jaxsum.dpp.marginals import marginal_kernel
from jaxsum.dpp.sizes import tilt
from jaxsum.errors import InputError

_PROPOSALS = 4
# A sample larger than the working space has a chance below this, far under float32's resolution.
_OVERFLOW = 1e-12
# Ends the loops if a kernel is not finite. A valid one needs a few tries, or a few for each item.
_MAX_TRIES = 10_000


@jax.tree_util.register_dataclass
@dataclass(frozen=True)
class Decomposition:
    """A kernel made ready for `sample` by `decompose`. Its fields are not public."""

    chances: Array  # [vectors], of keeping each eigenvector
    vectors: Array  # [n, vectors]
    # Cumulative squares of each eigenvector over blocks of items, then within each block.
    # In one level, float32 could not resolve the chances of a million items.
    coarse: Array
    fine: Array
    extra: Array | None  # [n], the chance that a low-rank kernel's diagonal adds each item
    size: Array | None  # min(k, rank)
    k: int | None = field(metadata={"static": True})
    room: int = field(metadata={"static": True})  # the most eigenvectors that a draw keeps


def decompose(L: Kernel, k: int | None = None, *, where: Mask = None) -> Decomposition:
    """Do the O(n³) or O(n·rank²) part of sampling once, for a DPP or a k-DPP.

    Outside `jit` this also finds how large samples get, which makes drawing them much faster.
    """
    ready = _decompose(L, where, as_count(k))
    if k is not None or isinstance(ready.chances, jax.core.Tracer):
        return ready
    return replace(ready, room=min(ready.room, _largest_count(np.asarray(ready.chances, float))))


def _largest_count(chances: np.ndarray) -> int:
    """Return a multiple of 8 that the count of kept eigenvectors all but never exceeds."""
    # Chernoff: P(count ≥ c) ≤ E[e^(s·count)] / e^(s·c), for any s > 0.
    slopes = np.geomspace(0.05, 20, 24)
    logs = np.log1p(np.nan_to_num(chances)[..., None] * np.expm1(slopes)).sum(axis=-2)
    bound = ((logs - math.log(_OVERFLOW)) / slopes).min(axis=-1).max(initial=1)
    return 8 * math.ceil(bound / 8)


@partial(jax.jit, static_argnums=2)
def _decompose(L: Kernel, where: Mask, k: int | None) -> Decomposition:
    return map_kernels(partial(_decompose_one, k=k), prepare(lax.stop_gradient(L), where))


def _decompose_one(L: Kernel, k: int | None) -> Decomposition:
    extra = size = None
    L = L if isinstance(L, LowRank) else factorize(L)
    if k is not None:
        factor, size = tilt(L, k)
        L = scale(L, factor)
    features, *diagonal = jax.tree.leaves(L)
    if diagonal:
        # The sample is one of the shrunken features, joined with independent coin flips.
        features *= lax.rsqrt(1 + diagonal[0])[:, None]
        extra = diagonal[0] / (1 + diagonal[0])

    # K's eigenvalues are at most 1, so a few huge ones of L cannot drown the others.
    features = marginal_kernel(LowRank(features)).features
    chances, rotation = jnp.linalg.eigh(matmul(features.T, features))
    chances = jnp.where(chances > round_off(chances.dtype, 0) * chances.max(), chances, 0)
    vectors = matmul(features, rotation)

    n, count = vectors.shape
    block = math.isqrt(n - 1) + 1
    squares = jnp.pad(vectors * vectors, [(0, -n % block), (0, 0)]).reshape(-1, block, count)
    fine = _running_sum(squares.swapaxes(0, 1))
    coarse = _running_sum(fine[-1])
    vectors *= lax.rsqrt(jnp.where(coarse[-1] > 0, coarse[-1], 1))
    room = max(1, min(n, count, count if k is None else k))
    return Decomposition(chances, vectors, coarse, fine, extra, size, k, room)


def _running_sum(x: Array) -> Array:
    """Like `cumsum` on axis 0, but in order, so that a zero adds exactly nothing."""
    return lax.scan(lambda total, row: (total + row,) * 2, jnp.zeros_like(x[0]), x)[1]


def sample(
    key: Array,
    L: Kernel | Decomposition,
    k: int | None = None,
    *,
    where: Mask = None,
    draws: int | None = None,
) -> Bool[Array, "*batch n"]:
    """Return the mask of a random subset; with `k`, of min(k, rank) items.

    `draws` adds a leading axis of that many independent samples, from one decomposition.

    >>> sample(jax.random.key(0), jnp.eye(5), k=2, draws=3).sum(axis=-1).tolist()
    [2, 2, 2]
    """
    if not isinstance(L, Decomposition):
        L = decompose(L, k, where=where)
    elif where is not None or k not in (None, L.k):
        raise InputError("give k and where to decompose, not with its result")
    return _sample(key, L, draws)


@partial(jax.jit, static_argnums=2)
def _sample(key: Array, ready: Decomposition, draws: int | None) -> Array:
    if ready.chances.ndim > 1:
        each = jax.vmap(partial(_sample, draws=draws), out_axes=int(draws is not None))
        return each(jax.random.split(key, len(ready.chances)), ready)
    if draws is None:
        return _draw(key, ready)
    chunk = 2**17 / ready.room**2
    return map_in_chunks(partial(_draw, ready=ready), jax.random.split(key, draws), chunk)


def _draw(key: Array, ready: Decomposition) -> Array:
    def coins(key: Array, chances: Array) -> Array:
        return jax.random.uniform(key, chances.shape, chances.dtype) < chances

    def until_sized(key: Array, attempt: Any) -> Array:
        if ready.size is None:
            return attempt(key)
        return lax.while_loop(
            lambda state: (
                (state[0] == 0) | (state[1].sum() != ready.size) & (state[0] < _MAX_TRIES)
            ),
            lambda state: (state[0] + 1, attempt(jax.random.fold_in(key, state[0]))),
            (0, jnp.zeros(jax.eval_shape(attempt, key).shape, bool)),
        )[1]

    if ready.extra is None:
        keep, pick = jax.random.split(key)
        return _project(pick, ready, until_sized(keep, partial(coins, chances=ready.chances)))

    def with_diagonal(key: Array) -> Array:
        keep, pick, add = jax.random.split(key, 3)
        kept = coins(keep, ready.chances)
        # Too many eigenvectors for the working space is also too many for k.
        too_many = (kept.sum() > ready.room) & (ready.k is not None)
        return _project(pick, ready, kept) | coins(add, jnp.asarray(ready.extra)) | too_many

    return until_sized(key, with_diagonal)


def _invert(cumulative: Array, index: tuple[Array, ...], uniform: Array) -> Array:
    """Find where the sums along axis 0 of `cumulative[:, *index]` pass a share of their total."""
    target = (1 - uniform) * cumulative[(-1, *index)]
    found = jnp.zeros(uniform.shape, int)
    for bit in reversed(range((len(cumulative) - 1).bit_length())):
        below = cumulative.at[(found + 2**bit - 1, *index)].get(mode="clip") < target
        found += below * 2**bit
    return found


def _project(key: Array, ready: Decomposition, kept: Array) -> Array:
    """Sample the projection DPP of the kept eigenvectors."""
    (n, _), room, dtype = ready.vectors.shape, ready.room, ready.vectors.dtype
    columns, used = first_members(kept, room)
    count = used.sum()

    def propose(state: tuple) -> tuple:
        tries, taken, picks, unexplained = state
        uniform = jax.random.uniform(jax.random.fold_in(key, tries), (4, _PROPOSALS), dtype)
        column = columns[(uniform[0] * count).astype(int)]
        block = _invert(ready.coarse, (column,), uniform[1])
        items = block * len(ready.fine) + _invert(ready.fine, (block, column), uniform[2])
        rows = jnp.where(used, ready.vectors[items[:, None], columns], 0)
        residuals = matmul(rows, unexplained)
        left = (residuals * residuals).sum(axis=-1)
        fresh = (items[:, None] != picks).all(axis=-1)
        accepted = fresh & (uniform[3] * (rows * rows).sum(axis=-1) < left)
        first, found = accepted.argmax(), accepted.any()
        direction = residuals[first] * jnp.where(found, lax.rsqrt(left[first]), 0)
        picks = jnp.where(found & (jnp.arange(room) == taken), items[first], picks)
        return tries + 1, taken + found, picks, unexplained - jnp.outer(direction, direction)

    start = 0, 0, jnp.full(room, n), jnp.eye(room, dtype=dtype)
    picks = lax.while_loop(
        lambda s: (s[1] < count) & (s[0] < _MAX_TRIES + 100 * room), propose, start
    )[2]
    return jnp.zeros(n, bool).at[picks].set(True, mode="drop")
