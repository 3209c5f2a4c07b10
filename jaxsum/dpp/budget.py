"""Summaries of a requested length, from a rule that chooses its own."""

from collections.abc import Callable
from functools import partial

import jax.numpy as jnp
from jax import lax
from jaxtyping import Array

from jaxsum.dpp.kernels import round_off, with_slack

_HALVINGS = 16


# Returns picks `[layers, n]`, with the kernels multiplied by a factor and only some items allowed.
Solve = Callable[[Array, Array], Array]


def _spent(picks: Array, costs: Array) -> Array:
    return jnp.where(picks.any(axis=0), costs, 0).sum()


def fill_budget(solve: Solve, gains: Array, costs: Array, budget: Array) -> Array:
    """Return picks that fill the budget. `gains` are the layers' diagonals.

    A costly item can block every larger scale. So while others would fit in what is left, the
    search runs again without the unpicked items that would not.
    """
    limit = with_slack(budget, 3)

    def search(state: tuple[Array, Array, Array]) -> tuple[Array, Array, Array]:
        best, allowed, _ = state
        picks = _bisect(solve, allowed, jnp.where(allowed, gains, 0), costs, budget)
        taken, spent = picks.any(axis=0), _spent(picks, costs)
        fitting = allowed & ~taken & (spent + costs <= limit)
        again = fitting.any() & (allowed & ~taken & ~fitting).any()
        return jnp.where(spent >= _spent(best, costs), picks, best), taken | fitting, again

    start: tuple = jnp.zeros(gains.shape, bool), (gains > 0).any(axis=0) & (costs <= limit), True
    return lax.while_loop(lambda state: state[2], search, start)[0]


def _bisect(solve: Solve, allowed: Array, gains: Array, costs: Array, budget: Array) -> Array:
    """Bisect on the kernels' scale, then top up the picks that fit from the first that do not."""
    limit, spent = with_slack(budget, 3), partial(_spent, costs=costs)

    # At the low end no gain passes 1; at the high end, all that are not round-off do.
    logs = jnp.log(jnp.where(gains > 0, gains, jnp.nan))
    low = -jnp.nan_to_num(jnp.nanmax(logs)) - 0.01
    high = -jnp.nan_to_num(jnp.nanmin(logs)) - jnp.log(round_off(gains.dtype, 0)) + 1
    high = jnp.minimum(high, low + 60)

    def halve(state: tuple) -> tuple:
        step, low, high, under, over = state
        middle = (low + high) / 2
        picks = solve(jnp.exp(middle), allowed)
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
