"""A small synthetic dataset, so that query-focused training can be tried without a download."""

from itertools import combinations

import numpy as np

from jaxsum.query.dataset import Lexicon, Query, QueryDataset, Shots

_CONCEPTS = "beach book car desk dog flowers food friend phone sign street tree"
_PLACES, _USERS = 6, 3


def sample_dataset(
    videos: int = 4, shots: int = 400, queries: int = 12, seed: int = 0
) -> QueryDataset:
    """Return seeded, made-up videos with tags, general summaries and references, but no scores.

    A video moves between places, each with its usual concepts. Simulated users keep a shot early
    in each scene, and for a query, half of the shots where a concept of it comes into view.
    """
    rng, concepts = np.random.default_rng(seed), Lexicon(_CONCEPTS.split())
    usual = np.where(rng.random((_PLACES, len(concepts))) < 0.25, 0.7, 0.02)
    pairs, made = list(combinations(range(len(concepts)), 2)), []
    for number in range(1, videos + 1):
        starts = np.cumsum(np.r_[0, rng.integers(10, 50, shots)])
        starts = starts[starts < shots]
        places = np.repeat(rng.integers(_PLACES, size=len(starts)), np.diff(starts, append=shots))
        # A draw lasts three shots, so that things stay in view for a while.
        tags = np.repeat(rng.random((shots, len(concepts))), 3, axis=0)[:shots] < usual[places]
        users = np.minimum(starts + rng.integers(3, size=(_USERS, len(starts))), shots - 1)
        arrives = np.diff(tags, axis=0, prepend=False) & tags & (rng.random(tags.shape) < 0.5)
        references: dict[Query, np.ndarray] = {
            pairs[n]: np.r_[users[0], np.flatnonzero(arrives[:, pairs[n]].any(axis=1))]
            for n in np.sort(rng.choice(len(pairs), queries, replace=False))
        }
        made.append(Shots(f"video_{number}", tags=tags, summaries=users, references=references))
    return QueryDataset(made, concepts, "sample", synthetic=True)
