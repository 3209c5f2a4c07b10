"""A query-focused run, in memory and as a folder. docs/formats.md describes the files."""

from __future__ import annotations

import json
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import asdict, dataclass, field
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from jaxsum import hosts
from jaxsum.data import folders
from jaxsum.data.dataset import digest
from jaxsum.data.files import PathLike, to_json, write_json
from jaxsum.errors import InputError
from jaxsum.options import QUERY_METHODS, choose
from jaxsum.query.dataset import Lexicon, QueryDataset
from jaxsum.query.settings import Settings

if TYPE_CHECKING:
    from jaxsum.query.model import Model

FORMAT = 1
_PLAN = "query.json"

# For each test video, each metric for each query.
Measures = dict[str, dict[str, list]]


class Outcome(NamedTuple):
    videos: Measures
    raw: Measures  # of a DPP model without its calibrated scale
    arrays: list[dict[str, np.ndarray]]  # of each fold's model, then of the one from all videos

    def divergence(self) -> dict[str, Any] | None:
        """Return how many fitting runs diverged, and the models for which all did; or None."""
        runs = sum(int(np.sum(own.get("diverged_runs", 0))) for own in self.arrays)
        models = [number for number, own in enumerate(self.arrays) if has_diverged(own)]
        return {"runs": runs, "models": models} if runs else None


def has_diverged(arrays: dict[str, np.ndarray]) -> bool:
    return bool(np.any(arrays.get("diverged", False)))


@dataclass(repr=False)
class QueryRun:
    """The models and results of `train_query`. `folds` lists each fold's test videos."""

    settings: Settings
    data: dict[str, Any]
    folds: list[list[str]]
    folder: Path | None = None
    outcomes: dict[str, Outcome] = field(default_factory=dict)

    def __repr__(self) -> str:
        return f"QueryRun({self.data['name']!r}, {', '.join(self.outcomes)})"

    @property
    def concepts(self) -> Lexicon:
        return Lexicon(self.data["concepts"])

    @property
    def encoder(self) -> str | None:
        return self.data["encoder"]

    def model(self, method: str = "sh-dpp", held_out: str | None = None) -> Model:
        """Return the model trained on all videos, or the one that never saw `held_out`."""
        method = choose("method", method, QUERY_METHODS)
        arrays = self.arrays(method, held_out)
        from jaxsum.query.methods import model_class

        return model_class(method)(method, self.concepts, arrays)

    def arrays(self, method: str, held_out: str | None = None) -> dict[str, np.ndarray]:
        """Return what that model learned, which needs no JAX."""
        name = self.folder or "the run"
        if method not in self.outcomes:
            raise InputError(f"{name}: has no {method} model, only {', '.join(self.outcomes)}")
        places = {key: n for n, fold in enumerate(self.folds) for key in fold} | {None: -1}
        if held_out not in places:
            raise InputError(f"{name}: has no video {held_out!r}")
        arrays = self.outcomes[method].arrays[places[held_out]]
        if has_diverged(arrays):
            raise InputError(f"{name}: this {method} model diverged; train with other --penalty")
        return arrays

    def summary(self) -> dict[str, Any]:
        """Return what `train-query --json` prints: means over queries, then over videos."""
        methods, diverged = {}, {}
        for name in self.settings.methods:
            videos, raw, _ = self.outcomes[name]
            if found := self.outcomes[name].divergence():
                diverged[name] = found
            told = self.settings.length_for(name) == "reference"
            methods[name] = _means(videos) | {
                "told_length": told,
                "raw": _means(raw) if raw else None,
            }
        any_outcome = next(iter(self.outcomes.values()))
        facts = {name: self.data[name] for name in ("synthetic", "simulated")}
        summary = {
            "methods": methods,
            "diverged": diverged,
            "data": self.data["name"],
            **facts,
            "queries": sum(len(own["query"]) for own in any_outcome.videos.values()),
            "folds": self.folds,
            "settings": asdict(self.settings),
            "out": self.folder and str(self.folder),
        }
        return json.loads(to_json(summary))

    @classmethod
    def of(cls, settings: Settings, dataset: QueryDataset, folder: Path | None) -> QueryRun:
        data = {
            name: getattr(dataset, name) for name in ("name", "encoder", "synthetic", "simulated")
        }
        data["concepts"] = list(dataset.concepts)
        data["videos"] = {video.key: video.hash() for video in dataset.videos}
        keys, count = list(data["videos"]), settings.folds or 0
        return cls(settings, data, [keys[n::count] for n in range(count)], folder)

    def _plan(self, folder: Path) -> folders.RunPlan:
        content = {"format": FORMAT, "settings": asdict(self.settings), "data": self.data}
        content["folds"] = self.folds
        return folders.RunPlan(folder / _PLAN, content, ("videos", "concepts"))

    def _records(self, folder: Path) -> dict[str, Path]:
        return {method: folder / f"{method}.json" for method in self.settings.methods}

    @contextmanager
    def resumed(self) -> Iterator[None]:
        """Hold the folder, take up what it has of this run, and at the end write the results."""
        if self.folder is None:
            yield
            return
        with self._plan(self.folder).held([*self._records(self.folder).values()]) as may_write:
            hosts.together(partial(self._read_outcomes, self.folder))
            yield
            if may_write:
                hosts.on_first(partial(write_json, self.folder / "results.json", self.summary()))

    def _read_outcomes(self, folder: Path) -> None:
        for method, path in self._records(folder).items():
            if path.exists():
                with folders.readable(path, folders.redo(path)):
                    self.outcomes[method] = self._read_outcome(path)

    def _read_outcome(self, path: Path) -> Outcome:
        record, weights = folders.read_record(path), path.with_suffix(".safetensors")
        if record["videos"].keys() != self.data["videos"].keys():
            raise ValueError("it has other videos than the run")
        flat = folders.read_arrays(weights, folders.redo(path))
        with folders.readable(weights, folders.redo(path)):
            # Earlier releases stored only the first of these.
            if any(record.get(name, own) != own for name, own in _hashes(flat).items()):
                raise ValueError(f"it does not match its hash in {path.name}")
        arrays: list[dict] = [{} for _ in range(len(self.folds) + 1)]
        for key, value in flat.items():
            number, name = key.split("/")
            arrays[int(number)][name] = value
        return Outcome(record["videos"], record["raw"], arrays)

    def start(self) -> None:
        if self.folder is not None:
            self._plan(self.folder).start()

    def add(self, method: str, outcome: Outcome) -> None:
        self.outcomes[method] = outcome
        if self.folder is not None:
            hosts.on_first(partial(_save, self._records(self.folder)[method], outcome))


def _save(path: Path, outcome: Outcome) -> None:
    flat = {f"{n}/{k}": v for n, own in enumerate(outcome.arrays) for k, v in own.items()}
    folders.write_arrays(path.with_suffix(".safetensors"), flat)
    # Written last, this marks the method as finished.
    folders.write_record(path, {"videos": outcome.videos, "raw": outcome.raw} | _hashes(flat))


def _hashes(arrays: dict[str, np.ndarray]) -> dict[str, str]:
    """Return a hash of the arrays' values, and one of their names and types."""
    ordered = {name: np.asarray(arrays[name]) for name in sorted(arrays)}
    header = " ".join(f"{name} {array.dtype}" for name, array in ordered.items()).encode()
    return {
        "hash": digest(*ordered.values()),
        "header_hash": digest(np.frombuffer(header, np.uint8)),
    }


def _mean(values: list) -> float:
    # In float64, as a resumed run reads them from JSON.
    known = [float(value) for value in values if value is not None and not np.isnan(value)]
    return float(np.mean(known)) if known else np.nan


def _means(videos: Measures) -> dict[str, Any]:
    each = {
        key: {name: _mean(values) for name, values in own.items() if name != "query"}
        for key, own in videos.items()
    }
    names = next(iter(each.values()))
    return {name: _mean([own[name] for own in each.values()]) for name in names} | {"videos": each}


def is_query_run(path: PathLike) -> bool:
    return (Path(path) / _PLAN).exists()


def load_run(path: PathLike) -> QueryRun:
    """Open a finished folder of `train_query`."""
    folder = Path(path)
    with folders.readable(folder):
        plan = folders.read_plan(folder / _PLAN, FORMAT)
        run = QueryRun(Settings(**plan["settings"]), plan["data"], plan["folds"], folder)
        run._read_outcomes(folder)
    if missing := [name for name in run.settings.methods if name not in run.outcomes]:
        raise InputError(
            f"{folder}: is unfinished, without {', '.join(missing)}; "
            f"run the same train-query command again, with --out {folder}, to finish it"
        )
    return run
