"""Scoring whole videos with the weights of a group of runs."""

from collections.abc import Sequence
from functools import partial

import numpy as np
from flax import linen as nn

from jaxsum.mapping import Devices, Program
from jaxsum.train import step
from jaxsum.train.schedule import Schedule
from jaxsum.train.source import TABLE_AND_BLOCK, Source

# For each video's number, its scores and each reference's tau.
Scored = dict[int, tuple[np.ndarray, np.ndarray]]


def scoring_program(model: nn.Module, schedule: Schedule, devices: Devices, each: int) -> Program:
    score = partial(step.score, model, schedule.scoring_buckets)
    return Program(score, (0, *TABLE_AND_BLOCK), devices, each)


def score_videos(
    program: Program,
    schedule: Schedule,
    source: Source,
    variables: step.Variables,
    videos: Sequence[np.ndarray],
) -> list[Scored]:
    """Score each run's own `videos`."""
    results: list[Scored] = [{} for _ in videos]
    for block in schedule.scoring(videos, source.block_rows):
        scores, taus = program.devices.get(program(variables, *source.fetch(block)))
        for at in zip(*np.nonzero(block.batches.real[..., 0]), strict=True):
            video, length = block.batches.ids[at][0], block.batches.lengths[at][0]
            results[at[0]][int(video)] = scores[at][:length].copy(), taus[at]
    return results
