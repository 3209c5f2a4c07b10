"""SubMod: a learned convex combination of submodular objectives (Gygli et al., 2015).

They are interest (the query's best detector score), representativeness (how well the picks cover
the video's features) and uniformity (how well they cover its time). In NumPy, since each pick
changes a different number of covers.
"""

from collections.abc import Sequence

import numpy as np

from jaxsum.arrays import evenly_spaced, unit_rows
from jaxsum.query.dataset import Query, Shots
from jaxsum.query.features import detector_scores, relevance
from jaxsum.query.model import Model
from jaxsum.query.references import Task, usual_length

_UPDATES = 60
# Covering is measured at this many evenly spaced shots, which keeps the cost linear.
_ANCHORS = 256


class Objectives:
    """The three objectives of one video, query and length, each between 0 and 1."""

    def __init__(self, video: Shots, query: Query, length: int) -> None:
        n, scores = len(video), detector_scores(video)
        anchors = evenly_spaced(n, _ANCHORS)
        x, times = unit_rows(scores - scores.mean(axis=0)), np.arange(n, dtype=np.float32)
        near = 1 - abs(times[anchors, None] - times) * np.float32(length / n)
        self.covers = np.maximum([x[anchors] @ x.T, near], 0) / len(anchors)
        self.interest, self.length = relevance(video, query) / length, length

    def values(self, shots: np.ndarray) -> np.ndarray:
        return np.r_[self.interest[shots].sum(), self.covers[:, :, shots].max(axis=2).sum(axis=1)]

    def maximize(self, weights: np.ndarray, bonus: np.ndarray | float = 0) -> np.ndarray:
        """Pick greedily. Only the anchors whose cover a pick raises change any gain."""
        covers = self.covers.reshape(-1, len(self.interest))
        shares = np.repeat(weights[1:], self.covers.shape[1]).astype(np.float32)
        gains = weights[0] * self.interest + bonus + shares @ covers
        best, picks = np.zeros(len(covers), np.float32), []
        for _ in range(self.length):
            picks.append(pick := gains.argmax())
            (raised,) = (covers[:, pick] > best).nonzero()
            old, new = best[raised], covers[raised, pick]
            gains -= shares[raised] @ covers[raised].clip(old[:, None], new[:, None])
            gains += shares[raised] @ old
            best[raised], gains[pick] = new, -np.inf
        return np.array(picks)


class SubMod(Model):
    def choose(self, video: Shots, query: Query, length: int) -> np.ndarray:
        return Objectives(video, query, length).maximize(self.arrays["weights"])


def learn(tasks: Sequence[Task], seed: int) -> dict[str, np.ndarray]:
    """Descend the structured hinge loss, with exponentiated steps that stay on the simplex."""
    rng, logs, squares, history = np.random.default_rng(seed), np.zeros(3), 1e-12, []
    for _ in range(_UPDATES):
        task = tasks[int(rng.integers(len(tasks)))]
        query = task.queries[rng.integers(len(task.queries))]
        history.append(weights := np.exp(logs) / np.exp(logs).sum())
        if length := int((wanted := task.reference(query)).sum()):
            objectives = Objectives(task.video, query, length)
            rival = objectives.maximize(weights, ~wanted / length)
            gradient = objectives.values(rival) - objectives.values(np.flatnonzero(wanted))
            squares += gradient @ gradient
            logs -= gradient / np.sqrt(squares)
    return {"weights": np.mean(history[_UPDATES // 2 :], axis=0), "length": usual_length(tasks)}
