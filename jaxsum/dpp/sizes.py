"""Fixing the size of a subset.

A k-DPP is a DPP that happens to give k items, whatever the scale of its kernel. At the scale
whose expected size is k that is no rare event, which helps both normalising and sampling.
"""

import math
from collections.abc import Callable
from functools import partial

import jax
import jax.numpy as jnp
from jax import lax
from jaxtyping import Array

from jaxsum.dpp.determinants import gram, logdet
from jaxsum.dpp.greedy import reach
from jaxsum.dpp.kernels import Kernel, LowRank, add_diagonal, diagonal_of, matmul, scale, size_of
from jaxsum.dpp.marginals import expected_size, marginal_kernel

_MAX_TRIES = 20


def tilt(L: Kernel, k: int) -> tuple[Array, Array]:
    """Return the factor that brings one kernel's expected size near min(k, rank), and that size.

    The factor carries no gradient, since no result depends on it.
    """
    L = lax.stop_gradient(L)
    size, gain = reach(L, k)
    # The expected size only approaches 0 and the rank.
    wanted = jnp.maximum(size - 0.25, 0.25).astype(gain.dtype)
    # The size-th eigenvalue lies between a fraction of that pick's gain and n times it.
    bounds = -jnp.log(gain) + jnp.array([-math.log(size_of(L)) - 4, 6], gain.dtype)
    # This is the answer if no eigenvalue stands out. Items far above that pick count as 1 at most.
    guess = jnp.log(wanted / jnp.minimum(diagonal_of(L), size_of(L) * gain).sum())
    if isinstance(L, LowRank) and L.diagonal is None:
        L = LowRank(jnp.linalg.qr(L.features, mode="r"))

    def improve(state: tuple) -> tuple:
        """Take a secant step on the logarithms, or halve the bounds if that would leave them."""
        tries, bounds, guess, last, last_error = state
        at = jnp.where((bounds[0] < guess) & (guess < bounds[1]), guess, bounds.mean())
        error = jnp.log(expected_size(scale(L, jnp.exp(at))) / wanted)
        bounds = jnp.where(jnp.arange(2) == (error > 0), at, bounds)
        slope = jnp.where(tries == 0, 1, (error - last_error) / (at - last))
        return tries + 1, bounds, at - error / slope, at, error

    def far(state: tuple) -> Array:
        return (state[0] < _MAX_TRIES) & (wanted * abs(jnp.expm1(state[-1])) > 0.2)

    start = 0, bounds, guess, guess, jnp.ones_like(guess)
    return jnp.exp(lax.while_loop(far, improve, start)[3]), size


def log_elementary(L: Kernel, k: int) -> tuple[Array, Array]:
    """Return log Σ det(L_S) over subsets of m = min(k, rank) items, and m.

    The sum is det(I + L) times the chance that the DPP gives m items, here at the tilted scale.
    """
    factor, size = tilt(L, k)
    if isinstance(L, LowRank) and L.diagonal is None:
        L = matmul(L.features.T, L.features)
    L = scale(L, factor)
    # The size has variance at most k, so the sizes k ± nodes that alias it are below rounding.
    digits = -math.log(jnp.finfo(factor.dtype).eps)
    nodes = min(max(size_of(L), k) + 1, math.ceil(math.sqrt(2 * digits * (k + 1)) + digits / 2))
    # An odd count leaves out z = -1, where the determinant may be 0.
    nodes |= 1
    angles = jnp.arange(nodes // 2 + 1, dtype=factor.dtype) * (2 * math.pi / nodes)
    if isinstance(L, LowRank):
        logs = _at_angles(partial(_low_rank_log, L), angles)
        total, chance = logs[0].real, _coefficient(logs - logs[0], angles, size)
    else:
        total, chance = logdet(add_diagonal(L, 1)), _chance(marginal_kernel(L), angles, size)
    return total + jnp.log(chance) - size * jnp.log(factor), size


def _coefficient(logs: Array, angles: Array, power: Array) -> Array:
    """Read a coefficient off a real polynomial's logarithms on half the unit circle."""
    terms = jnp.exp(logs - 1j * power * angles).real
    # The other half holds the conjugates.
    return (2 * terms.sum() - terms[0]) / (2 * len(angles) - 1)


def _at_angles(function: Callable[[Array], Array], angles: Array) -> Array:
    return lax.map(jax.checkpoint(function), jnp.exp(1j * angles))


def _complex_logdet(matrix: Array) -> Array:
    sign, size = jnp.linalg.slogdet(matrix)
    return size + 1j * jnp.angle(sign)


def _low_rank_log(L: LowRank, z: Array) -> Array:
    """Return log det(I + zL), which needs none of the n eigenvalues."""
    own = 1 + z * jnp.asarray(L.diagonal)
    return jnp.log(own).sum() + _complex_logdet(gram(L.features, L.features * (z / own)[:, None]))


@jax.custom_jvp
def _chance(K: Array, angles: Array, size: Array) -> Array:
    """Return P(size), the coefficient of z^size in det(I + (z - 1)K).

    K's eigenvalues are at most 1, so a few huge ones of L cannot drown the others.
    """
    return _chance_of_heads(jnp.linalg.eigvalsh(K), angles, size)


def _chance_of_heads(coins: Array, angles: Array, size: Array) -> Array:
    logs = jnp.log1p(jnp.expm1(1j * angles)[:, None] * coins).sum(axis=-1)
    return _coefficient(logs, angles, size)


@_chance.defjvp
def _chance_jvp(primals: tuple, tangents: tuple) -> tuple[Array, Array]:
    value, gradient = _with_gradient(*primals)
    return value, (gradient * tangents[0]).sum()


@jax.custom_jvp
def _with_gradient(K: Array, angles: Array, size: Array) -> tuple[Array, Array]:
    coins, vectors = jnp.linalg.eigh(K)
    value, slopes = jax.value_and_grad(_chance_of_heads)(coins, angles, size)
    return value, matmul(vectors * slopes, vectors.T)


@_with_gradient.defjvp
def _with_gradient_jvp(primals: tuple, tangents: tuple) -> tuple[tuple, tuple]:
    """Go by determinants: eigenvectors have no derivative where values repeat, as padding's do."""
    K, angles, size = primals

    def chance(K: Array) -> Array:
        logs = _at_angles(lambda z: _complex_logdet(add_diagonal((z - 1) * K, 1)), angles)
        return _coefficient(logs, angles, size)

    return jax.jvp(jax.value_and_grad(chance), (K,), tangents[:1])
