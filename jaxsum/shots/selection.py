"""Shot selection. In NumPy: the tables' sizes depend on the data, so each would compile anew."""

import math

import numpy as np
from numpy.typing import ArrayLike

from jaxsum.errors import InputError


def _starts_and_ends(change_points: ArrayLike) -> tuple[np.ndarray, np.ndarray]:
    shots = _whole("change_points", change_points)
    if shots.shape[1:] != (2,) or not len(shots) or (np.diff(shots[:, 0]) < 0).any():
        raise InputError("change_points must hold each shot's first and last frame, in order")
    return shots[:, 0], shots[:, 1]


def _whole(name: str, values: ArrayLike) -> np.ndarray:
    array = np.asarray(values)
    if not ((array >= 0) & (array % 1 == 0)).all():
        raise InputError(f"{name} must be whole numbers, from 0 up")
    return array.astype(int)


def steps_to_shots(picks: ArrayLike, change_points: ArrayLike) -> np.ndarray:
    """Return the index of the shot that holds each step's frame.

    `change_points` has each shot's first and last frame.

    >>> steps_to_shots([0, 15, 30, 45], [[0, 12], [13, 30], [31, 50]])
    array([0, 1, 1, 2])
    """
    starts, _ = _starts_and_ends(change_points)
    return np.searchsorted(starts[1:], np.asarray(picks), side="right")


def knapsack(values: ArrayLike, weights: ArrayLike, capacity: int) -> np.ndarray:
    """Return the mask of the items of greatest total value whose integer weights fit `capacity`.

    Between equally good choices, earlier items win.

    >>> knapsack([3.0, 2.0, 2.0], [3, 2, 2], capacity=4)
    array([False,  True,  True])
    """
    values, weights = np.asarray(values, float), _whole("weights", weights)
    capacity = int(_whole("the capacity", capacity))
    if values.ndim != 1 or values.shape != weights.shape or not np.isfinite(values).all():
        raise InputError(f"expected a finite value for each of {weights.size} weights")
    best = np.zeros(capacity + 1)
    taken = {}
    for item in np.flatnonzero(weights <= capacity):
        weight = weights[item]
        with_item = best[: capacity + 1 - weight] + values[item]
        taken[item] = np.packbits(with_item > best[weight:], bitorder="little")
        np.maximum(best[weight:], with_item, out=best[weight:])

    chosen = np.zeros(len(values), bool)
    for item, bits in reversed(taken.items()):
        left = int(capacity - weights[item])
        if left >= 0 and bits[left // 8] >> left % 8 & 1:
            chosen[item], capacity = True, left
    return chosen


def knapsack_summary(
    scores: ArrayLike, picks: ArrayLike, change_points: ArrayLike, budget: float = 0.15
) -> np.ndarray:
    """Return the mask of frames in the best shots that fit `budget`, a share of all frames.

    Each score holds until the next pick, and a shot is worth the mean over its frames. One worth
    0 or less is never chosen. The shots must cover frames 0 to the last without gaps.
    """
    (starts, ends), picks = _starts_and_ends(change_points), _whole("picks", picks)
    lengths, frames, scores = ends - starts + 1, int(ends[-1]) + 1, np.asarray(scores, float)
    if (starts != np.r_[0, ends[:-1] + 1]).any() or lengths.min() < 1:
        raise InputError("each shot must start just after the last one ends; a Video mends that")
    if scores.ndim != 1 or scores.shape != picks.shape or not np.isfinite(scores).all():
        raise InputError(f"expected a finite score for each of {picks.size} picks")
    if not 0 <= budget <= 1:
        raise InputError(f"the budget is a share of the frames, from 0 to 1, not {budget}")
    if (spans := np.diff(np.r_[0, picks[1:], frames])).min() < 0:
        raise InputError(f"picks must be increasing frame numbers, below {frames}")
    held = np.repeat(scores, spans)
    means = np.add.reduceat(held, starts) / lengths
    return np.repeat(knapsack(means, lengths, math.floor(budget * frames + 1e-9)), lengths)
