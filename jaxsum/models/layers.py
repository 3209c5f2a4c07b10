"""Dense layers, norms and the scoring head that every model ends with."""

from typing import Literal

import jax
import jax.numpy as jnp
from flax import linen as nn
from jaxtyping import Array, Float

from jaxsum.models.dropout import dropout, dropout_key
from jaxsum.models.products import Precision, matmul

Init = Literal["he", "fan-in"]
EPSILON = 1e-6


def _uniform(bound: float) -> nn.initializers.Initializer:
    return lambda key, shape, dtype=jnp.float32: jax.random.uniform(
        key, shape, dtype, -bound, bound
    )


class Dense(nn.Module):
    """A linear layer. With `stacked`, each entry of the third-last axis has its own kernel.

    `scheme` is "he" (He-uniform, biases 0.1) or "fan-in" (both U(±1/√fan_in), as in PyTorch).
    """

    width: int
    scheme: Init
    precision: Precision
    use_bias: bool = True
    stacked: bool = False

    @nn.compact
    def __call__(self, x: Float[Array, "*batch steps d"]) -> Float[Array, "*batch steps width"]:
        fan_in = x.shape[-1]
        he = self.scheme == "he"
        weights = _uniform(((6 if he else 1) / fan_in) ** 0.5)
        stack = x.shape[-3:-2] if self.stacked else ()
        kernel = self.param("kernel", weights, (*stack, fan_in, self.width))
        if self.width == 1:
            # Scores stay in float32: rounding them would make ties, and saves nothing.
            y = (x * kernel.mT).sum(axis=-1, keepdims=True)
        else:
            y = matmul(x, kernel, self.precision)
        if self.use_bias:
            y += self.param(
                "bias", nn.initializers.constant(0.1) if he else weights, (self.width,), x.dtype
            )
        return y


def safe_sqrt(x: Array) -> Array:
    """Return √x, with gradient 0 rather than infinity at 0 (padding, or a constant row)."""
    return jnp.where(x > 0, jnp.sqrt(jnp.where(x > 0, x, 1)), 0)


def unit_rows(x: Float[Array, "*batch d"]) -> Float[Array, "*batch d"]:
    """Scale each row to length 1, leaving rows of zeros as they are."""
    return x * jax.lax.rsqrt(jnp.maximum((x * x).sum(axis=-1, keepdims=True), 1e-24))


class Norm(nn.Module):
    """Layer normalisation; `by_std` divides by (n-1 standard deviation + ε), as VASNet does."""

    by_std: bool

    @nn.compact
    def __call__(self, x: Float[Array, "*batch d"]) -> Float[Array, "*batch d"]:
        width = x.shape[-1]
        centred = x - x.mean(axis=-1, keepdims=True)
        squares = (centred * centred).sum(axis=-1, keepdims=True)
        if self.by_std:
            inverse = 1 / (safe_sqrt(squares / max(width - 1, 1)) + EPSILON)
        else:
            inverse = jax.lax.rsqrt(squares / width + EPSILON)
        scale = self.param("scale", nn.initializers.ones, (width,), x.dtype)
        return centred * inverse * scale + self.param(
            "bias", nn.initializers.zeros, (width,), x.dtype
        )


class Head(nn.Module):
    """Dense, ReLU, dropout, norm, Dense, sigmoid: one score in (0, 1) for each step."""

    hidden: int
    by_std: bool
    scheme: Init
    precision: Precision

    @nn.compact
    def __call__(self, x: Float[Array, "steps d"], train: bool) -> Float[Array, " steps"]:
        x = nn.relu(Dense(self.hidden, self.scheme, self.precision, name="hidden")(x))
        x = Norm(self.by_std, name="norm")(dropout(dropout_key(self, train), x))
        return nn.sigmoid(Dense(1, self.scheme, self.precision, name="score")(x)[..., 0])
