"""What a cross-validation returns."""

from collections.abc import Callable
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any

import numpy as np

from jaxsum.data import Dataset, Split
from jaxsum.train.evaluate import METRICS, Metrics, mean_metrics
from jaxsum.train.settings import Settings


@dataclass(frozen=True)
class DataInfo:
    """Where a run's data came from. `features` and `labels` map each video to a hash."""

    name: str
    encoder: str | None
    synthetic: bool
    width: int
    features: dict[str, str]
    labels: dict[str, str]

    @classmethod
    def of(cls, dataset: Dataset) -> DataInfo:
        features = {video.key: video.features_hash for video in dataset}
        labels = {video.key: video.labels_hash for video in dataset}
        return cls(
            dataset.name, dataset.encoder, dataset.synthetic, dataset.width, features, labels
        )


@dataclass(frozen=True)
class Fold:
    """One trained run.

    Attributes:
      epoch: the chosen epoch, from 1; 0 if no epoch gave finite numbers.
      videos: the metrics of each test video.
      scores: the predictions for each test video.
      curves: for each epoch, the training "loss" and the "val" and "test" tau.
      weights: returns the Flax variables of the chosen epoch.
      choices: what a closed-form model chose. It counts as one epoch.
    """

    split: Split
    epoch: int
    videos: dict[str, Metrics]
    scores: dict[str, np.ndarray]
    curves: dict[str, np.ndarray]
    weights: Callable[[], dict[str, Any]]
    choices: dict[str, Any] = field(default_factory=dict)

    @property
    def diverged(self) -> bool:
        return self.epoch == 0 or not np.isfinite(self.curves["loss"]).all()

    def summary(self) -> dict[str, Any]:
        return {
            "repeat": self.split.repeat,
            "fold": self.split.fold,
            "epoch": self.epoch,
            "choices": self.choices,
            "diverged": self.diverged,
            **mean_metrics(self.videos.values()),
            "videos": self.videos,
        }


@dataclass(frozen=True)
class Result:
    """A whole cross-validation. Metrics are means over test videos, then over runs."""

    settings: Settings
    data: DataInfo
    runs: list[Fold]
    recipes: list[str]
    baselines: dict[str, Metrics]
    seconds: dict[str, float]
    device: str
    folder: Path | None

    def __repr__(self) -> str:
        label = ", optimistic" * self.optimistic + ", synthetic" * self.data.synthetic
        return (
            f"Result({self.settings.model}, {len(self.runs)} runs, kendall={self.kendall}{label})"
        )

    @property
    def optimistic(self) -> bool:
        return self.settings.optimistic

    @property
    def metrics(self) -> Metrics:
        return mean_metrics(run.summary() for run in self.runs)

    @property
    def kendall(self) -> float | None:
        return self.metrics["kendall"]

    @property
    def spearman(self) -> float | None:
        return self.metrics["spearman"]

    @property
    def f_score(self) -> float | None:
        return self.metrics["f_score"]

    @property
    def videos(self) -> dict[str, Metrics]:
        """Each tested video's metrics, averaged over the runs that tested it."""
        rows: dict[str, list[Metrics]] = {}
        for run in self.runs:
            for key, metrics in run.videos.items():
                rows.setdefault(key, []).append(metrics)
        return {key: mean_metrics(found) for key, found in rows.items()}

    def summary(self) -> dict[str, Any]:
        """Return what `jaxsum train --json` prints."""
        runs = [run.summary() for run in self.runs]
        found = {name: [run[name] for run in runs if run[name] is not None] for name in METRICS}
        return {
            **self.metrics,
            "std": {
                name: float(np.std(v, ddof=1)) if len(v) > 1 else None for name, v in found.items()
            },
            "select": self.settings.select,
            "optimistic": self.optimistic,
            "synthetic": self.data.synthetic,
            "recipes": self.recipes,
            "baselines": self.baselines,
            "untested": len(self.data.features) - len(self.videos),
            "data": self.data.name,
            "settings": asdict(self.settings),
            "seconds": self.seconds,
            "device": self.device,
            "out": self.folder and str(self.folder),
            "runs": runs,
        }
