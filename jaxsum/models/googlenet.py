"""GoogLeNet (Szegedy et al., 2015) up to pool5, for inference, as torchvision builds it."""

from collections.abc import Callable
from functools import partial

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from jaxtyping import Array, Float, UInt8

Weights = dict[str, tuple[np.ndarray, np.ndarray]]

# Each stage starts with a max pool of this size, at stride 2.
_STAGES = ((3, ("3a", "3b")), (3, ("4a", "4b", "4c", "4d", "4e")), (2, ("5a", "5b")))
_BRANCHES = ("1", "2.0", "2.1", "3.0", "3.1", "4.1")
_EPSILON = 1e-3


def folded_weights(read: Callable[[str], np.ndarray]) -> Weights:
    """Fold each batch norm into its convolution. `read` gives torchvision's tensors by name."""
    names = ["conv1", "conv2", "conv3"]
    for _, blocks in _STAGES:
        names += [f"inception{block}.branch{branch}" for block in blocks for branch in _BRANCHES]
    weights = {}
    for name in names:
        scale = read(f"{name}.bn.weight") / np.sqrt(read(f"{name}.bn.running_var") + _EPSILON)
        bias = read(f"{name}.bn.bias") - scale * read(f"{name}.bn.running_mean")
        weights[name] = read(f"{name}.conv.weight").transpose(2, 3, 1, 0) * scale, bias
    return weights


def _convolve(weights: Weights, name: str, x: Array, stride: int = 1) -> Array:
    kernel, bias = weights[name]
    padding = [(len(kernel) // 2,) * 2] * 2
    x = lax.conv_general_dilated(
        x,
        jnp.asarray(kernel),
        (stride, stride),
        padding,  # type: ignore[arg-type]
        dimension_numbers=("NHWC", "HWIO", "NHWC"),
        precision=lax.Precision.HIGHEST,
    )
    return jax.nn.relu(x + bias)


def _max_pool(x: Array, size: int, stride: int) -> Array:
    # On even sides, SAME padding is PyTorch's ceil_mode.
    return lax.reduce_window(
        x, -jnp.inf, lax.max, (1, size, size, 1), (1, stride, stride, 1), "SAME"
    )


@jax.jit
def pool5(images: UInt8[Array, "batch 224 224 3"], weights: Weights) -> Float[Array, "batch 1024"]:
    """Return the mean of the last feature map, for RGB crops."""
    conv = partial(_convolve, weights)
    # ImageNet's normalisation followed by torchvision's `transform_input` comes to this.
    x = images.astype(jnp.float32) / 127.5 - 1
    x = conv("conv3", conv("conv2", _max_pool(conv("conv1", x, stride=2), 3, 2)))
    for size, blocks in _STAGES:
        x = _max_pool(x, size, 2)
        for block in blocks:
            name = f"inception{block}.branch"
            branches = (
                conv(f"{name}1", x),
                conv(f"{name}2.1", conv(f"{name}2.0", x)),
                conv(f"{name}3.1", conv(f"{name}3.0", x)),
                conv(f"{name}4.1", _max_pool(x, 3, 1)),
            )
            x = jnp.concatenate(branches, axis=-1)
    return x.mean(axis=(1, 2))
