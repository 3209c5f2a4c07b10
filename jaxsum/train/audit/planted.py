"""Synthetic datasets whose dependence on order is known, to check the audit against."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from jaxsum.data import Dataset, Video
from jaxsum.options import choose

_ANNOTATORS, _DISAGREEMENT = 3, 0.7


class _Scene(NamedTuple):
    """One video, seen along two fixed directions of its features."""

    frame: np.ndarray  # [steps, 2]
    content: np.ndarray  # [shots, 2], without the frames' noise
    shot: np.ndarray  # [steps]
    jump: np.ndarray  # [steps], the distance from the previous step, in all directions


def _earlier(values: np.ndarray) -> np.ndarray:
    return np.r_[values[:1], values[:-1]]


def _scaled(values: np.ndarray) -> np.ndarray:
    return (values - values.mean()) / (values.std() or 1)


def _with_frame(signal: Callable[[_Scene], np.ndarray]) -> Callable[[_Scene], np.ndarray]:
    """Order explains only half of the variance, so that both arms have something to learn."""
    return lambda scene: _scaled(scene.frame[:, 0]) + _scaled(signal(scene))


def _earliness(scene: _Scene) -> np.ndarray:
    return -np.arange(len(scene.shot))


def _direction(scene: _Scene) -> np.ndarray:
    """The slope around each step, which changes sign when time runs backwards."""
    values = scene.frame[:, 1]
    return _earlier(values[::-1])[::-1] - _earlier(values)


# Each kind's noise on the frames of a shot, and its importance of each step.
KINDS: dict[str, tuple[float, Callable[[_Scene], np.ndarray]]] = {
    "position": (0.5, _with_frame(_earliness)),
    "previous-step": (1.0, _with_frame(lambda s: _earlier(s.frame[:, 1]))),
    "previous-shot": (0.5, _with_frame(lambda s: _earlier(s.content[:, 1])[s.shot])),
    "change": (0.5, _with_frame(lambda s: s.jump)),
    "direction": (0.5, _with_frame(_direction)),
    "frame": (0.5, lambda s: s.frame[:, 0]),
    "frame-nonlinear": (0.5, lambda s: s.frame[:, 0] + 2 * abs(s.frame[:, 1])),
    "shot": (0.5, lambda s: s.content[s.shot, 0]),
    "noisy-shot": (2.0, lambda s: s.content[s.shot, 0]),
    "unrelated": (0.5, lambda s: np.zeros(len(s.shot))),
}


def planted_dataset(
    kind: str, videos: int = 30, steps: tuple[int, int] = (64, 96), width: int = 16, seed: int = 0
) -> Dataset:
    """Return seeded, made-up videos whose labels follow the rule `kind`; see docs/audit.md.

    Shots last 3 to 8 steps, each a noisy view of its shot's random content. Three simulated
    annotators add noise of their own to each step's importance.
    """
    kind = choose("kind", kind, KINDS)
    noise, importance = KINDS[kind]
    rng = np.random.default_rng(seed)
    directions = np.linalg.qr(rng.normal(size=(width, 2)))[0]
    made = []
    for number in range(1, videos + 1):
        length = rng.integers(steps[0], steps[1] + 1)
        shot = np.repeat(np.arange(length), rng.integers(3, 9, length))[:length]
        content = rng.normal(size=(shot[-1] + 1, width))
        features = content[shot] + noise * rng.normal(size=(length, width))
        jump = np.linalg.norm(features - _earlier(features), axis=1)
        signal = _scaled(
            importance(_Scene(features @ directions, content @ directions, shot, jump))
        )
        ratings = signal + _DISAGREEMENT * rng.normal(size=(_ANNOTATORS, length))
        starts = np.flatnonzero(np.diff(shot, prepend=-1))
        made.append(
            Video(
                f"video_{number}",
                features=features,
                gtscore=ratings.mean(axis=0),
                change_points=np.stack([starts, np.r_[starts[1:], length] - 1], axis=1),
                user_scores=ratings,
            )
        )
    return Dataset(made, f"planted-{kind}", encoder="synthetic", synthetic=True)
