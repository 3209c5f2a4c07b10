"""The options of query-focused training, checked without loading JAX."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from jaxsum.data.dataset import digest
from jaxsum.errors import InputError, located
from jaxsum.options import MAX_CONCEPTS, QUERY_METHODS, choose, within
from jaxsum.query.dataset import MAX_SHOTS, QueryDataset, Shots

# The layers of each DPP model, from the top.
LAYERS = {"sh-dpp": ("z", "y"), "seq-dpp": ("seq",), "dpp": ("dpp",)}
# As in the paper, these baselines are given each reference's length.
TOLD_LENGTH = ("uniform", "ranking", "submod")
REFERENCES = ("oracle", "patient", "impatient")
# Larger ones can shrink W to nothing, and then round-off decides the picks.
PENALTIES = (0.01, 0.1, 1.0)
# As many as the UT Egocentric annotations have for each video.
BUILT_QUERIES = 45
_MAX_LEAVE_ONE_OUT = 5


@dataclass
class Settings:
    """All that decides a run's result, besides the data. docs/queries.md explains each."""

    methods: Sequence[str] = QUERY_METHODS
    references: str | None = None
    queries: int | str | None = None
    test_concepts: int = 2
    length: int | str | None = None
    folds: int | None = None
    segment: int = 10
    rank: int = 10
    penalties: Sequence[float] = PENALTIES
    restarts: int = 2
    beam: int = 1
    detector_strength: float = 1.5
    seed: int = 0

    def __post_init__(self) -> None:
        names = [self.methods] if isinstance(self.methods, str) else self.methods
        names = [name for text in names for name in text.split(",")]
        asked = {choose("method", name, QUERY_METHODS) for name in names}
        self.methods = [name for name in QUERY_METHODS if name in asked or not asked]
        if self.references is not None:
            self.references = choose("references", self.references, REFERENCES)
        self.queries = _count_or("all", "queries", self.queries, 100_000)
        self.length = _count_or("reference", "length", self.length, MAX_SHOTS)
        self.test_concepts = within("test-concepts", self.test_concepts, 2, 3)
        self.segment = within("segment", self.segment, 4, 16)
        self.rank = within("rank", self.rank, 1, 64)
        self.restarts = within("restarts", self.restarts, 1, 100)
        self.beam = within("beam", self.beam, 1, 64)
        self.seed = within("seed", self.seed, 0, 2**31 - 1)
        self.penalties = sorted({float(penalty) for penalty in np.ravel(self.penalties)})
        if not self.penalties or not all(0 <= value < math.inf for value in self.penalties):
            raise InputError("penalties must be one or more numbers from 0 up")
        if not 0 <= self.detector_strength <= 100:
            raise InputError(f"detector-strength must be 0 to 100, not {self.detector_strength}")

    def fit_to(self, dataset: QueryDataset) -> None:
        """Fill in what depends on the data, and refuse data that cannot serve."""
        videos = dataset.videos
        if len(videos) < 2:
            raise InputError("has one video, but one to train on and one to test on are needed")
        seen: dict[str, Shots] = {}
        for video in videos:
            if (twin := seen.setdefault(digest(video.scores, video.tags), video)) is not video:
                raise InputError(f"leaks: {video.key} is a copy of {twin.key}; remove one")
        if self.folds is None:
            self.folds = min(len(videos), _MAX_LEAVE_ONE_OUT)
        self.folds = within("folds", self.folds, 2, len(videos))
        if self.references is None:
            # Without tags, a patient user's references would be made of the very scores.
            built = "impatient" if videos[0].tags is None else "patient"
            self.references = "oracle" if any(video.references for video in videos) else built
        if self.test_concepts == 3 and len(dataset.concepts) < 3:
            raise InputError("has too few concepts for three-concept queries")
        if self.queries is None:
            self.queries = "all" if self.references == "oracle" else BUILT_QUERIES
        for video in videos:
            with located(video.key):
                self._check_summaries(video)

    def _check_summaries(self, video: Shots) -> None:
        if self.references != "oracle":
            if not video.summaries:
                raise InputError("has no general summary to build references from")
            return
        names = ("two-concept ", "three-concept ") if self.test_concepts == 3 else ("", "")
        for testing, name in enumerate(names):
            if not any(len(query) in self.sizes(bool(testing)) for query in video.references):
                hint = "--references patient or impatient builds them"
                raise InputError(f"has no {name}query summaries; {hint}")

    def length_for(self, method: str) -> int | str | None:
        return self.length or ("reference" if method in TOLD_LENGTH else None)

    def sizes(self, testing: bool) -> range:
        """Return how many concepts a query may have. Built queries have the smallest number."""
        if testing and self.test_concepts == 3:
            return range(3, 4)
        if self.references != "oracle":
            return range(2, 3)
        return range(1, 3 if self.test_concepts == 3 else MAX_CONCEPTS + 1)


def _count_or(word: str, option: str, value: int | str | None, most: int) -> int | str | None:
    if value is None or str(value).strip().lower() == word:
        return value and word
    if isinstance(value, str) and not value.strip().isdecimal():
        raise InputError(f"{option} must be a whole number or {word!r}, not {value!r}")
    return within(option, int(value) if isinstance(value, str) else value, 1, most)
