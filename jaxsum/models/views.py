"""What `ridge` and `best` regress on: views of a video, each a row of numbers for each step.

Every view is centred within its video, since only the order of a video's own scores matters.
"""

from collections.abc import Sequence
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from jaxsum.arrays import unit_rows
from jaxsum.models.steps import Likeness, centred, rescaled, smoothed, standardised

Arrays = dict[str, np.ndarray]

LANDMARKS = 1024
_CHANGE_STEPS = 4.0
# Each weighs a pair of steps by exp(sharpness · (cosine - 1)).
_KERNEL_SHARPNESS = 1.5
_DENOISING_SHARPNESS = 4.0
_DENSITY_SHARPNESS = 8.0


class Seen(NamedTuple):
    """One video, as one fold's model sees it."""

    views: Arrays
    likeness: Likeness | None = None


class Linear:
    """One view: the features, at unit length. `Rich` overrides each stage."""

    names: tuple[str, ...] = ("features",)

    def describe(self, features: np.ndarray) -> Arrays:
        """Return what needs no other video, and so serves every fold."""
        return {"features": centred(unit_rows(rescaled(features)))}

    def context(self, videos: Sequence[Arrays], rng: np.random.Generator) -> Arrays:
        """Return what a fold takes from its training videos' features. No label enters."""
        return {}

    def bases(self, context: Arrays) -> Arrays:
        """Return the bases in which views are regressed, for those that need one."""
        return {}

    def see(self, video: Arrays, context: Arrays) -> Seen:
        return Seen(video)


class Rich(Linear):
    """Three views: what a step shows, what changes around it, and a few general cues."""

    names = ("content", "change", "cues")

    def describe(self, features: np.ndarray) -> Arrays:
        x = rescaled(features)
        moving = centred(x)
        change = np.sqrt(smoothed((moving - smoothed(moving, _CHANGE_STEPS)) ** 2, _CHANGE_STEPS))
        return {
            # The root keeps a few strong activations from deciding every cosine.
            "roots": unit_rows(np.sign(x) * np.sqrt(abs(x))),
            "change": centred(unit_rows(centred(change))),
            "sizes": np.column_stack([_log_length(x), _log_length(change)]),
        }

    def context(self, videos: Sequence[Arrays], rng: np.random.Generator) -> Arrays:
        # Each video is taken as few times as can be, since it may be read from disk each time.
        means, steps = zip(
            *((v["roots"].mean(axis=0), len(v["roots"])) for v in videos), strict=True
        )
        mean, starts = np.mean(means, axis=0), np.cumsum([0, *steps])
        drawn = rng.choice(starts[-1], min(LANDMARKS, starts[-1]), replace=False)
        landmarks, topics = [], []
        for number, (start, end) in enumerate(pairwise(starts)):
            if len(rows := drawn[(start <= drawn) & (drawn < end)] - start):
                _, denoised, topic = _content(videos[number]["roots"], mean)
                landmarks.append(denoised[rows])
                topics.append(np.tile(topic, (len(rows), 1)))
        return {"mean": mean, "landmarks": np.vstack(landmarks), "topics": np.vstack(topics)}

    def bases(self, context: Arrays) -> Arrays:
        """Whiten the kernel's columns, which makes ridge on them kernel ridge (Nyström)."""
        kernel = _kernel(context["landmarks"], context["topics"], context)
        values, vectors = np.linalg.eigh(kernel)
        return {"content": vectors / np.sqrt(np.maximum(values, 1e-3))}

    def see(self, video: Arrays, context: Arrays) -> Seen:
        roots = video["roots"]
        likeness, denoised, topic = _content(roots, context["mean"])
        cues = standardised(
            np.column_stack(
                [
                    video["sizes"],
                    likeness.cosines.mean(axis=1),
                    np.log(likeness.weights(_DENSITY_SHARPNESS).mean(axis=1)),
                    roots @ context["mean"],
                ]
            )
        )
        place = (np.arange(len(roots), dtype=np.float32) + 0.5) / len(roots)
        waves = [np.cos(np.pi * halves * place) for halves in (1, 2, 4)]
        shared = likeness.average(cues, _DENOISING_SHARPNESS)
        views = {
            "content": centred(_kernel(denoised, topic, context)),
            "change": video["change"],
            "cues": standardised(np.column_stack([cues, shared, *waves])),
        }
        return Seen(views, likeness)


def _log_length(x: np.ndarray) -> np.ndarray:
    lengths = np.linalg.norm(x, axis=1)
    # The floor keeps a blank or frozen stretch from dwarfing all other differences.
    return np.log(lengths + 0.01 * lengths.mean() + 1e-12)


def _content(roots: np.ndarray, mean: np.ndarray) -> tuple[Likeness, np.ndarray, np.ndarray]:
    """Return the steps' likeness, each step averaged with those like it, and the video's topic."""
    rows = unit_rows(roots - mean)
    likeness = Likeness(rows)
    denoised = unit_rows(likeness.average(rows, _DENOISING_SHARPNESS))
    return likeness, denoised, unit_rows(roots.mean(axis=0) - mean)


def _kernel(steps: np.ndarray, topics: np.ndarray, context: Arrays) -> np.ndarray:
    """A step is near a landmark if they look alike, and their videos do too."""
    cosines = steps @ context["landmarks"].T + topics @ context["topics"].T
    return np.exp(_KERNEL_SHARPNESS * (cosines - 2))
