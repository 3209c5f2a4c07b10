"""Ranking pieces by how much of a video each adds to those before it."""

import heapq

import numpy as np

from jaxsum.arrays import every_nth
from jaxsum.video.pieces import Pieces

_MAX_TARGETS = 1024  # pieces whose coverage is tracked; longer videos are sampled evenly
# Time counts for a little, so that picks spread over a scene that never changes.
_TIME_SHARE, _TIME_SCALE = 0.1, 0.125
_LEAST_SPREAD = 1e-4


def coverage_order(
    features: np.ndarray,
    pieces: Pieces,
    among: np.ndarray,
    seconds: float,
    *,
    given: np.ndarray,
    weights: np.ndarray | float = 1.0,
) -> list[int]:
    """Return pieces of the mask `among`, best first, until they last `seconds`.

    This is greedy facility location: a piece is covered as far as it resembles a chosen or
    `given` one. Unlike a Markov DPP, it remembers picks from any distance. `features` have unit
    length, and `weights` scale the pieces' gains.
    """
    numbers = np.flatnonzero(among)
    if not len(numbers):
        return []
    targets = numbers[every_nth(len(numbers), _MAX_TARGETS)]
    distance = (1 - features @ features[targets].T).clip(0)
    when = (pieces.start / (_TIME_SCALE * pieces.span.sum())).astype(np.float32)
    near = 1 - _TIME_SHARE * (1 - np.exp(-abs(when[:, None] - when[targets])))
    similar = near * np.exp(-distance / max(distance[numbers].mean(), _LEAST_SPREAD))
    covered, span = similar[given].max(axis=0, initial=0), pieces.span[targets]
    lengths, worth = pieces.seconds, weights * pieces.watchable

    def loss(number: int) -> float:
        return -worth[number] * (np.maximum(similar[number] - covered, 0) @ span)

    # Gains only shrink, so one that is out of date is an upper bound.
    heap = sorted((loss(number), number) for number in numbers.tolist())
    order: list[int] = []
    while heap and seconds > 0:
        number = heapq.heappop(heap)[1]
        entry = loss(number), number
        if heap and entry > heap[0]:
            heapq.heappush(heap, entry)
        else:
            order.append(number)
            covered = np.maximum(covered, similar[number])
            seconds -= lengths[number]
    return order
