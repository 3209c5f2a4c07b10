"""Queries and their reference summaries: supplied, or built for patient and impatient users."""

import math
import zlib
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import combinations

import numpy as np

from jaxsum.arrays import evenly_spaced, every_nth
from jaxsum.errors import InputError
from jaxsum.metrics import Sentences, oracle_summary
from jaxsum.query.dataset import Lexicon, Query, Shots
from jaxsum.query.features import shot_features

MAX_QUERIES = 100_000


@dataclass(eq=False)
class Annotated:
    """A video with what training and metrics derive from it, each worked out once."""

    video: Shots
    concepts: Lexicon

    @cached_property
    def features(self) -> np.ndarray:
        return shot_features(self.video)

    @cached_property
    def sentences(self) -> Sentences:
        """Tags stand in for missing sentences. Without either, each shot is a word of its own."""
        video, names = self.video, np.array(self.concepts)
        if video.sentences is not None:
            return Sentences.of(video.sentences)
        if video.tags is not None:
            return Sentences.of(" ".join(names[row]) for row in video.tags)
        return Sentences.of(f"{shot} {shot}" for shot in range(len(video)))

    @cached_property
    def oracle(self) -> np.ndarray:
        return oracle_summary(self.sentences, self.video.summaries)


@dataclass(frozen=True)
class Task:
    """Queries on one video. Built references are made on demand: all of them would be large."""

    source: Annotated
    kind: str
    queries: list[Query]

    @property
    def video(self) -> Shots:
        return self.source.video

    def reference(self, query: Query) -> np.ndarray:
        """Return the mask of the shots that this kind of user wants."""
        mask = np.zeros(len(self.video), bool)
        mask[self.video.references[query] if self.kind == "oracle" else self.source.oracle] = True
        return mask | self.video.relevant(query) if self.kind == "patient" else mask

    def lengths(self) -> np.ndarray:
        return np.array([self.reference(query).sum() for query in self.queries])

    def chunks(self, size: int) -> Iterator[tuple[int, Task]]:
        """Yield `size` queries at a time, each with the number of its first."""
        for first in range(0, len(self.queries), size):
            yield first, replace(self, queries=self.queries[first : first + size])

    def thinned(self, count: int) -> Task:
        """Keep at most `count` evenly spaced queries."""
        places = evenly_spaced(len(self.queries), count)
        return replace(self, queries=[self.queries[place] for place in places])


def make_task(source: Annotated, kind: str, sizes: range, count: int | None, seed: int) -> Task:
    """Return the queries with a number of concepts in `sizes`, or a seeded sample of `count`."""
    video = source.video
    rng = np.random.default_rng([seed, zlib.crc32(video.key.encode()), sizes.start])
    if kind == "oracle":
        queries = sorted(query for query in video.references if len(query) in sizes)
        kept = np.sort(rng.permutation(len(queries))[:count])
        return Task(source, kind, [queries[n] for n in kept])

    # An impatient user asks for what the general summary shows, if that is enough for a query.
    size, pool = min(sizes.start, len(source.concepts)), list(range(len(source.concepts)))
    if kind == "impatient" and (seen := video.shows[source.oracle].any(axis=0)).sum() >= size:
        pool = np.flatnonzero(seen).tolist()
    total = math.comb(len(pool), size)
    if min(total, count or total) > MAX_QUERIES:
        raise InputError(f"{video.key}: {total:,} queries pass the limit of {MAX_QUERIES:,}")
    if count is None or count >= total:
        return Task(source, kind, list(combinations(pool, size)))
    drawn: set[Query] = set()
    while len(drawn) < count:
        drawn.add(tuple(sorted(rng.choice(pool, size, replace=False).tolist())))
    return Task(source, kind, sorted(drawn))


def few(tasks: Sequence[Task], queries: int, videos: int = 8) -> list[Task]:
    """Return evenly spaced tasks and queries, for tuning that needs no more."""
    return [task.thinned(queries) for task in tasks[every_nth(len(tasks), videos)]]


def usual_length(tasks: Sequence[Task]) -> np.ndarray:
    return np.array(np.median(np.concatenate([task.lengths() for task in tasks])))
