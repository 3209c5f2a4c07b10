"""Log-determinants with derivatives of every order, for dense and low-rank matrices."""

import math

import jax
import jax.numpy as jnp
from jax import lax
from jaxtyping import Array

from jaxsum.dpp.kernels import add_diagonal, diagonal_of, matmul, restrict
from jaxsum.layout import row_major

# LAPACK takes one matrix at a time, so for small ones a CPU is 3x faster eliminating across
# the batch. Larger ones are halved down to this size first, and past the second go to LAPACK.
_SWEEP, _HALVE = 16, 64
# Eliminating this many entries at a time stays in one core's cache. XLA would split a larger step
# between cores, and passing the entries back and forth can take three times as long as the work.
_SWEEP_ENTRIES = 13_000


@jax.custom_jvp
def logdet(matrix: Array) -> Array:
    """Return log det of positive semidefinite matrices. If singular: -inf, with gradient 0."""
    return jnp.linalg.slogdet(matrix)[1]


@logdet.defjvp
def _logdet_jvp(primals: tuple[Array], tangents: tuple[Array]) -> tuple[Array, Array]:
    value, inverse = _with_inverse(*primals)
    return value, _inner(inverse.mT, *tangents)


def _inner(a: Array, b: Array) -> Array:
    return (a * b).sum(axis=(-2, -1))


@jax.custom_jvp
def _with_inverse(matrix: Array) -> tuple[Array, Array]:
    """Return the log-determinant and the inverse, which is 0 for a singular matrix."""
    n, on_cpu = matrix.shape[-1], jax.default_backend() == "cpu"
    if on_cpu and n <= _SWEEP:
        value, inverse = _sweep(matrix)
    elif on_cpu and n <= _HALVE:
        value, lower, upper = _halve(matrix)
        inverse = matmul(upper, lower)
    else:
        value, inverse = _pivoted(matrix)
    return value, jnp.where((value == -jnp.inf)[..., None, None], 0, inverse)


@_with_inverse.defjvp
def _with_inverse_jvp(primals: tuple[Array], tangents: tuple[Array]) -> tuple[tuple, tuple]:
    value, inverse = _with_inverse(*primals)
    changes = _inner(inverse.mT, *tangents), -matmul(matmul(inverse, *tangents), inverse)
    return (value, inverse), changes


def _pivoted(matrix: Array) -> tuple[Array, Array]:
    """Return the log-determinant and the inverse, from one LU factorisation."""
    # Unless the diagonal is near 1, pivoting goes by the items' quality and loses digits.
    # Powers of two round nothing, so a singular matrix stays singular.
    roots = jnp.sqrt(diagonal_of(matrix))
    scale = 1 / _power_of_two(jnp.where(roots > 0, roots, 1))
    rows, columns = scale[..., None], scale[..., None, :]
    both, _, order = lax.linalg.lu(rows * matrix * columns)
    value = jnp.log(abs(diagonal_of(both)) / scale / scale).sum(axis=-1)
    # Invert U first. `inv` does so last, and its X has A X near I but not X A, while a gradient
    # with respect to qualities needs both.
    eye = jnp.broadcast_to(jnp.eye(both.shape[-1], dtype=both.dtype), both.shape)
    upper = lax.linalg.triangular_solve(both, eye, left_side=True)
    inverse = lax.linalg.triangular_solve(both, upper, lower=True, unit_diagonal=True)
    inverse = jnp.take_along_axis(inverse, order.argsort()[..., None, :], axis=-1)
    singular = (diagonal_of(both) == 0).any(axis=-1)
    return jnp.where(singular, -jnp.inf, value), rows * inverse * columns


def _power_of_two(x: Array) -> Array:
    """Keep only the exponent's bits. Arithmetic would not do: a GPU's division is not exact."""
    bits = jnp.dtype(f"int{8 * x.dtype.itemsize}")
    return (x.view(bits) & jnp.array(jnp.inf, x.dtype).view(bits)).view(x.dtype)


def _halve(matrix: Array) -> tuple[Array, Array, Array]:
    """Return the log-determinant, and the inverses of the triangular factors L and U.

    A Schur complement formed with a block's whole inverse would square the condition number.
    """
    n = matrix.shape[-1]
    if n <= _SWEEP:
        value, both = _sweep(matrix, triangles=True)
        pivots, eye = diagonal_of(both)[..., None, :], jnp.eye(n, dtype=both.dtype)
        upper = (eye - jnp.triu(both, 1)) / jnp.where(pivots == 0, 1, pivots)
        return value, eye + jnp.tril(both, -1), upper
    (a, b), (c, d) = (jnp.array_split(rows, 2, -1) for rows in jnp.array_split(matrix, 2, -2))
    first, lower_a, upper_a = _halve(a)
    right, below = matmul(lower_a, b), matmul(c, upper_a)
    second, lower_d, upper_d = _halve(d - matmul(below, right))
    right, below = matmul(matmul(upper_a, right), upper_d), matmul(lower_d, matmul(below, lower_a))
    lower = jnp.block([[lower_a, jnp.zeros_like(b)], [-below, lower_d]])
    return first + second, lower, jnp.block([[upper_a, -right], [jnp.zeros_like(c), upper_d]])


def _sweep(matrix: Array, triangles: bool = False) -> tuple[Array, Array]:
    *batch, n, _ = matrix.shape
    count = math.prod(batch)
    size = max(min(count, _SWEEP_ENTRIES // n**2 // 16 * 16), 1)
    chunks = jnp.pad(matrix.reshape(count, n, n), [(0, -count % size), (0, 0), (0, 0)])

    def one(chunk: Array) -> tuple[Array, Array]:
        value, inverse = sweep(jnp.moveaxis(chunk, 0, -1), triangles)
        return value, jnp.moveaxis(inverse, -1, 0)

    value, inverse = lax.map(one, chunks.reshape(-1, size, n, n))
    value, inverse = value.ravel()[:count], inverse.reshape(-1, n, n)[:count]
    return value.reshape(batch), inverse.reshape(matrix.shape)


def sweep(across: Array, triangles: bool = False) -> tuple[Array, Array]:
    """Return the log-determinants and inverses of matrices `[n, n, batch]`.

    This is Gauss-Jordan elimination, which needs no pivoting on definite matrices.
    With `triangles` it stops short of multiplying out the inverse: for a matrix L D U, that leaves
    L⁻¹ below the diagonal, D on it, and -U⁻¹ above.
    """
    n = len(across)

    def eliminate(item: Array, state: tuple[Array, Array]) -> tuple[Array, Array]:
        value, rest = state
        own, pivot = (jnp.arange(n) == item)[:, None], rest[item, item]
        row = jnp.where(own, 1, rest[item]) / jnp.where(pivot == 0, 1, pivot)
        column = jnp.where(own, -1, rest[:, item])
        new = jnp.where(own[:, None] | own, 0, rest) - column[:, None] * row
        if triangles:
            later = (jnp.arange(n) > item)[:, None]
            new = jnp.where(later[:, None] | later, new, rest)
        return value + jnp.log(abs(pivot)), new

    return lax.fori_loop(0, n, eliminate, (jnp.zeros_like(across[0, 0]), across))


def gram(left: Array, right: Array) -> Array:
    """Return I + leftᵀ right."""
    return add_diagonal(matmul(row_major(left.mT), right), 1)


@jax.custom_jvp
def logdet_gram(features: Array) -> Array:
    """Return log det(I + Fᵀ F), whose gradient takes one product with F, not two."""
    return logdet(gram(features, features))


@logdet_gram.defjvp
def _logdet_gram_jvp(primals: tuple[Array], tangents: tuple[Array]) -> tuple[Array, Array]:
    (features,) = primals
    value, inverse = _with_inverse(gram(features, features))
    return value, _inner(matmul(features, 2 * inverse), *tangents)


def logdet_of(matrix: Array, members: Array) -> Array:
    """Return log det of the rows and columns in `members`."""
    return logdet(add_diagonal(restrict(matrix, members), ~members))


def first_members(members: Array, count: int) -> tuple[Array, Array]:
    """Return the indices of the first `count` members, and which of those exist."""
    seen = jnp.cumsum(members, axis=-1)
    wanted = jnp.arange(1, count + 1)
    search = jnp.vectorize(jnp.searchsorted, signature="(n),(k)->(k)")
    return search(seen, wanted).clip(max=members.shape[-1] - 1), wanted <= seen[..., -1:]


def take_rows(matrix: Array, index: Array) -> Array:
    rows = jnp.vectorize(lambda x, i: x.at[i].get(mode="clip"), signature="(n,r),(k)->(k,r)")
    return rows(matrix, index)


def split_members(diagonal: Array, members: Array, rank: int) -> tuple[Array, Array, Array, Array]:
    """Set apart the `rank` members with the smallest diagonal, since we divide by the rest.

    Returns their indices, which of those exist, their diagonal, and the mask of the rest.
    """
    diagonal, members = jnp.broadcast_arrays(diagonal, members)
    order = jnp.where(members, -lax.stop_gradient(diagonal), -jnp.inf)
    values, index = lax.top_k(order, min(rank, members.shape[-1]))
    rest = jnp.put_along_axis(members, index, False, axis=-1, inplace=False)
    return index, values != -jnp.inf, jnp.take_along_axis(diagonal, index, axis=-1), rest


def logdet_low_rank(left: Array, right: Array, diagonal: Array, members: Array) -> Array:
    """Return log det of (diag(d) + left rightᵀ) on `members`, even where some d are 0."""
    index, exists, own, rest = split_members(diagonal, members, left.shape[-1])
    # More zeros than the rank make the matrix singular.
    singular = (rest & (diagonal == 0)).any(axis=-1)
    rest &= diagonal != 0
    safe = jnp.where(rest, diagonal, 1)
    small = gram(right, left * jnp.where(rest, 1 / safe, 0)[..., None])
    solved = jnp.linalg.solve(small, take_rows(right, index).mT)
    block = add_diagonal(matmul(take_rows(left, index), solved), own)
    total = jnp.log(safe).sum(axis=-1) + logdet(small) + logdet_of(block, exists)
    return jnp.where(singular, -jnp.inf, total)
