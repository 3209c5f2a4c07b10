"""Where the trainer's rows come from: one table on the device, or a new one for each block."""

from typing import NamedTuple, Protocol

import numpy as np
from jaxtyping import Array, Float, Int

from jaxsum import machine
from jaxsum.arrays import min_max
from jaxsum.data import Dataset
from jaxsum.data.recipes import recipe_for, references
from jaxsum.mapping import Devices
from jaxsum.train.schedule import Block

# Which parts of a table and a block have a leading axis of runs.
TABLE_AND_BLOCK = None, Block(0, None, None)  # type: ignore[arg-type]
_BLOCK_BYTES = 2**27


class Table(NamedTuple):
    """Steps of many videos, end to end."""

    features: Float[Array, "rows width"]
    labels: Float[Array, " rows"]
    shot_ids: Int[Array, " rows"]
    references: Float[Array, "references rows"]  # constant where a video has fewer


class Source(Protocol):
    block_rows: int | None  # the most that one block should ask for

    def fetch(self, block: Block) -> tuple[Table, Block]:
        """Return a table with the block's rows, and the block renumbered for that table.

        Blocks of one shape get tables of one shape.
        """


def source_for(dataset: Dataset, recipe: str | None, devices: Devices) -> Source:
    fits = dataset.feature_bytes <= machine.table_bytes()
    return (Resident if fits else Streamed)(dataset, recipe, devices)


def _labels(dataset: Dataset, recipe: str | None) -> list[np.ndarray]:
    """Return all of a table but its features."""
    labels = [
        np.zeros(video.steps, np.float32) if video.gtscore is None else min_max(video.gtscore)
        for video in dataset
    ]
    rated = [references(video, recipe and recipe_for(video, recipe)) for video in dataset]
    most = max(1, *map(len, rated))
    return [
        np.concatenate(labels),
        np.concatenate([video.shot_ids for video in dataset], dtype=np.int32),
        np.hstack([np.pad(rows, [(0, most - len(rows)), (0, 0)]) for rows in rated]),
    ]


class Resident:
    """Puts the whole dataset on the devices once, so that steps send only row numbers."""

    block_rows: int | None = None

    def __init__(
        self,
        dataset: Dataset,
        recipe: str | None,
        devices: Devices,
        features: np.ndarray | None = None,
    ) -> None:
        """`features`, for all videos end to end, stand in for the dataset's own."""
        if features is None:
            features = np.concatenate([np.asarray(video.features) for video in dataset])
        self.table = Table(*devices.put([features, *_labels(dataset, recipe)]))

    def fetch(self, block: Block) -> tuple[Table, Block]:
        return self.table, block


class Streamed:
    """Reads only the videos that a block needs."""

    def __init__(self, dataset: Dataset, recipe: str | None, devices: Devices) -> None:
        self.dataset, self.devices, self.labels = dataset, devices, _labels(dataset, recipe)
        self.starts = np.cumsum([0, *(video.steps for video in dataset)])
        self.block_rows: int | None = _BLOCK_BYTES // (4 * dataset.width)

    def fetch(self, block: Block) -> tuple[Table, Block]:
        asked = block.batches.rows
        rows, places = np.unique(asked, return_inverse=True)
        size = min(asked.size, self.starts[-1])
        features = np.zeros((size, self.dataset.width), np.float32)
        videos, firsts = np.unique(self.starts.searchsorted(rows, "right") - 1, return_index=True)
        for video, first, end in zip(videos, firsts, [*firsts[1:], len(rows)], strict=True):
            whole = np.asarray(self.dataset.videos[video].features)
            wanted = (
                slice(None) if end - first == len(whole) else rows[first:end] - self.starts[video]
            )
            features[first:end] = whole[wanted]
        rows = np.pad(rows, (0, size - len(rows)))
        table = Table(*self.devices.put([features, *(part[..., rows] for part in self.labels)]))
        places = places.reshape(asked.shape).astype(np.int32)
        return table, block._replace(batches=block.batches._replace(rows=places))
