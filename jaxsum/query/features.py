"""Concept and query-scaled features (section 4.4), and simulated detectors."""

import zlib
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from jaxsum.arrays import unit_rows
from jaxsum.errors import InputError
from jaxsum.query.context import WINDOWS
from jaxsum.query.dataset import Query, QueryDataset, Shots

_OFF_QUERY = 0.5


def detector_scores(video: Shots) -> np.ndarray:
    if video.scores is None:
        raise InputError(f"{video.key}: has no concept scores; see simulate_detectors")
    return video.scores


def shot_features(video: Shots) -> np.ndarray:
    """Return [h; l], where h is the concept scores scaled to length 1."""
    scores = detector_scores(video)
    # Scaled, a lone concept would be 1 in every shot.
    h = unit_rows(scores) if scores.shape[1] > 1 else scores
    return np.hstack([h, np.asarray(video.context)])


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
        # Beside scores, a context may have been made from them, and would leak them.
        return replace(
            video, scores=scores, context=video.context if video.scores is None else None
        )

    videos = [simulate(video) for video in dataset.videos]
    return replace(dataset, videos=videos, encoder="simulated detectors", simulated=True)


def relevance(video: Shots, query: Query) -> np.ndarray:
    """Return each shot's best score among the query's concepts."""
    return detector_scores(video)[:, list(query)].max(axis=1, initial=0)
