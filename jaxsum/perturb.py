"""Temporal perturbations, as permutations of step indices.

Each takes `(key, shot_ids, *, where=None, probability=1.0)` and returns indices, to be used
alike on features, labels and anything else: `x[permutation]`. A shot is a run of equal ids.
Padding stays where it is, and does not change how the real steps move.

>>> flip(jax.random.key(0), jnp.zeros(4, int), where=jnp.array([True, True, True, False]))
Array([2, 1, 0, 3], dtype=int32)
"""

from collections.abc import Callable
from functools import partial
from typing import Protocol

import jax
import jax.numpy as jnp
from jaxtyping import Array, Bool, Int

from jaxsum.errors import InputError
from jaxsum.masks import real_steps

Steps = Int[Array, "*batch steps"]
Mask = Bool[Array, "*batch steps"] | None
Probability = float | Array

# Maps (a random number per index, step numbers, shot numbers) to keys to sort the steps by.
_Rule = Callable[[Array, Array, Array, int], tuple[Array, ...]]


class Perturbation(Protocol):
    def __call__(self, key: Array, shot_ids: Steps, /, *, where: Mask = None) -> Steps: ...


def _reversed(noise: Array, step: Array, shot: Array, size: int) -> tuple[Array, ...]:
    return (-step,)


def _blocks(noise: Array, step: Array, shot: Array, size: int) -> tuple[Array, ...]:
    return (noise[step // size],)


def _within_shots(noise: Array, step: Array, shot: Array, size: int) -> tuple[Array, ...]:
    return shot, noise


def _shot_groups(noise: Array, step: Array, shot: Array, size: int) -> tuple[Array, ...]:
    return shot // size, noise[shot]


def _permute(
    rule: _Rule, size: int, key: Array, shot_ids: Steps, where: Mask, probability: Probability
) -> Array:
    if size < 1:
        raise InputError(f"size must be at least 1, not {size}")
    shot_ids = jnp.asarray(shot_ids)
    return _by_rule(rule, size, key, shot_ids, real_steps(where, shot_ids.shape), probability)


@partial(jax.jit, static_argnums=(0, 1))
def _by_rule(
    rule: _Rule, size: int, key: Array, shot_ids: Array, where: Array, probability: Probability
) -> Array:
    if shot_ids.ndim > 1:
        each = jax.vmap(lambda *args: _by_rule(rule, size, *args, probability))
        return each(jax.random.split(key, len(shot_ids)), shot_ids, where)

    step = jnp.arange(len(shot_ids))
    real_first = jnp.argsort(~where, stable=True)
    ids, padding = shot_ids[real_first], ~where[real_first]
    shot = jnp.cumsum((ids != jnp.roll(ids, 1)) & (step > 0))
    coin, shuffle = jax.random.split(key)
    keys = rule(jax.random.bits(shuffle, step.shape, jnp.uint32), step, shot, size)
    # The sort is stable, so steps with equal keys, and the padding, keep their order.
    moved = jnp.lexsort((*(jnp.where(padding, 0, k) for k in reversed(keys)), padding))
    permutation = step.at[real_first].set(real_first[moved])
    return jnp.where(jax.random.uniform(coin) < probability, permutation, step)


def flip(
    key: Array, shot_ids: Steps, *, where: Mask = None, probability: Probability = 1.0
) -> Steps:
    """Reverse the video."""
    return _permute(_reversed, 1, key, shot_ids, where, probability)


def fixed_segments(
    key: Array,
    shot_ids: Steps,
    *,
    where: Mask = None,
    probability: Probability = 1.0,
    size: int = 24,
) -> Steps:
    """Shuffle blocks of `size` steps; the last block may be shorter."""
    return _permute(_blocks, size, key, shot_ids, where, probability)


def intra_shot(
    key: Array, shot_ids: Steps, *, where: Mask = None, probability: Probability = 1.0
) -> Steps:
    """Shuffle the steps within each shot."""
    return _permute(_within_shots, 1, key, shot_ids, where, probability)


def neighbour_shots(
    key: Array,
    shot_ids: Steps,
    *,
    where: Mask = None,
    probability: Probability = 1.0,
    size: int = 3,
) -> Steps:
    """Shuffle whole shots within consecutive groups of `size` shots."""
    return _permute(_shot_groups, size, key, shot_ids, where, probability)


def any_shot(
    key: Array, shot_ids: Steps, *, where: Mask = None, probability: Probability = 1.0
) -> Steps:
    """Shuffle all the shots, each kept whole."""
    return neighbour_shots(key, shot_ids, where=where, probability=probability, size=2**30)


def compose(*perturbations: Perturbation) -> Perturbation:
    """Apply perturbations from left to right, each with randomness of its own.

    >>> twice = compose(flip, partial(flip, probability=1.0))
    >>> twice(jax.random.key(0), jnp.zeros(3, int))
    Array([0, 1, 2], dtype=int32)
    """

    def composed(key: Array, shot_ids: Steps, /, *, where: Mask = None) -> Steps:
        ids = jnp.asarray(shot_ids)
        order = jnp.broadcast_to(jnp.arange(ids.shape[-1]), ids.shape)
        for index, perturbation in enumerate(perturbations):
            moved_ids = jnp.take_along_axis(ids, order, axis=-1)
            moved = perturbation(jax.random.fold_in(key, index), moved_ids, where=where)
            order = jnp.take_along_axis(order, moved, axis=-1)
        return order

    return composed
