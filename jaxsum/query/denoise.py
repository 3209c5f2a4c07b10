"""The chance that a shot really shows a concept, from noisy detector scores.

Things stay in view, and scenes recur. A first regression smooths each concept's scores over time;
a second adds what neighbours and similar scenes were found to show. Concepts share all weights.
"""

from collections.abc import Iterator, Sequence

import numpy as np
from scipy.ndimage import gaussian_filter1d
from scipy.signal import lfilter
from scipy.special import expit

from jaxsum.arrays import every_nth, unit_rows
from jaxsum.query.dataset import Shots
from jaxsum.query.features import detector_scores
from jaxsum.query.logistic import fit_logistic

_ROWS = 150_000
_ANCHORS = 768


def logit(p: np.ndarray) -> np.ndarray:
    p = p.clip(1e-3, 1 - 1e-3)
    return np.log(p / (1 - p))


def anchors(x: np.ndarray) -> np.ndarray:
    """Return evenly spaced rows, which stand for the whole video at a bounded cost."""
    return x[every_nth(len(x), _ANCHORS)]


def _smoothed(scores: np.ndarray) -> Iterator[np.ndarray]:
    z = logit(scores)
    yield z
    for own in [*(gaussian_filter1d(z, width, axis=0) for width in (1, 3, 9, 27)), z.mean(axis=0)]:
        yield from (own, np.maximum(own + 0.5, 0))


def _surroundings(scores: np.ndarray, p: np.ndarray, prior: np.ndarray) -> Iterator[np.ndarray]:
    yield from (logit(p), logit(scores), logit(p.mean(axis=0)), logit(prior))
    yield p.sum(axis=1, keepdims=True) - p
    padded = np.column_stack([p, np.ones(len(p))])
    for decay in np.exp(-1 / 3.0 ** np.arange(5)):
        # Exponentially weighted means over both sides, without the shot itself.
        sums = np.add(*(lfilter([0, 1], [1, -decay], padded[::s], axis=0)[::s] for s in (1, -1)))
        yield logit(sums[:, :-1] / np.maximum(sums[:, -1:], 1e-9))
    scenes = gaussian_filter1d(p, 2, axis=0)
    scenes = unit_rows(scenes - scenes.mean(axis=0))
    alike = np.exp(10 * scenes @ anchors(scenes).T)
    yield logit(alike @ anchors(p) / alike.sum(axis=1, keepdims=True))


def _apply(features: Iterator[np.ndarray], weights: np.ndarray) -> np.ndarray:
    z = sum(x * float(w) for x, w in zip(features, weights[:-1], strict=True))
    return expit(z + float(weights[-1])).astype(np.float32)


def _fit(videos: Sequence[Shots], features: Iterator[Iterator[np.ndarray]]) -> np.ndarray:
    some = every_nth(sum(video.shows.size for video in videos), _ROWS)
    rows = [
        np.stack([np.broadcast_to(x, video.shows.shape)[some].ravel() for x in own], axis=1)
        for video, own in zip(videos, features, strict=True)
    ]
    tags = np.concatenate([video.shows[some].ravel() for video in videos])
    return fit_logistic(np.concatenate(rows, dtype=np.float32), tags, 1.0)


def learn_denoiser(videos: Sequence[Shots]) -> dict[str, np.ndarray]:
    scores = [detector_scores(video) for video in videos]
    first = _fit(videos, map(_smoothed, scores))
    rates = np.array([video.shows.mean(axis=0) for video in videos]) + 0.003
    # A video's own rates would look more telling than they are for a new one.
    others = (rates.sum(axis=0) - rates) / (len(rates) - 1) if len(rates) > 1 else rates * 0 + 0.5
    second = (
        _surroundings(own, _apply(_smoothed(own), first), prior)
        for own, prior in zip(scores, others, strict=True)
    )
    prior = (rates if len(rates) > 1 else others).mean(axis=0)
    return {"smoothing": first, "surroundings": _fit(videos, second), "prior": prior}


def denoise(video: Shots, arrays: dict[str, np.ndarray]) -> np.ndarray:
    scores = detector_scores(video)
    first = _apply(_smoothed(scores), arrays["smoothing"])
    return _apply(_surroundings(scores, first, arrays["prior"]), arrays["surroundings"]).clip(1e-4)
