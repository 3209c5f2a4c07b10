"""The `where=` of functions over steps."""

from typing import Any

import jax
import jax.numpy as jnp
from jaxtyping import Array

from jaxsum.errors import InputError
from jaxsum.selections import checked_mask


def check_where(where: Any) -> None:
    """Refuse step numbers given for a mask, unless tracing hides them or it is boolean already."""
    unknown = any(isinstance(x, jax.core.Tracer) for x in jax.tree.leaves(where))
    if where is not None and getattr(where, "dtype", None) != "bool" and not unknown:
        checked_mask("where", where)


def real_steps(where: Any, shape: tuple[int, ...]) -> Array:
    """Return a boolean mask of this shape. Left as integers, 0 and 1 would both negate to true."""
    mask = jnp.asarray(True if where is None else where)
    if mask.dtype != bool and mask.shape[-1:] != shape[-1:]:
        raise InputError(f"where must be a mask over {shape[-1]} steps, not of shape {mask.shape}")
    check_where(where)
    return jnp.broadcast_to(mask.astype(bool), shape)
