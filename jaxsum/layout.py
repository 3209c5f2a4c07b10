"""Steering XLA towards its fast CPU kernels."""

from functools import reduce

import jax
import jax.numpy as jnp
from jax import lax
from jax.experimental.layout import Layout, with_layout_constraint
from jaxtyping import Array


def row_major(x: Array) -> Array:
    """Make XLA on CPU store `x` row by row, as its fast product kernels need.

    Otherwise a transpose is folded into the product, which then runs at a third of the speed,
    or in bfloat16 may fail.
    """
    if jax.default_backend() != "cpu":
        return x
    return lax.optimization_barrier(with_layout_constraint(x, Layout(tuple(range(x.ndim)))))


def first_max(x: Array) -> tuple[Array, Array]:
    """Return a vector's largest value and its first index; on CPU, far faster than `argmax`."""
    best = _largest(x)
    if len(x) >= 2**24:
        return best, x.argmax()
    index = -_largest(-jnp.where(x == best, jnp.arange(len(x), dtype=jnp.float32), len(x) - 1))
    return best, index.astype(int)


def _largest(x: Array) -> Array:
    # Element-wise maxima of slices are vectorised on CPU, where a long reduction is not.
    if len(x) > 1024:
        size = -(-len(x) // 16)
        starts = [min(start, len(x) - size) for start in range(0, len(x), size)]
        x = reduce(jnp.maximum, [x[start : start + size] for start in starts])
    return x.max()
