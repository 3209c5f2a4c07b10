"""Kendall's tau-b and Spearman's rho, with ties and masks.

Both broadcast over leading axes and work under `jit` and `vmap`. As in SciPy, the result is
NaN if either side is constant or holds a NaN.
"""

from collections.abc import Callable
from functools import partial

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from jaxtyping import Array, Float
from numpy.typing import ArrayLike

from jaxsum.arrays import padded_size
from jaxsum.errors import InputError
from jaxsum.masks import check_where

# Up to this length, comparing all pairs beats sorting, and compiles in a fraction of the time.
_ALL_PAIRS = 2048
_UNROLL = 16


def kendall_tau(
    a: ArrayLike, b: ArrayLike, *, where: ArrayLike | None = None
) -> Float[Array, " *batch"]:
    """Return tau-b: (concordant - discordant pairs) / √(pairs untied in a · pairs untied in b).

    >>> round(float(kendall_tau([1, 2, 3, 9], [1, 3, 3, 0], where=[1, 1, 1, 0])), 3)
    0.816
    """
    return _dispatch(_kendall, "kendalltau", a, b, where)


def spearman_rho(
    a: ArrayLike, b: ArrayLike, *, where: ArrayLike | None = None
) -> Float[Array, " *batch"]:
    """Return the correlation of the ranks, where tied values share their average rank.

    >>> round(float(spearman_rho([1, 2, 3], [1, 3, 3])), 3)
    0.866
    """
    return _dispatch(_spearman, "spearmanr", a, b, where)


def _dispatch(
    sums: Callable, in_scipy: str, a: ArrayLike, b: ArrayLike, where: ArrayLike | None
) -> Array:
    on_host = not any(isinstance(x, jax.Array) for x in (a, b, where))
    xp = np if on_host else jnp
    a, b = (x if isinstance(x, jax.Array) else _narrowed(np.asarray(x)) for x in (a, b))
    size = a.shape[-1]
    if size != b.shape[-1]:
        raise InputError(f"cannot correlate {size} values with {b.shape[-1]}")
    check_where(where)
    mask = xp.asarray(True if where is None else where, bool) & xp.ones(size, bool)
    if on_host and size > _ALL_PAIRS:
        # On a CPU, XLA sorts about ten times as slowly.
        each = np.vectorize(partial(_by_scipy, in_scipy), [float], signature="(n),(n),(n)->()")
        return jnp.asarray(each(a, b, mask))
    # Host arrays are padded, so that videos of many lengths share a few compiled programs.
    padded = padded_size(size, 256) if on_host else -(-max(size, 1) // _UNROLL) * _UNROLL
    sides = (xp.pad(x, [(0, 0)] * (x.ndim - 1) + [(0, padded - size)]) for x in (a, b, mask))
    return _correlate(sums, *sides)


def _by_scipy(name: str, a: np.ndarray, b: np.ndarray, where: np.ndarray) -> float:
    from scipy import stats

    a, b = a[where], b[where]
    varies = len(a) and a.min() < a.max() and b.min() < b.max()
    return getattr(stats, name)(a, b).statistic if varies else np.nan


def _narrowed(x: np.ndarray) -> np.ndarray:
    """Return float32 values in the same order, free of the ties that rounding would add."""
    with np.errstate(over="ignore", invalid="ignore"):
        narrow = x.astype(np.float32)
        # XLA reads subnormal numbers as 0, and a softmax's tail is full of them.
        subnormal = (narrow != 0) & (abs(narrow) < np.finfo(np.float32).tiny)
        if (narrow.astype(x.dtype) == x).all() and not subnormal.any():
            return narrow
    ranks = np.unique(x, return_inverse=True)[1]
    return np.where(np.isnan(x), np.nan, ranks).astype(np.float32)


@partial(jax.jit, static_argnums=0)
def _correlate(sums: Callable, a: Array, b: Array, where: Array) -> Array:
    """Return Σxy / √(Σx²·Σy²), where `sums` says what x and y are."""
    both, only_a, only_b = sums(a, b, where)
    correlation = jnp.clip(both / (jnp.sqrt(only_a) * jnp.sqrt(only_b)), -1, 1)
    spoiled = (where & (jnp.isnan(a) | jnp.isnan(b))).any(axis=-1)
    return jnp.where(spoiled | (only_a == 0) | (only_b == 0), jnp.nan, correlation)


@partial(jnp.vectorize, signature="(n),(n)->(n),(n)")
def _below_above(x: Array, where: Array) -> tuple[Array, Array]:
    """Count the real values below, and above, each real value."""
    padding, values, order = lax.sort((~where, x, jnp.arange(len(x))), num_keys=2)
    starts = (values != jnp.roll(values, 1)) | (padding != jnp.roll(padding, 1))
    position = jnp.arange(len(x))
    first = lax.cummax(jnp.where(starts, position, 0))
    after = lax.cummin(jnp.where(jnp.roll(starts, -1), position + 1, len(x)), reverse=True)
    counts = first, where.sum() - after
    below, above = (position.at[order].set(jnp.where(padding, 0, count)) for count in counts)
    return below, above


def _spearman(a: Array, b: Array, where: Array) -> tuple[Array, ...]:
    # Below minus above is twice the average rank, centred.
    x, y = (jnp.subtract(*_below_above(side, where)).astype(float) for side in (a, b))
    return tuple(terms.sum(axis=-1) for terms in (x * y, x * x, y * y))


def _kendall(a: Array, b: Array, where: Array) -> tuple[Array, ...]:
    """Return sums in proportion to concordant - discordant, and to each side's untied pairs."""
    return (_kendall_by_pairs if a.shape[-1] <= _ALL_PAIRS else _kendall_by_sorting)(a, b, where)


@jax.jit
def _add_signs(
    sums: tuple[Array, ...], a: Array, b: Array, other_a: Array, other_b: Array
) -> tuple[Array, ...]:
    x, y = (
        jnp.where(values > other, 1.0, jnp.where(values < other, -1.0, 0.0))
        for values, other in ((a, other_a), (b, other_b))
    )
    return sums[0] + x * y, sums[1] + x * x, sums[2] + y * y


def _kendall_by_pairs(a: Array, b: Array, where: Array) -> tuple[Array, ...]:
    # NaN is neither above nor below anything, so padding drops out of every pair.
    a, b = (jnp.where(where, _as_float(x), jnp.nan) for x in (a, b))
    if jax.default_backend() != "cpu":
        return _all_pairs_at_once(a, b)

    def add_block(block: Array, sums: tuple[Array, ...]) -> tuple[Array, ...]:
        # Unrolled, a block is one fused pass; as a reduction, XLA would store every pair.
        some = (lax.dynamic_slice_in_dim(x, block * _UNROLL, _UNROLL, -1) for x in (a, b))
        for others in zip(*(jnp.split(x, _UNROLL, axis=-1) for x in some), strict=True):
            sums = _add_signs(sums, a, b, *others)
        return sums

    end = jnp.where(where, jnp.arange(a.shape[-1]), 0).max() // _UNROLL + 1
    shapes = jnp.broadcast_shapes(a.shape, b.shape), a.shape, b.shape
    sums = lax.fori_loop(0, end, add_block, tuple(jnp.zeros(shape) for shape in shapes))
    return tuple(terms.sum(axis=-1) for terms in sums)


def _all_pairs_at_once(a: Array, b: Array) -> tuple[Array, ...]:
    """For an accelerator, which would stop at each turn of a loop."""

    def count(pairs: Array) -> Array:
        return pairs.sum(axis=(-2, -1), dtype=jnp.int32).astype(float)

    # No two sums share a comparison, since XLA would store that one for every pair.
    (a, other_a), (b, other_b) = ((x[..., None], x[..., None, :]) for x in (a, b))
    signs = jnp.where(b > other_b, (a > other_a).astype(jnp.int32) - (other_a > a), 0)
    return count(signs), count(a < other_a), count(b < other_b)


def _as_float(x: Array) -> Array:
    if jnp.issubdtype(x.dtype, jnp.floating):
        return x
    # Large integers would tie as floats, so their ranks stand in.
    return _below_above(x, jnp.ones(x.shape[-1], bool))[0].astype(float)


@partial(jnp.vectorize, signature="(n),(n),(n)->(),(),()")
def _kendall_by_sorting(a: Array, b: Array, where: Array) -> tuple[Array, ...]:
    """Knight's method: sorted by a and then b, the discordant pairs are b's inversions."""
    size = len(a)
    position = jnp.arange(size)
    (rank_a, above_a), (rank_b, above_b) = _below_above(a, where), _below_above(b, where)
    only_a, only_b = (above.sum(dtype=float) for above in (above_a, above_b))
    rank_a, rank_b = lax.sort([jnp.where(where, r, size) for r in (rank_a, rank_b)], num_keys=2)

    def since_start(starts: Array, counts: Array) -> Array:
        return counts - lax.cummax(jnp.where(starts, counts, 0))

    def count_bit(index: Array, carry: tuple[Array, Array]) -> tuple[Array, Array]:
        # Ranks that agree above this bit lie together, in order; a 1 before a 0 is an inversion.
        ranks, inversions = carry
        bit = size.bit_length() - 1 - index
        one, upper = (ranks >> bit) & 1, ranks >> (bit + 1)
        ones_before = jnp.cumsum(one) - one
        inversions += since_start(upper != jnp.roll(upper, 1), ones_before).sum(
            where=one == 0, dtype=float
        )
        place = jnp.where(one == 1, size - one.sum() + ones_before, position - ones_before)
        return ranks.at[place].set(ranks, unique_indices=True), inversions

    _, discordant = lax.fori_loop(0, size.bit_length(), count_bit, (rank_b, jnp.zeros(())))
    new_a = rank_a != jnp.roll(rank_a, 1)
    new_pair = new_a | (rank_b != jnp.roll(rank_b, 1))
    only_tied_in_a = since_start(new_a, position) - since_start(new_pair, position)
    untied = only_b - only_tied_in_a.sum(dtype=float)
    return untied - 2 * discordant, only_a, only_b
