"""A small synthetic dataset, so that everything can be tried without a download."""

import numpy as np

from jaxsum.data.dataset import Dataset, Video
from jaxsum.shots import knapsack_summary, steps_to_shots

_FRAMES_A_STEP = 15
_ANNOTATORS = 5


def sample_dataset(
    videos: int = 25, steps: tuple[int, int] = (32, 64), width: int = 64, seed: int = 0
) -> Dataset:
    """Return seeded, made-up videos, with a number of steps in the inclusive range `steps`.

    Each shot has a random content vector. One fixed direction of it sets the shot's importance,
    which five simulated annotators rate from 1 to 5 with noise. Order carries no signal.
    """
    rng = np.random.default_rng(seed)
    direction = rng.normal(size=width)
    direction /= np.linalg.norm(direction)
    made = []
    for number in range(1, videos + 1):
        picks = np.arange(rng.integers(steps[0], steps[1] + 1)) * _FRAMES_A_STEP
        frames = len(picks) * _FRAMES_A_STEP
        starts = np.cumsum(np.r_[0, rng.integers(30, 75, len(picks))])
        starts = starts[starts < frames]
        shots = np.stack([starts, np.r_[starts[1:], frames] - 1], axis=1)
        shot_of_step = steps_to_shots(picks, shots)

        importance = rng.normal(size=len(shots))
        content = rng.normal(size=(len(shots), width)) + width**0.5 / 2 * np.outer(
            importance, direction
        )
        opinions = importance + rng.normal(size=(_ANNOTATORS, len(shots)))
        ratings = np.clip(np.round(3 + opinions), 1, 5)[:, shot_of_step]
        made.append(
            Video(
                f"video_{number}",
                features=content[shot_of_step] + 0.3 * rng.normal(size=(len(picks), width)),
                gtscore=(ratings.mean(axis=0) - 1) / 4,
                picks=picks,
                n_frames=frames,
                change_points=shots,
                user_scores=ratings,
                user_summary=np.stack([knapsack_summary(row, picks, shots) for row in ratings]),
            )
        )
    return Dataset(made, "sample", encoder="synthetic", synthetic=True)
