"""The trainer's own promises: mapping, idling, saving between epochs, and streaming."""

from functools import partial

import jax
import numpy as np
import optax
import pytest
import torch
from flax import linen as nn

import jaxsum
from jaxsum.train.fit import runs_for
from jaxsum.train.schedule import Schedule
from jaxsum.train.source import InMemory, Table
from jaxsum.train.step import Learner
from jaxsum.train.trainer import Trainer


class Linear(nn.Module):
    @nn.compact
    def __call__(self, features, *, where, train):
        return nn.Dense(1)(features)


class Streaming:
    """Holds on the device only the rows that a block asks for."""

    def __init__(self, dataset):
        self.whole = jax.device_get(InMemory(dataset).table)

    def fetch(self, rows):
        wanted = rows.ravel()
        *by_row, references = self.whole
        table = Table(*(array[wanted] for array in by_row), references[:, wanted])
        return jax.device_put(table), np.arange(rows.size, dtype=np.int32).reshape(rows.shape)


def trainer_for(dataset, source, runs, optimizer, batch_size=1):
    schedule = Schedule(np.array([video.steps for video in dataset]), "video", batch_size)
    learner = Learner(
        Linear(), jaxsum.mean_squared_error, optimizer, None, schedule.training_buckets
    )
    return Trainer(learner, schedule, source, runs, np.ones(len(dataset), bool), 3, "test")


@pytest.fixture
def runs(small):
    # Three folds of ten videos differ in size, so some runs idle.
    return runs_for(jaxsum.data.k_fold(small, 3, 1), small, seed=0)


def test_idle_slots_leave_the_optimizer_untouched(small, runs):
    trainer = trainer_for(small, InMemory(small), runs, optax.adam(0.01))
    state = trainer.epoch(runs, trainer.start(runs)).state
    assert state.optimizer[0].count.tolist() == [len(run.train) for run in runs] == [6, 7, 7]


def test_a_saved_checkpoint_and_a_streaming_source_change_nothing(small, runs):
    unbroken = trainer_for(small, InMemory(small), runs, optax.adam(0.01))
    expected = [outcome for _, outcome in unbroken.fit(runs, 1, lambda _: None)]

    leaves, structure = jax.tree.flatten(unbroken.epoch(runs, unbroken.start(runs)))
    checkpoint = jax.tree.unflatten(structure, [np.array(leaf) for leaf in leaves])
    resumed = trainer_for(small, Streaming(small), runs, optax.adam(0.01))
    for _ in range(2):
        checkpoint = resumed.epoch(runs, checkpoint)
    jax.tree.map(
        partial(np.testing.assert_allclose, atol=1e-6), resumed.finish(runs, checkpoint), expected
    )


def test_several_videos_a_step_follow_their_mean_gradient(runs):
    dataset = jaxsum.sample_dataset(10, (9, 16), width=8)
    trainer = trainer_for(dataset, InMemory(dataset), runs[:1], optax.sgd(1.0), batch_size=8)
    start = trainer.start(runs[:1])
    kernel, bias = (
        np.array(start.state.variables["params"]["Dense_0"][n][0]) for n in ("kernel", "bias")
    )
    gradients = []
    for video in (dataset.videos[n] for n in runs[0].train):
        labels = (video.gtscore - video.gtscore.min()) / np.ptp(video.gtscore)
        gradients.append(
            2 * video.features.T @ (video.features @ kernel + bias - labels[:, None]) / video.steps
        )
    after = trainer.epoch(runs[:1], start).state.variables["params"]["Dense_0"]["kernel"][0]
    np.testing.assert_allclose(after, kernel - np.mean(gradients, axis=0), atol=1e-5)


@pytest.mark.parametrize("size", [1e-4, 1.0])
def test_the_optimizer_is_torchs_clip_and_adam(size):
    rng = np.random.default_rng(0)
    params = [rng.normal(size=shape).astype(np.float32) for shape in [(512, 256), (3,)]]
    theirs = [torch.tensor(p, requires_grad=True) for p in params]
    adam = torch.optim.Adam(theirs, 0.01, weight_decay=1e-3)
    ours = jaxsum.paper_optimizer(0.01, weight_decay=1e-3)
    state = ours.init(params)
    for step in range(1, 4):
        grads = [(size * step * rng.normal(size=p.shape)).astype(np.float32) for p in params]
        updates, state = ours.update(grads, state, params)
        params = optax.apply_updates(params, updates)
        for tensor, grad in zip(theirs, grads, strict=True):
            tensor.grad = torch.tensor(grad)
        torch.nn.utils.clip_grad_norm_(theirs, 3.0)
        adam.step()
    for a, b in zip(params, theirs, strict=True):
        assert np.quantile(abs(a - b.detach().numpy()), 0.999) < 2e-6
