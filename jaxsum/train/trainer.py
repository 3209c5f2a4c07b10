"""The epoch loop over groups of runs: train, score, keep the best."""

import threading
from collections.abc import Callable, Generator, Sequence
from concurrent.futures import ThreadPoolExecutor, as_completed
from typing import Any, NamedTuple

import jax
import numpy as np

from jaxsum.train import step
from jaxsum.train.mapping import TABLE_AND_BLOCK, fetch, over_runs, score_videos, scoring_program
from jaxsum.train.recipes import mean_correlation
from jaxsum.train.schedule import Block, Schedule
from jaxsum.train.source import Source, Table


class Run(NamedTuple):
    """One run's seed, and its videos as numbers in the dataset."""

    seed: tuple[int, ...]
    train: np.ndarray
    val: np.ndarray
    test: np.ndarray


class Checkpoint(NamedTuple):
    """The whole state of a group of runs between epochs, as one pytree."""

    state: step.State  # [runs, ...]
    done: np.ndarray  # how many epochs are finished
    best_epoch: np.ndarray  # [runs], from 1; 0 while no epoch has given finite numbers
    best_value: np.ndarray  # [runs]
    curves: dict[str, np.ndarray]  # [runs, epochs] of "loss", and of "val" and "test" tau


class Outcome(NamedTuple):
    """One finished run: its chosen epoch and weights, and its test videos' scores."""

    epoch: int
    variables: step.Variables
    scores: dict[int, np.ndarray]
    curves: dict[str, np.ndarray]
    choices: dict[str, Any] | None = None


def _keys(runs: Sequence[Run], epoch: int) -> np.ndarray:
    """Return each run's random key for an epoch. Epoch 0 draws the initial weights."""
    return np.stack(
        [np.random.SeedSequence([*run.seed, epoch, 4]).generate_state(2) for run in runs]
    )


def _typed(key: jax.Array) -> jax.Array:
    # Unlike other generators, threefry gives the same numbers with and without vmap.
    return jax.random.wrap_key_data(key, impl="threefry2x32")


class Trainer:
    """Compiles once, then trains any group of as many runs as `example`.

    `rated` says which videos have a tau. `select` is "val", "test" or "last".
    """

    def __init__(
        self,
        learner: step.Learner,
        schedule: Schedule,
        source: Source,
        example: Sequence[Run],
        rated: np.ndarray,
        epochs: int,
        select: str,
    ) -> None:
        self.schedule, self.source, self.rated = schedule, source, rated
        self.epochs, self.select, self.group_size = epochs, select, len(example)

        runs, videos, keys = len(example), [run.train for run in example], _keys(example, 0)
        table, block = fetch(source, next(schedule.training(videos, [(0,)] * runs, 0)))
        _, scoring_block = fetch(source, next(schedule.scoring(videos)))
        width = table.features.shape[-1]

        def train(state: step.State, key: jax.Array, table: Table, block: Block) -> tuple:
            return learner.train(state, _typed(key), table, block, may_idle=runs > 1)

        init = over_runs(lambda key: learner.init(_typed(key), width), runs, (0,))
        state = init.eval_shape(keys)
        training = over_runs(train, runs, (0, 0, *TABLE_AND_BLOCK), donate_argnums=0)
        scoring = scoring_program(learner.model, schedule, runs)
        keeping = over_runs(step.keep_best, runs, (0, 0), donate_argnums=0)
        # Each program compiles while the next is traced.
        with ThreadPoolExecutor() as pool:
            jobs = [
                pool.submit(training.lower(state, keys, table, block).compile),
                pool.submit(scoring.lower(state.variables, table, scoring_block).compile),
                pool.submit(init.lower(keys).compile),
                pool.submit(keeping.lower(state, np.ones(runs, bool)).compile),
            ]
        self._train, self._score, self._init, self._keep_best = (job.result() for job in jobs)

    def start(self, runs: Sequence[Run]) -> Checkpoint:
        curves = {
            name: np.full((len(runs), self.epochs), np.nan) for name in ("loss", "val", "test")
        }
        best = np.zeros(len(runs), int), np.full(len(runs), -np.inf)
        return Checkpoint(self._init(_keys(runs, 0)), np.array(0), *best, curves)

    def epoch(self, runs: Sequence[Run], checkpoint: Checkpoint) -> Checkpoint:
        """Train for one epoch, and keep the weights if they are the best. Uses up `checkpoint`."""
        state, done, best_epoch, best_value, curves = checkpoint
        epoch = int(done) + 1
        keys, losses, steps = _keys(runs, epoch), np.zeros(len(runs)), np.zeros(len(runs))
        for block in self.schedule.training([r.train for r in runs], [r.seed for r in runs], epoch):
            state, loss = self._train(state, keys, *fetch(self.source, block))
            losses += np.asarray(loss)
            steps += block.batches.real.any(axis=-1).sum(axis=-1)
        curves["loss"][:, done] = losses / steps

        held_out = [np.r_[run.val, run.test] for run in runs]
        scored = self._scores(state.variables, [own[self.rated[own]] for own in held_out])
        # Without a tau to go by, all epochs tie and the last one wins.
        value = np.where(np.isfinite(losses), 0.0, np.nan)
        for number, (run, results) in enumerate(zip(runs, scored, strict=True)):
            for side, videos in (("val", run.val), ("test", run.test)):
                taus = [mean_correlation(*results[v]) for v in videos if v in results]
                if taus:
                    curves[side][number, done] = np.mean(taus)
                    value[number] += np.mean(taus) if side == self.select else 0
        improved = value >= best_value
        return Checkpoint(
            self._keep_best(state, improved) if improved.any() else state,
            np.array(epoch),
            np.where(improved, epoch, best_epoch),
            np.where(improved, value, best_value),
            curves,
        )

    def finish(self, runs: Sequence[Run], checkpoint: Checkpoint) -> list[Outcome]:
        scored = self._scores(checkpoint.state.best, [run.test for run in runs])
        best = jax.device_get(checkpoint.state.best)
        return [
            Outcome(
                int(checkpoint.best_epoch[number]),
                jax.tree.map(lambda x, number=number: x[number], best),
                {video: scores for video, (scores, _) in sorted(results.items())},
                {name: curve[number] for name, curve in checkpoint.curves.items()},
            )
            for number, results in enumerate(scored)
        ]

    def fit(
        self, runs: Sequence[Run], threads: int, on_epoch: Callable[[int], None]
    ) -> Generator[tuple[int, Outcome], None, None]:
        """Train all `runs`, `threads` groups at a time, and yield each by its number as it ends.

        `on_epoch` is told how many runs have just finished an epoch.
        """
        stop = threading.Event()

        def fit_group(first: int) -> list[tuple[int, Outcome]]:
            group = runs[first : first + self.group_size]
            checkpoint = self.start(group)
            while checkpoint.done < self.epochs:
                if stop.is_set():
                    return []
                checkpoint = self.epoch(group, checkpoint)
                on_epoch(len(group))
            return list(enumerate(self.finish(group, checkpoint), first))

        pool = ThreadPoolExecutor(threads)
        try:
            firsts = range(0, len(runs), self.group_size)
            # No list of the jobs is kept, so each run's weights are freed once they are saved.
            for job in as_completed(pool.submit(fit_group, first) for first in firsts):
                yield from job.result()
        finally:
            stop.set()
            pool.shutdown(cancel_futures=True)

    def _scores(self, variables: step.Variables, videos: Sequence[np.ndarray]) -> list[dict]:
        return score_videos(self._score, self.schedule, self.source, variables, videos)
