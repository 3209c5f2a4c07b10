"""Predicted scores, as `predict` writes them and `evaluate` reads them."""

from collections.abc import Mapping
from dataclasses import asdict, dataclass
from pathlib import Path

import numpy as np
from numpy.typing import ArrayLike

from jaxsum.data.files import PathLike, read_document, write_json
from jaxsum.data.outputs import check_new
from jaxsum.errors import InputError


@dataclass(frozen=True)
class Scores:
    """One score for each step of each video, with what would make them look better than they are.

    Attributes:
      trained_on: videos whose labels the model saw in training.
      optimistic: whether the model's epoch was chosen on some of these videos.
    """

    scores: dict[str, ArrayLike]
    trained_on: tuple[str, ...] = ()
    optimistic: bool = False
    synthetic: bool = False


def read_scores(path: PathLike) -> Scores:
    """Read `predict`'s output, or a plain object from video keys to lists of scores."""
    content = read_document(path)
    if not isinstance(content, dict) or not content:
        raise InputError(f"{path}: expected an object from video keys to lists of scores")
    if not isinstance(content.get("scores"), dict):
        return Scores({str(key): values for key, values in content.items()})
    return Scores(
        {str(key): values for key, values in content["scores"].items()},
        tuple(map(str, np.ravel(content.get("trained_on") or []))),
        bool(content.get("optimistic")),
        bool(content.get("synthetic")),
    )


def write_scores(scores: Scores | Mapping[str, ArrayLike], path: PathLike) -> None:
    check_new(Path(path))
    scores = scores if isinstance(scores, Scores) else Scores(dict(scores))
    write_json(path, asdict(scores), indent=None)
