from itertools import product

import h5py
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from jaxsum.shots import knapsack, knapsack_summary, steps_to_shots


@given(
    st.lists(st.tuples(st.floats(-1, 5), st.integers(0, 20)), min_size=1, max_size=8),
    st.integers(0, 50),
)
def test_knapsack_matches_brute_force(items, capacity):
    values, weights = map(np.array, zip(*items, strict=True))
    subsets = np.array(list(product([0, 1], repeat=len(items))))
    chosen = knapsack(values, weights, capacity)
    assert weights @ chosen <= capacity
    assert values @ chosen == pytest.approx((subsets @ values)[subsets @ weights <= capacity].max())


def test_a_step_belongs_to_the_shot_that_holds_its_pick():
    shots = [[0, 14], [15, 15], [16, 20], [21, 60]]
    assert steps_to_shots([0, 15, 30, 45, 60], shots).tolist() == [0, 1, 3, 3, 3]


def test_scores_hold_until_the_next_pick():
    # The shots' means are 1, (1 + 5) / 2, 4 and 3; only one shot fits.
    shots = [[0, 3], [4, 7], [8, 11], [12, 15]]
    summary = knapsack_summary([1, 5, 3], [0, 6, 10], shots, budget=0.3)
    assert np.flatnonzero(summary).tolist() == [8, 9, 10, 11]


def test_summaries_are_as_good_as_tvsums_own(real_data, tvsum):
    # Ratings tie often, so the chosen shots may differ while their worth may not.
    with h5py.File(real_data / "tvsum" / "ydata-tvsum50.mat") as original:
        for video, link in zip(tvsum, original["tvsum50/user_anno"][:, 0], strict=True):
            ratings, starts = original[link][0], video.change_points[:, 0]
            ours = knapsack_summary(ratings, np.arange(video.n_frames), video.change_points)
            means = np.array([shot.mean() for shot in np.split(ratings, starts[1:])])
            assert means @ ours[starts] == pytest.approx(means @ video.user_summary[0, starts])
