"""The three architectures in PyTorch: the speed baseline and the tests' numerical oracle.

Nothing here imports jaxsum, and nothing is padded: each model takes one [T, D] video.
"""

import math

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional


class StdNorm(nn.Module):
    """Normalisation by the n-1 standard deviation, with epsilon outside the root."""

    def __init__(self, width: int) -> None:
        super().__init__()
        self.weight = nn.Parameter(torch.ones(width))
        self.bias = nn.Parameter(torch.zeros(width))

    def forward(self, x: Tensor) -> Tensor:
        centred = x - x.mean(dim=-1, keepdim=True)
        return centred / (x.std(dim=-1, keepdim=True) + 1e-6) * self.weight + self.bias


class Head(nn.Module):
    def __init__(self, width: int, hidden: int, norm: nn.Module) -> None:
        super().__init__()
        self.hidden, self.norm, self.score = nn.Linear(width, hidden), norm, nn.Linear(hidden, 1)

    def forward(self, x: Tensor) -> Tensor:
        x = functional.dropout(self.hidden(x).relu(), 0.5, self.training)
        return self.score(self.norm(x)).sigmoid()[:, 0]


class Projections(nn.Module):
    def __init__(self, width: int, inner: int) -> None:
        super().__init__()
        self.query, self.key, self.value = (nn.Linear(width, inner, bias=False) for _ in range(3))
        self.output = nn.Linear(inner, width, bias=False)


class MLP(nn.Module):
    def __init__(self, width: int, hidden: int = 1024) -> None:
        super().__init__()
        self.head = Head(width, hidden, StdNorm(hidden))

    def forward(self, x: Tensor) -> Tensor:
        return self.head(x)


def sinusoids(steps: int, columns: int, width: int, base: float, device: torch.device) -> Tensor:
    """Return the table with sin(t / base^(2i/width)) in column 2i and the cosine in 2i + 1."""
    rates = base ** (-torch.arange(0, columns, 2, device=device) / width)
    angles = torch.outer(torch.arange(steps, device=device).float(), rates)
    return torch.stack([angles.sin(), angles.cos()], dim=-1).flatten(1)[:, :columns]


class VASNet(nn.Module):
    def __init__(self, width: int, hidden: int = 1024, positions: bool = False) -> None:
        super().__init__()
        self.positions = positions
        self.attention = Projections(width, hidden)
        self.norm = StdNorm(width)
        self.head = Head(width, hidden, StdNorm(hidden))

    def forward(self, x: Tensor) -> Tensor:
        steps, width = x.shape
        if self.positions:
            x = x + sinusoids(steps, width, width, 100_000.0, x.device)
        block = self.attention
        weights = (0.06 * block.query(x) @ block.key(x).T).softmax(dim=-1)
        mixed = functional.dropout(weights, 0.5, self.training).T @ block.value(x)
        return self.head(self.norm(functional.dropout(block.output(mixed) + x, 0.5, self.training)))


class PGLBlock(Projections):
    def __init__(self, width: int, inner: int, heads: int, batched_heads: bool) -> None:
        super().__init__(width, inner)
        self.heads, self.batched_heads = heads, batched_heads

    def forward(self, x: Tensor) -> Tensor:
        steps, width = x.shape
        table = sinusoids(steps, steps - steps % 2, width, 10_000.0, x.device)
        table = functional.pad(table, (0, steps % 2))

        def attend(q: Tensor, k: Tensor, v: Tensor) -> Tensor:
            logits = q @ k.transpose(-1, -2)
            weights = (logits + table.to(logits.dtype)).softmax(dim=-1)
            return functional.dropout(weights, 0.5, self.training) @ v

        q, k, v = (
            layer(x).view(steps, self.heads, -1).transpose(0, 1)
            for layer in (self.query, self.key, self.value)
        )
        if self.batched_heads:
            mixed = attend(q, k, v)
        else:
            mixed = torch.stack(list(map(attend, q, k, v, strict=True)))
        return functional.normalize(self.output(mixed.transpose(0, 1).flatten(1)), dim=-1)


class PGLSum(nn.Module):
    def __init__(self, width: int, hidden: int = 1024, batched_heads: bool = False) -> None:
        super().__init__()
        self.whole = PGLBlock(width, hidden, 8, batched_heads)
        self.parts = nn.ModuleList(PGLBlock(width, hidden // 4, 4, batched_heads) for _ in range(4))
        self.norm = nn.LayerNorm(width, eps=1e-6)
        self.head = Head(width, width, nn.LayerNorm(width, eps=1e-6))

    def forward(self, x: Tensor) -> Tensor:
        pieces = x.split(math.ceil(len(x) / 4))
        local = torch.cat([block(piece) for block, piece in zip(self.parts, pieces, strict=False)])
        return self.head(
            self.norm(functional.dropout(self.whole(x) + local + x, 0.5, self.training))
        )


def build(name: str, width: int, hidden: int = 1024, batched_heads: bool = False) -> nn.Module:
    """Return the model that jaxsum calls `name`, initialised as the paper does."""
    if name == "mlp":
        return MLP(width, hidden)
    if name == "vasnet":
        return VASNet(width, hidden)
    if name == "vasnet-pe":
        model: nn.Module = VASNet(width, hidden, positions=True)
    else:
        model = PGLSum(width, hidden, batched_heads)
    for layer in model.modules():
        if isinstance(layer, nn.Linear):
            nn.init.kaiming_uniform_(layer.weight)
            if layer.bias is not None:
                nn.init.constant_(layer.bias, 0.1)
    return model


def from_flax(params: dict, prefix: str = "") -> dict[str, Tensor]:
    """Rename a tree of jaxsum's weights (or gradients) to this file's state dict."""
    state = {}
    for name, value in params.items():
        if name == "parts":
            for layer, leaves in value.items():
                for part, kernel in enumerate(np.array(leaves["kernel"])):
                    state[f"parts.{part}.{layer}.weight"] = torch.from_numpy(kernel).T
        elif isinstance(value, dict):
            state |= from_flax(value, f"{prefix}{name}.")
        else:
            tensor = torch.from_numpy(np.array(value))
            key = prefix + ("bias" if name == "bias" else "weight")
            state[key] = tensor.T if name == "kernel" else tensor
    return state
