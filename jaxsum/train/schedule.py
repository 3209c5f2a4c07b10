"""Which rows of the dataset each run sees at each step.

Mapped runs need one shape a step, so an epoch is a sequence of slots, each of one length bucket.
Buckets and slots come from the dataset and the epoch; each run fills them with its own videos, in
an order drawn from its seed, and idles in the rest. So no run depends on which others are mapped
beside it.
"""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

MAX_BUCKETS = 8
_ROUNDING = 16
# Compiling one more bucket takes about as long as this many padded steps.
_BUCKET_COST = 45_000
# The passes over the data that training is tuned for. Not a setting: runs must not depend on it.
_USUAL_PASSES = 150
_BLOCK_SLOTS = 256
# Past a few windows of steps, batches mix the videos of one window, so a video is read only once.
_WINDOW = 2**15
_MAX_MIXED = 4 * _WINDOW


def choose_buckets(
    lengths: Sequence[int] | np.ndarray, passes: float = _USUAL_PASSES
) -> tuple[int, ...]:
    """Return the padded lengths that best trade padding against compile time.

    >>> choose_buckets([20, 30, 31, 700, 1000])
    (32, 704, 1008)
    """
    sizes, counts = np.unique(-(-np.asarray(lengths) // _ROUNDING) * _ROUNDING, return_counts=True)
    below = np.r_[0, np.cumsum(counts)]
    penalty = _BUCKET_COST / passes
    while True:
        cost = np.zeros(len(sizes) + 1)
        best: list[tuple[int, ...]] = [()]
        for end, size in enumerate(sizes, 1):
            options = cost[:end] + (below[end] - below[:end]) * size + penalty
            cost[end] = options.min()
            best.append((*best[options.argmin()], int(size)))
        if len(best[-1]) <= MAX_BUCKETS:
            return best[-1]
        penalty *= 1.25


class Batch(NamedTuple):
    """The sequences of one step of one run; in a `Block`, with `[runs, slots]` axes in front."""

    rows: np.ndarray  # [sequences, steps], into the dataset's rows; padding repeats a real row
    lengths: np.ndarray  # [sequences]
    ids: np.ndarray  # [sequences], the video or batch number, which seeds its randomness
    real: np.ndarray  # [sequences], False for filler; all False in an idle slot


class Block(NamedTuple):
    """Up to a fixed number of slots: what one call of a compiled program works through."""

    batches: Batch
    buckets: np.ndarray  # [slots]
    used: np.ndarray  # how many slots are in use


# The id and the rows of each sequence in a run's step. Empty if the run idles.
_Entry = list[tuple[int, np.ndarray]]


class Schedule:
    """Lays out epochs over videos of these `lengths`, whose rows are numbered end to end.

    `batch_size` counts videos if `batching` is "video", and single steps if it is "steps".
    """

    def __init__(
        self,
        lengths: np.ndarray,
        batching: str = "video",
        batch_size: int = 1,
        passes: float = _USUAL_PASSES,
    ) -> None:
        self.lengths = lengths
        self.starts = np.cumsum(lengths) - lengths
        # Scoring is an eighth of the work, so it is worth fewer compiled lengths.
        self.scoring_buckets = choose_buckets(lengths, passes / 8)
        self.by_video = batching == "video"
        self.training_buckets = choose_buckets(lengths, passes) if self.by_video else (batch_size,)
        self.sequences = batch_size if self.by_video else 1

    def training(
        self,
        videos: Sequence[np.ndarray],
        seeds: Sequence[Sequence[int]],
        epoch: int,
        limit: int | None = None,
    ) -> Iterator[Block]:
        """Show each run each of its `videos` once, in an order drawn from its own seed.

        A block asks for at most `limit` rows, unless a single slot has more.
        """
        rngs = [np.random.default_rng([*seed, epoch, 2]) for seed in seeds]
        if not self.by_video:
            (size,) = self.training_buckets
            queues = [[self._shuffled_steps(*run, size)] for run in zip(videos, rngs, strict=True)]
            slots = np.zeros(-(-self.lengths.sum() // size), int)
            return _blocks(queues, slots, np.arange(len(slots)), 1, size, limit, packed=True)
        shuffled = [rng.permutation(own) for own, rng in zip(videos, rngs, strict=True)]
        # Losses are summed by block. So that a run resumed in another group rounds them as
        # before, a group's blocks must not end where its other runs decide.
        packed = len(videos) == 1
        return self._whole_videos(
            shuffled, self.training_buckets, self.sequences, [0, epoch, 3], limit, packed
        )

    def scoring(self, videos: Sequence[np.ndarray], limit: int | None = None) -> Iterator[Block]:
        """Show each run its `videos`, one at a time."""
        return self._whole_videos(videos, self.scoring_buckets, 1, [0], limit, packed=True)

    def _rows(self, video: int) -> np.ndarray:
        return self.starts[video] + np.arange(self.lengths[video])

    def _shuffled_steps(
        self, videos: np.ndarray, rng: np.random.Generator, size: int
    ) -> list[_Entry]:
        if not len(videos):
            return []
        mix_all = self.lengths[videos].sum() <= _MAX_MIXED
        order = videos if mix_all else rng.permutation(videos)
        rows = np.concatenate([self._rows(video) for video in order], dtype=np.int32)
        window = len(rows) if mix_all else _WINDOW
        for first in range(0, len(rows), window):
            rng.shuffle(rows[first : first + window])
        return [[(n, rows[at : at + size])] for n, at in enumerate(range(0, len(rows), size))]

    def _whole_videos(
        self,
        videos: Sequence[np.ndarray],
        padded: tuple[int, ...],
        size: int,
        seed: list[int],
        limit: int | None,
        packed: bool,
    ) -> Iterator[Block]:
        bucket_of = np.searchsorted(padded, self.lengths)
        counts = -(-np.bincount(bucket_of) // size)

        def by_bucket(own: np.ndarray) -> list[list[_Entry]]:
            # Longest first, so that a batch that its bucket cannot fill takes shorter videos.
            own = own[np.argsort(-bucket_of[own], kind="stable")]
            queues: list[list[_Entry]] = [[] for _ in counts]
            for at in range(0, len(own), size):
                queues[bucket_of[own[at]]].append([(v, self._rows(v)) for v in own[at : at + size]])
            return queues

        queues = [by_bucket(own) for own in videos]
        buckets = np.repeat(np.arange(len(counts)), counts)
        places = np.concatenate([np.arange(count) for count in counts])
        order = np.random.default_rng(seed).permutation(len(buckets))
        return _blocks(queues, buckets[order], places[order], size, padded[-1], limit, packed)


def _blocks(
    queues: list[list[list[_Entry]]],
    buckets: np.ndarray,
    places: np.ndarray,
    size: int,
    steps: int,
    limit: int | None,
    packed: bool,
) -> Iterator[Block]:
    """Give slot s the entries `queues[run][buckets[s]][places[s]]`, where runs have them.

    If `packed`, later slots move up into the room of those that no run needs.
    """
    capacity = min(len(buckets), _BLOCK_SLOTS)
    if limit is not None:
        capacity = min(capacity, max(1, limit // (len(queues) * size * steps)))
    # Runs fill each bucket's places from the first, so the slots that all leave idle can go.
    needed = np.max([[len(queue) for queue in run] for run in queues], axis=0)
    slots = np.flatnonzero(places < needed[buckets])
    block_of = (np.arange(len(slots)) if packed else slots) // capacity
    for taken in (slots[block_of == block] for block in np.unique(block_of)):
        shape = len(queues), capacity, size
        batches = Batch(
            np.zeros((*shape, steps), np.int32),
            np.ones(shape, np.int32),
            np.zeros(shape, np.int32),
            np.zeros(shape, bool),
        )
        for run, own in enumerate(queues):
            for slot, (bucket, place) in enumerate(zip(buckets[taken], places[taken], strict=True)):
                if place >= len(own[bucket]):
                    continue
                entry = own[bucket][place]
                batches.real[run, slot, : len(entry)] = True
                # A short batch is filled with repeats: an empty video could give NaN gradients.
                for n in range(size):
                    at = run, slot, n
                    batches.ids[at], rows = entry[n % len(entry)]
                    batches.lengths[at] = len(rows)
                    batches.rows[at] = rows[0]
                    batches.rows[at][: len(rows)] = rows
        padded = np.pad(buckets[taken], (0, capacity - len(taken))).astype(np.int32)
        yield Block(batches, padded, np.array(len(taken), np.int32))
