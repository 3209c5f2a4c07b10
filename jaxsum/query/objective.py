"""The log-likelihood of `Terms` and its gradient, for the kernel F WᵀW Fᵀ + εI."""

from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
from jax import lax
from jaxtyping import Array, Bool, Float

from jaxsum.dpp.determinants import sweep
from jaxsum.dpp.kernels import matmul
from jaxsum.layout import row_major
from jaxsum.query.terms import ABSENT, CANDIDATE, Bucket, Terms


@jax.custom_vjp
def log_likelihood(
    weights: Float[Array, "rank width"], jitter: Array, terms: Terms, parts: Bool[Array, " parts"]
) -> Array:
    """Return the summed log-probability of the summaries in the chosen `parts`."""
    return _forward(weights, jitter, terms, parts)[0]


def _forward(weights: Array, jitter: Array, terms: Terms, parts: Array) -> tuple[Array, tuple]:
    # The gradient is summed block by block beside the value, while each block is in the cache.
    def add(bucket: Bucket, order: Array, step: Array, totals: tuple) -> tuple:
        block = jax.tree.map(lambda x: x[order[step]], bucket)
        return jax.tree.map(jnp.add, totals, _block(weights, jitter, terms, block))

    totals: Any = jnp.zeros_like(jitter), (jnp.zeros_like(weights), jnp.zeros_like(jitter))
    for bucket in jax.tree.map(jnp.asarray, terms.buckets):
        used = jnp.asarray(parts)[bucket.parts]
        (order,) = jnp.nonzero(used, size=len(used))
        totals = lax.fori_loop(0, used.sum(), partial(add, bucket, order), totals)
    return totals


log_likelihood.defvjp(_forward, lambda grads, g: (g * grads[0], g * grads[1], None, None))


def _block(weights: Array, jitter: Array, terms: Terms, block: Bucket) -> tuple[Array, tuple]:
    """Terms lie along the last axis, so that each step is one vector operation across them."""
    size, count = block.rows.shape
    rows, scales = (
        jnp.asarray(table).at[index].get(mode="promise_in_bounds")
        for table, index in ((terms.features, block.rows), (terms.scales, block.queries))
    )
    present = block.roles != ABSENT
    x = (rows * scales).reshape(size * count, -1)
    f = jnp.where(present, matmul(weights, x.T).reshape(-1, size, count), 0)
    diagonal = jnp.where(present, jitter + (block.roles == CANDIDATE), 1)
    matrix = sum(own[:, None] * own for own in f) + jnp.eye(size)[..., None] * diagonal
    values, inverse = sweep(matrix)
    slope: Any = 2 * block.weights * (inverse * f[:, :, None]).sum(axis=1)
    trace = sum(inverse[i, i] * present[i] for i in range(size))
    gradients = matmul(row_major(slope).reshape(len(f), -1), x), matmul(trace, block.weights)
    return matmul(values, block.weights), gradients
