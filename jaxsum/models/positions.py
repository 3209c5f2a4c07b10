"""Sinusoidal position tables."""

import math

import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float


def sinusoids(
    rows: int, columns: int, width: int, base: float, start: Array | int = 0
) -> Float[Array, "rows columns"]:
    """Return sin(t / base^(2i/width)) in column 2i, and the cosine in 2i + 1, from t = `start`.

    With t = coarse + fine, the angle-sum rule builds the table from two of √rows rows.
    That costs two products an entry, where a sine would cost more than the softmax it feeds.
    """
    column = np.arange(columns)
    rate = base ** (-2.0 * (column // 2) / width)
    block = math.isqrt(rows - 1) + 1
    coarse = (start + np.arange(0, rows, block))[:, None, None] * rate + column % 2 * np.pi / 2
    fine = np.arange(block)[:, None] * rate
    # Whatever is known while tracing is worked out then, in float64.
    sin_a, cos_a, sin_b, cos_b = (
        jnp.asarray(wave, jnp.float32)
        for angle in (coarse, fine)
        for xp in [angle.__array_namespace__()]
        for wave in (xp.sin(angle), xp.cos(angle))
    )
    return (sin_a * cos_b + cos_a * sin_b).reshape(-1, columns)[:rows]
