"""Steering XLA towards its fast CPU matrix products."""

import jax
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
