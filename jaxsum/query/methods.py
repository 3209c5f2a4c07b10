"""Each method's model and learner, and its scores on test queries."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from jaxsum.metrics import hitting_recall, rouge_su, tag_match
from jaxsum.query import baselines, best, quasi, submod
from jaxsum.query.calibrate import calibrate
from jaxsum.query.dataset import Query
from jaxsum.query.dpp_model import DppModel
from jaxsum.query.fit import Fitter, Videos
from jaxsum.query.model import Model, Summary
from jaxsum.query.references import Task
from jaxsum.query.run import has_diverged
from jaxsum.query.settings import LAYERS, Settings

_OTHERS: dict[str, tuple[type[Model], Callable]] = {
    "uniform": (baselines.Uniform, baselines.learn),
    "ranking": (baselines.Ranking, baselines.learn),
    "submod": (submod.SubMod, submod.learn),
    "quasi": (quasi.Quasi, quasi.learn),
    "best": (best.Best, best.learn),
}
_QUERIES_AT_ONCE = 256


def model_class(method: str) -> type[Model]:
    return DppModel if method in LAYERS else _OTHERS[method][0]


def learn(
    method: str,
    tasks: Sequence[Task],
    folds: Sequence[Videos],
    settings: Settings,
    fitter: Fitter | None,
    tick: Callable[[], None],
) -> list[Model]:
    """Return a model without each fold's videos, and last, one from all videos."""
    concepts, models = tasks[0].source.concepts, []
    layers = [fitter.fit(layer, folds, tick) for layer in LAYERS.get(method, ()) if fitter]
    for number, fold in enumerate([*folds, frozenset()]):
        own = [task for video, task in enumerate(tasks) if video not in fold]
        if method in _OTHERS:
            kind, learner = _OTHERS[method]
            models.append(kind(method, concepts, learner(own, settings.seed)))
        else:
            fitted = [layer[number]._asdict() for layer in layers]
            arrays = {name: np.array([layer[name] for layer in fitted]) for name in fitted[0]}
            arrays |= {"segment": np.array(settings.segment), "beam": np.array(settings.beam)}
            models.append(calibrate(DppModel(method, concepts, arrays), own))
        tick()
    return models


def measure(task: Task, query: Query, picks: np.ndarray) -> dict[str, Any]:
    """Return the metrics of one summary `[layers, shots]`. Those that need text may be NaN."""
    video, wanted, summary = task.video, task.reference(query), Summary.of(picks)
    reference, relevant = np.flatnonzero(wanted), wanted & video.relevant(query)
    if video.tags is None and task.kind == "patient":
        # These shots were chosen by their scores, so finding them would show nothing.
        relevant[:] = False
    rouge, f1 = [np.nan] * 3, np.nan
    if video.tags is not None:
        f1 = tag_match(video.tags[summary.shots], video.tags[reference]).f
    if video.tags is not None or video.sentences is not None:
        rouge = list(rouge_su(*map(task.source.sentences.text, (summary.shots, reference))))
    return {
        "f1": f1,
        "rouge_su_f": rouge[2],
        "rouge_su_precision": rouge[0],
        "rouge_su_recall": rouge[1],
        "hitting_recall": float(hitting_recall(picks.any(axis=0), relevant)),
        "hitting_recall_z": float(hitting_recall(picks[0], relevant)) if len(picks) > 1 else np.nan,
        "length": len(summary.shots),
        "reference_length": len(reference),
    }


def test(model: Model, task: Task, length: int | str | None) -> dict[str, list]:
    """Return each metric for each of the task's queries."""
    rows = []
    for _, some in task.chunks(_QUERIES_AT_ONCE):
        fixed = [length] * len(some.queries) if isinstance(length, int) else None
        lengths = some.lengths().tolist() if length == "reference" else fixed
        picks = model.pick(task.video, some.queries, lengths)
        rows += [measure(task, *own) for own in zip(some.queries, picks, strict=True)]
    names = ["+".join(model.concepts[number] for number in query) for query in task.queries]
    measures = {name: [row[name] for row in rows] for name in rows[0]}
    if has_diverged(model.arrays):
        # Its kernel was never fitted, so its scores would only spoil the other folds' mean.
        measures |= {name: [np.nan] * len(rows) for name in measures if "length" not in name}
    return {"query": names} | measures
