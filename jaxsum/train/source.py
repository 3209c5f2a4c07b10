"""Where the trainer's rows come from."""

from typing import NamedTuple, Protocol

import jax
import numpy as np
from jaxtyping import Array, Float, Int

from jaxsum.data import Dataset
from jaxsum.train.recipes import min_max, recipe_for, references


class Table(NamedTuple):
    """Steps of many videos, end to end, on the device."""

    features: Float[Array, "rows width"]
    labels: Float[Array, " rows"]
    shot_ids: Int[Array, " rows"]
    references: Float[Array, "references rows"]  # constant where a video has fewer


class Source(Protocol):
    def fetch(self, rows: np.ndarray) -> tuple[Table, np.ndarray]:
        """Return a table that holds these rows of the dataset, and where they are in it.

        A source may read just those rows from disk. Its tables must all have one shape.
        """


class InMemory:
    """Puts the whole dataset on the device once, so that steps send only row numbers."""

    def __init__(self, dataset: Dataset, recipe: str | None = "auto") -> None:
        labels = [
            np.zeros(video.steps, np.float32) if video.gtscore is None else min_max(video.gtscore)
            for video in dataset
        ]
        rated = [references(video, recipe and recipe_for(video, recipe)) for video in dataset]
        most = max(1, *map(len, rated))
        self.table = Table(
            *jax.device_put(
                [
                    np.concatenate([np.asarray(video.features) for video in dataset]),
                    np.concatenate(labels),
                    np.concatenate([video.shot_ids for video in dataset], dtype=np.int32),
                    np.hstack([np.pad(rows, [(0, most - len(rows)), (0, 0)]) for rows in rated]),
                ]
            )
        )

    def fetch(self, rows: np.ndarray) -> tuple[Table, np.ndarray]:
        return self.table, rows
