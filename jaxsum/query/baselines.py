"""Baselines that learn only a usual length: evenly spaced shots, and the best detections."""

from collections.abc import Sequence

import numpy as np

from jaxsum.query.dataset import Query, Shots
from jaxsum.query.features import relevance
from jaxsum.query.model import Model
from jaxsum.query.references import Task, usual_length


class Uniform(Model):
    def choose(self, video: Shots, query: Query, length: int) -> np.ndarray:
        return (2 * np.arange(length) + 1) * len(video) // (2 * length)


class Ranking(Model):
    def choose(self, video: Shots, query: Query, length: int) -> np.ndarray:
        return np.argsort(-relevance(video, query), stable=True)[:length]


def learn(tasks: Sequence[Task], seed: int) -> dict[str, np.ndarray]:
    return {"length": usual_length(tasks)}
