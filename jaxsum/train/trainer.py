"""The epoch loop over groups of runs: train, score, keep the best, save."""

import threading
import time
from collections.abc import Callable, Generator, Sequence
from concurrent.futures import CancelledError, ThreadPoolExecutor, as_completed
from pathlib import Path
from typing import Any, NamedTuple

import jax
import numpy as np

from jaxsum import hosts
from jaxsum.data.recipes import mean_correlation
from jaxsum.train import checkpoints, step
from jaxsum.train.checkpoints import Checkpoint
from jaxsum.train.programs import Programs
from jaxsum.train.schedule import Schedule
from jaxsum.train.scoring import Scored, score_videos

# Seconds of training for each second spent writing a checkpoint, and between any two.
SAVE_SECONDS = 20.0
_USUAL_BYTES_A_SECOND = 5e8
_NONE = np.zeros(0, int)


class Run(NamedTuple):
    """What sets one run apart. Its videos are numbers in the dataset."""

    seed: tuple[int, ...]
    train: np.ndarray
    val: np.ndarray
    test: np.ndarray
    select: str = "val"
    perturbation: int = 0  # which of the learner's
    rate: float = 1.0  # multiplies the optimizer's updates
    checkpoint: Path | None = None


class Outcome(NamedTuple):
    """One finished run: its chosen epoch and weights, and its test videos' scores."""

    epoch: int
    variables: step.Variables
    scores: dict[int, np.ndarray]
    curves: dict[str, np.ndarray]
    choices: dict[str, Any] | None = None


_FILLER = Run((0,), _NONE, _NONE, _NONE)


def _own(runs: Sequence[Run], epoch: int) -> step.Own:
    """Return what each run brings to an epoch. Epoch 0 draws the initial weights."""
    return step.Own(
        np.stack([np.random.SeedSequence([*r.seed, epoch, 4]).generate_state(2) for r in runs]),
        np.array([run.perturbation for run in runs], np.int32),
        np.array([run.rate for run in runs], np.float32),
    )


def _next_save(writing_seconds: float) -> float:
    return time.monotonic() + SAVE_SECONDS * max(1, writing_seconds)


class Trainer:
    """Trains runs in groups of `programs.size`. `rated` says which videos have a tau."""

    def __init__(self, programs: Programs, rated: np.ndarray, epochs: int) -> None:
        self.programs, self.rated, self.epochs = programs, rated, epochs
        self.schedule, self.source = programs.schedule, programs.source
        self.devices = programs.devices
        self._stop = threading.Event()

    def start(self, runs: Sequence[Run]) -> Checkpoint:
        """Return a group's initial state, or what its runs' checkpoints hold."""
        count, paths = len(runs), [run.checkpoint for run in runs]
        fresh = Checkpoint(
            self.programs.init(_own(runs, 0).key),
            np.array([self.epochs * (run is _FILLER) for run in runs]),
            np.zeros(count, int),
            np.full(count, -np.inf),
            {name: np.full((count, self.epochs), np.nan) for name in ("loss", "test", "val")},
        )
        if not hosts.gather(any(path and path.exists() for path in paths)).any():
            return fresh
        fresh = self._on_host(fresh)
        saved = hosts.together(lambda: checkpoints.restored(fresh, paths))
        hosts.require_same(saved.done.tolist(), hosts.UNSHARED)

        # Copied, since the device may otherwise borrow the host's memory, which is then donated.
        # One array at a time, since two copies of the state may not fit.
        def place(x: np.ndarray) -> jax.Array:
            return self.devices.put(x, 0).copy().block_until_ready()

        return saved._replace(state=jax.tree.map(place, saved.state))

    def epoch(self, runs: Sequence[Run], checkpoint: Checkpoint) -> Checkpoint:
        """Train for one epoch, and keep the weights if they are the best. Uses up `checkpoint`."""
        state, done, best_epoch, best_value, curves = checkpoint
        epoch = int(done.min()) + 1
        # Runs that were saved later idle until the others catch up.
        active = done < epoch
        runs = [run if is_active else _FILLER for run, is_active in zip(runs, active, strict=True)]
        state, losses = self._train(state, runs, epoch)
        curves["loss"][active, epoch - 1] = losses[active]

        held_out = [np.r_[run.val, run.test] for run in runs]
        scored = self._scores(state.variables, [own[self.rated[own]] for own in held_out])
        # Without a tau to go by, all epochs tie and the last one wins.
        value = np.where(np.isfinite(losses), 0.0, np.nan)
        for number, (run, results) in enumerate(zip(runs, scored, strict=True)):
            for side, videos in (("val", run.val), ("test", run.test)):
                taus = [mean_correlation(*results[v]) for v in videos if v in results]
                if taus:
                    curves[side][number, epoch - 1] = np.mean(taus)
                    value[number] += np.mean(taus) if side == run.select else 0
        improved = active & (value >= best_value)
        return Checkpoint(
            self.programs.keep_best(state, improved) if improved.any() else state,
            np.maximum(done, epoch),
            np.where(improved, epoch, best_epoch),
            np.where(improved, value, best_value),
            curves,
        )

    def _train(
        self, state: step.State, runs: Sequence[Run], epoch: int
    ) -> tuple[step.State, np.ndarray]:
        """Pass once over each run's videos, and return its mean loss."""
        own, losses, steps = _own(runs, epoch), [], np.zeros(len(runs))
        videos, seeds = [run.train for run in runs], [run.seed for run in runs]
        for block in self.schedule.training(videos, seeds, epoch, self.source.block_rows):
            if self._stop.is_set():
                raise CancelledError
            # The next block is read while the device works, but no further ahead than that.
            fetched = self.source.fetch(block)
            jax.block_until_ready(state)
            state, loss = self.programs.train(state, own, *fetched)
            losses.append(loss)
            steps += block.batches.real.any(axis=-1).sum(axis=-1)
        return state, np.sum(self.devices.get(losses), axis=0, dtype=float) / np.maximum(steps, 1)

    def finish(self, runs: Sequence[Run], checkpoint: Checkpoint) -> list[Outcome]:
        scored = self._scores(checkpoint.state.best, [run.test for run in runs])
        best = self.devices.get(checkpoint.state.best)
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
        self, runs: Sequence[Run], on_epochs: Callable[[int], None]
    ) -> Generator[tuple[int, Outcome]]:
        """Train all `runs`, and yield each by its number as it ends.

        `on_epochs` is told how many more epochs are finished, summed over the runs.
        """
        size = self.programs.size

        def fit_group(first: int) -> list[tuple[int, Outcome]]:
            return list(enumerate(self._fit_group(runs[first : first + size], on_epochs), first))

        firsts = range(0, len(runs), size)
        self._stop.clear()
        if self.programs.threads == 1:
            # Hosts must make their exchanges in one order, so no other thread may make any.
            for first in firsts:
                yield from fit_group(first)
            return
        pool = ThreadPoolExecutor(self.programs.threads)
        try:
            # No list of the jobs is kept, so each run's weights are freed once they are saved.
            for job in as_completed(pool.submit(fit_group, first) for first in firsts):
                yield from job.result()
        finally:
            self._stop.set()
            pool.shutdown(cancel_futures=True)

    def _fit_group(self, runs: Sequence[Run], on_epochs: Callable[[int], None]) -> list[Outcome]:
        group = [*runs, *[_FILLER] * (self.programs.size - len(runs))]
        checkpoint, paths = self.start(group), [run.checkpoint for run in runs]
        size = sum(x.nbytes for x in jax.tree.leaves(checkpoint.state))
        told, due = 0, _next_save(size / _USUAL_BYTES_A_SECOND)
        while True:
            if (done := int(checkpoint.done[: len(runs)].sum())) > told:
                on_epochs(done - told)
                told = done
            if checkpoint.done.min() == self.epochs:
                return self.finish(group, checkpoint)[: len(runs)]
            checkpoint = self.epoch(group, checkpoint)
            if any(paths) and hosts.gather((began := time.monotonic()) >= due)[0]:
                self._save(checkpoint, paths)
                due = _next_save(time.monotonic() - began)

    def _save(self, checkpoint: Checkpoint, paths: Sequence[Path | None]) -> None:
        whole = self._on_host(checkpoint)
        hosts.on_first(lambda: checkpoints.save(whole, paths))

    def _on_host(self, checkpoint: Checkpoint) -> Checkpoint:
        return checkpoint._replace(state=self.devices.get(checkpoint.state))

    def score(self, variables: step.Variables, videos: np.ndarray, schedule: Schedule) -> Scored:
        """Score videos with one run's weights, sharing them out over a group."""
        size, program = self.programs.size, self.programs.score
        copies = jax.tree.map(lambda x: np.broadcast_to(x, (size, *x.shape)), variables)
        shares = [videos[first::size] for first in range(size)]
        scored = score_videos(program, schedule, self.source, self.devices.put(copies, 0), shares)
        return {video: found for share in scored for video, found in share.items()}

    def _scores(self, variables: step.Variables, videos: Sequence[np.ndarray]) -> list[Scored]:
        return score_videos(self.programs.score, self.schedule, self.source, variables, videos)
