"""DPP, seqDPP and SH-DPP as fitted summarizers."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array
from numpy.typing import ArrayLike

from jaxsum import dpp
from jaxsum.arrays import padded_size
from jaxsum.dpp.kernels import matmul
from jaxsum.errors import InputError
from jaxsum.query.dataset import Query, QueryLike, Shots, check_width
from jaxsum.query.features import feature_scales, shot_features
from jaxsum.query.model import Model, Summary
from jaxsum.query.settings import LAYERS

BATCH = 16


def _kernels(features: Array, weights: Array, jitters: Array) -> list[dpp.LowRank]:
    return [dpp.LowRank(matmul(features, w.mT), e) for w, e in zip(weights, jitters, strict=True)]


@partial(jax.jit, static_argnames=("segment", "beam"))
def _infer(features: Array, weights: Array, jitters: Array, **options: Any) -> Array:
    return dpp.sequence_map(_kernels(features, weights, jitters), **options)


@jax.jit
def _advance(state: Any, features: Array, weights: Array, jitters: Array, **options: Any) -> Any:
    return dpp.sequence_step(state, _kernels(features, weights, jitters), **options)


class Stream(NamedTuple):
    """What `DppModel.step` carries from one segment to the next. Its size never changes."""

    weights: Array
    jitters: Array
    last: dpp.SequenceState
    ended: bool = False


class DppModel(Model):
    """Its arrays are each layer's `weights` W, `jitter` ε, and the kernel's calibrated `scale`."""

    @property
    def segment(self) -> int:
        return int(self.arrays["segment"])

    @property
    def markov(self) -> bool:
        return self.method != "dpp"

    def raw(self) -> DppModel:
        """Return the model as maximum likelihood left it, without the calibrated scale."""
        return self.with_arrays(scale=np.ones_like(self.arrays["scale"]))

    def with_beam(self, beam: int) -> DppModel:
        return self.with_arrays(beam=np.array(beam))

    def with_arrays(self, **arrays: np.ndarray) -> DppModel:
        return replace(self, arrays=self.arrays | arrays)

    def parameters(self, queries: Sequence[Query]) -> tuple[np.ndarray, np.ndarray]:
        """Return each layer's W for each query, `[layers, queries, rank, width]`, and its ε."""
        weights, jitter, scale = (self.arrays[name] for name in ("weights", "jitter", "scale"))
        layers = LAYERS[self.method][: len(weights)]
        scales = np.array([feature_scales(name, queries, len(self.concepts)) for name in layers])
        scales *= np.sqrt(scale)[:, None, None]
        return weights[:, None] * scales[:, :, None], jitter * scale

    def kernels(self, video: Shots, query: QueryLike) -> tuple[dpp.LowRank, ...]:
        """Return each layer's kernel over the video's shots, for `jaxsum.dpp.sequence_*`."""
        check_width(video, self.concepts)
        weights, jitters = self.parameters([self.concepts.query(query)])
        return tuple(_kernels(shot_features(video), weights[:, 0], jitters))  # type: ignore[arg-type]

    def pick(
        self, video: Shots, queries: Sequence[Query], lengths: Sequence[int] | None = None
    ) -> np.ndarray:
        # Few shapes mean few programs, and padding is never searched.
        size, batch = padded_size(len(video)), 1 if len(queries) == 1 else BATCH
        features = np.pad(shot_features(video), [(0, size - len(video)), (0, 0)])
        options = {"segment": self.segment, "markov": self.markov, "beam": int(self.arrays["beam"])}
        results = []
        for first in range(0, len(queries), batch):
            numbers = np.arange(first, first + batch)
            where = (np.arange(size) < len(video)) & (numbers < len(queries))[:, None]
            numbers = numbers.clip(max=len(queries) - 1)
            budget = None if lengths is None else np.asarray(lengths, np.float32)[numbers]
            parameters = self.parameters([queries[n] for n in numbers.tolist()])
            results.append(_infer(features, *parameters, where=where, budget=budget, **options))
        return np.concatenate(jax.device_get(results))[: len(queries), :, : len(video)]

    def sample(self, key: Array, video: Shots, query: QueryLike) -> Summary:
        """Draw a summary from the fitted distribution, which is the raw model's."""
        layers = self.raw().kernels(video, query)
        picks = dpp.sequence_sample(key, layers, segment=self.segment, markov=self.markov)
        return Summary.of(np.asarray(picks))

    def init(self, query: QueryLike) -> Stream:
        """Start summarizing a stream of shots."""
        weights, jitters = self.parameters([self.concepts.query(query)])
        last = dpp.sequence_init([weights.shape[2]] * len(weights), self.segment, weights.dtype)
        return Stream(jnp.asarray(weights[:, 0]), jnp.asarray(jitters), last)

    def step(self, state: Stream, scores: ArrayLike, context: ArrayLike) -> tuple[Stream, Summary]:
        """Take the next `segment` shots (fewer at the end), and return the picks among them."""
        shots = Shots("the segment", np.asarray(scores), np.asarray(context))
        check_width(shots, self.concepts)
        if len(shots) > self.segment:
            raise InputError(f"a step takes at most {self.segment} shots, not {len(shots)}")
        if state.ended:
            raise InputError(f"only the last step may take fewer than {self.segment} shots")
        features, ended = shot_features(shots), len(shots) < self.segment
        last, picks = _advance(state.last, features, *state[:2], markov=self.markov)
        return state._replace(last=last, ended=ended), Summary.of(np.asarray(picks))
