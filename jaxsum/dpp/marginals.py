"""Inclusion probabilities, and conditioning on chosen items."""

from functools import partial

import jax
import jax.numpy as jnp
from jax.scipy.linalg import solve_triangular
from jaxtyping import Array, Bool, Float

from jaxsum.dpp.batching import map_kernels
from jaxsum.dpp.determinants import split_members, take_rows
from jaxsum.dpp.kernels import (
    Kernel,
    LowRank,
    Mask,
    add_diagonal,
    as_mask,
    diagonal_of,
    matmul,
    prepare,
    restrict,
    round_off,
    size_of,
)


@jax.custom_jvp
def _triangle(matrix: Array) -> Array:
    return jnp.linalg.qr(matrix, mode="r")


@_triangle.defjvp
def _triangle_jvp(primals: tuple[Array], tangents: tuple[Array]) -> tuple[Array, Array]:
    # JAX's rule multiplies at the default precision, which on a GPU or TPU spoils the gradient.
    with jax.default_matmul_precision("highest"):
        return jax.jvp(partial(jnp.linalg.qr, mode="r"), primals, tangents)


def _whiten(features: Array, weighted: Array) -> Array:
    """Return F R⁻¹, where Rᵀ R = I + Wᵀ W. Forming that sum would round the I away."""
    *batch, _, rank = weighted.shape
    eye = jnp.broadcast_to(jnp.eye(rank, dtype=weighted.dtype), (*batch, rank, rank))
    factor = _triangle(jnp.concatenate([weighted, eye], axis=-2))
    return matmul(features, solve_triangular(factor, eye))


def _solve(matrix: Array, right: Array) -> Array:
    """Solve at a unit diagonal, or else pivoting would go by the items' quality and lose digits."""
    scale = jax.lax.stop_gradient(jax.lax.rsqrt(diagonal_of(matrix)))[..., None]
    return scale * jnp.linalg.solve(scale * matrix * scale.mT, scale * right)


def _dense_marginal(L: Array) -> Array:
    L = (L + L.mT) / 2
    # Solving keeps small probabilities accurate, where I - (L + I)⁻¹ would round them away.
    solved = _solve(add_diagonal(L, 1), L)
    # Of two mirrored entries, the one in the row of the larger item is the more accurate.
    sizes = jax.lax.stop_gradient(1 + diagonal_of(L))[..., None]
    part = solved * (sizes / (sizes + sizes.mT))
    return part + part.mT


@jax.jit
def marginal_kernel(L: Kernel, *, where: Mask = None) -> Kernel:
    """Return K = L (L + I)⁻¹, for which P(A ⊆ S) = det(K_A). A `LowRank` gives a `LowRank`."""
    L = prepare(L, where)
    if not isinstance(L, LowRank):
        return _dense_marginal(L)
    features, diagonal = L
    if diagonal is None:
        return LowRank(_whiten(features, features))
    shrink = 1 / (1 + diagonal[..., None])
    whitened = _whiten(features * shrink, features * jnp.sqrt(shrink))
    return LowRank(whitened, diagonal * shrink[..., 0])


@jax.jit
def marginals(L: Kernel, *, where: Mask = None) -> Float[Array, "*batch n"]:
    """Return each item's probability of being chosen: the diagonal of K.

    >>> [round(p, 3) for p in marginals(jnp.diag(jnp.array([1.0, 3.0]))).tolist()]
    [0.5, 0.75]
    """
    return diagonal_of(marginal_kernel(L, where=where))


@jax.jit
def expected_size(L: Kernel, *, where: Mask = None) -> Float[Array, " *batch"]:
    """Return the mean size of a sample: the trace of K."""
    return marginals(L, where=where).sum(axis=-1)


def condition(
    L: Kernel, given: Bool[Array, "*batch n"], *, where: Mask = None, jitter: float | Array = 0
) -> Kernel:
    """Return the kernel of the other items, once `given` are known to be in the subset.

    This is the Schur complement of L + jitter·I, at full size and in the same form, with zeros
    for given items and padding. Leave an item out of `where` to condition on its absence.
    The given items must be possible together, which a jitter ensures.
    """
    L = prepare(L, where, jitter)
    n = size_of(L)
    return _condition(L, as_mask(given, n, False, "given") & as_mask(where, n, True, "where"))


@jax.jit
def _condition(L: Kernel, given: Array) -> Kernel:
    rest = map_kernels(_low_rank if isinstance(L, LowRank) else _dense, L, given)
    # Items that the given ones explain fully must be 0, or their round-off would pass for rank.
    before = diagonal_of(L)
    noise = before * round_off(before.dtype, given.sum(axis=-1, keepdims=True))
    return prepare(rest, ~given & ~(diagonal_of(rest) <= noise))


def _dense(L: Array, given: Array) -> Array:
    rows = jnp.where(given[:, None], L, 0)
    solved = _solve(add_diagonal(restrict(L, given), ~given), rows)
    explained = matmul(jnp.where(given, L, 0), solved)
    return L - (explained + explained.T) / 2


def _low_rank(L: LowRank, given: Array) -> LowRank:
    features = L.features
    diagonal = jnp.zeros(len(features), features.dtype) if L.diagonal is None else L.diagonal
    index, exists, own, rest = split_members(diagonal, given, features.shape[-1])
    weights = jnp.where(rest, jax.lax.rsqrt(jnp.where(rest, diagonal, 1)), 0)
    features = _whiten(features, features * weights[:, None])

    # The square-root form of a Kalman update, which also holds where the diagonal is 0.
    rows, own = jnp.where(exists[:, None], take_rows(features, index), 0), jnp.where(exists, own, 1)
    factor = jnp.linalg.cholesky(add_diagonal(matmul(rows, rows.T), own))
    root = jnp.where(own > 0, jnp.sqrt(jnp.where(own > 0, own, 1)), 0)
    left, right = (
        solve_triangular(c, rows, lower=True) for c in (factor, add_diagonal(factor, root))
    )
    return LowRank(features - matmul(features, matmul(left.T, right)), L.diagonal)
