"""Concept, context and query-scaled features (section 4.4), and simulated detectors."""

import zlib
from collections.abc import Sequence
from dataclasses import replace

import numpy as np
from numpy.typing import ArrayLike

from jaxsum.errors import InputError
from jaxsum.query.dataset import Query, QueryDataset, Shots

WINDOWS = (5, 7, 9, 11, 13, 15)
_OFF_QUERY = 0.5


def unit_rows(x: np.ndarray) -> np.ndarray:
    return x / np.maximum(np.linalg.norm(x, axis=-1, keepdims=True), 1e-12)


def shot_means(values: np.ndarray, shot_ids: ArrayLike) -> np.ndarray:
    """Average frames' rows for each shot."""
    ids = np.asarray(shot_ids)
    sums = np.zeros((ids.max() + 1, values.shape[1]))
    np.add.at(sums, ids, values)
    return (sums / np.maximum(np.bincount(ids), 1)[:, None]).astype(np.float32)


def context_features(features: ArrayLike, shot_ids: ArrayLike | None = None) -> np.ndarray:
    """Return l, `[shots, 6]`: frames' mean correlation with their neighbours in each of `WINDOWS`.

    It is averaged for each shot and scaled to length 1. Without `shot_ids`, each row is a shot.
    """
    x = np.asarray(features, np.float32)
    x = unit_rows(x - x.mean(axis=1, keepdims=True))
    total, count, columns = np.zeros(len(x)), np.zeros(len(x)), []
    for step in range(1, WINDOWS[-1] // 2 + 1):
        correlation = np.einsum("td,td->t", x[:-step], x[step:])
        for side in (slice(None, -step), slice(step, None)):
            total[side] += correlation
            count[side] += 1
        if 2 * step + 1 in WINDOWS:
            columns.append(total / np.maximum(count, 1))
    ids = np.arange(len(x)) if shot_ids is None else shot_ids
    return unit_rows(shot_means(np.stack(columns, axis=1), ids))


def detector_scores(video: Shots) -> np.ndarray:
    if video.scores is None:
        raise InputError(f"{video.key}: has no concept scores; see simulate_detectors")
    return video.scores


def shot_features(video: Shots) -> np.ndarray:
    """Return [h; l], where h is the concept scores scaled to length 1."""
    scores = detector_scores(video)
    context = context_features(scores) if video.context is None else video.context
    if context.shape[1] != len(WINDOWS):
        raise InputError(f"{video.key}: its context is {context.shape[1]} wide, not {len(WINDOWS)}")
    return np.hstack([unit_rows(scores), context])


def feature_scales(layer: str, queries: Sequence[Query], concepts: int) -> np.ndarray:
    """Return what multiplies [h; l] for each query: the Z-layer drops l, and Y ignores queries."""
    scales = np.ones((len(queries), concepts + len(WINDOWS)), np.float32)
    if layer != "y":
        scales[:, :concepts] = _OFF_QUERY
        for row, query in zip(scales, queries, strict=True):
            row[list(query)] = 1
    if layer == "z":
        scales[:, concepts:] = 0
    return scales


def simulate_detectors(dataset: QueryDataset, strength: float = 1.5, seed: int = 0) -> QueryDataset:
    """Give each video the scores sigmoid(strength · (tag - ½) + N(0, 1)).

    The tags themselves would leak the metrics, which are computed from them.
    """

    def simulate(video: Shots) -> Shots:
        rng = np.random.default_rng([seed, zlib.crc32(video.key.encode())])
        logits = strength * (video.shows - 0.5) + rng.standard_normal(video.shows.shape)
        scores = (1 / (1 + np.exp(-logits))).astype(np.float32)
        return replace(video, scores=scores, context=context_features(scores))

    videos = [simulate(video) for video in dataset.videos]
    return replace(dataset, videos=videos, encoder="simulated detectors", simulated=True)


def relevance(video: Shots, query: Query) -> np.ndarray:
    """Return each shot's best score among the query's concepts."""
    return detector_scores(video)[:, list(query)].max(axis=1, initial=0)


def padded_size(count: int) -> int:
    """Round up to a power of 2, so that videos of many lengths share a few compiled programs."""
    return max(64, 1 << (count - 1).bit_length())
