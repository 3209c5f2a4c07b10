"""What `query_speed.py` times jaxsum against: the paper's equations in PyTorch and NumPy."""

from itertools import combinations

import numpy as np


def _segments(x, size):
    """Cut the second axis into segments, padded with zeros."""
    x = np.pad(x, [(0, 0), (0, -x.shape[1] % size)] + [(0, 0)] * (x.ndim - 2))
    return x.reshape(len(x), -1, size, *x.shape[2:])


def torch_loss(videos, params, size, logdet, device="cpu", dtype="float32"):
    """Equations 5 and 7, batched over each video's queries and segments.

    A video is its features `[shots, width]`, the Z-layer's scales `[queries, width]`, and the
    masks z and y `[queries, shots]`. `params` are (W, ε) for each layer.
    """
    import torch

    def tensor(x, **options):
        kind = torch.bool if np.asarray(x).dtype == bool else getattr(torch, dtype)
        return torch.tensor(np.asarray(x), dtype=kind, device=device, **options)

    leaves = [tensor(x, requires_grad=True) for layer in params for x in layer]
    eye = tensor(np.eye(2 * size))
    ready = [
        (
            tensor(_segments(x[None], size)[0]),
            tensor(scales),
            *(tensor(_segments(m, size)) for m in (z, y, np.ones_like(z))),
        )
        for x, scales, z, y in videos
    ]

    def log_det(matrix, members):
        matrix = torch.where(members[..., None] & members[..., None, :], matrix, eye)
        if logdet == "slogdet":
            return torch.linalg.slogdet(matrix)[1].sum()
        return 2 * torch.linalg.cholesky_ex(matrix)[0].diagonal(dim1=-2, dim2=-1).log().sum()

    def before(x):
        return torch.cat([torch.zeros_like(x[:, :1]), x[:, :-1]], dim=1)

    def layer(f, jitter, own, above, real):
        f, last = torch.cat([before(f), f], dim=2), before(own)
        kernel = f @ f.mT + jitter * eye
        free = torch.cat([torch.zeros_like(last), real & ~above], dim=2)
        chosen, present = torch.cat([last, own | above], dim=2), torch.cat([last, real], dim=2)
        return log_det(kernel, chosen) - log_det(kernel + eye * free[..., None], present)

    def run():
        w, w_jitter, v, v_jitter = leaves
        total = 0
        for x, scales, z, y, real in ready:
            f = torch.einsum("tsd,qrd->qtsr", x, w * scales[:, None])
            total += layer(f, w_jitter, z, torch.zeros_like(z), real)
            total += layer((x @ v.T)[None], v_jitter, y, z, real)
        return total.item(), [g.cpu().numpy() for g in torch.autograd.grad(total, leaves)]

    return run


def numpy_online(features, weights, jitters, size):
    """Equation 10 for all queries at once, with one determinant call for each subset size.

    `weights` are `[layers, queries, rank, width]`.
    """
    groups = [np.array(list(combinations(range(size), k))) for k in range(1, size + 1)]
    none = np.zeros((1, size), bool)
    masks = np.concatenate([none, *(np.eye(size, dtype=bool)[g].any(axis=1) for g in groups)])
    eye, count = np.eye(2 * size, dtype=np.float32), weights.shape[1]

    def run():
        taken = _segments(np.zeros((count, len(features)), bool), size)
        layers = []
        for w, jitter in zip(weights, jitters, strict=True):
            f = _segments(features @ w.mT, size)
            own = np.zeros_like(taken)
            for t in range(f.shape[1]):
                both = np.hstack([f[:, t - 1], f[:, t]])
                kernel, given = (
                    both @ both.mT + jitter * eye,
                    np.hstack([own[:, t - 1], taken[:, t]]),
                )
                rows = kernel[:, :, size:] * given[..., None]
                known = np.where(given[..., None] & given[:, None], kernel, eye)
                rest = kernel[:, size:, size:] - rows.mT @ np.linalg.solve(known, rows)
                minors = [np.linalg.det(rest[:, g[:, :, None], g[:, None]]) for g in groups]
                own[:, t] = masks[np.hstack([np.ones((count, 1)), *minors]).argmax(axis=1)]
            taken = taken | own
            layers.append(own.reshape(count, -1)[:, : len(features)])
        return np.stack(layers, axis=1)

    return run


def rouge_f():
    """Return rouge-metric's ROUGE-SU4 F, as a function of two lists of tokenized sentences."""
    from rouge_metric import PyRouge

    peer = PyRouge(rouge_n=(), rouge_l=False, rouge_su=True, skip_gap=4)
    return lambda ours, theirs: peer.evaluate_tokenized([ours], [[theirs]])["rouge-su4"]["f"]


def greedy_oracle(sentences, summaries):
    """Equation 11, scoring every candidate with rouge-metric. Sentences are lists of words."""
    score, chosen, best = rouge_f(), [], 0
    references = [[sentences[shot] for shot in sorted(summary)] for summary in summaries]

    def total(shot):
        text = [sentences[own] for own in sorted([*chosen, shot])]
        return round(sum(score(text, reference) for reference in references), 12)

    while totals := {shot: total(shot) for shot in range(len(sentences)) if shot not in chosen}:
        shot = max(totals, key=lambda n: (totals[n], sum(n in summary for summary in summaries)))
        if totals[shot] <= best:
            break
        chosen.append(shot)
        best = totals[shot]
    return sorted(chosen)
