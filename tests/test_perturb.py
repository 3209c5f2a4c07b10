from functools import partial

import jax
import numpy as np
import pytest
import scipy.stats
from hypothesis import given
from hypothesis import strategies as st

from jaxsum import perturb
from jaxsum.metrics import levenshtein_similarity

ALL = [
    perturb.flip,
    partial(perturb.fixed_segments, size=5),
    perturb.intra_shot,
    perturb.neighbour_shots,
    perturb.any_shot,
]
SIZE = 64
shot_lengths = st.lists(st.integers(1, 6), min_size=1, max_size=10)
seeds = st.integers(0, 2**31 - 1)


def draw(function, seed, lengths):
    """Return the shot ids and the permutation of a video padded to a fixed size."""
    ids = np.repeat(np.arange(len(lengths)) * 3 + 1, lengths)
    full = np.pad(ids, (0, SIZE - len(ids)))
    order = np.asarray(function(jax.random.key(seed), full, where=np.arange(SIZE) < len(ids)))
    assert (order[len(ids) :] == np.arange(len(ids), SIZE)).all()
    assert sorted(order) == list(range(SIZE))
    return ids, order[: len(ids)]


def stays_whole(groups, order):
    return (np.diff(order)[np.diff(groups[order]) == 0] == 1).all() and (
        np.count_nonzero(np.diff(groups[order])) == len(set(groups)) - 1
    )


@given(seeds, shot_lengths)
def test_each_moves_what_it_should(seed, lengths):
    flipped, blocks, within, neighbours, anywhere = (draw(f, seed, lengths)[1] for f in ALL)
    shot = np.repeat(np.arange(len(lengths)), lengths)
    assert (flipped == np.arange(len(shot))[::-1]).all()
    assert stays_whole(np.arange(len(shot)) // 5, blocks)
    assert (shot[within] == shot).all()
    assert stays_whole(shot, neighbours) and (shot[neighbours] // 3 == shot // 3).all()
    assert stays_whole(shot, anywhere)


@pytest.mark.parametrize("function", ALL)
def test_padding_anywhere_changes_nothing(function):
    rng = np.random.default_rng(0)
    ids = np.repeat(np.arange(8), rng.integers(1, 6, 8))
    where = rng.permutation(np.arange(SIZE) < len(ids))
    full = np.full(SIZE, 99)
    full[where] = ids
    order, real = np.asarray(function(jax.random.key(3), full, where=where)), np.flatnonzero(where)
    assert (order[where] == real[np.asarray(function(jax.random.key(3), ids))]).all()
    assert (order[~where] == np.flatnonzero(~where)).all()


@pytest.mark.parametrize(
    ("function", "ids"),
    [
        (perturb.any_shot, [0, 0, 0, 1, 2, 2]),
        (perturb.neighbour_shots, [0, 0, 0, 1, 2, 2, 3]),
        (perturb.intra_shot, [0, 1, 1, 1]),
        (perturb.fixed_segments, [0] * 50),
    ],
)
def test_all_orders_are_equally_likely(function, ids):
    keys = jax.random.split(jax.random.key(0), 3000)
    orders = jax.jit(jax.vmap(function, (0, None)))(keys, np.array(ids))
    counts = np.unique(orders, axis=0, return_counts=True)[1]
    assert len(counts) == 6 and scipy.stats.chisquare(counts).pvalue > 0.001


@pytest.mark.parametrize("probability", [0.0, 0.3, 1.0])
def test_probability_is_the_chance_of_applying(probability):
    orders = perturb.flip(jax.random.key(0), np.zeros((4000, 2), int), probability=probability)
    assert orders[:, 0].mean() == pytest.approx(probability, abs=0.025 * (0 < probability < 1))


@given(seeds, shot_lengths)
def test_composition_follows_the_moved_shots(seed, lengths):
    ids, order = draw(perturb.compose(perturb.flip, perturb.any_shot), seed, lengths)
    assert stays_whole(ids, order[::-1])


def test_composed_coins_are_independent():
    half = partial(perturb.flip, probability=0.5)
    orders = perturb.compose(half, half)(jax.random.key(0), np.zeros((4000, 2), int))
    assert orders[:, 0].mean() == pytest.approx(0.5, abs=0.03)


@pytest.mark.parametrize(
    ("name", "expected"),
    [
        ("flip", 0.15),
        ("intra_shot", 20.9),
        ("fixed_segments", 11.5),
        ("neighbour_shots", 58.4),
        ("any_shot", 6.9),
    ],
)
def test_levenshtein_similarity_on_tvsum(tvsum, name, expected):
    similarities = []
    for seed, video in enumerate(tvsum):
        ids, where = np.resize(video.shot_ids, 1294), np.arange(1294) < video.steps
        orders = getattr(perturb, name)(jax.random.key(seed), np.tile(ids, (20, 1)), where=where)
        similarities += [levenshtein_similarity(order, where=where) for order in np.asarray(orders)]
    assert np.mean(similarities) == pytest.approx(expected, abs=1)
