"""Summaries of a requested length, from a rule that chooses its own."""

from collections.abc import Callable

import jax.numpy as jnp
from jax import lax
from jaxtyping import Array

from jaxsum.dpp.kernels import Kernel, round_off, scale, with_slack

_HALVINGS = 16


def fill_budget(
    solve: Callable[[list[Kernel]], Array],
    layers: list[Kernel],
    gains: Array,
    costs: Array,
    budget: Array,
) -> Array:
    """Bisect on the kernels' scale, then top up the picks that fit from the first that do not.

    `solve` returns picks `[layers, n]`, and `gains` are the layers' diagonals.
    """
    limit = with_slack(budget, 3)

    def spent(picks: Array) -> Array:
        return jnp.where(picks.any(axis=0), costs, 0).sum()

    # At the low end no gain passes 1; at the high end, all that are not round-off do.
    logs = jnp.log(jnp.where(gains > 0, gains, jnp.nan))
    low = -jnp.nan_to_num(jnp.nanmax(logs)) - 0.01
    high = -jnp.nan_to_num(jnp.nanmin(logs)) - jnp.log(round_off(gains.dtype, 0)) + 1
    high = jnp.minimum(high, low + 60)

    def halve(state: tuple) -> tuple:
        step, low, high, under, over = state
        middle = (low + high) / 2
        picks = solve([scale(L, jnp.exp(middle)) for L in layers])
        fits = spent(picks) <= limit
        low, under = jnp.where(fits, middle, low), jnp.where(fits, picks, under)
        return step + 1, low, jnp.where(fits, high, middle), under, jnp.where(fits, over, picks)

    none = jnp.zeros(gains.shape, bool)
    *_, under, over = lax.while_loop(
        lambda state: (state[0] < _HALVINGS) & (spent(state[3]) < budget),
        halve,
        (0, low, high, none, none),
    )

    spare = over & ~under.any(axis=0)
    # Ties go in golden-ratio order, which spreads them over the sequence.
    spread = (jnp.arange(len(costs)) * 0.618034 + 0.5) % 1
    order = jnp.lexsort((spread, -jnp.where(spare, gains, 0).max(axis=0)))

    def top_up(step: Array, state: tuple[Array, Array]) -> tuple[Array, Array]:
        added, total = state
        item = order[step]
        fits = total + costs[item] <= limit
        return added.at[item].set(fits), jnp.where(fits, total + costs[item], total)

    added, _ = lax.fori_loop(0, spare.sum(), top_up, (none[0], spent(under)))
    return under | spare & added
