"""Pretrained encoders, opened from their files. JAX loads only once one of them runs."""

from __future__ import annotations

import re
import string
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import cached_property, partial
from itertools import batched
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from jaxsum.arrays import unit_rows
from jaxsum.data.files import PathLike, existing_file, read_document
from jaxsum.errors import InputError
from jaxsum.options import choose
from jaxsum.video import cache
from jaxsum.video.options import DEFAULT_ENCODER, PRECISIONS
from jaxsum.video.weights import Tensors, model_file, weights_digest

if TYPE_CHECKING:
    from jaxsum.models.siglip import Tower

_DEFAULT_DIGEST = "2c63cb7d1f2e95ba501893cbb8faeb4ea9a3af295498d35097126228659c2af8"
# On a CPU, larger batches leave the cache and map fresh memory on each call.
_CPU_BATCH, _ACCELERATOR_BATCH = 4, 64
# One batch keeps the cores busy while the other is between two operations.
_IN_FLIGHT = 2
_NO_PUNCTUATION = str.maketrans("", "", string.punctuation)


def batch_size() -> int:
    import jax

    return _CPU_BATCH if jax.default_backend() == "cpu" else _ACCELERATOR_BATCH


def batches(items: np.ndarray) -> list[np.ndarray]:
    """Cut into batches of one shape, so that one program serves all. The last is padded."""
    size = batch_size()
    padded = np.pad(items, [(0, -len(items) % size)] + [(0, 0)] * (items.ndim - 1))
    return np.split(padded, len(padded) // size)


class Encoder(ABC):
    """Turns frames into features.

    Attributes:
      name: what datasets and runs record. It follows the weights, wherever they are stored.
      key: a hash of the weights and of all settings but the precision.
    """

    name: str
    key: str
    width: int

    @property
    def precision(self) -> Any:
        return "float32"

    @abstractmethod
    def prepare(self, image: np.ndarray) -> np.ndarray:
        """Resize an RGB frame to the network's input."""

    @abstractmethod
    def _load(self) -> Callable[[np.ndarray], Any]: ...

    @cached_property
    def program(self) -> Callable[[np.ndarray], Any]:
        """The network, as a function of a batch of prepared frames. Its weights load here."""
        return self._load()

    def embed_prepared(self, frames: Iterable[np.ndarray]) -> np.ndarray:
        """Return unit-length features of prepared frames, taking them only as they are needed."""
        program, cut = self.program, batched(frames, batch_size(), strict=False)

        def embed(batch: tuple[np.ndarray, ...]) -> np.ndarray:
            return np.array(program(batches(np.stack(batch))[0]))[: len(batch)]

        with ThreadPoolExecutor(_IN_FLIGHT) as pool:
            return unit_rows(np.concatenate([*pool.map(embed, cut, buffersize=_IN_FLIGHT + 1)]))

    def embed_images(self, images: Iterable[np.ndarray]) -> np.ndarray:
        """Return unit-length features of RGB images."""
        return self.embed_prepared(map(self.prepare, images))


class Siglip(Encoder):
    """SigLIP in the layout of transformers, by hub name or from a folder."""

    def __init__(self, model: str = DEFAULT_ENCODER, precision: str = "auto") -> None:
        self._model, self._precision = model, choose("precision", precision, PRECISIONS)
        self._config = self._document("config.json")
        if (kind := self._config.get("model_type")) != "siglip":
            raise InputError(f"{model}: is a model of type {kind}, not siglip")
        for side in ("vision", "text"):
            if self._side(side).get("hidden_act", "gelu_pytorch_tanh") != "gelu_pytorch_tanh":
                raise InputError(f"{model}: its {side} tower's activation is not SigLIP's")
        processor = self._document("preprocessor_config.json")
        self._size = (self._side("vision").get("image_size", 224),) * 2
        self._resample = processor.get("resample", 3)
        mean, std = (np.array(processor.get(f"image_{x}", 0.5), "f4") for x in ("mean", "std"))
        self._scale, self._shift = processor.get("rescale_factor", 1 / 255) / std, -mean / std

        self._tensors = Tensors(model_file(model, "model.safetensors"), "SigLIP weights")
        self.width = self._tensors.shape("vision_model.head.probe")[-1]
        digest = weights_digest(self._tensors.path)
        self.name = DEFAULT_ENCODER if digest == _DEFAULT_DIGEST else f"siglip-{digest[:12]}"
        self.key = cache.key(digest, self._side("vision"), processor)

    def _document(self, name: str) -> dict[str, Any]:
        path = model_file(self._model, name)
        if not isinstance(document := read_document(path), dict):
            raise InputError(f"{path}: should hold a JSON object")
        return document

    def _side(self, side: str) -> dict[str, Any]:
        return self._config.get(f"{side}_config") or {}

    def _tower(self, side: str, precision: Any) -> Tower:
        from jaxsum.models.siglip import Tower

        names = ("num_hidden_layers", "num_attention_heads", "layer_norm_eps")
        layers, heads, epsilon = map(self._side(side).get, names, Tower()[:3], strict=True)
        int8 = precision == "int8"
        return Tower(layers, heads, epsilon, "bfloat16" if int8 else precision, int8)

    @property
    def precision(self) -> Any:
        if self._precision != "auto":
            return self._precision
        from jaxsum.machine import fastest_precision, int8_is_faster

        # Only the default weights are checked to keep their accuracy in int8.
        return "int8" if self.name == DEFAULT_ENCODER and int8_is_faster() else fastest_precision()

    def prepare(self, image: np.ndarray) -> np.ndarray:
        from PIL import Image

        return np.asarray(Image.fromarray(image).resize(self._size, self._resample))

    def _load(self) -> Callable[[np.ndarray], Any]:
        import jax

        from jaxsum.models import siglip

        tower = self._tower("vision", self.precision)
        weights = siglip.image_weights(self._tensors.read, tower, self._scale, self._shift)
        return partial(siglip.embed_images, weights=jax.device_put(weights), tower=tower)

    @cached_property
    def _tokenizer(self) -> Any:
        from tokenizers import Tokenizer

        path = model_file(self._model, "tokenizer.json")
        try:
            tokenizer = Tokenizer.from_file(str(path))
        except Exception as error:  # tokenizers raises nothing more specific.
            raise InputError(f"{path}: not a tokenizer ({error})") from None
        if (padding := tokenizer.token_to_id("</s>")) is None or tokenizer.token_to_id("<bos>"):
            raise InputError(f"{path}: not SigLIP's tokenizer; SigLIP 2 cannot take a query")
        length = self._side("text").get("max_position_embeddings", 64)
        tokenizer.enable_truncation(length)
        tokenizer.enable_padding(length=length, pad_id=padding)
        return tokenizer

    def tokenize(self, texts: Sequence[str]) -> np.ndarray:
        """Return token numbers, cut or padded to the text tower's length."""
        # tokenizer.json differs from the model's own tokenizer on / < > and a final sigma.
        plain = [text.lower().translate(_NO_PUNCTUATION) for text in texts]
        return np.array([self._tokenizer.encode(text).ids for text in plain])

    def embed_texts(self, texts: Sequence[str]) -> np.ndarray:
        """Return unit-length embeddings. In float32: a few texts do not repay rounding weights."""
        from jaxsum.models import siglip

        table = "text_model.embeddings.token_embedding.weight"
        rows = self._tensors.rows(table, self.tokenize(texts))
        tower = self._tower("text", "float32")
        return unit_rows(siglip.embed_texts(batches(rows), self._tensors.read, tower)[: len(texts)])

    def logits(self, features: np.ndarray, texts: np.ndarray) -> np.ndarray:
        """Return the model's log-odds, `[images, texts]`, that a text is an image's caption."""
        scale, bias = (self._tensors.read(name) for name in ("logit_scale", "logit_bias"))
        return np.exp(scale) * (features @ texts.T) + bias


class GoogLeNet(Encoder):
    """GoogLeNet's pool5, from torchvision's state dict saved as safetensors."""

    width = 1024

    def __init__(self, path: PathLike) -> None:
        self._tensors = Tensors(existing_file(path), "torchvision's GoogLeNet weights")
        self._tensors.shape("inception5b.branch4.1.conv.weight")
        self.key = weights_digest(self._tensors.path)
        self.name = f"googlenet-{self.key[:12]}"

    def prepare(self, image: np.ndarray) -> np.ndarray:
        """Scale the short side to 256 and keep the middle 224 × 224, as torchvision does."""
        from PIL import Image

        height, width = (int(256 * side / min(image.shape[:2])) for side in image.shape[:2])
        resized = Image.fromarray(image).resize((width, height), Image.Resampling.BILINEAR)
        top, left = round((height - 224) / 2), round((width - 224) / 2)
        return np.asarray(resized.crop((left, top, left + 224, top + 224)))

    def _load(self) -> Callable[[np.ndarray], Any]:
        import jax

        from jaxsum.models.googlenet import folded_weights, pool5

        return partial(pool5, weights=jax.device_put(folded_weights(self._tensors.read)))


def open_encoder(
    source: PathLike | Encoder = DEFAULT_ENCODER, precision: str = "auto", *, text: bool = False
) -> Encoder:
    """Open SigLIP by hub name or folder, or GoogLeNet by file. `text` asks for a text tower."""
    choose("precision", precision, PRECISIONS)
    if not isinstance(source, Encoder):
        path = Path(source)
        if path.is_dir():
            source = Siglip(str(path), precision)
        elif path.is_file() or path.suffix == ".safetensors":
            source = GoogLeNet(path)
        elif re.fullmatch(r"\w[\w.-]*/\w[\w.-]*", str(source)):
            source = Siglip(str(source), precision)
        else:
            raise InputError(
                f"{source}: --encoder takes a SigLIP folder or hub name, "
                "or a .safetensors file of GoogLeNet weights"
            )
    if text:
        if not isinstance(source, Siglip):
            raise InputError(f"{source.name} has no text tower; queries and concepts need SigLIP")
        source.tokenize([""])  # so that a missing tokenizer shows before the video is encoded
    return source
