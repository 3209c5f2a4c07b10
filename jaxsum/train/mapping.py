"""One run's functions as compiled programs for a group of runs."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import jax
import numpy as np
from flax import linen as nn

from jaxsum.train import step
from jaxsum.train.schedule import Block, Schedule
from jaxsum.train.source import Source, Table

# Which of (weights, table, block) have a leading axis of runs.
TABLE_AND_BLOCK = None, Block(0, None, None)  # type: ignore[arg-type]


def over_runs(function: Callable, runs: int, in_axes: tuple, **options: Any) -> Any:
    """Jit `vmap(function)`. A lone run skips the `vmap`, which would slow a CPU's products."""

    def alone(*args: Any) -> Any:
        def first(axis: int | None, tree: Any) -> Any:
            return tree if axis is None else jax.tree.map(lambda x: x[0], tree)

        args = jax.tree.map(first, in_axes, args, is_leaf=lambda axis: axis is None)
        return jax.tree.map(lambda x: x[None], function(*args))

    return jax.jit(alone if runs == 1 else jax.vmap(function, in_axes), **options)


def fetch(source: Source, block: Block) -> tuple[Table, Block]:
    """Return a table with the block's rows, and the block renumbered for that table."""
    table, rows = source.fetch(block.batches.rows)
    return table, block._replace(batches=block.batches._replace(rows=rows))


def scoring_program(model: nn.Module, schedule: Schedule, runs: int) -> Any:
    score = partial(step.score, model, schedule.scoring_buckets)
    return over_runs(score, runs, (0, *TABLE_AND_BLOCK))


def score_videos(
    program: Callable,
    schedule: Schedule,
    source: Source,
    variables: step.Variables,
    videos: Sequence[np.ndarray],
) -> list[dict[int, tuple[np.ndarray, np.ndarray]]]:
    """Return, for each run and each of its videos, the scores and each reference's tau."""
    results: list[dict] = [{} for _ in videos]
    for block in schedule.scoring(videos):
        scores, taus = jax.device_get(program(variables, *fetch(source, block)))
        for at in zip(*np.nonzero(block.batches.real[..., 0]), strict=True):
            video, length = block.batches.ids[at][0], block.batches.lengths[at][0]
            results[at[0]][int(video)] = scores[at][:length].copy(), taus[at]
    return results
