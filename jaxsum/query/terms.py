"""Training summaries as a weighted sum of small log-determinants.

log P(S | G) = logdet L[G ∪ S] - logdet(L[G ∪ C] + I_C). Few shots are ever picked, so most first
terms are empty and most second ones hold just a segment. Terms are therefore grouped by size,
and those that several queries share are kept once, with a weight.
"""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from itertools import product
from typing import NamedTuple

import numpy as np

from jaxsum.query.features import feature_scales
from jaxsum.query.references import Task

ABSENT, MEMBER, CANDIDATE = range(3)
# Queries are sorted out a few at a time, which bounds the working memory.
_SHOTS_AT_ONCE = 2**20


class Bucket(NamedTuple):
    """Blocks of terms of one size. Each block belongs to one part: a layer and a video."""

    rows: np.ndarray  # [blocks, size, terms], into `features`
    roles: np.ndarray  # [blocks, size, terms]
    queries: np.ndarray  # [blocks, terms], into `scales`
    weights: np.ndarray  # [blocks, terms]
    parts: np.ndarray  # [blocks]


class Terms(NamedTuple):
    features: np.ndarray  # [all shots, width]
    scales: np.ndarray  # [all queries of all layers, width]
    buckets: tuple[Bucket, ...]


class Counts(NamedTuple):
    """Sums for each part."""

    summaries: np.ndarray
    shots: np.ndarray
    picks: np.ndarray
    moments: np.ndarray  # [parts, width, width], of the scaled features


def layer_picks(layer: str, task: Task) -> tuple[np.ndarray, np.ndarray]:
    """Return, for each query, a layer's picks and those of the layer above."""
    chosen = np.array([task.reference(query) for query in task.queries])
    relevant = chosen & np.array([task.video.relevant(query) for query in task.queries])
    own = {"z": relevant, "y": chosen & ~relevant}.get(layer, chosen)
    return own, relevant & (layer == "y")


def _roles(layer: str, own: np.ndarray, above: np.ndarray, segment: int) -> np.ndarray:
    """Return `[2, queries, segments, 2 · segment]`: numerators and denominators, over windows."""

    def cut(x: np.ndarray) -> np.ndarray:
        return np.pad(x, [(0, 0), (0, -x.shape[1] % segment)]).reshape(len(x), -1, segment)

    before = np.pad(cut(own)[:, :-1], [(0, 0), (1, 0), (0, 0)]) & (layer != "dpp")
    others = cut(np.where(above, np.int8(MEMBER), np.int8(CANDIDATE)))
    return np.stack([np.dstack([before, x]) for x in (cut(own | above), others)]).astype(np.int8)


def _part(layer: str, task: Task, segment: int) -> Iterator[tuple[np.ndarray, ...]]:
    """Yield terms as their roles in a window, its segment, their query and their weight."""
    for first, some in task.chunks(max(1, _SHOTS_AT_ONCE // len(task.video))):
        roles = _roles(layer, *layer_picks(layer, some), segment)
        sides, queries, segments = np.nonzero(roles.any(axis=-1))
        roles, weights = roles[sides, queries, segments], 1.0 - 2 * sides
        if layer == "y":
            keys = np.column_stack([roles @ 3 ** np.arange(2 * segment), segments])
            _, kept, same = np.unique(keys, axis=0, return_index=True, return_inverse=True)
            weights = np.bincount(same.ravel(), weights).astype(float)
            roles, segments, queries = roles[kept], segments[kept], queries[kept]
        yield roles, segments, queries + first, weights


def _buckets(
    layer: str, task: Task, segment: int, block: int, offsets: tuple[int, int, int]
) -> Iterator[Bucket]:
    """Yield one part's blocks, given the numbers of its first shot, first query and itself."""
    sizes = np.unique([2, 4, segment, segment + 2, segment * 3 // 2, 2 * segment])
    for roles, segments, queries, weights in _part(layer, task, segment):
        fitting = sizes[np.searchsorted(sizes, (roles > ABSENT).sum(axis=1))]
        for size in np.unique(fitting):
            own = fitting == size
            places = np.argsort(roles[own] == ABSENT, axis=1, stable=True)[:, :size]
            rows = ((segments[own, None] - 1) * segment + places).clip(0, len(task.video) - 1)
            yield Bucket(
                _in_blocks((rows + offsets[0]).astype(np.int32), block),
                _in_blocks(np.take_along_axis(roles[own], places, axis=1), block),
                _in_blocks((queries[own] + offsets[1]).astype(np.int32), block),
                _in_blocks(weights[own].astype(np.float32), block),
                np.full(-(-own.sum() // block), offsets[2], np.int32),
            )


def make_terms(
    layers: Sequence[str], tasks: Sequence[Task], segment: int, block: int
) -> tuple[Terms, Counts]:
    """Gather the terms of each layer and task. Part p is `divmod(p, len(tasks))`."""
    by_size: dict[int, list[Bucket]] = defaultdict(list)
    firsts = np.cumsum([0, *(len(task.video) for task in tasks[:-1])])
    scales: list[np.ndarray] = []
    counts: list[tuple] = []
    for layer, (task, first) in product(layers, zip(tasks, firsts, strict=True)):
        offsets = first, sum(map(len, scales)), len(counts)
        for bucket in _buckets(layer, task, segment, block, offsets):
            by_size[bucket.rows.shape[1]].append(bucket)
        scales.append(feature_scales(layer, task.queries, len(task.source.concepts)))
        picks = sum(layer_picks(layer, some)[0].sum() for _, some in task.chunks(64))
        x, scale = task.source.features.astype(float), scales[-1].astype(float)
        counts.append((len(scale), len(scale) * len(x), picks, (x.T @ x) * (scale.T @ scale)))
    buckets = [Bucket(*map(np.concatenate, zip(*by_size[n], strict=True))) for n in sorted(by_size)]
    features = np.concatenate([task.source.features for task in tasks])
    totals = Counts(*map(np.array, zip(*counts, strict=True)))
    return Terms(features, np.concatenate(scales), tuple(buckets)), totals


def _in_blocks(x: np.ndarray, block: int) -> np.ndarray:
    """Cut the first axis into blocks, padded with zeros, and make it the last."""
    padded = np.pad(x, [(0, -len(x) % block)] + [(0, 0)] * (x.ndim - 1))
    return np.moveaxis(padded.reshape(-1, block, *x.shape[1:]), 1, -1)
