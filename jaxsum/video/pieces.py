"""Cutting shots into pieces short enough to choose among."""

import math
from dataclasses import dataclass
from itertools import pairwise

import numpy as np

from jaxsum.video.decode import RATE
from jaxsum.video.features import Features

_SHORTEST, _LONGEST = 1.5, 5.0  # seconds
_GLIMPSE = 1.0
_PER_SUMMARY = 10
_HARD_CUT = 0.8  # the cosine between steps below which a shot boundary is a visible cut
_HELD = 0.3  # rendering shortens a frame only by more than this many seconds


@dataclass(frozen=True)
class Pieces:
    """Runs of steps that cover a video, each inside one shot.

    Attributes:
      first: each piece's first step.
      start, end: the seconds that a summary would show of it.
      span: the seconds that it stands for, which is until the next piece.
    """

    first: np.ndarray
    start: np.ndarray
    end: np.ndarray
    span: np.ndarray

    def __len__(self) -> int:
        return len(self.first)

    @property
    def seconds(self) -> np.ndarray:
        return self.end - self.start

    @property
    def watchable(self) -> np.ndarray:
        """1, or less for a glimpse, which is hard to follow whatever it shows."""
        return np.minimum(self.seconds / _GLIMPSE, 1)

    def steps(self, total: int) -> np.ndarray:
        return np.diff(self.first, append=total)

    def means(self, values: np.ndarray) -> np.ndarray:
        """Average one value or row for each step over each piece."""
        return (np.add.reduceat(values, self.first).T / self.steps(len(values))).T


def cut_pieces(video: Features, shots: np.ndarray, budget: float) -> Pieces:
    """Split shots evenly, so that about ten pieces fill `budget` and each fits it alone."""
    edges = video.edges
    limit = min(float(np.clip(budget / _PER_SUMMARY, _SHORTEST, _LONGEST)), budget)
    cuts = [shots]
    for first, last in pairwise([*shots, len(video.picks)]):
        count = math.ceil((edges[last] - edges[first]) / max(limit, 1 / RATE) - 0.01)
        ideal = np.linspace(edges[first], edges[last], max(count, 1), endpoint=False)
        cuts.append(np.searchsorted(edges, ideal + 0.5 / RATE, side="right") - 1)
    first = np.unique(np.concatenate(cuts).clip(0, len(video.picks) - 1))
    after = np.r_[first[1:], len(video.picks)]
    start, end = edges[first], edges[after]
    span = end - start
    if budget < video.duration:
        frames = np.r_[video.times, video.duration]
        # A cut lies somewhere between two steps. Stop at the first, or the next shot flashes up.
        last, following = video.features[after[:-1] - 1], video.features[after[:-1]]
        cosines: np.ndarray = np.vecdot(last, following)
        cut = np.isin(after[:-1], shots) & (cosines < _HARD_CUT) & (np.diff(first) > 1)
        end[:-1][cut] = frames[video.picks[after[:-1][cut] - 1] + 1]
        latest = start + min(limit + 1 / RATE, budget)
        end = np.where(end > latest, _frame_edge(frames, start, latest), end)
    return Pieces(first, start, end, span)


def _frame_edge(frames: np.ndarray, start: np.ndarray, latest: np.ndarray) -> np.ndarray:
    """Return the last end of a frame by `latest`, or a time inside a frame that outlasts it."""
    last = np.searchsorted(frames[:-1], latest, side="right") - 1
    early = frames[last + 1] - _HELD
    sooner = np.minimum(early, latest)
    inside = np.where(early > start, sooner, latest)
    return np.where(frames[last] > start, frames[last], inside)
