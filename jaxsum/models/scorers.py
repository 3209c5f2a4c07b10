"""The importance scorers of the temporal perturbations paper: MLP, VASNet and PGL-SUM."""

from typing import get_args

import jax.numpy as jnp
from flax import linen as nn
from jaxtyping import Array, Bool, Float

from jaxsum.errors import InputError
from jaxsum.masks import real_steps
from jaxsum.models.attention import Attention
from jaxsum.models.dropout import dropout, dropout_key
from jaxsum.models.layers import Head, Init, Norm, unit_rows
from jaxsum.models.positions import sinusoids
from jaxsum.models.products import Precision

PARTS = 4


class Scorer(nn.Module):
    """Maps features `[..., steps, d]` to scores `[..., steps]` in (0, 1), and 0 on padding.

    Attributes:
      hidden: the width of attention and of the head's hidden layer.
      scheme: initial weights; see `Dense`.
      precision: what matrix products round their operands to. Weights stay in float32.
    """

    hidden: int = 1024
    scheme: Init = "he"
    precision: Precision = "float32"

    def score(self, x: Float[Array, "steps d"], length: Array, train: bool) -> Array:
        """Score one video whose first `length` rows are real, and whose other rows are finite."""
        raise NotImplementedError

    @nn.compact
    def __call__(
        self,
        features: Float[Array, "*batch steps d"],
        *,
        where: Bool[Array, "*batch steps"] | None = None,
        train: bool = False,
    ) -> Float[Array, "*batch steps"]:
        features = jnp.asarray(features, jnp.float32)
        shape = features.shape[:-1]
        where = real_steps(where, shape)
        for name, choices in ("scheme", get_args(Init)), ("precision", get_args(Precision)):
            if (value := getattr(self, name)) not in choices:
                raise InputError(f"{name} must be one of {choices}, not {value!r}")
        score = Scorer._score_masked
        for _ in shape[:-1]:
            score = nn.vmap(
                score,
                variable_axes={"params": None},
                split_rngs={"params": False, "dropout": True},
                in_axes=(0, 0, None),
            )
        return score(self, features, where, train)

    @nn.nowrap
    def _score_masked(self, features: Array, where: Array, train: bool) -> Array:
        # Real steps move to the front, so that padding may sit anywhere and hold anything.
        steps, length = len(where), where.sum()
        place = jnp.cumsum(where) - 1
        source = jnp.full(steps, where.argmax()).at[jnp.where(where, place, steps)]
        x = jnp.where(length > 0, features[source.set(jnp.arange(steps), mode="drop")], 0)
        return jnp.where(where, self.score(x, length, train)[place], 0)


class MLP(Scorer):
    """The scoring head alone: each step is scored without regard to the others."""

    @nn.nowrap
    def score(self, x: Array, length: Array, train: bool) -> Array:
        return Head(self.hidden, True, self.scheme, self.precision, name="head")(x, train)


class VASNet(Scorer):
    """One attention head with a residual (Fajtl et al. 2018); order-blind without `positions`."""

    positions: bool = False

    @nn.nowrap
    def score(self, x: Array, length: Array, train: bool) -> Array:
        steps, width = x.shape
        if self.positions:
            x += sinusoids(steps, width, width, 100_000.0)
        attention = Attention(
            1, self.hidden, self.scheme, self.precision, 0.06, transposed=True, name="attention"
        )
        x = dropout(dropout_key(self, train), x + attention(x, length, train))
        x = Norm(by_std=True, name="norm")(x)
        return Head(self.hidden, True, self.scheme, self.precision, name="head")(x, train)


class PGLSum(Scorer):
    """Attention over the whole video and within each quarter (Apostolidis et al. 2021)."""

    @nn.nowrap
    def score(self, x: Array, length: Array, train: bool) -> Array:
        steps, width = x.shape
        if self.hidden % 16:
            raise InputError(f"hidden must be a multiple of 16, not {self.hidden}")

        def block(heads: int, inner: int, name: str) -> Attention:
            return Attention(
                heads, inner, self.scheme, self.precision, position_base=10_000.0, name=name
            )

        size = jnp.maximum(-(-length // PARTS), 1)
        starts = jnp.arange(PARTS) * size
        parts = x.at[starts[:, None] + jnp.arange(-(-steps // PARTS))].get(mode="clip")
        local = block(4, self.hidden // PARTS, "parts")(
            parts, jnp.clip(length - starts, 0, size), train
        )
        local = local.at[divmod(jnp.arange(steps), size)].get(mode="clip")
        whole = block(8, self.hidden, "whole")(x, length, train)
        x = dropout(dropout_key(self, train), x + unit_rows(whole) + unit_rows(local))
        x = Norm(by_std=False, name="norm")(x)
        return Head(width, False, self.scheme, self.precision, name="head")(x, train)
