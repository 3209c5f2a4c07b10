import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from jaxsum.metrics import f_score, levenshtein_similarity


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
