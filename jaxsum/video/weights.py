"""Finding and reading pretrained weights. Only safetensors is read, so no pickle ever runs."""

import re
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np
import safetensors

from jaxsum.data.files import existing_file
from jaxsum.errors import InputError
from jaxsum.video.cache import file_digest


def model_file(model: str, name: str) -> Path:
    """Return a file of a folder or of a hub model. The network is used only if it is not cached."""
    if Path(model).is_dir():
        return existing_file(Path(model) / name)

    import huggingface_hub as hub

    try:
        cached = hub.try_to_load_from_cache(model, name)
        return Path(cached if isinstance(cached, str) else hub.hf_hub_download(model, name))
    except hub.errors.LocalEntryNotFoundError:
        cause = "it is not downloaded yet, and the Hugging Face hub cannot be reached"
    except hub.errors.EntryNotFoundError:
        cause = "the model has no such file"
    except hub.errors.RepositoryNotFoundError, hub.errors.HFValidationError:
        cause = "there is no such folder, and no such open model on the Hugging Face hub"
    except Exception as error:  # The hub's releases use different HTTP clients.
        cause = f"the download failed ({' '.join(str(error).split())[:200]})"
    raise InputError(f"{model}: cannot get {name}: {cause}; --encoder also takes a model's folder")


def weights_digest(path: Path) -> str:
    # The hub's cache names large files by their SHA-256.
    blob = path.resolve()
    named = blob.parent.name == "blobs" and re.fullmatch("[0-9a-f]{64}", blob.name)
    return blob.name if named else file_digest(path)


class Tensors:
    """A safetensors file, of which only what is asked for is read."""

    def __init__(self, path: Path, kind: str) -> None:
        self.path, self.kind = path, kind

    @contextmanager
    def _open(self) -> Iterator[Any]:
        # Opened for each tensor, since mapped pages count as this process's memory until closed.
        try:
            with safetensors.safe_open(self.path, "numpy") as file:
                yield file
        except safetensors.SafetensorError as error:
            raise InputError(f"{self.path}: not {self.kind} in safetensors ({error})") from None

    def shape(self, name: str) -> tuple[int, ...]:
        with self._open() as file:
            return tuple(file.get_slice(name).get_shape())

    def read(self, name: str) -> np.ndarray:
        return self._floats(lambda file: file.get_tensor(name))

    def rows(self, name: str, rows: np.ndarray) -> np.ndarray:
        """Return `read(name)[rows]`."""
        needed, places = np.unique(rows, return_inverse=True)
        found = self._floats(
            lambda file: np.concatenate([file.get_slice(name)[n : n + 1] for n in needed.tolist()])
        )
        return found[places.reshape(rows.shape)]

    def _floats(self, take: Callable[[Any], np.ndarray]) -> np.ndarray:
        with self._open() as file:
            return take(file).astype(np.float32, copy=False)
