"""Fixing the size of a subset.

A k-DPP is a DPP that happens to give k items, whatever the scale of its kernel. At the scale
whose expected size is k that is no rare event, which helps both normalising and sampling.
"""

import math
from collections.abc import Callable

import jax
import jax.numpy as jnp
from jax import lax
from jaxtyping import Array

from jaxsum.dpp.determinants import gram
from jaxsum.dpp.kernels import (
    Kernel,
    LowRank,
    add_diagonal,
    diagonal_of,
    matmul,
    round_off,
    scale,
    size_of,
)
from jaxsum.dpp.marginals import expected_size


def drop_noise(eigenvalues: Array) -> Array:
    noise = round_off(eigenvalues.dtype, len(eigenvalues)) / 4 * eigenvalues.max()
    return jnp.where(eigenvalues > noise, eigenvalues, 0)


def _eigenvalues(L: Kernel) -> Array:
    small = matmul(L.features.T, L.features) if isinstance(L, LowRank) else L
    return drop_noise(jnp.linalg.eigvalsh(small))


def _bisect(size_at: Callable[[Array], Array], trace: Array, k: int, rank: Array) -> Array:
    # The expected size only approaches 0 and the rank.
    target = jnp.minimum(jnp.maximum(k, 0.25), rank - 0.25)
    unit = 1 / jnp.where(trace > 0, trace, 1)

    def halve(step: Array, middle: Array) -> Array:
        too_few = size_at(unit * jnp.exp(middle)) < target
        return middle + jnp.where(too_few, 16, -16) * 0.5 ** step.astype(trace.dtype)

    return unit * jnp.exp(lax.fori_loop(0, 16, halve, jnp.full_like(trace, 14)))


def tilt_eigenvalues(values: Array, k: int) -> tuple[Array, Array]:
    """Return the factor that brings the expected size near k, and min(k, rank)."""
    rank = (values > 0).sum()
    factor = _bisect(lambda t: (t * values / (1 + t * values)).sum(), values.sum(), k, rank)
    return factor, jnp.minimum(k, rank)


def tilt(L: Kernel, k: int) -> tuple[Array, Array]:
    """The same for one kernel. The factor carries no gradient, since no result depends on it."""
    L = lax.stop_gradient(L)
    if not isinstance(L, LowRank) or L.diagonal is None:
        return tilt_eigenvalues(_eigenvalues(L), k)
    free = L.diagonal > 0
    rank = free.sum() + (_eigenvalues(LowRank(jnp.where(free[:, None], 0, L.features))) > 0).sum()
    factor = _bisect(lambda t: expected_size(scale(L, t)), diagonal_of(L).sum(), k, rank)
    return factor, jnp.minimum(k, rank)


def log_elementary(L: Kernel, k: int) -> Array:
    """Return log Σ det(L_S) over subsets of size k: the coefficient of zᵏ in det(I + zL).

    It is read off by a discrete Fourier transform around the tilted circle. Unlike a recursion
    over eigenvalues, that has second derivatives where eigenvalues repeat, as padding's do, and
    needs none of the n eigenvalues of a low-rank kernel with a diagonal.
    """
    factor, reachable = tilt(L, k)
    if isinstance(L, LowRank) and L.diagonal is None:
        L = matmul(L.features.T, L.features)
    L = scale(L, factor)
    # The size has variance at most k, so the sizes k ± nodes that alias it are below rounding.
    digits = -math.log(jnp.finfo(factor.dtype).eps)
    nodes = min(max(size_of(L), k) + 1, math.ceil(math.sqrt(2 * digits * (k + 1)) + digits / 2))
    # An odd count leaves out z = -1, where the determinant may be 0.
    nodes |= 1

    @jax.checkpoint
    def term(angle: Array) -> tuple[Array, Array]:
        z = jnp.exp(1j * angle)
        if isinstance(L, LowRank) and L.diagonal is not None:
            own = 1 + z * L.diagonal
            sign, size = jnp.linalg.slogdet(gram(L.features, L.features * (z / own)[:, None]))
            sign, size = sign * jnp.exp(1j * jnp.angle(own).sum()), size + jnp.log(abs(own)).sum()
        else:
            sign, size = jnp.linalg.slogdet(add_diagonal(z * jnp.asarray(L), 1))
        return (sign * jnp.exp(-1j * k * angle)).real, size

    # The other half of the circle holds the conjugates.
    half = jnp.arange(nodes // 2 + 1, dtype=factor.dtype)
    cosines, sizes = lax.map(term, half * (2 * math.pi / nodes))
    chance = (jnp.where(half == 0, 1, 2) * cosines * jnp.exp(sizes - sizes[0])).sum() / nodes
    possible = reachable == k
    value = sizes[0] + jnp.log(jnp.where(possible, chance, 1)) - k * jnp.log(factor)
    return jnp.where(possible | jnp.isnan(value), value, -jnp.inf)
