import numpy as np
import torch
from torch.nn import functional as F

from jaxsum.video.encoders import open_encoder
from tests.video import tiny


def reference(state, crops):
    """The network in PyTorch, with nothing folded."""
    state = {name: torch.tensor(array) for name, array in state.items()}

    def conv(x, name, stride=1):
        kernel = state[f"{name}.conv.weight"]
        norm = (state[f"{name}.bn.{p}"] for p in ("running_mean", "running_var", "weight", "bias"))
        x = F.conv2d(x, kernel, stride=stride, padding=kernel.shape[-1] // 2)
        return F.batch_norm(x, *norm, eps=1e-3).relu()

    x = (torch.tensor(crops).permute(0, 3, 1, 2) / 255 - 0.5) / 0.5
    x = F.max_pool2d(conv(x, "conv1", 2), 3, 2, ceil_mode=True)
    x = conv(conv(x, "conv2"), "conv3")
    for block in ["3a", "3b", "4a", "4b", "4c", "4d", "4e", "5a", "5b"]:
        if block.endswith("a"):
            x = F.max_pool2d(x, 2 if block == "5a" else 3, 2, ceil_mode=True)
        name = f"inception{block}.branch"
        middle = [conv(conv(x, f"{name}{n}.0"), f"{name}{n}.1") for n in (2, 3)]
        pooled = conv(F.max_pool2d(x, 3, 1, 1), f"{name}4.1")
        x = torch.cat([conv(x, f"{name}1"), *middle, pooled], 1)
    return F.normalize(x.mean((2, 3))).numpy()


def test_pool5_matches_pytorch(tmp_path):
    state = tiny.write_googlenet(tmp_path / "googlenet.safetensors")
    encoder = open_encoder(tmp_path / "googlenet.safetensors")
    # Their short side is 256 already, so the crop alone decides what the network sees.
    random = np.random.default_rng(0)
    wide, tall = (random.integers(0, 256, (*s, 3), np.uint8) for s in ((256, 400), (300, 256)))
    expected = reference(state, np.stack([wide[16:240, 88:312], tall[38:262, 16:240]]))
    np.testing.assert_allclose(encoder.embed_images([wide, tall]), expected, atol=1e-6)
    assert encoder.prepare(wide[:50, :31]).shape == (224, 224, 3)
