"""The paper's loss and optimizer."""

import jax
import jax.numpy as jnp
import optax
from jaxtyping import Array, Bool, Float

from jaxsum.errors import InputError
from jaxsum.masks import real_steps


def mean_squared_error(
    scores: Float[Array, "*batch steps"],
    labels: Float[Array, "*batch steps"],
    *,
    where: Bool[Array, "*batch steps"] | None = None,
) -> Float[Array, " *batch"]:
    """Return the mean of (score - label)² over the real steps, or 0 if there are none."""
    if jnp.shape(labels)[-1:] not in ((), jnp.shape(scores)[-1:]):
        raise InputError(f"scores have shape {jnp.shape(scores)}, but labels {jnp.shape(labels)}")
    masks = () if where is None else (*jnp.shape(where)[:-1], 1)
    where = real_steps(where, jnp.broadcast_shapes(jnp.shape(scores), jnp.shape(labels), masks))
    errors = jnp.where(where, scores - labels, 0)
    return (errors * errors).sum(axis=-1) / jnp.maximum(where.sum(axis=-1), 1)


def _squared_norm(x: Array) -> Array:
    # XLA on CPU stores all the squares before summing; folding slices first is 10x faster.
    slices = jnp.split(x.ravel(), 8) if x.size % 8 == 0 and x.size > 2**16 else [x]
    return jnp.sum(sum(piece * piece for piece in slices))


def _clip(max_norm: float) -> optax.GradientTransformation:
    """Like `optax.clip_by_global_norm`, as one scalar factor that fuses into the update."""

    def clip(grads: optax.Updates, _: optax.Params | None) -> optax.Updates:
        norm = jnp.sqrt(sum(_squared_norm(x) for x in jax.tree.leaves(grads)))
        factor = max_norm / jnp.maximum(norm, max_norm)
        return jax.tree.map(lambda x: x * factor, grads)

    return optax.stateless(clip)


def paper_optimizer(
    learning_rate: float = 5e-5, weight_decay: float = 1e-5, max_norm: float = 3.0
) -> optax.GradientTransformation:
    """Clip the gradient's norm, add the decay to the gradient (not AdamW), then apply Adam."""
    return optax.chain(
        _clip(max_norm), optax.add_decayed_weights(weight_decay), optax.adam(learning_rate)
    )
