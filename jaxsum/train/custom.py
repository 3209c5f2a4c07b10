"""Checks that a user's own module, loss and optimizer keep to what the trainer expects."""

import inspect
import logging
from collections.abc import Callable

import jax
import jax.numpy as jnp
import numpy as np
from flax import linen as nn

from jaxsum.errors import InputError
from jaxsum.train.step import Learner, per_step, takes_features


def check(learner: Learner, width: int, *, named_model: bool) -> None:
    model, optimizer = learner.model, learner.optimizer
    if not isinstance(model, nn.Module):
        raise InputError(f"the model must be a name or a Flax Linen module instance, not {model!r}")
    if not (hasattr(optimizer, "init") and hasattr(optimizer, "update")):
        raise InputError(f"the optimizer must be one such as optax.adam(1e-4), not {optimizer!r}")
    more = ["features"] * takes_features(learner.loss)
    _require_call(learner.loss, "the loss", ["scores", "labels"], ["where", *more])
    _require_call(model.__call__, type(model).__name__, ["features"], ["where", "train"])
    if not named_model and _sees_padding(model, learner.buckets[0], width):
        logging.getLogger("jaxsum").warning(
            "%s lets padding change the scores of real steps, so they depend on the other videos' "
            "lengths; mask attention, pooling and wide convolutions with `where`",
            type(model).__name__,
        )


def _require_call(function: Callable, name: str, positional: list[str], named: list[str]) -> None:
    try:
        inspect.signature(function).bind(*positional, **dict.fromkeys(named))
    except TypeError as error:
        call = ", ".join([*positional, "*", *named])
        raise InputError(f"{name} must take ({call}): {error}") from None


def _sees_padding(model: nn.Module, steps: int, width: int) -> bool:
    """Score one sequence with two paddings, and compare its first steps.

    A narrow convolution reaches only the last ones, and takes the trainer's padding for its own.
    """
    x = np.random.default_rng(0).standard_normal((steps, width), np.float32)
    where, key = jnp.arange(steps) < steps * 3 // 4, jax.random.key(0)

    @jax.jit
    def first_scores(x: jax.Array) -> jax.Array:
        scores, _ = model.init_with_output(key, x, where=where, train=False)
        return per_step(model, scores, where)[: steps // 4]

    filled, empty = (
        np.asarray(first_scores(np.where(where[:, None], x, x * size)), float)
        for size in (np.float32(1), np.float32(1e-12))
    )
    return bool(abs(filled - empty).max(initial=0) > 1e-3 * abs(filled).max(initial=0))
