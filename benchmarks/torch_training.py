"""Cross-validation in PyTorch, one fold after another, with SciPy's tau after every epoch."""

import time

import numpy as np
import scipy.stats
import torch
from torch_models import build


class TorchFolds:
    """Plain is float32 eager code with default Adam, as the paper's code runs.

    Tuned adds bfloat16 autocast, fused Adam, batched heads and flushed denormals. Both hold the
    data on the device, which the paper's code does not.
    """

    def __init__(self, name, dataset, splits, tuned, device, bfloat16):
        self.name, self.splits, self.tuned, self.device = name, splits, tuned, device
        self.dataset = dataset
        self.autocast = torch.autocast(device, torch.bfloat16, enabled=tuned and bfloat16)
        torch.set_flush_denormal(tuned)
        self.x = {v.key: torch.from_numpy(v.features).to(device) for v in dataset}
        scaled = {v.key: (v.gtscore - v.gtscore.min()) / np.ptp(v.gtscore) for v in dataset}
        self.y = {key: torch.from_numpy(y).to(device) for key, y in scaled.items()}
        # oneDNN builds a kernel for each shape it meets, so every length is met once untimed.
        self.fold(list(self.x), splits[0].test, epochs=1)

    def run(self, epochs):
        """Return the seconds that all folds take, and their mean test tau at the last epoch."""
        began = time.perf_counter()
        taus = [self.fold(split.train, split.test, epochs) for split in self.splits]
        return time.perf_counter() - began, float(np.mean(taus))

    def fold(self, train, test, epochs):
        model = build(self.name, self.dataset.width, batched_heads=self.tuned).to(self.device)
        adam = torch.optim.Adam(
            model.parameters(), 5e-5, weight_decay=1e-5, fused=self.tuned or None
        )
        videos = [(self.x[key], self.y[key]) for key in train]
        by_steps = self.name in ("mlp", "vasnet")
        if by_steps:
            all_x, all_y = map(torch.cat, zip(*videos, strict=True))
        for _ in range(epochs):
            if by_steps:
                order = torch.randperm(len(all_x), device=self.device).split(128)
                batches = ((all_x[rows], all_y[rows]) for rows in order)
            else:
                batches = (videos[n] for n in torch.randperm(len(videos)))
            model.train()
            for x, y in batches:
                adam.zero_grad()
                with self.autocast:
                    scores = model(x)
                torch.nn.functional.mse_loss(scores.float(), y).backward()
                torch.nn.utils.clip_grad_norm_(model.parameters(), 3.0)
                adam.step()
            tau = self.evaluate(model.eval(), test)
        return tau

    def evaluate(self, model, keys):
        with torch.inference_mode(), self.autocast:
            scores = {key: model(self.x[key]).float().cpu().numpy() for key in keys}
        taus = [
            np.mean(
                [scipy.stats.kendalltau(values, row)[0] for row in self.dataset[key].user_scores]
            )
            for key, values in scores.items()
        ]
        return np.mean(taus)
