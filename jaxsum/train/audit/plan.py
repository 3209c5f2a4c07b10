"""What an audit will do, checked without loading JAX."""

from dataclasses import dataclass, replace

from jaxsum.data import Dataset, Split, k_fold, recipes
from jaxsum.data.eccv16 import DatasetLike, as_dataset
from jaxsum.errors import InputError, located
from jaxsum.options import choose, within
from jaxsum.train.audit.limits import check_files, check_size
from jaxsum.train.settings import PERTURBATIONS, RECIPES, SHOT_PERTURBATIONS

ORDERED, SHUFFLED, BLIND, SMOOTHED = "ordered", "shuffled", "blind", "smoothed"
VERDICT_ARMS = ORDERED, SHUFFLED
MIN_VIDEOS = 5
# Small datasets need more passes to learn anything, and large ones cannot afford them.
_UPDATES, _FEWEST_EPOCHS, _MOST_EPOCHS = 640, 5, 60


def own_order(arm: str) -> str:
    """Return the order of an arm's held-out videos. The paper perturbs training videos only."""
    return SHUFFLED if arm == SHUFFLED else ORDERED


@dataclass(frozen=True)
class Settings:
    """All that decides an audit's result, besides the data."""

    folds: int
    repeats: int
    epochs: int
    hidden: int
    perturbations: bool
    recipe: str
    seed: int


@dataclass(frozen=True)
class Plan:
    """`dataset` holds the videos whose labels rank something; `left_out` counts the others."""

    settings: Settings
    dataset: Dataset
    splits: list[Split]
    left_out: int

    @property
    def has_shots(self) -> bool:
        return all(video.change_points is not None for video in self.dataset)

    @property
    def orders(self) -> list[str]:
        """The orders that the order-aware model is trained in, and tested in."""
        usable = [p for p in PERTURBATIONS if self.has_shots or p not in SHOT_PERTURBATIONS]
        return [ORDERED, SHUFFLED, *(usable if self.settings.perturbations else ())]

    @property
    def arms(self) -> list[str]:
        return [*self.orders, BLIND]

    def columns(self, arm: str) -> list[str]:
        """The ways in which an arm is tested."""
        return [ORDERED] if arm == BLIND else self.orders + [SMOOTHED] * (arm == SHUFFLED)


def make_plan(
    given: DatasetLike,
    folds: int,
    repeats: int,
    epochs: int | None,
    hidden: int,
    perturbations: bool,
    recipe: str,
    seed: int,
) -> Plan:
    settings = Settings(
        folds=within("folds", folds, 2, 100),
        repeats=within("repeats", repeats, 1, 100),
        epochs=0 if epochs is None else within("epochs", epochs, 1, 10_000),
        hidden=within("hidden", hidden, 4, 1024),
        perturbations=bool(perturbations),
        recipe=choose("recipe", recipe, RECIPES),
        seed=within("seed", seed, 0, 2**32 - 1),
    )
    if not isinstance(given, Dataset):
        check_files(given if isinstance(given, list | tuple) else [given])
    dataset = as_dataset(given)
    dataset.require("features", "for an audit")
    dataset.require("gtscore", "for an audit")
    check_size(dataset)
    recipes.check_recipe(dataset, settings.recipe)
    rated = [v for v in dataset if recipes.is_rated(v, recipes.recipe_for(v, settings.recipe))]
    if len(rated) < MIN_VIDEOS:
        raise InputError(
            f"{dataset.name}: an audit needs {MIN_VIDEOS} videos whose labels are not constant, "
            f"and this has {len(rated)} of {len(dataset)}"
        )
    usable = replace(dataset, videos=rated)
    splits = k_fold(usable, settings.folds, settings.repeats, settings.seed)
    with located(dataset.name):
        if min(len(split.train) for split in splits) < 3:
            raise InputError(f"{folds} folds leave too few videos to train on; use more folds")
        splits = [split.checked(usable).with_validation(settings.seed) for split in splits]
    if epochs is None:
        wanted = round(_UPDATES / len(splits[0].train))
        settings = replace(settings, epochs=min(max(wanted, _FEWEST_EPOCHS), _MOST_EPOCHS))
    return Plan(settings, usable, splits, len(dataset) - len(usable))
