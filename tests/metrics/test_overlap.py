from itertools import permutations

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from jaxsum.metrics import f_score, hitting_recall, levenshtein_similarity, tag_match


@given(st.lists(st.tuples(st.booleans(), st.booleans(), st.booleans()), min_size=1))
def test_f_score_is_the_harmonic_mean(rows):
    ours, theirs, where = np.array(rows).T
    shared = (ours & theirs & where).sum()
    expected = shared and 2 / ((ours & where).sum() / shared + (theirs & where).sum() / shared)
    assert f_score(ours, theirs, where=where) == pytest.approx(expected)


@given(st.integers(1, 9).flatmap(lambda n: st.permutations(range(n))))
def test_levenshtein_matches_the_recurrence(order):
    row = list(range(len(order) + 1))
    for i, item in enumerate(order, 1):
        above, row = row, [i]
        for j in range(len(order)):
            row.append(min(above[j] + (item != j), above[j + 1] + 1, row[j] + 1))
    assert levenshtein_similarity(order) == pytest.approx(100 * (1 - row[-1] / len(order)))


@given(st.integers(0, 10**6), st.integers(0, 4), st.integers(0, 5))
def test_tag_match_is_the_best_of_all_matchings(seed, ours, theirs):
    a, b = np.split(np.random.default_rng(seed).random((ours + theirs, 3)) < 0.5, [ours])
    few, many = sorted([a, b], key=len)
    best = max(
        sum((x & y).sum() / max((x | y).sum(), 1) for x, y in zip(few, order, strict=True))
        for order in permutations(many, len(few))
    )
    expected = best / max(ours, 1), best / max(theirs, 1), 2 * best / max(ours + theirs, 1)
    np.testing.assert_allclose(tag_match(a, b), expected, atol=1e-6)


def test_hitting_recall_is_absent_without_relevant_shots():
    np.testing.assert_equal(hitting_recall([1, 0, 1], [[1, 1, 0], [0, 0, 0]]), [0.5, np.nan])
