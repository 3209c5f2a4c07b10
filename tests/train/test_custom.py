"""Users' own modules, losses and optimizers."""

from collections.abc import Callable
from functools import partial

import jax
import jax.numpy as jnp
import numpy as np
import optax
import pytest
from flax import linen as nn

import jaxsum
from jaxsum import InputError
from jaxsum.train import folder

brief = partial(jaxsum.cross_validate, folds=2, repeats=1, epochs=2, select="last")


class Normed(nn.Module):
    @nn.compact
    def __call__(self, features, *, where, train):
        x = nn.BatchNorm(use_running_average=not train, momentum=0.5)(features, mask=where[:, None])
        return nn.Dense(1)(nn.Dropout(0.1, deterministic=not train)(x))[:, 0]


def test_a_users_module_loss_and_optimizer_learn_and_reload(small, tmp_path):
    def absolute(scores: OnlyForTypeCheckers, labels, *, where):  # noqa: F821
        return jnp.abs(scores - labels).mean(where=where)

    run = partial(
        jaxsum.cross_validate, Normed(), small, loss=absolute, optimizer=optax.adamw(0.03),
        folds=3, repeats=1, epochs=15, out=tmp_path,
    )  # fmt: skip
    result = run()
    assert result.kendall > 0.2
    assert result.runs[0].weights()["batch_stats"]["BatchNorm_0"]["mean"].any()
    reloaded = jaxsum.predict(tmp_path, small, Normed()).scores
    for key, scores in result.runs[0].scores.items():
        np.testing.assert_allclose(reloaded[key], scores, atol=1e-5)
    with pytest.raises(InputError, match="custom module"):
        jaxsum.predict(tmp_path, small)
    with pytest.raises(InputError, match="cannot resume"):
        run()


class Awkward(nn.Module):
    """Normalises its rows, keeps its weights in a tuple, and sows."""

    @nn.compact
    def __call__(self, features, *, where, train):
        weights, bias = self.param("both", lambda _: (jnp.zeros(features.shape[-1]), jnp.zeros(())))
        self.sow("losses", "size", weights @ weights)
        return features / jnp.linalg.norm(features, axis=-1, keepdims=True) @ weights + bias


def test_unusual_modules_and_optimizers_work_too(small, tmp_path):
    optimizer = optax.chain(optax.adam(0.05), optax.contrib.reduce_on_plateau())
    split = {"train_keys": list(small.index)[:7], "test_keys": list(small.index)[7:]}
    result = jaxsum.cross_validate(
        Awkward(), small, optimizer=optimizer, splits=[split], epochs=8, out=tmp_path
    )
    assert result.kendall > 0.2
    reloaded = jaxsum.predict(tmp_path, small, Awkward()).scores
    np.testing.assert_allclose(reloaded["video_10"], result.runs[0].scores["video_10"], atol=1e-6)
    with pytest.raises(InputError, match="do not fit this module"):
        jaxsum.predict(tmp_path, small, Normed())


class Module(nn.Module):
    layers: Callable

    @nn.compact
    def __call__(self, features, *, where, train):
        return nn.sigmoid(self.layers(self, features, where, train))


def linear(_, x, *__):
    return nn.Dense(1)(x)


def weight_normed(_, x, *__):
    return nn.WeightNorm(nn.Dense(1))(x)


def noisy_bfloat16(module, x, _, train):
    noise = jax.random.normal(module.make_rng("noise"), x.shape) if train else 0
    return nn.Dense(1, param_dtype=jnp.bfloat16)(x + noise)


@pytest.mark.parametrize("layers", [weight_normed, noisy_bfloat16])
def test_stored_weights_come_back_as_they_were(small, tmp_path, layers):
    held, stored = (brief(Module(layers), small, out=out).runs[0] for out in (None, tmp_path))
    jax.tree.map(np.testing.assert_array_equal, stored.weights(), held.weights())
    reloaded = jaxsum.predict(tmp_path, small, Module(layers)).scores
    for key, scores in held.scores.items():
        np.testing.assert_allclose(reloaded[key], scores, atol=1e-5)


def test_weights_stored_with_bare_slashes_still_predict(small, tmp_path, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr(folder, "_SLASH", "/")
        fold = brief(Module(weight_normed), small, out=tmp_path).runs[0]
    reloaded = jaxsum.predict(tmp_path, small, Module(weight_normed)).scores
    for key, scores in fold.scores.items():
        np.testing.assert_allclose(reloaded[key], scores, atol=1e-5)


def test_a_counter_counts_steps(small):
    def counting(module, x, _, train):
        steps = module.variable("state", "steps", jnp.int32, 0)
        if train:
            steps.value += 1
        return nn.Dense(1)(x)

    fold = brief(Module(counting), small, epochs=60, batch_size=5).runs[0]
    assert fold.weights()["state"]["steps"] == 60


def test_weights_spoilt_by_the_last_update_are_not_kept(small):
    def update(grads, count, _):
        return jax.tree.map(lambda x: jnp.where(count < 1, -x, jnp.nan), grads), count + 1

    spoiler = optax.GradientTransformation(lambda _: jnp.int32(0), update)
    fold = brief(Module(linear), small, optimizer=spoiler, batch_size=5).runs[0]
    assert fold.diverged and fold.epoch == 1 and fold.summary()["kendall"] is not None


@pytest.mark.parametrize("masked", [True, False])
def test_a_module_that_sees_padding_is_named(small, caplog, masked):
    def pooled(_, x, where, __):
        mean = x.mean(axis=0, where=where[:, None] if masked else None)
        return nn.Conv(1, (9,))(x + nn.Dense(8, kernel_init=nn.initializers.zeros)(mean))

    brief(Module(pooled), small)
    assert ("lets padding change" in caplog.text) != masked


def test_logits_get_a_warning_about_their_f_score(small, caplog):
    brief(Normed(), small)
    assert caplog.text.count("scores go below 0") == 1


class Bare(nn.Module):
    def __call__(self, features):
        return features[:, 0]


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"model": Bare()}, r"Bare must take \(features, \*, where, train\)"),
        ({"loss": optax.l2_loss}, r"the loss must take \(scores, labels, \*, where\)"),
        ({"optimizer": optax.adam}, "the optimizer must be one such as"),
        ({"learning_rate": optax.constant_schedule(1)}, "give a schedule to your optimizer"),
    ],
)
def test_parts_of_the_wrong_kind_are_named(small, tmp_path, options, cause):
    with pytest.raises(InputError, match=cause):
        brief(**{"model": "mlp", "dataset": small, "out": tmp_path / "run"} | options)
    assert not list(tmp_path.iterdir())
