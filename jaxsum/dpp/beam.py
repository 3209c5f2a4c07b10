"""Beam search over the segments of a sequential DPP."""

from functools import partial

import jax
import jax.numpy as jnp
from jax import lax
from jaxtyping import Array

from jaxsum.dpp.exact import members
from jaxsum.dpp.kernels import Kernel
from jaxsum.dpp.segments import subset_log_probs, window


def beam_search(layers: list[Kernel], above: Array, markov: Array, width: int) -> Array:
    """Return the best path's picks, `[layers, segments, segment]`. Path 0 follows the online rule.

    A path's state is each layer's latest subset, as a number.
    """
    count, segment = above.shape

    def extend(scores: Array, states: Array, layer: int, t: Array) -> tuple[Array, Array, Array]:
        picks, kernel = members(states, segment), window(layers[layer], t, segment)
        steps = jax.vmap(partial(subset_log_probs, kernel))(
            picks[:, layer] & markov, picks[:, :layer].any(axis=1) | above[t]
        )
        totals, online = scores[:, None] + steps, steps[0].argmax()
        # Paths that reach the same state have the same future, so only the best is worth a place.
        others = states.at[:, layer].set(0)
        groups = (others[:, None] == others).all(axis=-1).argmax(axis=1)
        leading = totals == jax.ops.segment_max(totals, groups, width)[groups]
        rivals = jnp.where(leading, totals, -jnp.inf).at[0, online].set(-jnp.inf)
        best, places = lax.top_k(rivals.ravel(), width - 1)
        parents, subsets = jnp.divmod(jnp.append(online, places), 2**segment)
        states = states[parents].at[:, layer].set(subsets)
        return jnp.append(totals[0, online], best), states, parents

    def advance(beam: tuple[Array, Array], t: Array) -> tuple[tuple, tuple]:
        (scores, states), origins = beam, jnp.arange(width)
        for layer in range(len(layers)):
            scores, states, parents = extend(scores, states, layer, t)
            origins = origins[parents]
        # Only differences matter, and small sums keep their precision.
        return (scores - scores.max(), states), (states, origins)

    dtype = jnp.result_type(*jax.tree.leaves(layers))
    start = jnp.full(width, -jnp.inf, dtype).at[0].set(0), jnp.zeros((width, len(layers)), int)
    (scores, _), history = lax.scan(advance, start, jnp.arange(count))
    _, path = lax.scan(lambda b, at: (at[1][b], at[0][b]), scores.argmax(), history, reverse=True)
    return members(path.T, segment)
