"""Training and testing the arms. They share folds, seeds, batches, optimizer and epochs."""

from collections.abc import Callable
from contextlib import closing
from functools import cache, partial
from typing import Any

import jax.numpy as jnp
import numpy as np
import optax
from jaxtyping import Array

from jaxsum.data.recipes import mean_correlation
from jaxsum.mapping import Devices
from jaxsum.models.temporal import TemporalScorer
from jaxsum.train.audit import controls
from jaxsum.train.audit.inputs import model_inputs
from jaxsum.train.audit.orders import Reordered, draw_rows
from jaxsum.train.audit.plan import BLIND, ORDERED, SHUFFLED, SMOOTHED, Plan, own_order
from jaxsum.train.fit import runs_for
from jaxsum.train.programs import Programs
from jaxsum.train.schedule import Schedule
from jaxsum.train.source import Resident
from jaxsum.train.step import Learner, Variables
from jaxsum.train.trainer import Run, Trainer

_LEARNING_RATE, _WEIGHT_DECAY = 5e-3, 0.1
# The model is cheap, so a padded step costs little beside compiling another length.
_PASSES = 30


def _centred_error(scores: Array, labels: Array, *, where: Array) -> Array:
    """Squared error without the video's mean, which no ranking depends on."""
    return jnp.var(scores - labels, where=where)


class Arms:
    """Holds the data on the device, and one compiled trainer for each of the two models."""

    def __init__(self, plan: Plan, devices: int | None = None) -> None:
        self.plan, dataset, seed = plan, plan.dataset, plan.settings.seed
        self.runs = runs_for(plan.splits, dataset, seed)
        self.plain = Schedule(np.array([v.steps for v in dataset]), passes=_PASSES)
        self.devices = Devices.first(devices, len(self.runs))
        self.source = Resident(dataset, plan.settings.recipe, self.devices, model_inputs(dataset))
        self.held_out = {order: draw_rows(dataset, order, seed, 0) for order in plan.orders}
        self._compiled: dict[bool, Trainer] = {}

    def run(self, arm: str, on_epoch: Callable[[int], None]) -> dict[str, Any]:
        """Train an arm's folds, and return the record that docs/audit.md describes."""
        plan, settings = self.plan, self.plan.settings
        trainer = self._trainer(arm != BLIND)
        order = ORDERED if arm == BLIND else arm
        trainer.schedule = Reordered(
            self.plain,
            self.held_out[own_order(arm)],
            cache(partial(draw_rows, plan.dataset, order, settings.seed)),
        )
        taus = {name: np.zeros((settings.repeats, len(plan.dataset))) for name in plan.columns(arm)}
        tested = [name for name in taus if name != SMOOTHED]
        folds: list[dict] = [{} for _ in self.runs]
        with closing(trainer.fit(self.runs, on_epoch)) as outcomes:
            for number, outcome in outcomes:
                run, repeat = self.runs[number], plan.splits[number].repeat
                weights = outcome.variables
                for name in tested:
                    for video, scored in self._score(trainer, weights, name, run.test).items():
                        taus[name][repeat, video] = mean_correlation(*scored)
                folds[number] = {"epoch": outcome.epoch, "curves": outcome.curves}
                if SMOOTHED in taus:
                    width, taus[SMOOTHED][repeat, run.test] = self._smooth(trainer, weights, run)
                    folds[number]["width"] = width
        return {"taus": taus, "folds": folds}

    def _trainer(self, sees_order: bool) -> Trainer:
        if sees_order not in self._compiled:
            settings, plain = self.plan.settings, self.plain
            model = TemporalScorer(settings.hidden, sees_order=sees_order)
            # A rate that falls to 0 settles the weights, so that noise does not pass for an effect.
            updates = settings.epochs * len(self.runs[0].train)
            rate = optax.cosine_decay_schedule(_LEARNING_RATE, updates)
            optimizer = optax.adamw(rate, weight_decay=_WEIGHT_DECAY)
            learner = Learner(model, _centred_error, optimizer, (), plain.training_buckets)
            programs = Programs(learner, plain, self.source, self.devices, len(self.runs))
            rated = np.ones(len(self.plan.dataset), bool)
            self._compiled[sees_order] = Trainer(programs, rated, settings.epochs)
        return self._compiled[sees_order]

    def _score(self, trainer: Trainer, weights: Variables, order: str, videos: np.ndarray) -> dict:
        return trainer.score(weights, videos, Reordered(self.plain, self.held_out[order]))

    def _smooth(self, trainer: Trainer, weights: Variables, run: Run) -> tuple[float, list[float]]:
        """Put the shuffled arm's scores back in order, and smooth them as validation prefers."""
        taus, videos = {}, np.r_[run.val, run.test]
        for number, (scores, _) in self._score(trainer, weights, SHUFFLED, videos).items():
            rows = self.held_out[SHUFFLED][self.plain.starts[number] :][: len(scores)]
            video = self.plan.dataset.videos[number]
            restored = scores[np.argsort(rows)]
            taus[number] = controls.smoothed_taus(video, restored, self.plan.settings.recipe)
        best = controls.best_width(np.array([taus[number] for number in run.val]))
        return controls.WIDTHS[best], [taus[number][best] for number in run.test]
