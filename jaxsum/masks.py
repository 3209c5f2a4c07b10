"""The `where=` of functions over steps."""

from typing import Any

import jax.numpy as jnp
from jaxtyping import Array

from jaxsum.errors import InputError


def real_steps(where: Any, shape: tuple[int, ...]) -> Array:
    """Return a boolean mask of this shape. Left as integers, 0 and 1 would both negate to true."""
    where = jnp.asarray(True if where is None else where)
    if where.dtype != bool and where.shape[-1:] != shape[-1:]:
        raise InputError(f"where must be a mask over {shape[-1]} steps, not of shape {where.shape}")
    return jnp.broadcast_to(where.astype(bool), shape)
