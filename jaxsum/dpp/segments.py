"""A long kernel as a chain of segments, each a conditional DPP given the picks just before it."""

from collections.abc import Callable, Sequence
from typing import Any

import jax
import jax.numpy as jnp
from jax import lax
from jaxtyping import Array

from jaxsum.dpp.batching import map_kernels
from jaxsum.dpp.exact import best_subset, rank_left, subset_logdets
from jaxsum.dpp.kernels import Kernel, LowRank, Mask, as_dense, as_mask, prepare, size_of
from jaxsum.dpp.marginals import condition
from jaxsum.errors import InputError

MAX_SEGMENT = 20

Layers = Kernel | Sequence[Kernel]


def as_layers(layers: Layers) -> list[Kernel]:
    several = isinstance(layers, list | tuple) and not isinstance(layers, LowRank)
    return list(layers) if several else [layers]  # type: ignore[arg-type, list-item]


def check_segment(segment: int) -> None:
    if not 1 <= segment <= MAX_SEGMENT:
        raise InputError(f"a segment must hold 1 to {MAX_SEGMENT} items, not {segment}")


def map_chains(
    function: Callable,
    layers: list[Kernel],
    segment: int,
    given: Mask,
    where: Mask,
    *vectors: Array,
    chunk: float | None = None,
) -> Array:
    """Call `function(kernels, given, real, *vectors)` on each sequence of a batch.

    The masks come as `[segments, segment]`. The kernels gain an empty segment in front, so that
    the first segment has a predecessor like any other.
    """
    check_segment(segment)
    layers = [prepare(L, where) for L in layers]
    if len(sizes := {size_of(L) for L in layers}) != 1:
        raise InputError(f"the layers must cover the same items, but have sizes {sorted(sizes)}")
    (n,) = sizes
    real = as_mask(where, n, True, "where")

    def one(layers: list[Kernel], given: Array, real: Array, *vectors: Array) -> Array:
        ends = segment, -n % segment
        padded = [
            jax.tree.map(lambda x: jnp.pad(x, [ends, (0, 0)][: x.ndim]), L)
            if isinstance(L, LowRank)
            else jnp.pad(L, ends)
            for L in layers
        ]
        return function(padded, cut(given, segment), cut(real, segment), *vectors)

    given = as_mask(given, n, False, "given") & real
    return map_kernels(one, layers, given, real, *vectors, chunk=chunk)


def cut(x: Array, segment: int) -> Array:
    return jnp.pad(x, (0, -len(x) % segment)).reshape(-1, segment)


def window(L: Kernel, number: Any, segment: int) -> Kernel:
    """Return the kernel of a segment's predecessor and itself."""
    first, size = number * segment, 2 * segment
    if isinstance(L, LowRank):
        return jax.tree.map(lambda x: lax.dynamic_slice_in_dim(x, first, size), L)
    return lax.dynamic_slice(L, (first, first), (size, size))


def _candidates(window: Kernel, before: Array, above: Array) -> tuple[Array, Array | None]:
    """Return the segment's dense kernel, and the most items that it allows."""
    size, given = len(before), jnp.concatenate([before, above])
    return jnp.asarray(condition(as_dense(window), given))[size:, size:], rank_left(window, given)


def best_picks(window: Kernel, before: Array, above: Array) -> Array:
    """Return the most probable subset, given the layer's last picks and upper layers' here."""
    kernel, most = _candidates(window, before, above)
    return best_subset(kernel, most=most)


def subset_log_probs(window: Kernel, before: Array, above: Array) -> Array:
    """Return the log-probability of every such subset; `members` decodes a position."""
    kernel, most = _candidates(window, before, above)
    return jax.nn.log_softmax(jnp.concatenate(subset_logdets(kernel, most=most)))
