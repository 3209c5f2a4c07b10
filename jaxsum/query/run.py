"""A query-focused run, in memory and as a folder. docs/formats.md describes the files."""

import json
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from jaxsum.data import folders
from jaxsum.data.dataset import digest
from jaxsum.data.files import PathLike, read_document, to_json, write_json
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

    def model(self, method: str = "sh-dpp", held_out: str | None = None) -> "Model":
        """Return the model trained on all videos, or the one that never saw `held_out`."""
        from jaxsum.query.methods import model_class

        method, name = choose("method", method, QUERY_METHODS), self.folder or "the run"
        if method not in self.outcomes:
            raise InputError(f"{name}: has no {method} model, only {', '.join(self.outcomes)}")
        places = {key: n for n, fold in enumerate(self.folds) for key in fold} | {None: -1}
        if held_out not in places:
            raise InputError(f"{name}: has no video {held_out!r}")
        arrays = self.outcomes[method].arrays[places[held_out]]
        return model_class(method)(method, self.concepts, arrays)

    def summary(self) -> dict[str, Any]:
        """Return what `train-query --json` prints: means over queries, then over videos."""
        methods = {}
        for name in self.settings.methods:
            videos, raw, _ = self.outcomes[name]
            told = self.settings.length_for(name) == "reference"
            methods[name] = _means(videos) | {
                "told_length": told,
                "raw": _means(raw) if raw else None,
            }
        any_outcome = next(iter(self.outcomes.values()))
        facts = {name: self.data[name] for name in ("synthetic", "simulated")}
        summary = {
            "methods": methods,
            "data": self.data["name"],
            **facts,
            "queries": sum(len(own["query"]) for own in any_outcome.videos.values()),
            "folds": self.folds,
            "settings": asdict(self.settings),
            "out": self.folder and str(self.folder),
        }
        return json.loads(to_json(summary))

    @classmethod
    def open(cls, settings: Settings, dataset: QueryDataset, folder: Path | None) -> "QueryRun":
        """Return a new run, with whatever `folder` holds of it already; refuse any other run."""
        data = {
            name: getattr(dataset, name) for name in ("name", "encoder", "synthetic", "simulated")
        }
        data["concepts"] = list(dataset.concepts)
        data["videos"] = {video.key: video.hash() for video in dataset.videos}
        keys, count = list(data["videos"]), settings.folds or 0
        run = cls(settings, data, [keys[n::count] for n in range(count)], folder)
        if folder is not None and run._is_stored(folder):
            run._read_outcomes(folder)
        return run

    def _is_stored(self, folder: Path) -> bool:
        if folders.is_free(folder / _PLAN):
            return False
        with folders.readable(folder):
            plan = folders.read_plan(folder / _PLAN, FORMAT)
            changes = folders.changed_settings(plan["settings"], asdict(self.settings))
            # The data may have moved, so its name is not compared.
            if not changes and any(plan["data"][k] != self.data[k] for k in ("videos", "concepts")):
                changes.append("other data")
        folders.refuse_changes(folder, changes)
        return True

    def _read_outcomes(self, folder: Path) -> None:
        for method in self.settings.methods:
            if (path := folder / f"{method}.json").exists():
                record, flat = (
                    read_document(path),
                    folders.read_arrays(path.with_suffix(".safetensors")),
                )
                with folders.readable(path):
                    same_videos = record["videos"].keys() == self.data["videos"].keys()
                    if record["hash"] != _hash(flat) or not same_videos:
                        raise ValueError("it does not fit its .safetensors file, or the run")
                    arrays: list[dict] = [{} for _ in range(len(self.folds) + 1)]
                    for key, value in flat.items():
                        number, name = key.split("/")
                        arrays[int(number)][name] = value
                    self.outcomes[method] = Outcome(record["videos"], record["raw"], arrays)

    def start(self) -> None:
        # Asked again, since another process may have taken the folder in the meantime.
        if self.folder is not None and not self._is_stored(self.folder):
            plan = {"format": FORMAT, "settings": asdict(self.settings), "data": self.data}
            plan |= {"folds": self.folds, "versions": folders.versions()}
            folders.write_plan(self.folder / _PLAN, plan)

    def add(self, method: str, outcome: Outcome) -> None:
        self.outcomes[method] = outcome
        if self.folder is not None:
            flat = {f"{n}/{k}": v for n, own in enumerate(outcome.arrays) for k, v in own.items()}
            folders.write_arrays(self.folder / f"{method}.safetensors", flat)
            # Written last, this marks the method as finished.
            record = {"videos": outcome.videos, "raw": outcome.raw, "hash": _hash(flat)}
            write_json(self.folder / f"{method}.json", record, indent=None)

    def finish(self) -> None:
        if self.folder is not None and not (self.folder / "results.json").exists():
            write_json(self.folder / "results.json", self.summary())


def _hash(arrays: dict[str, np.ndarray]) -> str:
    return digest(*(np.asarray(arrays[name]) for name in sorted(arrays)))


def _mean(values: list) -> float:
    known = [value for value in values if value is not None and not np.isnan(value)]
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
            "run the same train-query command again to finish it"
        )
    return run
