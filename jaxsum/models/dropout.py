"""Dropout at rate 0.5, at one random bit an element."""

import jax
import jax.numpy as jnp
import numpy as np
from flax import linen as nn
from jax import lax
from jaxtyping import Array, Float

_GOLDEN = np.uint32(0x9E3779B9)


def dropout_key(module: nn.Module, train: bool) -> Array | None:
    return module.make_rng("dropout") if train else None


def _scramble(x: Array) -> Array:
    """MurmurHash3's finaliser: each input bit flips each output bit half the time."""
    for shift, factor in ((16, 0x85EBCA6B), (13, 0xC2B2AE35), (16, 1)):
        folded = lax.bitwise_xor(x, lax.shift_right_logical(x, np.uint32(shift)))
        x = lax.mul(folded, np.uint32(factor))
    return x


def _words(key: Array, shape: tuple[int, ...]) -> Array:
    """Hash the key with each index.

    Unlike `jax.random.bits`, an entry does not depend on the shape, so padding cannot change
    the mask; and on CPU this compiles to one kernel rather than a loop of many.
    """
    seed = jax.random.key_data(key)
    words = seed[0]
    for axis, size in enumerate(shape):
        along = [size if n == axis else 1 for n in range(len(shape))]
        index = lax.broadcasted_iota(jnp.uint32, along, axis)
        words = _scramble((words + seed[-1]) ^ (index * _GOLDEN))
    return words


def dropout(key: Array | None, x: Float[Array, "*batch rows d"]) -> Float[Array, "*batch rows d"]:
    """Zero half of `x` and double the rest. Without a key, return `x`."""
    if key is None:
        return x
    *batch, rows, width = x.shape
    # A word serves 32 rows of one column, so that unpacking is contiguous.
    words = _words(key, (*batch, -(-rows // 32), width))[..., None, :]
    bits = (words >> jnp.arange(32, dtype=jnp.uint32)[:, None]) & 1
    keep = bits.reshape(*batch, -1, width)[..., :rows, :]
    return jnp.where(keep == 1, 2 * x, 0)
