from functools import partial

import jax
import numpy as np
import pytest
from hypothesis import given as for_all
from hypothesis import strategies as st

from jaxsum import InputError, dpp
from tests.dpp import brute

each_form = pytest.mark.parametrize("form", brute.FORMS)
masks = st.lists(st.booleans(), min_size=8, max_size=8).map(np.array)
seeds = st.integers(0, 999)


@each_form
@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@for_all(seeds, st.sampled_from([0.1, 1.0, 5.0, 1e8]), masks, masks)
def test_exact_map_matches_brute_force(form, dtype, seed, scale, given, where):
    L, matrix = brute.kernel(form, n=8, seed=seed, scale=scale, dtype=dtype)
    given = given & where & (np.cumsum(given) <= 2)
    with jax.enable_x64(dtype is np.float64):
        ours = np.asarray(dpp.exact_map(brute.spoiled(L, where), given=given, where=where))
    assert (
        ours.tolist()
        == (brute.subsets(8)[brute.chances(matrix, given, where).argmax()] & ~given).tolist()
    )


@pytest.mark.parametrize("n", [1, 2, 10])
def test_exact_map_in_batches(n):
    matrices = np.stack([brute.kernel("dense", n, seed=seed)[1] for seed in range(131)])
    expected = [brute.subsets(n)[brute.weights(matrix).argmax()] for matrix in matrices[-5:]]
    assert (dpp.exact_map(matrices)[-5:] == np.array(expected)).all()


def test_exact_map_states_its_limit():
    with pytest.raises(ValueError, match="at most 24 items"):
        dpp.exact_map(np.eye(25))


def by_definition(matrix, k, where, costs=None, budget=np.inf, window=None):
    picks, spent = [], 0
    for _ in range(k):
        past = picks if window is None else picks[max(0, len(picks) - window + 1) :]
        explained = (matrix[past] * np.linalg.solve(matrix[np.ix_(past, past)], matrix[past])).sum(
            0
        )
        gains = np.diag(matrix) - explained
        price = np.ones(len(matrix)) if costs is None else costs
        usable = where & (gains > 1e-9 * np.diag(matrix)) & (spent + price <= budget)
        usable[picks] = False
        if not usable.any():
            break
        logs = np.log(np.where(usable, gains, 1))
        picks.append(
            np.where(usable, np.where(logs > 0, logs / price, logs * price), -np.inf).argmax()
        )
        spent += price[picks[-1]]
    return picks + [-1] * (k - len(picks))


@each_form
@pytest.mark.parametrize(
    ("budget", "window"), [(None, None), (4.0, None), (None, 1), (None, 3), (7.0, 2)]
)
@for_all(seeds, st.sampled_from([1e-9, 2.0, 1e9]), masks)
def test_greedy_follows_its_definition(form, budget, window, seed, scale, where):
    L, matrix = brute.kernel(form, n=8, seed=seed, scale=scale)
    costs = None if budget is None else np.random.default_rng(seed).uniform(0.5, 2, 8)
    with jax.enable_x64(True):
        ours = dpp.greedy_map(
            brute.spoiled(L, where), 9, where=where, costs=costs, budget=budget, window=window
        )
    assert ours.tolist() == by_definition(matrix, 9, where, costs, budget or np.inf, window)


@pytest.mark.parametrize("clustered", [False, True])
def test_long_greedy_runs_match_with_and_without_prepared_rows(x64, clustered):
    rng = np.random.default_rng(0)
    features = rng.normal(size=(500, 170))
    if clustered:
        features = 0.1 * features + rng.normal(size=(4, 170)).repeat(125, axis=0)
    matrix, where = features @ features.T, rng.random(500) < 0.9
    expected = by_definition(matrix, 200, where)
    assert expected.count(-1) == 30
    assert dpp.greedy_map(matrix, 200, where=where).tolist() == expected
    assert dpp.greedy_map(dpp.LowRank(features), 200, where=where).tolist() == expected


@pytest.mark.parametrize("rank", [1, 5, 64, 150])
@pytest.mark.parametrize("scale", [1e-6, 1e6])
def test_float32_greedy_stops_at_the_rank(rank, scale):
    L, matrix = brute.kernel("low-rank", n=600, rank=rank, scale=scale, dtype=np.float32)
    for kernel in (L, matrix.astype(np.float32)):
        picks = np.asarray(dpp.greedy_map(kernel, 160))
        assert (
            len(set(picks[:rank])) == rank
            and (picks[:rank] >= 0).all()
            and (picks[rank:] == -1).all()
        )


def test_greedy_skips_duplicates_and_zero_rows_and_batches():
    features = np.array([[2, 0], [2, 0], [0, 0], [0, 1]], np.float32)
    kernels = np.stack([features @ features.T, np.zeros((4, 4)), np.eye(4)])
    expected = [[0, 3, -1], [-1, -1, -1], [0, 1, 2]]
    assert dpp.greedy_map(kernels, 3).tolist() == expected
    assert jax.jit(jax.vmap(partial(dpp.greedy_map, k=3)))(kernels).tolist() == expected
    assert dpp.greedy_map(kernels, 0).shape == (3, 0)


@pytest.mark.parametrize(
    ("L", "cause"),
    [
        (np.ones((2, 3)), "has shape"),
        (np.array([[1, np.nan], [0, 1]]), r"not finite: entry \[0, 1\]"),
        (np.array([[1, 0.5], [0, 1]]), "not symmetric"),
        (np.array([[1, 2], [2, 1]]), "not positive semidefinite: .* is -1"),
        (np.float32([[1e6, 0, 0], [0, 1, 2], [0, 2, 1]]), "not positive semidefinite"),
        (dpp.LowRank(np.ones((2, 1)), np.array([1, -1])), r"bad diagonal: entry \[1\]"),
    ],
)
def test_check_kernel_names_the_cause(L, cause):
    with pytest.raises(InputError, match=cause):
        dpp.check_kernel(L)


def test_check_kernel_tolerates_round_off_and_padding():
    features = brute.kernel("low-rank", n=300, scale=1e6, dtype=np.float32)[0].features
    where, matrix = np.arange(300) < 290, features @ features.T
    assert np.linalg.eigvalsh(matrix.astype(float)).min() < 0
    assert dpp.check_kernel(brute.spoiled(matrix, where), where=where) is None
