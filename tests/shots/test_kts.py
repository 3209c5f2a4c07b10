import tracemalloc
from itertools import combinations, pairwise

import numpy as np
import pytest
import ruptures

from jaxsum.errors import InputError
from jaxsum.shots import kts


def scatter(x, starts):
    return sum(((x[a:b] - x[a:b].mean(0)) ** 2).sum() for a, b in pairwise([*starts, len(x)]))


def longest(starts, steps):
    return np.diff([*starts, steps]).max()


def embeddings(rng, lengths, width=96):
    """Unit vectors with a large common part, which drift within a shot and often repeat."""
    common, rows = rng.normal(size=width), []
    for length in lengths:
        centre, drift = common + 0.8 * rng.normal(size=width), np.zeros(width)
        still = rng.random() < 0.3
        for step in range(length):
            if not still or step % 7 == 0:
                drift = 0.7 * drift + 0.15 * rng.normal(size=width)
            rows.append(centre + drift)
    return (rows / np.linalg.norm(rows, axis=1, keepdims=True)).astype(np.float32)


@pytest.mark.parametrize("kind", ["noise", "walk", "shots"])
def test_fixed_cuts_match_ruptures(kind):
    rng = np.random.default_rng(0)
    x = rng.normal(size=(300, 3))
    x = {"noise": x, "walk": x.cumsum(0), "shots": x + 3 * x[:30].repeat(10, 0)}[kind]
    peer = ruptures.KernelCPD("linear", min_size=1).fit(x)
    for cuts in [250, 120, *range(40, 0, -1)]:
        assert kts(x, cuts).tolist() == [0, *peer.predict(cuts)[:-1]]


@pytest.mark.parametrize("max_steps", [None, 2, 4])
@pytest.mark.parametrize("seed", range(6))
def test_fixed_cuts_match_brute_force_with_ties(seed, max_steps):
    x = np.random.default_rng(seed).integers(0, 2 + seed // 3, (9, 1 + seed % 2)).astype(float)
    for cuts in range(9):
        splits = [(0, *inner) for inner in combinations(range(1, 9), cuts)]
        splits = [split for split in splits if longest(split, 9) <= (max_steps or 9)]
        if not splits:
            with pytest.raises(InputError, match="9 steps take"):
                kts(x, cuts, max_steps=max_steps)
            continue
        found = tuple(kts(x, cuts, max_steps=max_steps))
        assert found in splits
        assert scatter(x, found) == pytest.approx(min(scatter(x, split) for split in splits))


@pytest.mark.parametrize(("scale", "offset"), [(1, 0), (1e-9, 0), (1e6, 0), (1, 1e5), (-3, 7)])
def test_finds_the_shots_at_any_scale_and_offset(scale, offset):
    rng = np.random.default_rng(1)
    lengths = rng.integers(6, 40, 30)
    x = embeddings(rng, lengths).astype(float)
    assert kts(scale * x + offset).tolist() == [0, *lengths.cumsum()[:-1]]


@pytest.mark.parametrize("max_steps", [None, 25])
def test_the_automatic_split_is_the_best_of_its_size(max_steps):
    x = np.random.default_rng(2).normal(size=(900, 4)).cumsum(0)
    starts = kts(x, max_steps=max_steps)
    assert len(starts) > 3
    assert longest(starts, 900) <= (max_steps or 900)
    assert starts.tolist() == kts(x, len(starts) - 1, max_steps=max_steps).tolist()


@pytest.mark.parametrize("width", [1, 3, 16, 768])
@pytest.mark.parametrize("steps", [1, 2, 3, 20, 1500])
def test_noise_and_constants_are_one_shot(steps, width):
    assert kts(np.random.default_rng(3).normal(size=(steps, width))).tolist() == [0]
    assert kts(np.full((steps, width), 0.1)).tolist() == [0]


def test_still_shots_of_any_length():
    x = np.repeat(np.eye(3, dtype=np.float32), [3000, 2, 1500], axis=0)
    assert kts(x).tolist() == [0, 3000, 3002]
    assert longest(kts(x, max_steps=2000), len(x)) <= 2000
    assert kts(np.ones((10, 2)), max_steps=4).tolist() == [0, 3, 6]


def test_shots_grow_with_length_in_bounded_memory():
    x = embeddings(np.random.default_rng(4), [20] * 25, width=32)
    tracemalloc.start()
    try:
        assert len(kts(np.tile(x, (40, 1)))) == 40 * len(kts(x)) == 1000
        assert tracemalloc.get_traced_memory()[1] < 50e6  # a full table would take 3.2 GB
    finally:
        tracemalloc.stop()


@pytest.mark.parametrize(
    ("features", "options", "cause"),
    [
        (np.zeros((0, 3)), {}, "shape"),
        (np.zeros(3), {}, "shape"),
        ([[0], [np.nan]], {}, "not finite at step 1"),
        (np.eye(3), {"cuts": 3}, "take 0 to 2"),
        (np.eye(3), {"max_steps": 0}, "at least 1"),
        (np.arange(50_000)[:, None], {"cuts": 3}, "too many"),
    ],
)
def test_bad_input(features, options, cause):
    with pytest.raises(InputError, match=cause):
        kts(features, **options)
