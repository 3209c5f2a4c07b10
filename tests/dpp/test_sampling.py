from functools import partial

import jax
import jax.numpy as jnp
import numpy as np
import pytest
import scipy.stats

from jaxsum import dpp
from tests.dpp import brute

KEY = jax.random.key(0)
WHERE = np.array([1, 1, 0, 1, 1, 1], bool)


def assert_frequencies(draws, chances):
    draws = np.asarray(draws)
    counts = np.bincount(draws @ 2 ** np.arange(draws.shape[1])[::-1], minlength=len(chances))
    assert not counts[chances == 0].any()
    common = chances * len(draws) > 5
    observed, expected = counts[common], chances[common] * len(draws)
    assert counts[~common].sum() <= 10 + 2 * chances[~common].sum() * len(draws)
    assert scipy.stats.chisquare(observed, expected * observed.sum() / expected.sum()).pvalue > 1e-3


@pytest.mark.parametrize("form", brute.FORMS)
@pytest.mark.parametrize(("k", "scale"), [(None, 1.0), (2, 1e-6), (2, 1e6)])
@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_frequencies_match_theory(form, k, scale, dtype):
    L, matrix = brute.kernel(form, scale=scale, dtype=dtype)
    with jax.enable_x64(dtype is np.float64):
        draws = dpp.sample(KEY, brute.spoiled(L, WHERE), k, where=WHERE, draws=20_000)
    assert_frequencies(draws, brute.chances(matrix, where=WHERE, k=k))


def test_under_jit_and_vmap_and_in_batches():
    matrices = np.stack([brute.kernel("dense", seed=seed)[1] for seed in range(2)])
    mapped = jax.jit(jax.vmap(dpp.sample, (0, None)))(jax.random.split(KEY, 20_000), matrices[0])
    assert_frequencies(mapped, brute.chances(matrices[0]))
    batched = dpp.sample(KEY, dpp.decompose(matrices), draws=20_000)
    for number, matrix in enumerate(matrices):
        assert_frequencies(batched[:, number], brute.chances(matrix))


def test_item_and_pair_frequencies_of_a_larger_kernel():
    times = np.linspace(0, 1, 150)
    matrix = np.exp(-((times[:, None] - times) ** 2) / 0.002)
    K = np.linalg.solve(matrix + np.eye(150), matrix)
    pairs = np.outer(np.diag(K), np.diag(K)) - K**2 + np.diag(np.diag(K))
    draws = np.asarray(dpp.sample(KEY, matrix, draws=8000), float)
    assert (abs(draws.T @ draws / 8000 - pairs) < 5.5 * np.sqrt(pairs / 8000) + 2e-4).all()


@pytest.mark.parametrize(("k", "count"), [(0, 0), (2, 2), (3, 2), (9, 2)])
def test_k_above_the_rank_gives_the_true_count_without_duplicates(k, count):
    features = np.array([[1, 2, 0], [1, 2, 0], [0, 0, 0], [3, 1, 0], [3, 1, 0]], np.float32)
    for L in (features @ features.T, dpp.LowRank(features), dpp.LowRank(features, 0.0)):
        draws = np.asarray(dpp.sample(KEY, L, k, draws=300))
        assert (draws.sum(axis=1) == count).all() and not draws[:, 2].any()
        assert not (draws[:, 0] & draws[:, 1]).any()


@pytest.mark.parametrize("value", [0, np.nan])
@pytest.mark.parametrize("k", [None, 2])
def test_zero_and_broken_kernels_end(value, k):
    assert not dpp.sample(KEY, np.full((4, 4), value, np.float32), k).any()


def test_a_decomposition_keeps_its_k():
    with pytest.raises(ValueError, match="give k and where to decompose"):
        dpp.sample(KEY, dpp.decompose(np.eye(3)), 2)


@pytest.mark.parametrize("form", brute.FORMS)
def test_softmax_extension_is_the_log_mean_determinant(x64, form):
    L, matrix = brute.kernel(form)
    x, subsets = np.array([0.3, 1, 0.8, 0, 0.5, 1]), brute.subsets(6)
    expected = np.log(np.where(subsets, x, 1 - x).prod(axis=1) @ brute.weights(matrix))
    assert dpp.softmax_extension(L, x) == pytest.approx(expected)
    x = jnp.linspace(0.1, 0.9, 6)
    brute.check_derivatives(partial(dpp.softmax_extension, L), x)


@pytest.mark.parametrize("temperature", [0.0, 1e-4, 0.3, 1.0, 100.0])
@pytest.mark.parametrize("k", [0, 1, 7, 39, 45, 60])
def test_relaxed_subsets_sum_to_k(temperature, k):
    logits = np.random.default_rng(0).normal(size=(20, 50)) * np.geomspace(1e-3, 30, 20)[:, None]
    where = np.arange(50) >= 10
    relax = partial(dpp.relaxed_subset, KEY, k=k, temperature=temperature, where=where)
    logits = jnp.where(where, logits, np.nan)
    (soft, pull), (hard, pull_hard) = (
        jax.vjp(partial(relax, straight_through=s), logits) for s in (False, True)
    )
    np.testing.assert_allclose(soft.sum(axis=1), min(k, 40), atol=2e-3)
    assert soft.min() >= 0 and soft.max() <= 1 and not soft[:, :10].any()
    assert set(np.unique(hard)) <= {0, 1} and (hard.sum(axis=1) == min(k, 40)).all()
    assert np.isfinite(pull(soft)).all()
    np.testing.assert_allclose(pull(soft), pull_hard(soft))
    assert temperature > 1e-4 or abs(soft - hard).mean() < 1e-3


def test_a_temperature_for_each_row_is_not_taken_for_each_items():
    with pytest.raises(ValueError, match="one number, or have shape"):
        dpp.relaxed_subset(None, np.eye(3), 1, temperature=np.ones(3))


def test_relaxed_subset_derivatives(x64):
    relax = partial(dpp.relaxed_subset, KEY, k=2, temperature=0.7)
    brute.check_derivatives(lambda x: relax(x) @ jnp.arange(6.0), jnp.linspace(-1, 1, 6))


def test_hard_subsets_are_draws_without_replacement():
    p = np.array([0.5, 0.3, 0.2])
    draws = dpp.relaxed_subset(KEY, np.tile(np.log(p), (20_000, 1)), 2, straight_through=True)
    chances = np.zeros(8)
    for a, b in [(0, 1), (0, 2), (1, 2)]:
        chances[(4 >> a) + (4 >> b)] = p[a] * p[b] * (1 / (1 - p[a]) + 1 / (1 - p[b]))
    assert_frequencies(draws == 1, chances)


@pytest.mark.parametrize(("k", "baseline"), [(None, None), (2, None), (None, 100.0)])
def test_the_score_function_gradient_is_unbiased(k, baseline):
    L, subsets = brute.kernel("diagonal", dtype="f")[0], brute.subsets(6)

    def reward(weight, mask):
        return 100 + weight * jnp.sin(mask @ jnp.arange(6.0))

    def estimate(key, quality, weight):
        kernel = dpp.quality_similarity(quality, L)
        return dpp.expected_reward(
            key, kernel, partial(reward, weight), draws=4, k=k, baseline=baseline
        )

    def exact(quality, weight):
        return jnp.exp(dpp.log_prob(dpp.quality_similarity(quality, L), subsets, k=k)) @ reward(
            weight, subsets
        )

    keys = jax.random.split(KEY, 4000)
    estimates = jax.jit(jax.vmap(jax.value_and_grad(estimate, (1, 2)), (0, None, None)))(
        keys, jnp.ones(6), 1.0
    )
    truth = jax.jit(jax.value_and_grad(exact, (0, 1)))(jnp.ones(6), 1.0)
    for many, expected in zip(jax.tree.leaves(estimates), jax.tree.leaves(truth), strict=True):
        error = many.std(axis=0) / len(keys) ** 0.5
        # An offset of 100 in the reward would swamp this without a baseline.
        assert (error < 0.02).all() and (abs(many.mean(axis=0) - expected) < 4 * error).all()
