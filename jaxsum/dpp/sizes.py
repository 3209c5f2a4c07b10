"""Fixing the size of a subset.

A k-DPP is a DPP that happens to give k items, whatever the scale of its kernel. At the scale
whose expected size is k that is no rare event, which helps both normalising and sampling.
"""

import math

import jax
import jax.numpy as jnp
from jax import lax
from jaxtyping import Array

from jaxsum.dpp.determinants import gram
from jaxsum.dpp.greedy import reach
from jaxsum.dpp.kernels import (
    Kernel,
    LowRank,
    add_diagonal,
    matmul,
    scale,
    size_of,
)
from jaxsum.dpp.marginals import expected_size


def tilt(L: Kernel, k: int) -> tuple[Array, Array]:
    """Return the factor that brings one kernel's expected size near min(k, rank), and that size.

    The factor carries no gradient, since no result depends on it.
    """
    L = lax.stop_gradient(L)
    size, gain = reach(L, k)
    # The size-th eigenvalue lies between a fraction of that pick's gain and n times it.
    bounds = -jnp.log(gain) + jnp.array([-math.log(size_of(L)) - 4, 6], gain.dtype)
    if isinstance(L, LowRank) and L.diagonal is None:
        L = LowRank(jnp.linalg.qr(L.features, mode="r"))

    def halve(_: Array, bounds: Array) -> Array:
        middle = bounds.mean()
        # The expected size only approaches 0 and the rank.
        enough = expected_size(scale(L, jnp.exp(middle))) > jnp.maximum(size - 0.25, 0.25)
        return jnp.where(jnp.arange(2) == enough, middle, bounds)

    return jnp.exp(lax.fori_loop(0, 10, halve, bounds).mean()), size


def log_elementary(L: Kernel, k: int) -> tuple[Array, Array]:
    """Return log Σ det(L_S) over subsets of m = min(k, rank) items, and m.

    The sum is the coefficient of z^m in det(I + zL).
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
        return (sign * jnp.exp(-1j * reachable * angle)).real, size

    # The other half of the circle holds the conjugates.
    half = jnp.arange(nodes // 2 + 1, dtype=factor.dtype)
    cosines, sizes = lax.map(term, half * (2 * math.pi / nodes))
    chance = (jnp.where(half == 0, 1, 2) * cosines * jnp.exp(sizes - sizes[0])).sum() / nodes
    return sizes[0] + jnp.log(chance) - reachable * jnp.log(factor), reachable
