"""The options of a cross-validation, checked without loading JAX."""

import math
from dataclasses import dataclass
from typing import Any

from jaxsum.errors import InputError
from jaxsum.options import choose

# Each built-in model, with the batching that the paper gives it.
NETWORKS = {"mlp": "steps", "vasnet": "steps", "vasnet-pe": "video", "pgl-sum": "video"}
# These are solved, not trained by epochs.
CLOSED_FORM = ("ridge", "best")
CLOSED_FORM_SETTINGS: dict[str, Any] = {
    "hidden": None,
    "precision": "float32",
    "optimizer": "closed-form",
    "learning_rate": None,
    "batching": "video",
    "batch_size": 1,
    "epochs": 1,
}
MODEL_NAMES = (*NETWORKS, *CLOSED_FORM)
LOSSES = ("mse", "dpp", "logistic")
BATCH_SIZES = {"video": 1, "steps": 128}
SHOT_PERTURBATIONS = ("intra-shot", "neighbour-shots", "any-shot")
PERTURBATIONS = ("flip", "fixed-segments", *SHOT_PERTURBATIONS)
SELECTIONS = ("val", "test", "last")
RECIPES = ("auto", "tvsum", "summe", "gtscore")
MAPPINGS = ("auto", "vmap", "threads")
CUSTOM = "custom"


def parse_perturbation(text: str) -> tuple[str, float]:
    """Split `NAME[:PROBABILITY]`.

    >>> parse_perturbation("Fixed_Segments:0.3")
    ('fixed-segments', 0.3)
    """
    name, colon, number = text.partition(":")
    try:
        probability = float(number) if colon else 1.0
    except ValueError:
        probability = math.nan
    if not 0 <= probability <= 1:
        raise InputError(f"perturbation {text!r}: the probability must be a number from 0 to 1")
    return choose("perturbation", name, PERTURBATIONS), probability


@dataclass(frozen=True)
class Settings:
    """All that decides a run's result, besides the data and splits.

    Parts that came as Python objects cannot be stored, and are named "custom".
    """

    model: str
    hidden: int | None
    precision: str | None
    loss: str
    optimizer: str
    learning_rate: float | None
    perturb: list[str]
    batching: str
    batch_size: int
    epochs: int
    select: str
    recipe: str
    seed: int

    @property
    def optimistic(self) -> bool:
        return self.select == "test"

    @property
    def closed_form(self) -> bool:
        return self.model in CLOSED_FORM

    @property
    def has_custom_parts(self) -> bool:
        return CUSTOM in (self.model, self.loss, self.optimizer, *self.perturb)
