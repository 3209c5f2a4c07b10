"""Three ways to send a gradient through the choice of a subset."""

from collections.abc import Callable
from functools import partial

import jax
import jax.numpy as jnp
from jax import lax
from jaxtyping import Array, Float

from jaxsum.dpp.determinants import logdet, logdet_low_rank
from jaxsum.dpp.kernels import (
    Kernel,
    LowRank,
    Mask,
    add_diagonal,
    as_count,
    as_float,
    as_mask,
    prepare,
    size_of,
)
from jaxsum.dpp.likelihood import log_prob_of_draws
from jaxsum.dpp.sampling import sample
from jaxsum.errors import InputError


def softmax_extension(
    L: Kernel, x: Float[Array, "*batch n"], *, where: Mask = None, jitter: float | Array = 0
) -> Float[Array, " *batch"]:
    """Return log det(diag(x)(L - I) + I) = log E[det L_S], with each item in S at chance xᵢ.

    This is the smooth extension of log det L_S to x in [0, 1]ⁿ (Gillenwater, Kulesza and
    Taskar, 2012), and equals it where x is a mask.

    >>> round(float(jnp.exp(softmax_extension(jnp.array([[5.0]]), jnp.array([0.5])))), 3)
    3.0
    """
    L = prepare(L, where, jitter)
    return _softmax_extension(
        L, jnp.where(as_mask(where, size_of(L), True, "where"), as_float(x), 0)
    )


@jax.jit
def _softmax_extension(L: Kernel, x: Array) -> Array:
    if not isinstance(L, LowRank):
        x = x.astype(L.dtype)
        return logdet(add_diagonal(x[..., None] * L, 1 - x))
    x = x.astype(L.features.dtype)
    diagonal = 1 - x if L.diagonal is None else 1 - x + x * L.diagonal
    return logdet_low_rank(x[..., None] * L.features, L.features, diagonal, jnp.ones(x.shape, bool))


@partial(jax.jit, static_argnames=("k", "straight_through"))
def relaxed_subset(
    key: Array | None,
    logits: Float[Array, "*batch n"],
    k: int,
    *,
    temperature: float | Array = 1.0,
    straight_through: bool = False,
    where: Mask = None,
) -> Float[Array, "*batch n"]:
    """Return weights in [0, 1] that sum to k: sigmoid((logit + noise - threshold) / temperature).

    As the temperature falls they become the mask of the top k. The noise is Gumbel, so that mask
    is k draws from softmax(logits) without replacement; with `key=None` there is none.
    `straight_through` returns the mask itself, with the weights' gradient.

    >>> relaxed_subset(None, jnp.array([3.0, 0.0, 2.0]), 2, straight_through=True).tolist()
    [1.0, 0.0, 1.0]
    """
    if jnp.shape(temperature)[-1:] not in ((), (1,)):
        raise InputError("the temperature must be one number, or have shape [..., 1]")
    temperature = jnp.maximum(temperature, 1e-12)  # so that annealing may end at 0
    logits = as_float(logits)
    real = as_mask(where, logits.shape[-1], True, "where") & (logits != -jnp.inf)
    # Logits masked with the type's least value would overflow in a sum, or over the temperature.
    scores = jnp.where(real, logits, 0).clip(-1e20, 1e20)
    if key is not None:
        scores += jax.random.gumbel(key, scores.shape, scores.dtype)
    if as_count(k) == 0 or k >= scores.shape[-1]:
        return (real & (k > 0)).astype(scores.dtype)

    top, index = lax.top_k(jnp.where(real, lax.stop_gradient(scores), -jnp.inf), k + 1)
    # Without an item to leave out, every real one has weight 1.
    contested = top[..., k:] > -jnp.inf
    # Measured from between the last item in and the first out, the threshold is within ±log n.
    z = (
        scores - jnp.where(contested, top[..., k - 1 :].mean(axis=-1, keepdims=True), 0)
    ) / temperature
    hard = jnp.put_along_axis(jnp.zeros_like(real), index[..., :k], True, -1, inplace=False) & real

    def imbalance(z: Array, threshold: Array) -> tuple[Array, Array]:
        """Return log(weight outside the top k / weight missing inside), and its slope.

        In logs, neither vanishes at low temperatures.
        """
        signed = jnp.where(hard, threshold - z, z - threshold)
        logs = jax.nn.log_sigmoid(signed)
        value = slope = jnp.zeros_like(threshold)
        for sign, side in ((1, real & ~hard), (-1, hard)):
            own = jnp.where(side | ~contested, logs, -jnp.inf)
            value += sign * jax.nn.logsumexp(own, axis=-1, keepdims=True)
            slope += (jax.nn.softmax(own) * jax.nn.sigmoid(-signed)).sum(axis=-1, keepdims=True)
        return value, jnp.where(contested, slope, 1)

    def newton(z: Array, threshold: Array) -> Array:
        return threshold + jnp.divide(*imbalance(z, threshold))

    fixed = lax.stop_gradient(z)
    threshold = lax.fori_loop(0, 8, lambda _, t: newton(fixed, t), jnp.zeros_like(z[..., :1]))
    # Two more steps from the root carry its first three derivatives.
    threshold = newton(z, newton(z, threshold))
    soft = jnp.where(real & contested, jax.nn.sigmoid(z - threshold), real)
    return hard + (soft - lax.stop_gradient(soft)) if straight_through else soft


def expected_reward(
    key: Array,
    L: Kernel,
    reward: Callable[[Array], Array],
    *,
    draws: int = 16,
    k: int | None = None,
    baseline: float | Array | None = None,
    where: Mask = None,
    jitter: float | Array = 0,
) -> Float[Array, " *batch"]:
    """Return the mean of `reward(mask)` over samples, with an unbiased score-function gradient.

    `reward` maps masks `[*batch, n]` to `[*batch]`, and need not be differentiable; its own
    parameters get their gradient too. The baseline is by default the mean of the other draws.
    """
    if draws < (2 if baseline is None else 1):
        raise InputError("the default baseline needs at least 2 draws, and a given one 1")
    L = prepare(L, where, jitter)
    masks = sample(key, lax.stop_gradient(L), k, draws=draws)
    logs = log_prob_of_draws(L, masks, as_count(k))
    rewards = jax.vmap(reward)(masks).astype(logs.dtype)
    if rewards.shape != logs.shape:
        raise InputError(f"reward must have shape {logs.shape[1:]}, not {rewards.shape[1:]}")
    if baseline is None:
        baseline = (rewards.sum(axis=0) - rewards) / (draws - 1)
    # Exactly 0, with the derivatives of the probability ratio.
    logs = jnp.where(logs == -jnp.inf, 0, logs)
    change = jnp.expm1(logs - lax.stop_gradient(logs))
    return (rewards + change * (rewards - lax.stop_gradient(baseline))).mean(axis=0)
