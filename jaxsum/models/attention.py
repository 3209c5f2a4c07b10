"""The one self-attention block behind VASNet and PGL-SUM."""

import jax
import jax.numpy as jnp
from flax import linen as nn
from jax import lax
from jaxtyping import Array, Float, Int

from jaxsum.models.dropout import dropout, dropout_key
from jaxsum.models.layers import Dense, Init
from jaxsum.models.positions import sinusoids
from jaxsum.models.products import Precision, matmul


class Attention(nn.Module):
    """Bias-free multi-head self-attention over the first `length` steps of a sequence.

    A leading axis holds separate sequences, each with weights of its own.

    Attributes:
      inner: the width of all heads together.
      scale: multiplies the logits.
      transposed: mix by AᵀV, as VASNet does, rather than AV.
      position_base: if set, PGL-SUM's sinusoid table of this base is added to the logits.
      chunk: longer sequences go a few queries at a time, in about twice the memory of this one.
    """

    heads: int
    inner: int
    scheme: Init
    precision: Precision
    scale: float = 1.0
    transposed: bool = False
    position_base: float | None = None
    chunk: int = 2048

    @nn.compact
    def __call__(
        self, x: Float[Array, "*parts steps d"], length: Int[Array, " *parts"], train: bool
    ) -> Float[Array, "*parts steps d"]:
        *parts, steps, width = x.shape

        def dense(size: int, name: str) -> Dense:
            return Dense(size, self.scheme, self.precision, False, bool(parts), name=name)

        # An empty sequence attends to its first row, to stay finite; the caller ignores it.
        length = jnp.maximum(length, 1)[..., None, None]
        # Padding repeats a real row, so the largest logit can be found without a masked copy.
        x = jnp.where(jnp.arange(steps)[:, None] < length, x, x[..., :1, :])
        q, k, v = (
            dense(self.inner, name)(x).reshape(*parts, steps, self.heads, -1).swapaxes(-2, -3)
            for name in ("query", "key", "value")
        )
        mixed = self._mix(q, k, v, length[..., None], width, dropout_key(self, train))
        return dense(width, "output")(mixed.swapaxes(-2, -3).reshape(*parts, steps, -1))

    def _mix(
        self, q: Array, k: Array, v: Array, length: Array, width: int, key: Array | None
    ) -> Array:
        steps = k.shape[-2]
        column = jnp.arange(steps)

        def attend(start: Array | int, q: Array, own_v: Array, key: Array | None) -> Array:
            rows = q.shape[-2]
            logits = matmul(q, k, self.precision, transpose_b=True)
            logits = self.scale * (logits - lax.stop_gradient(logits).max(axis=-1, keepdims=True))
            if self.position_base is not None:
                table = sinusoids(rows, steps, width, self.position_base, start)
                logits += jnp.where(column < length - length % 2, table, 0)
            weights = jnp.exp(logits + jnp.where(column < length, 0, -jnp.inf))
            # Dividing the steps x width factor, not the weights, saves three steps² passes.
            inverse = 1 / weights.sum(axis=-1, keepdims=True)
            weights = dropout(key, weights)
            if self.transposed:
                inverse = jnp.where(start + jnp.arange(rows)[:, None] < length, inverse, 0)
                return matmul(weights.mT, own_v * inverse, self.precision)
            return matmul(weights, v, self.precision) * inverse

        if steps <= self.chunk:
            return attend(0, q, v, key)

        count = -(-steps // min(self.chunk, max(2 * self.chunk**2 // steps, 1)))
        rows = -(-steps // count)
        padding = [(0, 0)] * (q.ndim - 2) + [(0, count * rows - steps), (0, 0)]
        padded_q, padded_v = jnp.pad(q, padding), jnp.pad(v, padding)

        @jax.checkpoint
        def attend_chunk(start: Array) -> Array:
            q, own_v = (lax.dynamic_slice_in_dim(x, start, rows, -2) for x in (padded_q, padded_v))
            return attend(start, q, own_v, None if key is None else jax.random.fold_in(key, start))

        starts = jnp.arange(count) * rows
        if self.transposed:
            return lax.scan(
                lambda sum, at: (sum + attend_chunk(at), None), jnp.zeros_like(v), starts
            )[0]
        chunks = jnp.moveaxis(lax.map(attend_chunk, starts), 0, -3)
        return chunks.reshape(padded_v.shape)[..., :steps, :]
