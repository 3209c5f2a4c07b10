"""A small scorer that is built to learn from order, so that it can test whether order matters."""

from functools import partial

import jax.numpy as jnp
from flax import linen as nn
from jaxtyping import Array, Float

from jaxsum.models.dropout import dropout, dropout_key
from jaxsum.models.layers import safe_sqrt
from jaxsum.models.scorers import Scorer

DILATIONS = (1, 2, 4, 8)
_LAGS = (1, 8)
_WAVES = 4
_PACE = 32


def shifted(x: Float[Array, "steps d"], by: int, length: Array) -> Float[Array, "steps d"]:
    """Return the rows `by` steps earlier, with zeros from beyond the first `length` rows."""
    source = jnp.arange(len(x)) - by
    return jnp.where(((source >= 0) & (source < length))[:, None], jnp.roll(x, by, axis=0), 0)


def _cues(x: Float[Array, "steps d"], length: Array) -> Float[Array, "steps cues"]:
    """Return where each step is, and how far it has moved: convolutions learn neither easily."""
    step = jnp.arange(len(x))
    waves = jnp.cos(jnp.pi * (step[:, None] + 0.5) / length * jnp.arange(1, _WAVES + 1))
    changes = []
    for lag in _LAGS:
        where = (step >= lag) & (step < length)
        change = safe_sqrt(jnp.square(x - jnp.roll(x, lag, axis=0)).mean(axis=-1))
        mean = change.sum(where=where) / jnp.maximum(where.sum(), 1)
        changes.append(jnp.where(where, change - mean, 0))
    return jnp.column_stack([waves, *changes])


class TemporalScorer(Scorer):
    """Dilated convolutions that reach 15 steps each way, with cues of position and change.

    Every weight that reads order starts at 0, so the model starts as a function of the single
    step and uses order only as far as training rewards it. Without `sees_order` it stays one.
    It expects features of about unit variance, and works in float32.
    """

    hidden: int = 32
    sees_order: bool = True

    @nn.nowrap
    def score(self, x: Array, length: Array, train: bool) -> Array:
        # An accelerator would otherwise round the products, which makes ties among the scores.
        layer = partial(nn.Dense, precision="highest")

        def dense(name: str, x: Array) -> Array:
            return layer(self.hidden, name=name)(x)

        def from_zero(name: str, x: Array) -> Array:
            return layer(self.hidden, False, kernel_init=nn.initializers.zeros, name=name)(x)

        # Adam moves every weight alike, so an input is fitted at a pace set by its width. Unless
        # that is evened out, wide features overfit before the few cues of order are learnt.
        h = dense("embed", x) * min(1, _PACE / x.shape[-1])
        if self.sees_order:
            cues = _cues(x, jnp.maximum(length, 1))
            h += from_zero("cues", cues) * (_PACE / cues.shape[-1])
        for by in DILATIONS:
            inner = dense(f"own{by}", h)
            if self.sees_order:
                around = jnp.hstack([shifted(h, by, length), shifted(h, -by, length)])
                inner += from_zero(f"around{by}", around)
            h += from_zero(f"back{by}", dropout(dropout_key(self, train), nn.relu(inner)))
        small = nn.initializers.normal(0.1 / self.hidden**0.5)
        return nn.sigmoid(layer(1, kernel_init=small, name="score")(h)[:, 0])
