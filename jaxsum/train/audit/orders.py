"""Reordering videos by row numbers on the host, so that all arms share one compiled trainer."""

from collections.abc import Callable, Iterator, Sequence

import jax
import numpy as np

from jaxsum.data import Dataset
from jaxsum.train.audit.plan import ORDERED, SHUFFLED
from jaxsum.train.builtin import perturbation_for
from jaxsum.train.schedule import Block, Schedule, choose_buckets


def draw_rows(dataset: Dataset, order: str, seed: int, draw: int) -> np.ndarray:
    """Return a permutation of the dataset's rows that puts each video in this order."""
    # Each padded length compiles a sort, so few are worth having.
    buckets = choose_buckets([video.steps for video in dataset], passes=1)
    rng, parts, first = np.random.default_rng([seed, draw, 5]), [], 0
    for video in dataset:
        steps = video.steps
        if order == ORDERED:
            moved = np.arange(steps)
        elif order == SHUFFLED:
            moved = rng.permutation(steps)
        else:
            padded = buckets[np.searchsorted(buckets, steps)]
            key = jax.random.key(rng.integers(2**31))
            shots = jax.device_put(np.pad(video.shot_ids, (0, padded - steps)))
            where = jax.device_put(np.arange(padded) < steps)
            moved = np.asarray(perturbation_for(order)(key, shots, where=where))[:steps]
        parts.append(first + moved)
        first += steps
    return np.concatenate(parts, dtype=np.int32)


class Reordered(Schedule):
    """The usual schedule, with rows taken through permutations from `draw_rows`.

    `held_out` serves for scoring, and `by_epoch(n)` for training in epoch n.
    """

    def __init__(
        self, plain: Schedule, held_out: np.ndarray, by_epoch: Callable | None = None
    ) -> None:
        vars(self).update(vars(plain))
        self.held_out, self.by_epoch = held_out, by_epoch

    def training(
        self,
        videos: Sequence[np.ndarray],
        seeds: Sequence[Sequence[int]],
        epoch: int,
        limit: int | None = None,
    ) -> Iterator[Block]:
        assert self.by_epoch is not None
        return _through(self.by_epoch(epoch), super().training(videos, seeds, epoch, limit))

    def scoring(self, videos: Sequence[np.ndarray], limit: int | None = None) -> Iterator[Block]:
        return _through(self.held_out, super().scoring(videos, limit))


def _through(rows: np.ndarray, blocks: Iterator[Block]) -> Iterator[Block]:
    for block in blocks:
        yield block._replace(batches=block.batches._replace(rows=rows[block.batches.rows]))
