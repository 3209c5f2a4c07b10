"""Badly scaled and nearly singular kernels in float32, against float64 eigenvalues."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest

from jaxsum import dpp

KEY = jax.random.key(0)


def log_elementary(matrix, k):
    logs = np.r_[0, np.full(k, -np.inf)]
    for value in np.log(np.linalg.eigvalsh(matrix).clip(1e-300)):
        logs[1:] = np.logaddexp(logs[1:], logs[:-1] + value)
    return logs[k]


def unequal_qualities():
    rng = np.random.default_rng(0)
    features = rng.normal(size=(120, 240)) / 240**0.5 * np.exp(3 * rng.normal(size=(120, 1)))
    return features, features @ features.T


def test_fixed_size_normalizers():
    points = np.random.default_rng(0).normal(size=(300, 2))
    smooth = np.exp(-((points[:, None] - points) ** 2).sum(axis=-1) / 8)
    for L, k, jitter in [
        (smooth, 27, 1e-4),
        (np.ones((100, 100)), 30, 1e-4),
        (unequal_qualities()[1], 60, 0),
    ]:
        expected = log_elementary(L + jitter * np.eye(len(L)), k)
        assert dpp.log_normalizer(L, k=k, jitter=jitter) == pytest.approx(expected, abs=0.1)


@pytest.mark.parametrize("low_rank", [False, True])
def test_unequal_qualities_hide_no_items(low_rank):
    features, matrix = unequal_qualities()
    L = dpp.LowRank(features) if low_rank else matrix
    expected = np.diag(np.linalg.solve(matrix + np.eye(120), matrix))
    np.testing.assert_allclose(dpp.marginals(L), expected, atol=2e-3)
    np.testing.assert_allclose(dpp.sample(KEY, L, draws=1000).mean(axis=0), expected, atol=0.06)
    assert (dpp.sample(KEY, L, 80, draws=5).sum(axis=1) == 80).all()
    assert dpp.log_normalizer(L) == pytest.approx(
        np.linalg.slogdet(matrix + np.eye(120))[1], abs=0.01
    )


def test_hugely_unequal_qualities():
    rng = np.random.default_rng(1)
    points, roots = rng.random((20, 60, 2)), np.exp(5 * rng.normal(size=(20, 60, 1)))
    alike = np.exp(-((points[:, :, None] - points[:, None]) ** 2).sum(axis=-1)) + np.eye(60) / 1e3
    scales = roots * roots.mT
    expected = np.eye(60) - np.linalg.inv(alike + np.eye(60) / scales) / scales
    np.testing.assert_allclose(dpp.marginal_kernel(alike * scales), expected, atol=1e-3)
    rest = dpp.condition(alike * scales, np.arange(60) < 12) / scales
    explained = alike[:, :, :12] @ np.linalg.solve(alike[:, :12, :12], alike[:, :12])
    np.testing.assert_allclose(rest, alike - explained, atol=1e-4)


@pytest.mark.parametrize("n", [19, 64])
def test_gradients_at_the_least_jitter(n):
    points = np.random.default_rng(0).random((8, n, 2))
    L = np.exp(-((points[:, :, None] - points[:, None]) ** 2).sum(axis=-1))
    value, gradient = jax.value_and_grad(
        lambda L: dpp.log_prob(L, np.ones(n, bool), jitter=1e-4).sum()
    )(L)
    both = L + 1e-4 * np.eye(n), L + (1 + 1e-4) * np.eye(n)
    assert value == pytest.approx(np.subtract(*np.linalg.slogdet(both)[1]).sum(), abs=0.2)
    expected = np.subtract(*np.linalg.inv(both))
    np.testing.assert_allclose(gradient, expected, atol=0.03 * expected.max())


def test_quality_gradients_of_many_repeated_items():
    rng = np.random.default_rng(0)
    rows = np.repeat(rng.normal(size=(40, 64)) + 2, 4, axis=0) / 320**0.5
    alike, quality = rows @ rows.T + 1e-4 * np.eye(160), np.exp(2 * rng.normal(size=160))
    L = alike * np.outer(quality, quality)

    def objective(factors):
        return dpp.log_prob(dpp.quality_similarity(factors, L), np.ones(160, bool))

    expected = 2 * np.diag(np.linalg.inv(alike + np.diag(quality**-2))) / quality**2
    assert abs(jax.jit(jax.grad(objective))(jnp.ones(160)) - expected).mean() < 0.03


def test_logits_masked_with_the_least_float():
    logits = np.float32([1, 2, *[np.finfo(np.float32).min] * 4])
    weights = dpp.relaxed_subset(None, logits, 3, temperature=0.1)
    np.testing.assert_allclose(weights, [1, 1, 0.25, 0.25, 0.25, 0.25], atol=1e-5)


def test_costs_that_sum_to_the_budget_fit():
    picks = dpp.greedy_map(2 * np.eye(11), 11, costs=np.full(11, 0.1), budget=1.0)
    assert picks.tolist() == [*range(10), -1]


def test_conditioning_can_spend_the_whole_rank():
    features = np.random.default_rng(0).normal(size=(12, 4))
    for L in (features @ features.T, dpp.LowRank(features)):
        rest = dpp.condition(L, np.arange(12) < 4)
        dpp.check_kernel(rest)
        assert dpp.greedy_map(rest, 2).tolist() == [-1, -1]


def test_rewards_have_a_gradient_when_k_exceeds_the_rank():
    L = dpp.LowRank(np.random.default_rng(0).normal(size=(6, 2)))

    def objective(quality, k):
        kernel = dpp.quality_similarity(quality, L)
        return dpp.expected_reward(KEY, kernel, lambda mask: mask[0], k=k, draws=200)

    at_rank, above = (jax.grad(objective)(jnp.ones(6), k) for k in (2, 3))
    assert at_rank[0] > 0.01
    np.testing.assert_allclose(above, at_rank, atol=1e-4)


def test_several_jitters_are_refused():
    with pytest.raises(ValueError, match="one number"):
        dpp.log_prob(np.eye(2), [True, False], jitter=np.ones(2))
