"""What every fitted method can do."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from jaxsum.options import within
from jaxsum.query.dataset import MAX_SHOTS, Lexicon, Query, QueryLike, Shots, check_width


class Summary(NamedTuple):
    """Shots counted from 0. `query_shots` are those of SH-DPP's Z-layer; others have none."""

    shots: np.ndarray
    query_shots: np.ndarray

    @classmethod
    def of(cls, picks: np.ndarray) -> Summary:
        return cls(np.flatnonzero(picks.any(axis=0)), np.flatnonzero(picks[:-1].any(axis=0)))


@dataclass(frozen=True, eq=False, repr=False)
class Model:
    """A fitted method. `arrays` hold all that it learned."""

    method: str
    concepts: Lexicon
    arrays: dict[str, np.ndarray]

    def __repr__(self) -> str:
        return f"Model({self.method!r}, {len(self.concepts)} concepts)"

    def summarize(self, video: Shots, query: QueryLike, *, length: int | None = None) -> Summary:
        """Summarize a video for concept names, in `length` shots or as many as it sees fit."""
        check_width(video, self.concepts)
        lengths = None if length is None else [within("length", length, 0, MAX_SHOTS)]
        return Summary.of(self.pick(video, [self.concepts.query(query)], lengths)[0])

    def pick(
        self, video: Shots, queries: Sequence[Query], lengths: Sequence[int] | None = None
    ) -> np.ndarray:
        """Return the masks `[queries, layers, shots]` for queries given as concept numbers."""
        if lengths is None:
            lengths = [round(float(self.arrays["length"]))] * len(queries)
        picks = np.zeros((len(queries), 1, len(video)), bool)
        for own, query, length in zip(picks, queries, lengths, strict=True):
            if length:
                own[0, self.choose(video, query, min(length, len(video)))] = True
        return picks

    def choose(self, video: Shots, query: Query, length: int) -> np.ndarray:
        raise NotImplementedError
