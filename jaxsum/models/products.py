"""Matrix products with float32 results, from float32 or bfloat16 operands."""

from functools import partial
from typing import Literal

import jax
import jax.numpy as jnp
from jax import lax
from jaxtyping import Array, Float

from jaxsum.layout import row_major

Precision = Literal["float32", "bfloat16"]
_THIN = 8


def matmul(
    a: Float[Array, "*batch m k"],
    b: Float[Array, "*batch k n"],
    precision: Precision,
    *,
    transpose_b: bool = False,
) -> Float[Array, "*batch m n"]:
    """Return `a @ b`, or `a @ b.mT`, rounding the operands (not the sums) to `precision`."""
    if precision == "float32":
        return jnp.matmul(a, b.mT if transpose_b else b, precision=lax.Precision.HIGHEST)
    return _rounded_matmul(a, b, transpose_b)


def _dot(a: Array, b: Array, transpose_b: bool = False) -> Array:
    if min(*a.shape[-2:], *b.shape[-2:]) < _THIN:
        # XLA rewrites thin products into forms that have no bfloat16 kernel, and they are cheap.
        return matmul(
            a.astype(jnp.float32), b.astype(jnp.float32), "float32", transpose_b=transpose_b
        )
    # The CPU kernel only sums over the left operand's last axis; the right one may lie either way.
    batch = tuple(range(a.ndim - 2))
    contract = (a.ndim - 1,), (b.ndim - (1 if transpose_b else 2),)
    axes = contract, (batch, batch)
    return row_major(
        lax.dot_general(row_major(a), row_major(b), axes, preferred_element_type=jnp.float32)
    )


def _dot_transposed(a: Array, b: Array) -> Array:
    """Return `a.mT @ b`, by whichever transposes move less data."""
    (k, m), n = a.shape[-2:], b.shape[-1]
    if k * m <= (k + m) * n or jax.default_backend() != "cpu":
        return _dot(a.mT, b)
    # XLA would turn a bare transposed product into one that the CPU kernel cannot run.
    # Dropping the last bit is the cheapest step between the two that it does not remove.
    return lax.reduce_precision(_dot(b.mT, a), exponent_bits=8, mantissa_bits=22).mT


@partial(jax.custom_vjp, nondiff_argnums=(2,))
def _rounded_matmul(a: Array, b: Array, transpose_b: bool) -> Array:
    return _forward(a, b, transpose_b)[0]


def _forward(a: Array, b: Array, transpose_b: bool) -> tuple[Array, tuple[Array, Array]]:
    a, b = a.astype(jnp.bfloat16), b.astype(jnp.bfloat16)
    return _dot(a, b, transpose_b), (a, b)


def _backward(transpose_b: bool, operands: tuple[Array, Array], grad: Array) -> tuple[Array, Array]:
    a, b = operands
    grad = grad.astype(jnp.bfloat16)
    of_b = _dot_transposed(grad, a) if transpose_b else _dot_transposed(a, grad)
    return _dot(grad, b, not transpose_b), of_b


_rounded_matmul.defvjp(_forward, _backward)
