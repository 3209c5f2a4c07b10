"""The forms that a kernel takes, and what the algorithms need from each."""

import operator
from functools import partial
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jaxtyping import Array, Bool, Float

from jaxsum.errors import InputError

# GPUs round float32 products to TF32 by default, which is too coarse for determinants.
matmul = partial(jnp.matmul, precision="highest")

Mask = Bool[Array, "*batch n"] | None


class LowRank(NamedTuple):
    """The kernel F Fᵀ + diag(d), kept as `features` `[..., n, rank]` and `diagonal` `[..., n]`.

    The diagonal may be absent, or one number. It must not be negative.
    """

    features: Float[Array, "*batch n rank"]
    diagonal: Float[Array, "*batch n"] | None = None

    def dense(self) -> Float[Array, "*batch n n"]:
        """Return the n × n matrix."""
        features, diagonal = prepare_low_rank(self)
        product = matmul(features, features.mT)
        return product if diagonal is None else add_diagonal(product, diagonal)


Kernel = Float[Array, "*batch n n"] | LowRank


def quality_similarity(quality: Float[Array, "*batch n"], similarity: Kernel) -> Kernel:
    """Return the kernel with entries qᵢ Sᵢⱼ qⱼ, in the form that `similarity` has.

    >>> quality_similarity(jnp.array([2.0, 1.0]), jnp.array([[1, 0.5], [0.5, 1]])).tolist()
    [[4.0, 1.0], [1.0, 1.0]]
    """
    return _quality_similarity(jnp.asarray(quality), prepare(similarity))


@jax.jit
def _quality_similarity(q: Array, similarity: Kernel) -> Kernel:
    # Padding may hold NaN, and its zero gradient times that NaN would reach the real items.
    def times(a: Array, b: Array) -> Array:
        bad_a, bad_b = ~jnp.isfinite(a), ~jnp.isfinite(b)
        return jnp.where(bad_a | bad_b, jnp.nan, jnp.where(bad_a, 0, a) * jnp.where(bad_b, 0, b))

    if isinstance(similarity, LowRank):
        features, diagonal = similarity
        scaled = None if diagonal is None else times(q, times(q, diagonal))
        return LowRank(times(q[..., None], features), scaled)
    return times(times(q[..., None], similarity), q[..., None, :])


def as_float(x: Any) -> Array:
    x = jnp.asarray(x)
    wide = jnp.issubdtype(x.dtype, jnp.floating) and x.dtype.itemsize >= 4
    return x if wide else x.astype(jnp.float32 if jnp.issubdtype(x.dtype, jnp.floating) else float)


def as_mask(mask: Any, n: int, default: bool, name: str) -> Array:
    if mask is None:
        return jnp.full(n, default)
    mask = jnp.asarray(mask)
    if mask.shape[-1:] != (n,):
        raise InputError(f"{name} must be a mask over {n} items, not of shape {mask.shape}")
    return mask.astype(bool)


def has_jitter(jitter: Any) -> bool:
    """Tell a jitter that is known to be 0, which allows cheaper algebra, from all others."""
    if jitter is not None and jnp.ndim(jitter):
        raise InputError("jitter must be one number; use vmap for several")
    return jitter is not None and not (isinstance(jitter, int | float) and jitter == 0)


def as_count(k: Any) -> Any:
    if k is not None and operator.index(k) < 0:
        raise InputError(f"k must not be negative, but is {k}")
    return None if k is None else int(k)


def prepare_low_rank(kernel: LowRank, where: Mask = None, jitter: Any = 0) -> LowRank:
    features, diagonal = as_float(kernel.features), kernel.diagonal
    if features.ndim < 2 or 0 in features.shape[-2:]:
        raise InputError(f"features must have shape [..., n, rank], not {features.shape}")
    n = features.shape[-2]
    if diagonal is not None or has_jitter(jitter):
        diagonal = (0 if diagonal is None else jnp.asarray(diagonal)) + jnp.full(
            n, jitter if has_jitter(jitter) else 0
        )
        diagonal = diagonal.astype(features.dtype)
    if where is not None:
        where = as_mask(where, n, True, "where")
        features = jnp.where(where[..., None], features, 0)
        diagonal = None if diagonal is None else jnp.where(where, diagonal, 0)
    return LowRank(features, diagonal)


def refuse_half_precision(dense: Any) -> None:
    """Rounded so coarsely, a kernel is no longer semidefinite, and the error passes for rank."""
    if (dtype := getattr(dense, "dtype", None)) in (jnp.float16, jnp.bfloat16):
        raise InputError(f"a dense kernel cannot be {dtype}; form it in float32, or use LowRank")


def prepare(kernel: Kernel, where: Mask = None, jitter: Any = 0) -> Kernel:
    """Return L + jitter·I as floats, with zeros for padding, so that it is never chosen."""
    if isinstance(kernel, LowRank):
        return prepare_low_rank(kernel, where, jitter)
    refuse_half_precision(kernel)
    kernel = as_float(kernel)
    if kernel.ndim < 2 or kernel.shape[-1] != kernel.shape[-2] or not kernel.shape[-1]:
        raise InputError(f"a dense kernel must have shape [..., n, n], not {kernel.shape}")
    if has_jitter(jitter):
        kernel = add_diagonal(kernel, jnp.full(kernel.shape[-1], jitter, kernel.dtype))
    if where is None:
        return kernel
    return restrict(kernel, as_mask(where, kernel.shape[-1], True, "where"))


def restrict(matrix: Array, mask: Array) -> Array:
    # Select rather than multiply: 0 · NaN would let padding through.
    return jnp.where(mask[..., :, None] & mask[..., None, :], matrix, 0)


def add_diagonal(matrix: Array, diagonal: Any) -> Array:
    eye = jnp.eye(matrix.shape[-1], dtype=bool)
    return matrix + jnp.where(eye, jnp.asarray(diagonal, matrix.dtype)[..., None], 0)


def as_dense(kernel: Kernel) -> Array:
    return kernel.dense() if isinstance(kernel, LowRank) else kernel


def size_of(kernel: Kernel) -> int:
    return (kernel.features if isinstance(kernel, LowRank) else kernel).shape[-2]


def diagonal_of(kernel: Kernel) -> Array:
    if not isinstance(kernel, LowRank):
        return jnp.diagonal(kernel, axis1=-2, axis2=-1)
    squares = (kernel.features * kernel.features).sum(axis=-1)
    return squares if kernel.diagonal is None else squares + kernel.diagonal


def scale(kernel: Kernel, factor: Array) -> Kernel:
    """Multiply one kernel by a number."""
    if not isinstance(kernel, LowRank):
        return kernel * factor
    diagonal = None if kernel.diagonal is None else kernel.diagonal * factor
    return LowRank(kernel.features * jnp.sqrt(factor), diagonal)


def round_off(dtype: Any, terms: Any) -> Array:
    """Return the share of a diagonal entry that is noise after subtracting this many terms."""
    return 16 * jnp.finfo(dtype).eps * jnp.sqrt(jnp.asarray(terms + 1, dtype))


def with_slack(budget: Array, terms: int) -> Array:
    """Ten costs of 0.1 must fit a budget of 1, however their sum rounds."""
    return budget * (1 + round_off(budget.dtype, terms) / 8)
