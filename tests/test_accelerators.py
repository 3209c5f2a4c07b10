"""The branches that only a GPU or TPU takes, run on whatever device is at hand."""

import re

import jax
import jax.numpy as jnp
import numpy as np
import pytest
import scipy.stats

import jaxsum
from jaxsum import dpp, machine, metrics, models, query
from jaxsum.models.temporal import TemporalScorer

KEY = jax.random.key(0)
FEATURES = np.random.default_rng(0).normal(size=(12, 4)).astype(np.float32)
SUBSET = np.arange(12) < 3


@pytest.fixture(scope="module", autouse=True)
def _as_on_a_gpu():
    jax.clear_caches()
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(jax, "default_backend", lambda: "gpu")
        yield
    jax.clear_caches()


def rounded_products(function, *args):
    """Return the products that a GPU would round to TF32, and a TPU to bfloat16."""
    text = jax.jit(function).trace(*args).lower(lowering_platforms=("tpu",)).as_text()
    products = re.findall(r"stablehlo\.dot_general.*", text)
    assert products
    return [line for line in products if "[HIGHEST, HIGHEST]" not in line]


@pytest.mark.parametrize("dense", [True, False])
@pytest.mark.parametrize(
    "function",
    [
        lambda L: dpp.log_prob(L, SUBSET),
        lambda L: dpp.log_prob(L, SUBSET, k=3),
        dpp.expected_size,
        lambda L: dpp.expected_size(dpp.condition(L, SUBSET)),
        lambda L: dpp.softmax_extension(L, jnp.full(12, 0.5)),
        lambda L: dpp.sequence_log_prob([L], SUBSET[None], segment=4),
        lambda L: dpp.expected_reward(KEY, L, lambda mask: mask[0], draws=2),
    ],
)
def test_dpp_gradients_keep_float32(function, dense):
    def of_features(features):
        L = dpp.LowRank(features, 0.1)
        return function(L.dense() if dense else L)

    assert rounded_products(jax.value_and_grad(of_features), FEATURES) == []


@pytest.mark.parametrize("model", [models.VASNet(16), models.PGLSum(16), TemporalScorer(8)])
def test_float32_models_keep_float32(model):
    weights = jax.eval_shape(model.init, KEY, FEATURES)
    assert rounded_products(jax.grad(lambda w: model.apply(w, FEATURES).sum()), weights) == []


def test_a_batch_of_large_searches_takes_bounded_memory():
    kernels = jax.ShapeDtypeStruct((360, 24, 24), jnp.float32)
    sizes = dpp.exact_map.lower(kernels).compile().memory_analysis()
    assert sizes.temp_size_in_bytes < 2**30


def test_small_determinants_have_the_inverse_as_their_gradient():
    qualities = np.logspace(-3, 3, 12)
    L = qualities[:, None] * (FEATURES @ FEATURES.T + np.eye(12)) * qualities
    value, gradient = jax.value_and_grad(dpp.log_normalizer)(L.astype(np.float32))
    assert value == pytest.approx(np.linalg.slogdet(L + np.eye(12))[1], rel=1e-5)
    np.testing.assert_allclose(gradient, np.linalg.inv(L + np.eye(12)), rtol=1e-3)


def test_tau_matches_scipy():
    rng = np.random.default_rng(0)
    a, b, where = rng.integers(9, size=70), rng.integers(5, size=(3, 70)), rng.random(70) < 0.8
    expected = [scipy.stats.kendalltau(a[where], row[where]).statistic for row in b]
    np.testing.assert_allclose(metrics.kendall_tau(a, b, where=where), expected, atol=1e-6)


def test_a_compiler_option_that_xla_has_dropped_is_left_out(monkeypatch):
    wanted = dict(machine._COMPILER_OPTIONS["gpu"])
    monkeypatch.setitem(machine._COMPILER_OPTIONS, "gpu", wanted | {"xla_gpu_of_old": True})
    assert machine.compiler_options() == wanted


def test_training_learns(small):
    options = {"folds": 3, "repeats": 1, "epochs": 15, "hidden": 16, "learning_rate": 0.01}
    assert jaxsum.cross_validate("vasnet-pe", small, precision="float32", **options).kendall > 0.1


def test_query_fitting_converges():
    options = {"queries": 3, "penalties": [0.1], "restarts": 1, "folds": 2}
    run = jaxsum.train_query(query.sample_dataset(), methods=["dpp", "quasi"], **options)
    assert not run.summary()["diverged"]
