"""SigLIP's image and text towers (Zhai et al., 2023), for inference.

Weights keep the names and the `[out, in]` layout of transformers, so loading transposes nothing.
Each stage is a program of its own: one compiled layer serves every depth, and a scan would copy
its weights on each call.
"""

from collections.abc import Callable, Iterable, Iterator
from functools import cache, partial
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from jaxtyping import Array, Float, UInt8

from jaxsum import machine
from jaxsum.layout import row_major
from jaxsum.models import eight_bit
from jaxsum.models.products import Precision, matmul

Weights = dict[str, Any]
Read = Callable[[str], np.ndarray]

# In int8, the first layers would add as much error as all the others, and far more on dark frames.
_UNQUANTIZED_LAYERS = 2


class Tower(NamedTuple):
    """What a tower's weights do not tell."""

    layers: int = 12
    heads: int = 12
    epsilon: float = 1e-6
    precision: Precision = "float32"
    int8: bool = False  # for the later layers' dense products


def _pair(read: Read, name: str) -> tuple[np.ndarray, np.ndarray]:
    return read(f"{name}.weight"), read(f"{name}.bias")


def _dense(weight: np.ndarray, bias: np.ndarray, tower: Tower) -> tuple[Any, np.ndarray]:
    if tower.int8:
        return eight_bit.quantize(weight), bias
    return weight.astype(jnp.dtype(tower.precision), copy=False), bias


def _mlp_weights(read: Read, name: str, norm: str, tower: Tower) -> Weights:
    dense = {part: _dense(*_pair(read, f"{name}.mlp.{part}"), tower) for part in ("fc1", "fc2")}
    return dense | {"mlp_norm": _pair(read, f"{name}.{norm}")}


def layer_weights(read: Read, prefix: str, tower: Tower) -> Iterator[Weights]:
    """Yield each layer of `vision_model` or `text_model`. `read` gives float32 tensors by name."""
    for number in range(tower.layers):
        name = f"{prefix}.encoder.layers.{number}"
        own = tower._replace(int8=tower.int8 and number >= _UNQUANTIZED_LAYERS)
        parts = [_pair(read, f"{name}.self_attn.{x}_proj") for x in "qkv"]
        weight, bias = map(np.concatenate, zip(*parts, strict=True))
        yield _mlp_weights(read, name, "layer_norm2", own) | {
            "norm": _pair(read, f"{name}.layer_norm1"),
            "qkv": _dense(weight, bias, own),
            "out": _dense(*_pair(read, f"{name}.self_attn.out_proj"), own),
        }


def image_weights(read: Read, tower: Tower, scale: np.ndarray, shift: np.ndarray) -> Weights:
    """Gather the image tower, for pixels that are normalised as `scale * byte + shift`."""
    kernel, bias = _pair(read, "vision_model.embeddings.patch_embedding")
    positions = read("vision_model.embeddings.position_embedding.weight")
    # Bytes less 128 are exact in bfloat16, so the normalisation moves into the weights.
    kernel = kernel.transpose(0, 2, 3, 1)
    bias = bias + (kernel * (128 * scale + shift)).sum(axis=(1, 2, 3))
    patches = _dense((kernel * scale).reshape(len(kernel), -1), bias, tower._replace(int8=False))
    return {
        "stem": {"patches": patches, "positions": positions},
        "layers": list(layer_weights(read, "vision_model", tower)),
        "head": _head_weights(read, tower),
    }


def _head_weights(read: Read, tower: Tower) -> Weights:
    name = "vision_model.head"
    q, k, v = np.split(read(f"{name}.attention.in_proj_weight"), 3)
    q_bias, _, v_bias = np.split(read(f"{name}.attention.in_proj_bias"), 3)
    # The one query is a constant, so it folds into the keys. Their bias cancels in the softmax.
    query = (q @ read(f"{name}.probe").ravel() + q_bias).reshape(tower.heads, -1)
    k, v = (x.reshape(*query.shape, -1) for x in (k, v))
    return _mlp_weights(read, name, "layernorm", Tower()) | {
        "norm": _pair(read, "vision_model.post_layernorm"),
        "probe": np.einsum("hd,hdw->hw", query, k) * query.shape[1] ** -0.5,
        "values": (v, v_bias),
        "out": _pair(read, f"{name}.attention.out_proj"),
    }


def _rounded(x: Array, precision: Precision) -> Array:
    """Return `x.astype(precision)`. On CPU, XLA's own conversion slows what it is fused with."""
    if precision == "float32" or jax.default_backend() != "cpu":
        return x.astype(precision)
    bits = lax.bitcast_convert_type(x, jnp.uint32)
    upper = (bits + 0x7FFF + (bits >> 16 & 1)) >> 16  # to the nearest, and ties to even
    return lax.bitcast_convert_type(upper.astype(jnp.uint16), jnp.bfloat16)


def _linear(x: Array, weights: tuple[Any, Array], precision: Precision) -> Array:
    x, (kernel, bias) = _rounded(x, precision), weights
    if isinstance(kernel, eight_bit.Rows):
        return eight_bit.linear(x, kernel) + bias
    return matmul(x, kernel, precision, transpose_b=True) + bias


def _norm(x: Array, weights: tuple[Array, Array], epsilon: float) -> Array:
    x = x - x.mean(axis=-1, keepdims=True)
    return x * lax.rsqrt((x * x).mean(axis=-1, keepdims=True) + epsilon) * weights[0] + weights[1]


def _mlp(x: Array, weights: Weights, tower: Tower) -> Array:
    hidden = _linear(_norm(x, weights["mlp_norm"], tower.epsilon), weights["fc1"], tower.precision)
    return x + _linear(jax.nn.gelu(hidden, approximate=True), weights["fc2"], tower.precision)


def _layer(x: Float[Array, "batch tokens width"], weights: Weights, tower: Tower) -> Array:
    batch, tokens, width = x.shape
    size, precision = width // tower.heads, tower.precision
    x = x.reshape(-1, width)
    qkv = _linear(_norm(x, weights["norm"], tower.epsilon), weights["qkv"], precision)
    qkv = qkv.reshape(batch, tokens, 3, tower.heads, size)
    q, k, v = (_rounded(qkv[:, :, n].swapaxes(1, 2), precision) for n in range(3))
    logits = matmul(q, k, precision, transpose_b=True)
    largest = row_major(logits.max(axis=-1, keepdims=True))
    odds = _rounded(jnp.exp((logits - largest) * size**-0.5), precision)
    # A column of ones makes the product sum the odds too, which saves two passes over them.
    mixed = matmul(odds, jnp.pad(v, [(0, 0)] * 3 + [(0, 1)], constant_values=1), precision)
    mixed = mixed[..., :-1] / mixed[..., -1:]
    x = x + _linear(mixed.swapaxes(1, 2).reshape(-1, width), weights["out"], precision)
    return _mlp(x, weights, tower).reshape(batch, tokens, width)


@cache
def _compiled_layer() -> Callable[[Array, Weights, Tower], Array]:
    options = machine.compiler_options()
    return jax.jit(_layer, static_argnames="tower", donate_argnames="x", compiler_options=options)


@partial(jax.jit, static_argnames="tower")
def _stem(images: Array, weights: Weights, tower: Tower) -> Array:
    batch, height, width, _ = images.shape
    side = round((weights["patches"][0].shape[1] / 3) ** 0.5)
    rows, columns = height // side, width // side
    grid = images[:, : rows * side, : columns * side].reshape(batch, rows, side, columns, side * 3)
    patches = grid.swapaxes(2, 3).reshape(batch * rows * columns, -1).astype(jnp.float32) - 128
    x = _linear(patches, weights["patches"], tower.precision)
    return x.reshape(batch, rows * columns, -1) + weights["positions"]


@partial(jax.jit, static_argnames="tower")
def _pool(x: Array, weights: Weights, tower: Tower) -> Array:
    einsum = partial(jnp.einsum, precision="highest")
    x = _norm(x, weights["norm"], tower.epsilon)
    attention = jax.nn.softmax(einsum("btw,hw->bht", x, weights["probe"]))
    # Mixing before the value projection applies it to one row for each head, not to every token.
    values = einsum("bhw,hdw->bhd", einsum("bht,btw->bhw", attention, x), weights["values"][0])
    x = _linear(values.reshape(len(x), -1) + weights["values"][1], weights["out"], "float32")
    return _mlp(x, weights, tower._replace(precision="float32"))


def embed_images(
    images: UInt8[np.ndarray, "batch height width 3"], weights: Weights, tower: Tower
) -> Float[Array, "batch width"]:
    """Return the embeddings of resized RGB images, before scaling to unit length."""
    x = _stem(images, weights["stem"], tower)
    for layer in weights["layers"]:
        x = _compiled_layer()(x, layer, tower)
    return _pool(x, weights["head"], tower)


def embed_texts(
    batches: Iterable[Float[np.ndarray, "batch tokens width"]], read: Read, tower: Tower
) -> Float[np.ndarray, "texts width"]:
    """Return the embeddings of texts, from their tokens' rows of the embedding table.

    Padding is attended to, as in training. Only one layer's weights are held at a time.
    """
    positions = read("text_model.embeddings.position_embedding.weight")
    xs = [jnp.array(batch + positions) for batch in batches]
    for layer in layer_weights(read, "text_model", tower):
        layer = jax.device_put(layer)
        xs = [_compiled_layer()(x, layer, tower) for x in jax.block_until_ready(xs)]
    last = np.concatenate([np.asarray(x)[:, -1] for x in xs])
    norm, head = (_pair(read, f"text_model.{name}") for name in ("final_layer_norm", "head"))
    return np.asarray(_text_head(last, norm, head, tower))


@partial(jax.jit, static_argnames="tower")
def _text_head(x: Array, norm: Any, head: Any, tower: Tower) -> Array:
    return _linear(_norm(x, norm, tower.epsilon), head, "float32")
