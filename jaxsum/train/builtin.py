"""From the names in `Settings` to modules, losses and perturbations."""

from collections.abc import Callable
from functools import partial

from jaxsum import perturb
from jaxsum.models import MLP, PGLSum, Scorer, VASNet
from jaxsum.train.optimize import mean_squared_error
from jaxsum.train.settings import Settings, parse_perturbation

_MODELS = {
    "mlp": MLP,
    "vasnet": VASNet,
    "vasnet-pe": partial(VASNet, positions=True),
    "pgl-sum": PGLSum,
}


def model_for(settings: Settings) -> Scorer:
    # The paper's initial weights go with its batching, so positions can be varied alone.
    scheme = "he" if settings.batching == "video" else "fan-in"
    return _MODELS[settings.model](
        hidden=settings.hidden, scheme=scheme, precision=settings.precision
    )  # type: ignore[operator]


def loss_for(settings: Settings) -> Callable:
    if settings.loss == "mse":
        return mean_squared_error
    # Imported here, since other runs need not wait for `dpp`.
    from jaxsum.models.quality import dpp_loss, logistic_loss

    return dpp_loss if settings.loss == "dpp" else logistic_loss


def perturbation_for(given: str | perturb.Perturbation) -> perturb.Perturbation:
    if not isinstance(given, str):
        return given
    name, probability = parse_perturbation(given)
    return partial(getattr(perturb, name.replace("-", "_")), probability=probability)
