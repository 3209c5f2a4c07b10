"""Ridge regression from sums over rows, so that its cost is linear in their number."""

from collections.abc import Sequence
from functools import partial

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from jax.scipy.linalg import cho_factor, cho_solve
from jaxtyping import Array, Float

_CHUNK = 1024
MAX_RANK = 2048


def normal_equations(
    designs: Sequence[np.ndarray], targets: Sequence[np.ndarray]
) -> Float[Array, "d+1 d+1"]:
    """Return Σ [X y]ᵀ[X y] / steps over videos, which so count alike. These sums can be added."""
    rows = np.concatenate(
        [np.column_stack([x, y]) / len(y) ** 0.5 for x, y in zip(designs, targets, strict=True)],
        dtype=np.float32,
    )
    total = jnp.zeros((rows.shape[1],) * 2, jnp.float32)
    for first in range(0, len(rows), _CHUNK):
        chunk = rows[first : first + _CHUNK]
        # Chunks of one size share one compiled program.
        total = _add_products(total, np.pad(chunk, [(0, _CHUNK - len(chunk)), (0, 0)]))
    return total


@partial(jax.jit, donate_argnums=0)
def _add_products(total: Array, rows: Array) -> Array:
    return total + jnp.matmul(rows.T, rows, precision=lax.Precision.HIGHEST)


@jax.jit
def solve_ridge(
    equations: Float[Array, "d+1 d+1"], penalties: Float[Array, " penalties"]
) -> Float[Array, "d penalties"]:
    """Return (XᵀX + λ·trace(XᵀX)·I)⁻¹ Xᵀy for each λ, from `normal_equations`.

    The trace makes λ free of the features' scale, and bounds the condition number by 1 + 1/λ.

    >>> equations = normal_equations([np.array([[1.0], [-1.0]])], [np.array([2.0, -2.0])])
    >>> np.round(solve_ridge(equations, np.array([0.0, 1.0])), 3).tolist()
    [[2.0, 1.0]]
    """
    gram, moment = equations[:-1, :-1], equations[:-1, -1]
    trace = jnp.trace(gram)
    scale = jnp.where(trace > 0, trace, 1) * jnp.eye(len(gram), dtype=gram.dtype)

    def solve(penalty: Array) -> Array:
        return cho_solve(cho_factor(gram + penalty.astype(gram.dtype) * scale, lower=True), moment)

    return lax.map(solve, penalties).T


def narrowing(designs: Sequence[np.ndarray], rng: np.random.Generator) -> np.ndarray | None:
    """Return an orthonormal basis for rows wider than `MAX_RANK`, or None if they are not.

    It spans random mixtures of the rows, so it favours their main directions, and loses nothing
    if there are at most `MAX_RANK` rows.
    """
    if designs[0].shape[1] <= MAX_RANK:
        return None
    rank = min(MAX_RANK, sum(map(len, designs)))
    sketch = sum(x.T @ rng.standard_normal((len(x), rank), np.float32) for x in designs)
    return np.linalg.qr(sketch)[0]
