"""What `dpp_speed.py` times jaxsum against. Each returns a function that does the work once."""

from itertools import combinations

import numpy as np


def numpy_exact_map(kernels):
    """One batched determinant call for each subset size."""
    count, n, _ = kernels.shape
    groups = [np.array(list(combinations(range(n), size))) for size in range(1, n + 1)]
    masks = np.concatenate(
        [np.zeros((1, n), bool), *(np.eye(n, dtype=bool)[g].any(1) for g in groups)]
    )

    def run():
        minors = [np.linalg.det(kernels[:, g[:, :, None], g[:, None, :]]) for g in groups]
        return masks[np.hstack([np.ones((count, 1)), *minors]).argmax(axis=1)]

    return run


def torch_likelihood(kernels, subsets, low_rank, logdet, device):
    """The same algebra as jaxsum's, with determinants by "slogdet" or "cholesky"."""
    import torch

    x = torch.tensor(kernels, device=device, requires_grad=True)
    chosen = torch.tensor(subsets, device=device)
    eye = torch.eye(x.shape[-1], device=device)

    def log_det(matrix):
        if logdet == "slogdet":
            return torch.linalg.slogdet(matrix)[1]
        return 2 * torch.linalg.cholesky_ex(matrix)[0].diagonal(dim1=-2, dim2=-1).log().sum(-1)

    def run():
        if low_rank:
            kept, index = chosen.float().topk(x.shape[-1])
            rows = x.gather(-2, index[..., None].expand(-1, -1, x.shape[-1]))
            part, whole, mask = rows @ rows.mT, x.mT @ x, kept > 0
        else:
            part, whole, mask = x, x, chosen
        part = torch.where(mask[..., None] & mask[..., None, :], part, eye)
        value = (log_det(part) - log_det(whole + eye)).sum()
        (gradient,) = torch.autograd.grad(value, x)
        return value.item(), gradient

    return run


def numpy_greedy(kernels, k):
    """Algorithm 1 of Chen, Zhang and Zhou (2018), in the kernels' own precision."""

    def one(kernel):
        gains, factor = kernel.diagonal().copy(), np.empty((k, len(kernel)), kernel.dtype)
        picks = []
        for step in range(k):
            picks.append(item := gains.argmax())
            row = kernel[item] - factor[:step, item] @ factor[:step]
            gains -= np.divide(row, gains[item] ** 0.5, out=factor[step]) ** 2
            gains[item] = -np.inf
        return picks

    return lambda: np.array([one(kernel) for kernel in kernels])


def submodlib_greedy(kernels, k):
    from submodlib import LogDeterminantFunction

    functions = [LogDeterminantFunction(len(L), "dense", 0, sijs=L) for L in kernels]
    return lambda: np.array(
        [[i for i, _ in f.maximize(k, "LazyGreedy", show_progress=False)] for f in functions]
    )


def dppy_samples(kernel, draws):
    from dppy.finite_dpps import FiniteDPP

    process, rng = FiniteDPP("likelihood", L=kernel), np.random.RandomState(0)
    process.sample_exact(random_state=rng)

    def run():
        process.flush_samples()
        masks = np.zeros((draws, len(kernel)), bool)
        for mask in masks:
            mask[process.sample_exact(random_state=rng)] = True
        return masks

    return run
