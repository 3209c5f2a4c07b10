"""Leave-one-video-out training and testing of each method."""

from collections.abc import Callable
from functools import partial
from itertools import count

from jaxsum import machine
from jaxsum.query import methods
from jaxsum.query.dataset import QueryDataset
from jaxsum.query.dpp_model import DppModel
from jaxsum.query.fit import Fitter
from jaxsum.query.references import Annotated, make_task
from jaxsum.query.run import Outcome, QueryRun
from jaxsum.query.settings import LAYERS


@machine.compile_cache()
def complete(
    run: QueryRun,
    dataset: QueryDataset,
    devices: int | None,
    progress: Callable[[int, int], None] | None,
) -> None:
    """Add each method that the run still lacks."""
    settings, keys = run.settings, [video.key for video in dataset.videos]
    sources = [Annotated(video, dataset.concepts) for video in dataset.videos]
    most = None if settings.queries == "all" else int(settings.queries or 0)
    training, testing = (
        [
            make_task(s, str(settings.references), settings.sizes(t), most, settings.seed)
            for s in sources
        ]
        for t in (False, True)
    )
    folds = [frozenset(map(keys.index, fold)) for fold in run.folds]
    todo = [method for method in settings.methods if method not in run.outcomes]
    # Finished methods' layers are kept too, so that a resumed run compiles the same program.
    layers = [layer for method in settings.methods for layer in LAYERS.get(method, ())]
    fits = sum(len(LAYERS.get(method, ())) for method in todo)
    fitter = Fitter(layers, training, settings, devices) if fits else None
    total = len(todo) * (len(folds) + 1 + len(keys)) + (fits * fitter.runs(folds) if fitter else 0)
    done = count(1)

    def tick() -> None:
        if progress is not None:
            progress(next(done), total)

    run.start()
    for method in todo:
        models = methods.learn(method, training, folds, settings, fitter, tick)
        length = settings.length_for(method)
        outcome = Outcome({}, {}, [model.arrays for model in models])
        for model, fold in zip(models, folds, strict=False):
            for video in sorted(fold):
                test = partial(methods.test, task=testing[video], length=length)
                outcome.videos[keys[video]] = test(model)
                if isinstance(model, DppModel) and length is None:
                    outcome.raw[keys[video]] = test(model.raw())
                tick()
        run.add(method, outcome)
