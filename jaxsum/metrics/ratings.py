"""Rank correlations among the rows of one video's ratings, with nothing to compile.

Ratings take few values, so counting how often each two meet is exact, and far quicker than
compiling `kendall_tau` and `spearman_rho` for each shape that a dataset brings.
"""

import numpy as np

# Past this many cells for each step, a table costs more than sorting does.
_CELLS_A_STEP = 64
_CELLS_AT_ONCE = 2**22


def _ranked(rows: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Return each value's place among its row's values, its centred rank, and the untied pairs."""
    levels, ranks, untied, steps = [], [], [], rows.shape[1]
    for row in rows:
        _, level, counts = np.unique(row, return_inverse=True, return_counts=True)
        levels.append(level)
        ranks.append((counts.cumsum() - counts / 2 - steps / 2)[level])
        untied.append((steps**2 - counts @ counts) / 2)
    return np.array(levels), np.array(ranks), np.array(untied)


def _net_concordant(a: np.ndarray, b: np.ndarray, shape: tuple[int, int]) -> np.ndarray:
    cells = np.ravel_multi_index((np.arange(len(a))[:, None], a, b), (len(a), *shape))
    counts = np.bincount(cells.ravel(), minlength=len(a) * np.prod(shape)).reshape(-1, *shape)
    before = counts.cumsum(axis=1) - counts
    at_most = before.cumsum(axis=2)
    lower, higher = at_most - before, at_most[..., -1:] - at_most
    return (counts * (lower - higher)).sum(axis=(1, 2))


def correlations(rows: np.ndarray, first: np.ndarray, second: np.ndarray) -> dict[str, np.ndarray]:
    """Return tau-b and rho between the finite `rows[first]` and `rows[second]`; NaN if constant.

    >>> correlations(np.array([[1, 2, 3], [1, 3, 3]]), [0], [1])["kendall"].round(3)
    array([0.816])
    """
    levels, ranks, untied = _ranked(rows)
    shape = int(levels[first].max()) + 1, int(levels[second].max()) + 1
    cells, steps = shape[0] * shape[1], rows.shape[1]
    size = max(1, _CELLS_AT_ONCE // max(steps, min(cells, _CELLS_A_STEP * steps)))
    taus = []
    with np.errstate(invalid="ignore"):
        for at in range(0, len(first), size):
            a, b = first[at : at + size], second[at : at + size]
            if cells <= _CELLS_A_STEP * steps:
                net = _net_concordant(levels[a], levels[b], shape)
                taus.append(net / np.sqrt(untied[a] * untied[b]))
            else:
                from scipy.stats import kendalltau

                found = map(kendalltau, levels[a], levels[b], strict=True)
                taus.append([each.statistic for each in found])
        products = ranks @ ranks.T
        squares = products.diagonal()
        rhos = products[first, second] / np.sqrt(squares[first] * squares[second])
    return {"kendall": np.concatenate(taus), "spearman": rhos}
