import numpy as np
import pytest
import scipy.stats
from hypothesis import given
from hypothesis import strategies as st

from jaxsum.metrics.ratings import correlations


@pytest.mark.filterwarnings("ignore::scipy.stats.ConstantInputWarning")
@given(st.integers(2, 150), st.lists(st.sampled_from([1, 2, 5, 10**6]), min_size=2, max_size=4))
def test_every_pair_of_rows_matches_scipy(steps, levels):
    rng = np.random.default_rng(steps)
    rows = np.array([rng.integers(count, size=steps) / 7 for count in levels])
    first, second = np.triu_indices(len(rows))
    found = correlations(rows, first, second)
    for name, oracle in (("kendall", scipy.stats.kendalltau), ("spearman", scipy.stats.spearmanr)):
        expected = [oracle(rows[a], rows[b]).statistic for a, b in zip(first, second, strict=True)]
        np.testing.assert_allclose(found[name], expected, atol=1e-12)
