"""Checks that a user's own module, loss and optimizer keep to what the trainer expects."""

import logging
import math
from collections.abc import Callable
from contextlib import suppress

import jax
import jax.numpy as jnp
import numpy as np
from flax import linen as nn

from jaxsum.errors import InputError
from jaxsum.train.step import PADDING_SIZE, Learner, signature, takes_features

_STEPS = 32


def check(learner: Learner, width: int, *, named_model: bool) -> None:
    model, optimizer = learner.model, learner.optimizer
    if not isinstance(model, nn.Module):
        raise InputError(f"the model must be a name or a Flax Linen module instance, not {model!r}")
    if not (hasattr(optimizer, "init") and hasattr(optimizer, "update")):
        raise InputError(f"the optimizer must be one such as optax.adam(1e-4), not {optimizer!r}")
    more = ["features"] * takes_features(learner.loss)
    _require_call(learner.loss, "the loss", ["scores", "labels"], ["where", *more])
    _require_call(model.__call__, type(model).__name__, ["features"], ["where", "train"])
    if not named_model and _sees_padding(model, width):
        logging.getLogger("jaxsum").warning(
            "%s lets padding change the scores of real steps, so they depend on the other videos' "
            "lengths; mask attention, pooling and recurrence with `where`",
            type(model).__name__,
        )


def _require_call(function: Callable, name: str, positional: list[str], named: list[str]) -> None:
    try:
        signature(function).bind(*positional, **dict.fromkeys(named))
    except TypeError as error:
        call = ", ".join([*positional, "*", *named])
        raise InputError(f"{name} must take ({call}): {error}") from None


def _sees_padding(model: nn.Module, width: int) -> bool:
    """Score one sequence alone and padded. A convolution may differ near its end."""
    rng, key = np.random.default_rng(0), jax.random.key(0)
    # Not centred, or a mean over the padding would differ little.
    x = 1 + rng.standard_normal((_STEPS, width), np.float32)

    def moved(weights: jax.Array) -> jax.Array:
        # A branch that starts at 0 would hide what it does once trained.
        size = 0.3 / math.sqrt(math.prod(weights.shape[:-1]))
        return weights + (size * rng.standard_normal(weights.shape)).astype(weights.dtype)

    @jax.jit
    def first_scores(*sequences: jax.Array) -> list[jax.Array]:
        masks = [jnp.arange(len(own)) < _STEPS for own in sequences]
        variables = dict(model.init(key, sequences[0], where=masks[0], train=False))
        variables["params"] = jax.tree.map(moved, variables["params"])
        return [
            jnp.asarray(model.apply(variables, own, where=where, train=False))[: _STEPS - 4]
            for own, where in zip(sequences, masks, strict=True)
        ]

    # A module may take just one length. Any other fault shows when the trainer is traced.
    with suppress(Exception):
        alone, padded = np.array(first_scores(x, np.r_[x, x * PADDING_SIZE]), float)
        return bool(abs(alone - padded).max() > 1e-2 * np.ptp(alone))
    return False
