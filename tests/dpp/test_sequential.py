from itertools import product

import jax
import numpy as np
import pytest
from hypothesis import given as for_all
from hypothesis import strategies as st

from jaxsum import dpp
from tests.dpp import brute

N, SEGMENT = 5, 2


def two_layers(seed=0, n=N, scale=2.0, dtype=float):
    pairs = [brute.kernel(form, n, 3, seed + k, scale, dtype) for k, form in enumerate(brute.FORMS)]
    return [pairs[2][0], pairs[0][0]], [pairs[2][1], pairs[0][1]]


def outcomes(n=N):
    """Every way for two layers to pick different items."""
    owners = np.array(list(product(range(3), repeat=n)))
    return np.stack([owners == 1, owners == 2], axis=1)


def det(matrix, items):
    return np.linalg.det(matrix[np.ix_(items, items)])


def options(matrix, known, free):
    """Each subset of the free items, with its probability given the known ones."""
    choices = [list(np.compress(mask, free)) for mask in brute.subsets(len(free))] if free else [[]]
    weights = np.array([det(matrix, known + choice) for choice in choices])
    return choices, weights / weights.sum()


def walk(matrices, segment, markov, choose):
    """Follow equations 5 and 7 of the paper; return the picks and their probability."""
    n, chance = len(matrices[0]), 1.0
    picks, before = np.zeros((len(matrices), n), bool), [[] for _ in matrices]
    for start in range(0, n, segment):
        above = []
        for layer, matrix in enumerate(matrices):
            free = [i for i in range(start, min(start + segment, n)) if i not in above]
            choices, chances = options(matrix, before[layer] * markov + above, free)
            best = choose(layer, free, choices, chances)
            picks[layer, choices[best]], before[layer] = True, choices[best]
            chance, above = chance * chances[best], above + choices[best]
    return picks, chance


def chance_of(matrices, picks, markov=True):
    def choose(layer, free, choices, _):
        return choices.index([i for i in free if picks[layer, i]])

    return walk(matrices, SEGMENT, markov, choose)[1]


def online(matrices, segment, markov=True):
    return walk(matrices, segment, markov, lambda *step: step[-1].argmax())[0]


@pytest.mark.parametrize("markov", [True, False])
def test_probabilities_match_enumeration_and_sum_to_one(x64, markov):
    layers, matrices = two_layers()
    ours = np.exp(dpp.sequence_log_prob(layers, outcomes(), segment=SEGMENT, markov=markov))
    np.testing.assert_allclose(ours, [chance_of(matrices, p, markov) for p in outcomes()], 1e-8)
    assert ours.sum() == pytest.approx(1, abs=1e-10)


def test_an_item_in_two_layers_is_impossible():
    layers, _ = two_layers()
    assert dpp.sequence_log_prob(layers, np.ones((2, N), bool), segment=SEGMENT) == -np.inf


def test_derivatives_match_finite_differences(x64):
    layers, _ = two_layers()
    picks = outcomes()[140]
    brute.check_derivatives(lambda L: dpp.sequence_log_prob(L, picks, segment=SEGMENT), layers)


@for_all(st.integers(0, 10**6), st.floats(0.3, 30), st.booleans())
def test_each_online_step_matches_enumeration(seed, scale, markov):
    layers, matrices = two_layers(seed, 14, scale, np.float32)
    ours = dpp.sequence_map(layers, segment=4, markov=markov)
    np.testing.assert_array_equal(ours, online(matrices, 4, markov))


def test_batches_padding_and_given_change_nothing():
    cases = [two_layers(seed, 14, dtype=np.float32) for seed in range(3)]
    where = np.arange(14) < np.array([[14], [9], [3]])
    spoiled = [[brute.spoiled(L, w) for L in c[0]] for c, w in zip(cases, where, strict=True)]
    layers = jax.tree.map(lambda *x: np.stack(x), *spoiled)
    picks = dpp.sequence_map(layers, segment=4, where=where)
    for own, (_, matrices), n in zip(picks, cases, where.sum(axis=1), strict=True):
        np.testing.assert_array_equal(own[:, :n], online([m[:n, :n] for m in matrices], 4))
        assert not own[:, n:].any()
    lower = dpp.sequence_map(layers[1], segment=4, where=where, given=picks[:, 0])
    np.testing.assert_array_equal(lower[:, 0], picks[:, 1])
    gradient = jax.grad(lambda L: dpp.sequence_log_prob(L, picks, segment=4, where=where).sum())
    assert all(np.isfinite(x).all() for x in jax.tree.leaves(gradient(layers)))


def test_a_stream_gives_the_batch_answer_with_a_state_of_fixed_size():
    layers = [brute.kernel("diagonal", 43, 3, seed, 2, np.float32)[0] for seed in (0, 1)]
    first = state = dpp.sequence_init([3, 3], segment=4)
    picks = []
    for start in range(0, 43, 4):
        state, own = dpp.sequence_step(state, jax.tree.map(lambda x, s=start: x[s : s + 4], layers))
        picks.append(own)
        assert jax.tree.map(np.shape, state) == jax.tree.map(np.shape, first)
    np.testing.assert_array_equal(np.hstack(picks), dpp.sequence_map(layers, segment=4))


def test_a_wide_beam_finds_the_most_probable_picks():
    improved = 0
    for seed in range(12):
        layers, matrices = two_layers(seed, scale=0.8, dtype=np.float32)
        best = max(outcomes(), key=lambda picks, m=matrices: chance_of(m, picks))
        np.testing.assert_array_equal(dpp.sequence_map(layers, segment=SEGMENT, beam=17), best)
        improved += (best != online(matrices, SEGMENT)).any()
    assert improved


@for_all(st.integers(0, 10**6), st.floats(0.3, 30))
def test_a_narrow_beam_is_never_less_probable(seed, scale):
    layers, _ = two_layers(seed, 14, scale, np.float32)
    picks = np.stack([dpp.sequence_map(layers, segment=4, beam=beam) for beam in (1, 2)])
    plain, beam = dpp.sequence_log_prob(layers, picks, segment=4)
    assert beam >= plain - 1e-4


def test_sampled_frequencies_match_the_probabilities():
    layers, matrices = two_layers(n=3, dtype=np.float32)
    draws = dpp.sequence_sample(jax.random.key(0), layers, segment=2, where=np.ones((8000, 3)))
    seen = (np.asarray(draws)[:, None] == outcomes(3)).all(axis=(2, 3)).mean(axis=0)
    expected = np.array([chance_of(matrices, picks) for picks in outcomes(3)])
    assert seen.sum() == pytest.approx(1)
    assert (abs(seen - expected) < 4 * np.sqrt(expected / 8000) + 1e-4).all()


@for_all(st.integers(0, 10**6), st.floats(-12, 12), st.integers(0, 16))
def test_a_requested_length_is_met_exactly(seed, power, length):
    layers, _ = two_layers(seed, 14, np.exp(power), np.float32)
    picks = np.asarray(dpp.sequence_map(layers, segment=4, budget=float(length)))
    assert picks.sum() == picks.any(axis=0).sum() == min(length, 14)


def test_costs_fit_the_budget_and_ties_are_spread():
    same = dpp.LowRank(np.ones((200, 1), np.float32), 0.01)
    costs = np.where(np.arange(200) < 20, 9.0, 0.1)
    picks = np.flatnonzero(dpp.sequence_map(same, segment=4, budget=1.0, costs=costs))
    assert len(picks) == 10 and picks.min() >= 20 and np.ptp(picks) > 120


@for_all(st.integers(0, 10**6), st.floats(0.5, 20))
def test_costs_leave_no_room_for_another_item(seed, budget):
    rng = np.random.default_rng(seed)
    layers, costs = two_layers(seed, 14, 1.0, np.float32)[0], rng.lognormal(size=14)
    taken = np.asarray(dpp.sequence_map(layers, segment=4, budget=budget, costs=costs)).any(axis=0)
    assert -1e-4 < budget - costs[taken].sum() < costs[~taken].min(initial=np.inf)


def test_no_scale_gives_more_items_than_the_rank():
    rng = np.random.default_rng(0)
    features = (1 + 0.3 * rng.normal(size=(50, 10, 4))) * rng.lognormal(size=(50, 10, 1))
    L, huge = dpp.LowRank(features), dpp.LowRank(1e4 * features)
    assert (dpp.sequence_map([L], budget=6).sum(axis=(1, 2)) == 4).all()
    assert (dpp.exact_map(huge, given=np.arange(10) < 1).sum(axis=1) == 3).all()
    assert dpp.sequence_sample(jax.random.key(0), [huge], segment=5).sum(axis=(1, 2)).max() == 4
    for own in huge.features[:10]:
        _, picks = dpp.sequence_step(dpp.sequence_init([4]), [dpp.LowRank(own)])
        np.testing.assert_array_equal(picks, dpp.sequence_map([dpp.LowRank(own)]))


def test_a_stream_names_kernels_of_the_wrong_shape():
    with pytest.raises(ValueError, match=r"shapes \[\(4, 3\)\], not \[\(2, 4, 3\)\]"):
        dpp.sequence_step(dpp.sequence_init([3], 4), dpp.LowRank(np.ones((2, 4, 3))))


def test_bad_arguments_are_named():
    L = np.eye(4)
    for layers, options, cause in [
        ([L], {"segment": 30}, "1 to 20 items"),
        ([L, np.eye(3)], {}, "same items"),
        ([L.astype(np.float16)], {}, "cannot be float16"),
        ([L], {"beam": 0}, "beam"),
        ([L], {"costs": np.ones(4)}, "need a budget"),
    ]:
        with pytest.raises(ValueError, match=cause):
            dpp.sequence_map(layers, **options)
