"""One run, as pure functions. `programs` maps them over many runs."""

import inspect
from annotationlib import Format
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import optax
from flax import linen as nn
from jax import lax
from jaxtyping import Array

from jaxsum.errors import InputError
from jaxsum.metrics import kendall_tau
from jaxsum.perturb import Perturbation
from jaxsum.train.schedule import Batch, Block
from jaxsum.train.source import Table

Variables = dict[str, Any]
# Padding is a real row made tiny: zero to a convolution, yet safe to normalise.
PADDING_SIZE = 1e-12


class State(NamedTuple):
    """What training changes, and the best weights so far."""

    variables: Variables
    optimizer: optax.OptState
    best: Variables


class Own(NamedTuple):
    """What one run brings to an epoch."""

    key: np.ndarray  # two words of random state
    perturbation: np.ndarray  # which of the learner's to apply
    rate: np.ndarray  # multiplies the optimizer's updates


def _typed(key: Array | np.ndarray) -> Array:
    # Unlike other generators, threefry gives the same numbers with and without vmap.
    return jax.random.wrap_key_data(jnp.asarray(key), impl="threefry2x32")


@dataclass(frozen=True)
class Learner:
    """What all runs share. `buckets` are the lengths that training sequences are padded to."""

    model: nn.Module
    loss: Callable[..., Array]
    optimizer: optax.GradientTransformation
    perturbations: tuple[Perturbation, ...]
    buckets: tuple[int, ...]

    def init(self, key: Array, width: int) -> State:
        steps, key = self.buckets[0], _typed(key)
        x, where = jnp.zeros((steps, width), jnp.float32), jnp.ones(steps, bool)
        variables = dict(self.model.init(key, x, where=where, train=False))
        # What a module sows grows with each call, and so cannot be carried from step to step.
        sown = partial(self.model.apply, where=where, train=False, mutable=True)
        again = jax.eval_shape(sown, variables, x, rngs=key)[1] if len(variables) > 1 else variables
        variables = {
            name: tree
            for name, tree in variables.items()
            if len(jax.tree.leaves(tree)) == len(jax.tree.leaves(again[name]))
        }
        if "params" not in variables:
            raise InputError(f"{type(self.model).__name__} has no parameters to train")
        return State(variables, self.optimizer.init(variables["params"]), variables)

    def step(
        self, state: State, own: Own, table: Table, batch: Batch, bucket: Array, *, may_idle: bool
    ) -> tuple[State, Array]:
        """Take one optimizer step, and return the loss."""
        key = _typed(own.key)
        keys = jax.vmap(lambda id: jax.random.split(jax.random.fold_in(key, id)))(batch.ids)
        rows = jnp.asarray(batch.rows)
        where = jnp.arange(rows.shape[-1]) < batch.lengths[:, None]
        if self.perturbations:
            branches = [partial(_perturbed, perturb) for perturb in self.perturbations]
            rows = lax.switch(
                own.perturbation, branches, keys[:, 0], rows, table.shot_ids[rows], where
            )
        weights = batch.real / jnp.maximum(batch.real.sum(), 1)

        def gradient(steps: int) -> Any:
            sequences = keys[:, 1], rows[:, :steps], where[:, :steps]
            return jax.value_and_grad(self._objective, has_aux=True)(
                state.variables["params"], state.variables, table, sequences, weights
            )

        # Only the gradient depends on the length, so all else compiles once for all buckets.
        (loss, statistics), grads = lax.switch(bucket, [partial(gradient, n) for n in self.buckets])
        params = state.variables["params"]
        update = optax.with_extra_args_support(self.optimizer).update
        updates, optimizer = update(grads, state.optimizer, params, value=loss)
        updates = jax.tree.map(lambda x: x * own.rate.astype(x.dtype), updates)
        new = statistics | {"params": optax.apply_updates(params, updates)}, optimizer
        if may_idle:
            new = select(batch.real.any(), new, (state.variables, state.optimizer))
        return State(*new, state.best), loss

    def _objective(
        self, params: Any, variables: Variables, table: Table, sequences: tuple, weights: Array
    ) -> tuple[Array, Variables]:
        statistics = [name for name in variables if name != "params"]

        def one(key: Array, rows: Array, where: Array) -> tuple[Array, Variables]:
            features, other = _features(table, rows, where), jax.random.fold_in(key, 1)
            scores, updated = self.model.apply(
                variables | {"params": params},
                features,
                where=where,
                train=True,
                # Flax draws any other stream from "params".
                rngs={"dropout": key, "params": other},
                mutable=statistics,
            )
            labels = jnp.where(where, table.labels[rows], 0)
            more = {"features": features} if takes_features(self.loss) else {}
            loss = self.loss(_per_step(self.model, scores, where), labels, where=where, **more)
            if jnp.shape(loss) != ():
                raise InputError(f"the loss must return one number, not shape {jnp.shape(loss)}")
            return jnp.asarray(loss, jnp.float32), dict(updated)

        if len(weights) == 1:
            return one(*(part[0] for part in sequences))
        return jax.tree.map(partial(_batch_mean, weights), jax.vmap(one)(*sequences))

    def train(
        self, state: State, own: Own, table: Table, block: Block, *, may_idle: bool
    ) -> tuple[State, Array]:
        """Step through a block's slots, and return the sum of the losses.

        One program for many steps allocates its scratch memory once; fresh pages for
        each step would cost a CPU a third of its time.
        """

        def advance(slot: Array, carry: tuple[State, Array]) -> tuple[State, Array]:
            batch, bucket = _slot(block, slot)
            state, loss = self.step(carry[0], own, table, batch, bucket, may_idle=may_idle)
            return state, carry[1] + jnp.where(batch.real.any(), loss, 0)

        state, loss = lax.fori_loop(0, block.used, advance, (state, jnp.zeros((), jnp.float32)))
        # The last update can spoil the weights after a finite loss.
        total = sum(x.sum(dtype=jnp.float32) for x in jax.tree.leaves(state.variables["params"]))
        return state, jnp.where(jnp.isfinite(total), loss, jnp.nan)


def score(
    model: nn.Module, buckets: tuple[int, ...], variables: Variables, table: Table, block: Block
) -> tuple[Array, Array]:
    """Return the scores `[slots, steps]` of a block of single videos, and each reference's tau."""

    def forward(steps: int, rows: Array, length: Array) -> tuple[Array, Array]:
        rows, where = rows[:steps], jnp.arange(steps) < length
        scores = model.apply(variables, _features(table, rows, where), where=where, train=False)
        scores = _per_step(model, scores, where).astype(jnp.float32)
        taus = kendall_tau(scores, table.references[:, rows], where=where)
        return jnp.pad(scores, (0, buckets[-1] - steps)), taus.astype(jnp.float32)

    def advance(slot: Array, results: tuple[Array, Array]) -> tuple[Array, Array]:
        batch, bucket = _slot(block, slot)
        branches = [partial(forward, steps) for steps in buckets]
        scores, taus = lax.switch(bucket, branches, batch.rows[0], batch.lengths[0])
        return results[0].at[slot].set(scores), results[1].at[slot].set(taus)

    slots = len(block.buckets)
    empty = tuple(jnp.zeros((slots, n), jnp.float32) for n in (buckets[-1], len(table.references)))
    return lax.fori_loop(0, block.used, advance, empty)


def keep_best(state: State, improved: Array) -> State:
    return state._replace(best=select(improved, state.variables, state.best))


def select(condition: Any, chosen: Any, otherwise: Any) -> Any:
    return jax.tree.map(partial(jnp.where, condition), chosen, otherwise)


def _batch_mean(weights: Array, x: Array) -> Array:
    if not jnp.issubdtype(x.dtype, jnp.inexact):
        return x[0]  # a counter or a flag, which a rounded mean would spoil
    return jnp.tensordot(weights, x, 1, precision=lax.Precision.HIGHEST).astype(x.dtype)


def _perturbed(perturb: Perturbation, *sequences: Array) -> Array:
    return jax.vmap(lambda key, rows, ids, where: rows[perturb(key, ids, where=where)])(*sequences)


def _slot(block: Block, slot: Array) -> tuple[Batch, Array]:
    return jax.tree.map(lambda x: x[slot], (block.batches, block.buckets))


def _features(table: Table, rows: Array, where: Array) -> Array:
    shrink = jnp.where(where, 1, PADDING_SIZE).astype(jnp.float32)
    return table.features.at[rows].get(mode="promise_in_bounds") * shrink[:, None]


def signature(function: Callable) -> inspect.Signature:
    # A user's annotations may name what is imported only for type checking.
    return inspect.signature(function, annotation_format=Format.STRING)


def takes_features(loss: Callable) -> bool:
    return "features" in signature(loss).parameters


def _per_step(model: nn.Module, scores: Any, where: Array) -> Array:
    shape = getattr(scores, "shape", None)
    if shape not in (where.shape, (*where.shape, 1)):
        raise InputError(
            f"{type(model).__name__} must return one score for each of {len(where)} steps, "
            f"not {shape or type(scores).__name__}"
        )
    return scores.reshape(where.shape)
