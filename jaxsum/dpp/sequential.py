"""seqDPP (Gong et al., 2014) and SH-DPP (Sharghi, Gong and Shah, 2016).

Items are cut into segments, and `layers` holds one kernel over all of them for each layer. In each
segment, each layer in turn picks from the items still free, given its own picks in the previous
segment and the upper layers' picks in this one. One layer is a seqDPP, and two are SH-DPP's Z and
Y. With `markov=False` the previous segment is forgotten, which gives a plain DPP in each segment.
"""

import math
from functools import partial
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax import lax
from jaxtyping import Array, Bool, Float

from jaxsum.dpp.batching import batch_shape
from jaxsum.dpp.beam import beam_search
from jaxsum.dpp.budget import fill_budget
from jaxsum.dpp.exact import members
from jaxsum.dpp.kernels import (
    Kernel,
    LowRank,
    Mask,
    as_dense,
    as_mask,
    diagonal_of,
    prepare,
    prepare_low_rank,
    scale,
    size_of,
)
from jaxsum.dpp.likelihood import log_prob
from jaxsum.dpp.segments import (
    Layers,
    as_layers,
    best_picks,
    check_segment,
    cut,
    map_chains,
    subset_log_probs,
    window,
)
from jaxsum.errors import InputError

Picks = Bool[Array, "*batch layers n"]


def sequence_log_prob(
    layers: Layers,
    picks: Picks,
    *,
    segment: int = 10,
    markov: bool = True,
    given: Mask = None,
    where: Mask = None,
) -> Float[Array, " *batch"]:
    """Return the log-probability that each layer picks its row of `picks`.

    `given` are the picks of a layer above the first. An item picked twice is impossible: -inf.

    >>> L = jnp.array([[2.0, 1.0], [1.0, 2.0]])
    >>> both = jnp.array([[True, True]])  # 2 / 3, then 1.5 / 2.5
    >>> round(float(jnp.exp(sequence_log_prob([L], both, segment=1))), 3)
    0.4
    """
    layers, picks = as_layers(layers), jnp.asarray(picks)
    if picks.shape[-2:-1] != (len(layers),):
        raise InputError(f"picks must have shape [..., {len(layers)}, n], not {picks.shape}")
    return _log_prob(layers, picks, segment, markov, given, where)


@partial(jax.jit, static_argnums=2)
def _log_prob(
    layers: list[Kernel], picks: Array, segment: int, markov: Array, given: Mask, where: Mask
) -> Array:
    def one(layers: list[Kernel], above: Array, real: Array, *rows: Array) -> Array:
        total: Any = 0
        for L, row in zip(layers, rows, strict=True):
            own = cut(row, segment) & real
            before = jnp.pad(own[:-1], [(1, 0), (0, 0)]) & markov
            windows = jax.vmap(partial(window, L, segment=segment))(jnp.arange(len(own)))
            subset, known, present = (jnp.hstack([before, x]) for x in (own, above, real))
            terms = log_prob(as_dense(windows), subset, given=known, where=present)
            total += jnp.where((own & above).any(), -jnp.inf, terms.sum())
            above |= own
        return total

    rows = jnp.moveaxis(as_mask(picks, size_of(layers[0]), False, "picks"), -2, 0)
    return map_chains(one, layers, segment, given, where, *rows)


def sequence_map(
    layers: Layers,
    *,
    segment: int = 10,
    markov: bool = True,
    given: Mask = None,
    where: Mask = None,
    beam: int = 1,
    budget: float | Array | None = None,
    costs: Float[Array, "*batch n"] | None = None,
) -> Picks:
    """Return each layer's picks, taking the most probable subset of each segment in turn.

    A `beam` above 1 follows that many paths, this one among them, so it is never less probable.
    With a `budget`, the kernels are rescaled until the picks' `costs` (1 each by default) fill it.

    >>> L = jnp.array([[3.0, 2.5, 0], [2.5, 3.0, 0], [0, 0, 0.5]])
    >>> sequence_map([L], segment=1).tolist(), sequence_map([L], segment=1, budget=2).tolist()
    ([[True, False, False]], [[True, True, False]])
    """
    if beam < 1:
        raise InputError(f"beam must be at least 1, not {beam}")
    if costs is not None and budget is None:
        raise InputError("costs need a budget")
    return _map(as_layers(layers), segment, markov, given, where, beam, budget, costs)


@partial(jax.jit, static_argnums=(1, 5))
def _map(
    layers: list[Kernel],
    segment: int,
    markov: Array,
    given: Mask,
    where: Mask,
    beam: int,
    budget: Any,
    costs: Any,
) -> Array:
    n, vectors = size_of(layers[0]), []
    if budget is not None:
        costs = jnp.ones(n) * (1 if costs is None else jnp.asarray(costs))
        vectors = [costs, jnp.asarray(budget, float)[..., None]]

    def one(layers: list[Kernel], above: Array, real: Array, *limit: Array) -> Array:
        def solve(layers: list[Kernel]) -> Array:
            search = _online if beam == 1 else partial(beam_search, width=beam)
            return search(layers, above, markov).reshape(len(layers), -1)[:, :n]

        def rescaled(factor: Array, allowed: Array) -> Array:
            kept = jnp.pad(cut(allowed, segment) | above, [(1, 0), (0, 0)]).ravel()
            return solve([scale(prepare(L, kept), factor) for L in layers])

        if not limit:
            return solve(layers)
        gains = jnp.stack([diagonal_of(L)[segment:][:n] for L in layers])
        return fill_budget(rescaled, jnp.where(above.ravel()[:n], 0, gains), limit[0], limit[1][0])

    chunk = 2 ** (16 - segment) / beam
    return map_chains(one, layers, segment, given, where, *vectors, chunk=min(chunk, 64))


def _online(layers: list[Kernel], above: Array, markov: Array) -> Array:
    """A layer never looks at lower ones, so each can go through the whole sequence in turn."""
    picks = []
    for L in layers:
        picks.append(_online_layer(L, above, markov))
        above |= picks[-1]
    return jnp.stack(picks)


def _online_layer(L: Kernel, above: Array, markov: Array) -> Array:
    count, segment = above.shape
    # Conditioning only lowers gains, so a segment where none starts above 1 stays empty.
    promising = ((diagonal_of(L)[segment:].reshape(above.shape) > 1) & ~above).any(axis=1)
    (numbers,) = jnp.nonzero(promising, size=count)

    def advance(step: Array, picks: Array) -> Array:
        t = numbers[step]
        best = best_picks(window(L, t, segment), picks[t] & markov, above[t])
        return lax.dynamic_update_index_in_dim(picks, best, t + 1, 0)

    return lax.fori_loop(0, promising.sum(), advance, jnp.zeros((count + 1, segment), bool))[1:]


def sequence_sample(
    key: Array,
    layers: Layers,
    *,
    segment: int = 10,
    markov: bool = True,
    given: Mask = None,
    where: Mask = None,
) -> Picks:
    """Return an exact sample of each layer's picks. For many, `vmap` over keys."""
    return _sample(key, as_layers(layers), segment, markov, given, where)


@partial(jax.jit, static_argnums=2)
def _sample(
    key: Array, layers: list[Kernel], segment: int, markov: Array, given: Mask, where: Mask
) -> Array:
    n = size_of(layers[0])
    masks = [as_mask(x, n, False, "a mask") for x in (given, where)]
    batch = batch_shape([prepare(L) for L in layers], *masks)

    def one(layers: list[Kernel], above: Array, real: Array, number: Array) -> Array:
        def advance(before: Array, t: Array) -> tuple[Array, Array]:
            taken, picks = above[t], []
            keys = jax.random.split(jax.random.fold_in(own_key, t), len(layers))
            for L, last, draw in zip(layers, before & markov, keys, strict=True):
                logits = subset_log_probs(window(L, t, segment), last, taken)
                picks.append(members(jax.random.categorical(draw, logits), segment))
                taken |= picks[-1]
            return (jnp.stack(picks),) * 2

        own_key = jax.random.fold_in(key, number[0])
        empty = jnp.zeros((len(layers), segment), bool)
        picks = lax.scan(advance, empty, jnp.arange(len(above)))[1]
        return picks.swapaxes(0, 1).reshape(len(layers), -1)[:, :n]

    numbers = jnp.arange(math.prod(batch)).reshape(*batch, 1)
    return map_chains(one, lax.stop_gradient(layers), segment, given, where, numbers, chunk=16)


class SequenceState(NamedTuple):
    """All that `sequence_step` remembers: the last segment's kernels and picks."""

    layers: list[LowRank]
    picks: Bool[Array, "layers segment"]


def sequence_init(ranks: list[int], segment: int = 10, dtype: Any = float) -> SequenceState:
    """Return the state before the first segment of a stream, for layers of these ranks."""
    check_segment(segment)
    empty = [LowRank(jnp.zeros((segment, r), dtype), jnp.zeros(segment, dtype)) for r in ranks]
    return SequenceState(empty, jnp.zeros((len(ranks), segment), bool))


@jax.jit
def sequence_step(
    state: SequenceState, layers: Layers, *, markov: bool = True, where: Mask = None
) -> tuple[SequenceState, Bool[Array, "layers n"]]:
    """Return the next state, and `sequence_map`'s picks in one more segment.

    `layers` are the `LowRank` kernels of that segment alone. The last segment may be shorter.
    """
    segment, layers = state.picks.shape[1], as_layers(layers)
    if not all(isinstance(L, LowRank) and size_of(L) <= segment for L in layers):
        raise InputError(f"each layer must be a LowRank kernel of at most {segment} items")
    shapes = [jnp.shape(L.features) for L in layers]  # type: ignore[union-attr]
    if shapes != (wanted := [(size_of(layers[0]), L.features.shape[1]) for L in state.layers]):
        raise InputError(f"the layers' features must have shapes {wanted}, not {shapes}")
    n, taken, kept, picks = size_of(layers[0]), jnp.zeros(segment, bool), [], []
    for old, L, last in zip(state.layers, layers, state.picks & markov, strict=True):
        features, diagonal = prepare_low_rank(L, where, jnp.zeros(()))  # type: ignore[arg-type]
        new = LowRank(jnp.pad(features, [(0, segment - n), (0, 0)]), cut(diagonal, segment)[0])  # type: ignore[arg-type]
        both = jax.tree.map(lambda *parts: jnp.concatenate(parts), old, new)
        picks.append(best_picks(both, last, taken))
        kept.append(new)
        taken |= picks[-1]
    state = SequenceState(kept, jnp.stack(picks))
    return state, state.picks[:, :n]
