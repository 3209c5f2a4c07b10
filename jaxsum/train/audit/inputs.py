"""What every arm's model reads. None of it depends on the order of steps, or on labels."""

import numpy as np

from jaxsum.data import Dataset

_CHUNK = 1024
# A step's weight falls by e for each such share by which it is further than the nearest.
_BANDWIDTH = 0.25
_ROUNDING = 1e-3


def unit_variance(features: np.ndarray) -> np.ndarray:
    """Centre a video's features, and scale them all by one factor to a mean square of 1."""
    centred = features - features.mean(axis=0, dtype=float)
    return (centred / (np.sqrt(np.mean(centred**2)) or 1)).astype(np.float32)


def look_alikes(x: np.ndarray) -> np.ndarray:
    """Return, for each step of `x` at unit variance, a mean of the steps that look most like it.

    Neighbours in time are mostly noisy views of one scene. An ordered model could gain just by
    averaging them, so the shuffled one is handed the same scene's steps, found by their looks.
    """
    if len(x) < 2:
        return x
    means, squares = np.empty_like(x), (x * x).mean(axis=1)
    for first in range(0, len(x), _CHUNK):
        own = np.arange(first, min(first + _CHUNK, len(x)))
        distances = squares[own, None] + squares - x[own] @ x.T * (2 / x.shape[1])
        distances[own - first, own] = np.inf
        nearest = np.maximum(distances.min(axis=1, keepdims=True), _ROUNDING)
        distances[own - first, own] = 0
        # Cut off before the weights are denormal, which would slow the product.
        weights = np.exp(-np.clip((distances / nearest - 1) / _BANDWIDTH, 0, 40))
        means[own] = weights @ x / weights.sum(axis=1, keepdims=True)
    return means


def model_inputs(dataset: Dataset) -> np.ndarray:
    """Return each step beside its look-alikes, for all videos end to end, in half precision."""
    rows = np.empty((sum(video.steps for video in dataset), 2 * dataset.width), np.float16)
    first = 0
    for video in dataset:
        x = unit_variance(np.asarray(video.features))
        rows[first : first + len(x)] = np.hstack([x, look_alikes(x)])
        first += len(x)
    return rows
