"""`train_query`, which checks its input before it loads JAX."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

from jaxsum import hosts
from jaxsum.data.files import PathLike
from jaxsum.errors import located
from jaxsum.options import check_devices
from jaxsum.query.dataset import QueryDataset
from jaxsum.query.features import simulate_detectors
from jaxsum.query.load import load_dataset
from jaxsum.query.run import QueryRun
from jaxsum.query.settings import Settings


def train_query(
    dataset: QueryDataset | PathLike,
    *,
    devices: int | None = None,
    out: PathLike | None = None,
    progress: Callable[[int, int], None] | None = None,
    **options: Any,
) -> QueryRun:
    """Train and test query-focused methods, leaving out one video (or fold of videos) at a time.

    `options` are the fields of `Settings`. A dataset without concept scores gets simulated ones.
    With `out`, each method is saved as it ends, and the same call resumes an unfinished run.
    The DPPs' fitting runs are shared among `devices` of each host's devices, or all of them.
    """
    check_devices(devices)
    dataset, settings = hosts.together(partial(_checked, dataset, options))
    run = QueryRun.of(settings, dataset, None if out is None else Path(out))
    with run.resumed():
        if len(run.outcomes) < len(settings.methods):
            from jaxsum.query.protocol import complete

            complete(run, dataset, devices, progress)
    return run


def _checked(
    given: QueryDataset | PathLike, options: dict[str, Any]
) -> tuple[QueryDataset, Settings]:
    settings = Settings(**options)
    if isinstance(given, QueryDataset):
        # Made anew, since that checks videos that were edited.
        dataset = replace(given, videos=[replace(video) for video in given.videos])
    else:
        dataset = load_dataset(given)
    with located(dataset.name):
        settings.fit_to(dataset)
    if dataset.videos[0].scores is None:
        dataset = simulate_detectors(dataset, settings.detector_strength, settings.seed)
    return dataset, settings
