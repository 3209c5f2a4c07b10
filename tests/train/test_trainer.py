"""The trainer's own promises: idling, batches of videos, and the optimizer."""

import numpy as np
import optax
import pytest
import torch
from flax import linen as nn

import jaxsum
from jaxsum.mapping import Devices
from jaxsum.train.fit import runs_for
from jaxsum.train.programs import Programs
from jaxsum.train.schedule import Schedule
from jaxsum.train.source import Resident
from jaxsum.train.step import Learner
from jaxsum.train.trainer import Trainer


class Linear(nn.Module):
    @nn.compact
    def __call__(self, features, *, where, train):
        return nn.Dense(1, precision="highest")(features)


def trainer_for(dataset, runs, optimizer, batch_size=1):
    schedule = Schedule(np.array([video.steps for video in dataset]), "video", batch_size)
    learner = Learner(Linear(), jaxsum.mean_squared_error, optimizer, (), schedule.training_buckets)
    device = Devices.one()
    programs = Programs(
        learner, schedule, Resident(dataset, "auto", device), device, len(runs), "vmap"
    )
    return Trainer(programs, np.ones(len(dataset), bool), 3)


@pytest.fixture
def runs(small):
    # Three folds of ten videos differ in size, so some runs idle.
    return runs_for(jaxsum.data.k_fold(small, 3, 1), small, seed=0)


def test_idle_slots_leave_the_optimizer_untouched(small, runs):
    trainer = trainer_for(small, runs, optax.adam(0.01))
    state = trainer.epoch(runs, trainer.start(runs)).state
    assert state.optimizer[0].count.tolist() == [len(run.train) for run in runs] == [6, 7, 7]


def test_several_videos_a_step_follow_their_mean_gradient(runs):
    dataset = jaxsum.sample_dataset(10, (9, 16), width=8)
    trainer = trainer_for(dataset, runs[:1], optax.sgd(1.0), batch_size=8)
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


def test_the_mlp_learns_tvsum(real_data, tvsum):
    path = real_data / "splits" / "temporalperturbsum_tvsum_can_1.json"
    splits = jaxsum.data.read_splits(path, tvsum)[:2]
    assert jaxsum.cross_validate("mlp", tvsum, splits=splits, epochs=1).kendall > 0.17
