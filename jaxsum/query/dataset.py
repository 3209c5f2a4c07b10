"""Videos as shots with concepts, and the queries that name those concepts."""

import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field
from difflib import get_close_matches

import numpy as np

from jaxsum.data.dataset import digest, numbers
from jaxsum.errors import InputError, located
from jaxsum.options import MAX_CONCEPTS
from jaxsum.query.context import WINDOWS, context_features
from jaxsum.selections import checked_shots
from jaxsum.text import words

MAX_SHOTS = 100_000

# Concept numbers, in increasing order.
Query = tuple[int, ...]
QueryLike = str | Sequence[str]


def spelling(name: str) -> str:
    """Return what is left of a concept's name without letter case, spaces and punctuation."""
    return "".join(words(name))


def mentions(sentences: Sequence[str], names: Sequence[str]) -> np.ndarray:
    """Return the mask `[sentences, names]` of the names that stand in each as whole words.

    >>> mentions(["A cart of ice-cream."], ["car", "ice cream"]).tolist()
    [[False, True]]
    """
    texts, phrases = ([f" {' '.join(words(x))} " for x in xs] for xs in (sentences, names))
    return np.array([[phrase in text for phrase in phrases] for text in texts])


class Lexicon(tuple[str, ...]):
    """Concept names, found in any letter case."""

    def __init__(self, names: Sequence[str]) -> None:
        self._numbers = {spelling(name): number for number, name in enumerate(self)}
        if not 0 < len(self) <= MAX_CONCEPTS:
            raise InputError(f"has {len(self):,} concepts; the limit is 1 to {MAX_CONCEPTS}")
        if len(self._numbers) < len(self):
            repeated = Counter(map(spelling, self)).most_common(1)[0][0]
            raise InputError(f"lists the concept {repeated!r} twice")

    def knows(self, name: str) -> bool:
        return spelling(name) in self._numbers

    def number(self, name: str) -> int:
        if not self.knows(name):
            near = get_close_matches(spelling(name), self._numbers, 3, cutoff=0)
            names = ", ".join(self[self._numbers[known]] for known in near)
            raise InputError(f"unknown concept {name.strip()[:40]!r}; the nearest are {names}")
        return self._numbers[spelling(name)]

    def query(self, names: QueryLike) -> Query:
        """Return the numbers of a list of names, or of names joined by commas or plus signs.

        >>> Lexicon(["Car", "Sky", "Tree"]).query("tree, CAR")
        (0, 2)
        """
        names = re.split("[,;+]", names) if isinstance(names, str) else names
        return tuple(sorted({self.number(name) for name in map(str, names) if name.strip()}))


@dataclass(eq=False, repr=False)
class Shots:
    """One video. Only `scores` are needed to summarize it; the rest serve training and metrics.

    Attributes:
      scores: `[shots, concepts]`, detectors' scores from 0 to 1, in the lexicon's order.
      context: `[shots, 6]`, from `context_features`; by default those of the scores.
      tags: `[shots, concepts]`, True where the shot really shows the concept.
      sentences: what happens in each shot.
      summaries: users' general summaries, as lists of shots counted from 0.
      references: a summary for each query, which is a tuple of concept numbers.
    """

    key: str
    scores: np.ndarray | None = None
    context: np.ndarray | None = None
    tags: np.ndarray | None = None
    sentences: Sequence[str] | None = None
    summaries: Sequence[np.ndarray] = ()
    references: dict[Query, np.ndarray] = field(default_factory=dict)

    def __post_init__(self) -> None:
        self.key = str(self.key)
        with located(self.key):
            self.scores = numbers("scores", self.scores, 2, np.float32)
            self.context = numbers("context", self.context, 2, np.float32)
            given, self.tags = self.tags, numbers("tags", self.tags, 2, np.bool_)
            if given is not None and (np.ravel(given) != np.ravel(self.shows)).any():
                raise InputError("tags must be 0 or 1; give detectors' outputs as scores")
            if self.scores is None and self.tags is None:
                raise InputError("has neither concept scores nor tags")
            parts = {n: getattr(self, n) for n in ("scores", "context", "tags", "sentences")}
            counts = {name: len(part) for name, part in parts.items() if part is not None}
            if len(set(counts.values())) > 1:
                found = ", ".join(f"{count} in its {name}" for name, count in counts.items())
                raise InputError(f"unequal numbers of shots: {found}")
            if len(self) > MAX_SHOTS:
                raise InputError(f"has {len(self):,} shots, over the limit of {MAX_SHOTS:,}")
            if self.scores is not None and (bad := abs(self.scores - 0.5) > 0.5).any():
                row = bad.any(axis=1).argmax()
                raise InputError(
                    f"scores must lie from 0 to 1; row {row} has {self.scores[bad][0]}"
                )
            if self.context is None and self.scores is not None:
                self.context = context_features(self.scores)
            if self.context is not None and (width := self.context.shape[1]) != len(WINDOWS):
                raise InputError(f"its context is {width} wide, not {len(WINDOWS)}")
            self.summaries = [self._sorted(shots) for shots in self.summaries]
            asked = {tuple(sorted(set(q))): self._sorted(x) for q, x in self.references.items()}
            if len(asked) < len(self.references):
                raise InputError("has two references for one query")
            self.references = asked

    def _sorted(self, shots: np.ndarray) -> np.ndarray:
        return np.unique(checked_shots(shots, len(self)))

    def __repr__(self) -> str:
        return f"Shots({self.key!r}, {len(self)} shots)"

    def __len__(self) -> int:
        return len(self.tags if self.scores is None else self.scores)  # type: ignore[arg-type]

    @property
    def shows(self) -> np.ndarray:
        """The tags or, without any, the scores of at least a half."""
        return np.asarray(self.scores) >= 0.5 if self.tags is None else self.tags

    def relevant(self, query: Query) -> np.ndarray:
        return np.asarray(self.shows[:, list(query)].any(axis=1))

    def hash(self) -> str:
        text = None if self.sentences is None else "\n".join(self.sentences).encode()
        letters = None if text is None else np.frombuffer(text, np.uint8)
        references = [np.array(part) for pair in sorted(self.references.items()) for part in pair]
        return digest(self.scores, self.context, self.tags, letters, *self.summaries, *references)


@dataclass(eq=False, repr=False)
class QueryDataset:
    """Videos that share their concepts.

    Attributes:
      encoder: what made the scores, if known.
      synthetic: whether the videos are made up. Results then say so.
      simulated: whether the scores come from `simulate_detectors`. Results then say so.
    """

    videos: Sequence[Shots]
    concepts: Lexicon
    name: str = "dataset"
    encoder: str | None = None
    synthetic: bool = False
    simulated: bool = False

    def __post_init__(self) -> None:
        with located(self.name):
            self.videos, self.concepts = tuple(self.videos), Lexicon(self.concepts)
            if not self.videos:
                raise InputError("holds no videos")
            if len({video.key for video in self.videos}) < len(self.videos):
                raise InputError("two videos have the same key")
            for part in ("scores", "tags", "sentences"):
                having = {getattr(video, part) is not None: video.key for video in self.videos}
                if len(having) > 1:
                    raise InputError(f"{having[True]} has {part}, but {having[False]} has none")
            for video in self.videos:
                check_width(video, self.concepts)

    def __repr__(self) -> str:
        return f"QueryDataset({self.name!r}, {len(self.videos)} videos)"


def check_width(video: Shots, concepts: Lexicon) -> None:
    for name, part in (("scores", video.scores), ("tags", video.tags)):
        if part is not None and part.shape[1] != len(concepts):
            raise InputError(
                f"{video.key}: has {name} for {part.shape[1]} concepts, not {len(concepts)}"
            )
    if unknown := [q for q in video.references if not set(q) <= set(range(len(concepts)))]:
        raise InputError(f"{video.key}: the query {unknown[0]} is not made of concept numbers")
