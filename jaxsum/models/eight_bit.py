"""Dense layers in 8-bit integers, for inference. They need no calibration data.

Each row of either operand has its own scale. A few channels of a transformer are far larger than
the rest, and would leave those few levels. So both operands are first turned by the same Hadamard
matrix, which spreads the large channels and keeps the product.
"""

import math
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from jaxtyping import Array, Float, Int8

from jaxsum.layout import row_major
from jaxsum.models.products import Precision, matmul

_BLOCK = 64  # channels turned together; more cost time and add little
_LEVELS = 127


class Rows(NamedTuple):
    """A matrix whose turned rows are near `codes * scales`."""

    codes: Int8[Array, "rows width"]
    scales: Float[Array, "rows 1"]


def _hadamard(size: int) -> np.ndarray:
    """Sylvester's matrix, for a power of two. Importing SciPy's would delay every summary."""
    index = np.arange(size)
    return (-1.0) ** np.bitwise_count(index[:, None] & index)


def _quantized(x: Float[Array, "rows width"], precision: Precision) -> Rows:
    block = math.gcd(x.shape[-1], _BLOCK)
    signs = jnp.asarray(_hadamard(block), jnp.float32)
    turned = matmul(x.reshape(-1, block), signs, precision).reshape(x.shape)
    # Two reductions are faster than one over a stored `abs`.
    largest = jnp.maximum(turned.max(axis=-1, keepdims=True), -turned.min(axis=-1, keepdims=True))
    step = jnp.maximum(largest, 1e-30) / _LEVELS
    codes = lax.round(turned * row_major(1 / step), lax.RoundingMethod.TO_NEAREST_EVEN)
    return Rows(codes.astype(jnp.int8), step * block**-0.5)


@jax.jit
def quantize(weight: Float[Array, "out width"]) -> Rows:
    return _quantized(weight, "float32")


def linear(x: Float[Array, "rows width"], weight: Rows) -> Float[Array, "rows out"]:
    """Return about `x @ w.T`, where `weight` is `quantize(w)`."""
    codes, scales = _quantized(x, "bfloat16")
    axes = ((1,), (1,)), ((), ())
    sums = lax.dot_general(row_major(codes), weight.codes, axes, preferred_element_type=jnp.int32)
    return row_major(sums) * scales * weight.scales.T
