import subprocess
import sys
from functools import partial

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from hypothesis import given as for_all
from hypothesis import strategies as st

from jaxsum import dpp
from tests.dpp import brute

each_form = pytest.mark.parametrize("form", brute.FORMS)
masks = st.lists(st.booleans(), min_size=6, max_size=6).map(np.array)
seeds, scales = st.integers(0, 999), st.sampled_from([1e-4, 0.1, 1.0, 30.0, 1e4])
GIVEN, WHERE = np.array([0, 1, 0, 0, 0, 0], bool), np.array([1, 1, 1, 0, 1, 1], bool)


@each_form
@pytest.mark.parametrize("k", [None, 0, 2])
@for_all(seeds, scales, masks, masks)
def test_every_probability_matches_brute_force(form, k, seed, scale, given, where):
    L, matrix = brute.kernel(form, seed=seed, scale=scale)
    given = given & where & (np.cumsum(given) <= (3 if form == "low-rank" else 6))
    subsets, expected = brute.subsets(6), brute.chances(matrix, given, where, k)
    listed = (subsets >= given).all(axis=1) & (subsets <= where).all(axis=1)
    with jax.enable_x64(True):
        ours = np.exp(dpp.log_prob(brute.spoiled(L, where), subsets, given=given, where=where, k=k))
    np.testing.assert_allclose(ours[listed], expected[listed], atol=1e-8, rtol=1e-6)


@each_form
@pytest.mark.parametrize("k", [None, 3])
@pytest.mark.parametrize("rank", [3, 12])
def test_float32_probabilities_of_ten_items_sum_to_one(form, k, rank):
    L, matrix = brute.kernel(form, n=10, rank=rank, dtype=np.float32)
    ours = np.exp(dpp.log_prob(L, brute.subsets(10), k=k))
    assert ours.dtype == np.float32 and ours.sum() == pytest.approx(1, abs=1e-4)
    np.testing.assert_allclose(ours, brute.chances(matrix, k=k), atol=1e-5)


@pytest.mark.parametrize(("k", "scale"), [(1, 1.0), (20, 1e-12), (150, 1e12), (300, 1.0)])
def test_fixed_size_normalizer_neither_overflows_nor_aliases(k, scale):
    values = scale * np.geomspace(0.01, 100, 300)
    logs = np.r_[0, np.full(k, -np.inf)]
    for value in np.log(values):
        logs[1:] = np.logaddexp(logs[1:], logs[:-1] + value)
    ours = dpp.log_normalizer(np.diag(values).astype(np.float32), k=k)
    assert ours == pytest.approx(logs[k], abs=2e-3, rel=2e-6)


@each_form
@for_all(seeds, scales, masks)
def test_marginals_match_brute_force(form, seed, scale, where):
    L, matrix = brute.kernel(form, seed=seed, scale=scale)
    subsets, chances = brute.subsets(6), brute.chances(matrix, where=where)
    L = brute.spoiled(L, where)
    with jax.enable_x64(True):
        K = brute.dense(dpp.marginal_kernel(L, where=where))
        size, each = (np.asarray(f(L, where=where)) for f in (dpp.expected_size, dpp.marginals))
    for subset in subsets:
        included = chances[(subsets >= subset).all(axis=1)].sum()
        assert np.linalg.det(K[np.ix_(subset, subset)]) == pytest.approx(included, abs=1e-8)
    np.testing.assert_allclose(
        [*each, size], [*chances @ subsets, chances @ subsets.sum(1)], atol=1e-8
    )


@each_form
@for_all(seeds, masks)
def test_conditioning_is_the_schur_complement(form, seed, given):
    L, matrix = brute.kernel(form, seed=seed)
    given = given & (np.cumsum(given) <= (3 if form == "low-rank" else 6))
    expected = matrix - matrix[:, given] @ np.linalg.solve(
        matrix[np.ix_(given, given)], matrix[given]
    )
    with jax.enable_x64(True):
        ours = dpp.condition(L, given)
        np.testing.assert_allclose(brute.dense(ours), expected, atol=1e-8)
    assert isinstance(ours, dpp.LowRank) == (form != "dense")


def test_a_diagonal_with_zeros(x64):
    features = brute.kernel("low-rank", rank=2)[0].features
    L = dpp.LowRank(features, np.array([0, 0.5, 0, 2, 0, 0]))
    for k in (None, 3):
        ours = np.exp(dpp.log_prob(L, brute.subsets(6), k=k))
        np.testing.assert_allclose(ours, brute.chances(brute.dense(L), k=k), atol=1e-10)


SUBSET = np.array([1, 0, 0, 0, 1, 0], bool)
SMOOTH = {
    "plain": lambda L: dpp.log_prob(L, SUBSET),
    "conditional": lambda L: dpp.log_prob(L, SUBSET, given=GIVEN, where=WHERE, jitter=0.01),
    "fixed size": lambda L: dpp.log_prob(L, SUBSET, where=WHERE, k=2),
    "marginals": lambda L: dpp.marginals(L, where=WHERE) @ np.arange(6),
    "condition": lambda L: dpp.expected_size(dpp.condition(L, GIVEN)),
    "softmax": lambda L: dpp.softmax_extension(L, np.linspace(0, 1, 6), where=WHERE),
}


@each_form
@pytest.mark.parametrize("name", SMOOTH)
def test_two_orders_of_derivatives_match_finite_differences(x64, form, name):
    brute.check_derivatives(SMOOTH[name], brute.kernel(form)[0])


def test_forward_mode_alone_and_hessians_of_larger_kernels(x64):
    L = brute.kernel("dense", n=20)[0]
    brute.check_derivatives(dpp.log_normalizer, L)
    expected = np.trace(np.linalg.inv(L + np.eye(20)))
    assert jax.jvp(dpp.log_normalizer, (L,), (np.eye(20),))[1] == pytest.approx(expected)


@each_form
@pytest.mark.parametrize("k", [None, 4])
def test_derivatives_stay_finite_with_duplicates_zero_rows_and_padding(form, k):
    features = brute.kernel("low-rank", rank=2, dtype=np.float32)[0].features[[0, 0, 0, 1, 2, 3]]
    features[4] = 0
    L = {
        "dense": features @ features.T,
        "low-rank": dpp.LowRank(features),
        "diagonal": dpp.LowRank(features, np.zeros(6, "f")),
    }[form]
    L = jax.tree.map(jnp.asarray, brute.spoiled(L, WHERE))

    def loss(L, subset, where):
        return dpp.log_prob(L, subset, where=where, jitter=1e-3, k=k)

    derivatives = jax.jit(lambda *args: (jax.value_and_grad(loss)(*args), jax.hessian(loss)(*args)))
    nothing = np.zeros(6, bool)
    cases = [(np.arange(6) < 5, WHERE)] + [(nothing, WHERE), (nothing, nothing)] * (k is None)
    for subset, where in cases:
        assert all(np.isfinite(x).all() for x in jax.tree.leaves(derivatives(L, subset, where)))


@pytest.mark.parametrize("L", [np.ones((3, 3), "f"), dpp.LowRank(np.ones((3, 1), "f"))])
@pytest.mark.parametrize("k", [None, 2])
def test_an_impossible_subset_is_minus_infinity_with_gradient_zero(L, k):
    value, gradient = jax.value_and_grad(partial(dpp.log_prob, k=k))(L, np.array([1, 1, 0], bool))
    assert value == -np.inf and not np.any(jax.tree.leaves(gradient))


@pytest.mark.parametrize("n", [5, 17, 40, 70])
def test_batched_gradients_are_inverses(n):
    matrices = np.stack([brute.kernel("dense", n, seed=seed, scale=1 / n)[1] for seed in range(70)])
    ours = jax.grad(lambda L: dpp.log_normalizer(L).sum())(matrices.astype("f"))
    np.testing.assert_allclose(ours, np.linalg.inv(matrices + np.eye(n)), atol=1e-5)


@each_form
def test_batch_axes_broadcast_and_agree_with_vmap(form):
    kernels = [brute.kernel(form, seed=seed, dtype="f")[0] for seed in range(3)]
    stacked, subsets = jax.tree.map(lambda *x: np.stack(x), *kernels), brute.subsets(6)[[3, 5]]
    for k in (None, 2):
        one = partial(dpp.log_prob, given=GIVEN, k=k)
        expected = [[one(L, subset) for L in kernels] for subset in subsets]
        np.testing.assert_allclose(one(stacked, subsets[:, None]), expected, atol=1e-4)
        np.testing.assert_allclose(
            jax.vmap(one, (0, None))(stacked, subsets[0]), expected[0], atol=1e-4
        )


@each_form
def test_quality_times_similarity_ignores_padding(form):
    S, matrix = brute.kernel(form, dtype="f")
    quality = np.linspace(0.5, 2, 6, dtype="f")
    np.testing.assert_allclose(
        brute.dense(dpp.quality_similarity(quality, S)),
        matrix * np.outer(quality, quality),
        atol=1e-5,
    )
    gradient = jax.grad(
        lambda q, S: dpp.log_prob(dpp.quality_similarity(q, S), SUBSET, where=WHERE), (0, 1)
    )
    with_nan = gradient(np.where(WHERE, quality, np.nan), brute.spoiled(S, WHERE))
    jax.tree.map(partial(np.testing.assert_allclose, atol=1e-6), with_nan, gradient(quality, S))


@pytest.mark.parametrize("diagonal", [None, 0.5])
def test_low_rank_paths_never_form_n_by_n(diagonal):
    n, key = 777, jax.random.key(0)
    mask = np.arange(n) < 2

    def everything(features):
        L = dpp.LowRank(features, diagonal)
        smooth = [
            dpp.log_prob(L, mask, given=given, k=k) for given in (None, mask) for k in (None, 2)
        ]
        smooth += [dpp.expected_size(dpp.condition(L, mask)), dpp.softmax_extension(L, mask)]
        picks = [dpp.greedy_map(L, 9, window=window) for window in (None, 3)]
        return sum(smooth), (picks, dpp.sample(key, L), dpp.sample(key, L, 2))

    program = str(jax.make_jaxpr(jax.grad(everything, has_aux=True))(jnp.ones((n, 4))))
    assert f"{n},4]" in program and f"{n},{n}" not in program


def test_two_batched_determinants_at_once_do_not_deadlock():
    script = """
import jax, jax.numpy as jnp
from jaxsum import dpp
x = jax.random.normal(jax.random.key(0), (360, 20, 20))
L, eye = x @ x.mT + jnp.eye(20), jnp.eye(20)
plain = lambda L: (jnp.linalg.slogdet(L)[1] - jnp.linalg.slogdet(L + eye)[1]).sum()
ours = lambda L: dpp.log_prob(L, jnp.ones(20, bool)).sum()
a, b = jax.jit(jax.grad(plain)), jax.jit(jax.grad(ours))
assert all(jnp.allclose(a(L), b(L), atol=1e-4) for _ in range(10))
"""
    subprocess.run([sys.executable, "-c", script], check=True, timeout=120)
