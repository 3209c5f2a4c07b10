"""The closed-form models: the candidates that each fold chooses among, and how they score."""

from collections.abc import Sequence
from itertools import product
from typing import Any, NamedTuple

import numpy as np
from scipy.special import expit

from jaxsum.models.steps import smoothed, standardised
from jaxsum.models.views import Arrays, Linear, Rich, Seen

_SHARING_SHARPNESS = 2.0


class Candidate(NamedTuple):
    """What a fold chooses.

    Attributes:
      penalty: each regression's λ, as a multiple of a video's mean squared row length.
      smoothing: the standard deviation, in steps, of the average over time.
      blend: the weight of each view's standardised scores.
      sharing: the part of a step's score that comes from the steps that look like it.
    """

    penalty: float
    smoothing: float
    blend: Sequence[float]
    sharing: float


class Model(NamedTuple):
    """The first candidate is the default: it wins ties, and stands if nothing can be chosen."""

    viewer: Linear
    candidates: list[Candidate]


def _grid(blends: list[list[float]], sharings: list[float]) -> list[Candidate]:
    values = product([0.2, 0.002, 0.02, 2.0], [2.0, 0.0, 6.0], blends, sharings)
    return [Candidate(*each) for each in values]


MODELS = {
    "ridge": Model(Linear(), _grid([[1]], [0])),
    "best": Model(Rich(), _grid([[2, 1, 1], [4, 1, 1], [1, 0, 0]], [0.7, 0])),
}


def scores_of(candidates: Sequence[Candidate], seen: Seen, outputs: np.ndarray) -> np.ndarray:
    """Return `[candidates, steps]` scores, from `[steps, candidates, views]` regression outputs."""
    blends = np.array([candidate.blend for candidate in candidates], np.float32)
    scores = standardised((standardised(outputs) * blends).sum(axis=-1))
    if seen.likeness is not None:
        sharing = np.array([candidate.sharing for candidate in candidates], np.float32)
        shared = standardised(seen.likeness.average(scores, _SHARING_SHARPNESS))
        scores += sharing * (shared - scores)
    rows = [smoothed(row, c.smoothing) for row, c in zip(scores.T, candidates, strict=True)]
    # Like the networks' scores these lie in (0, 1), as the knapsack and summaries expect.
    return expit(np.array(rows, np.float32))


def outputs_of(viewer: Linear, seen: Seen, weights: Arrays) -> np.ndarray:
    """Apply each view's weights, and put the views on the last axis."""
    return np.stack([seen.views[name] @ weights[name] for name in viewer.names], axis=-1)


def score(model: Model, video: Arrays, weights: dict[str, Any], choices: dict) -> np.ndarray:
    """Score a described video with one fold's stored weights and choices."""
    seen = model.viewer.see(video, weights.get("context", {}))
    outputs = outputs_of(model.viewer, seen, weights["params"])
    return scores_of([Candidate(**choices)], seen, outputs[:, None])[0]
