"""Applying a run of `train` or `train-query` to one video."""

from __future__ import annotations

from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from jaxsum.data import Dataset, Video
from jaxsum.data.files import PathLike
from jaxsum.errors import InputError, located
from jaxsum.query import Shots, context_features, is_query_run
from jaxsum.query import load_run as load_query_run
from jaxsum.video.encoders import Encoder, Siglip

if TYPE_CHECKING:
    from jaxsum.video.select import Learned


class ImportanceScorer:
    def __init__(self, folder: PathLike) -> None:
        from jaxsum.train.folder import load_run
        from jaxsum.train.settings import CUSTOM

        self.folder, self.run = folder, load_run(folder)
        if self.run.settings.model == CUSTOM:
            raise InputError(f"{folder}: has a custom module, which only jaxsum.predict can take")

    def check(self, encoder: Encoder) -> list[str]:
        """Refuse another encoder, and return notes on what cannot be checked."""
        name, width = self.run.data.encoder, self.run.data.width
        # Published datasets hold GoogLeNet features and name no encoder; `extract` names its own.
        plausible = name is None and not isinstance(encoder, Siglip)
        if width != encoder.width or not (name == encoder.name or plausible):
            raise InputError(
                f"{self.folder}: was trained on {name or 'an unnamed encoder'} ({width} wide), "
                f"but the video's encoder is {encoder.name} ({encoder.width} wide)"
            )
        if plausible:
            # No path: notes go into the page, which is made to be shared.
            return [f"The model names no encoder; its scores hold only if it was {encoder.name}."]
        return []

    def scores(self, features: np.ndarray) -> np.ndarray:
        from jaxsum.train.predict import predict

        (scores,) = predict(self.run, Dataset([Video("video", features)])).scores.values()
        return np.asarray(scores)


class QuerySummarizer:
    def __init__(self, folder: PathLike, query: Sequence[str]) -> None:
        self.folder, self.run = folder, load_query_run(folder)
        self.concepts = self.run.concepts
        with located(folder):
            self.columns = [self.concepts.number(name) for name in query]
        self.run.arrays("sh-dpp")  # refuses a run without it, before any video is encoded

    def check(self, encoder: Encoder) -> list[str]:
        if self.run.encoder != encoder.name:
            raise InputError(
                f"{self.folder}: was trained on concept scores from "
                f"{self.run.encoder or 'an unnamed source'}, "
                f"but the video's encoder is {encoder.name}"
            )
        return []

    def kernels(
        self, features: np.ndarray, piece_ids: np.ndarray, scores: np.ndarray, query: Sequence[int]
    ) -> Learned:
        """`scores` has a column for each of the run's concepts; `query` numbers some of them."""
        from jaxsum.video.select import Learned

        shots = Shots("video", scores=scores, context=context_features(features, piece_ids))
        model: Any = self.run.model("sh-dpp")
        layers = model.kernels(shots, [self.concepts[n] for n in query])
        return Learned(layers[0], layers[1], model.segment)


def open_run(folder: PathLike, query: Sequence[str]) -> ImportanceScorer | QuerySummarizer:
    if not Path(folder).is_dir():
        raise InputError(f"{folder}: no such folder")

    return QuerySummarizer(folder, query) if is_query_run(folder) else ImportanceScorer(folder)
