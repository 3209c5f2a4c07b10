"""Flax modules that give each step of a video an importance score.

They load on first use, so that the pretrained encoders beside them need not wait for Flax.
"""

from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from jaxsum.models.scorers import MLP, PGLSum, Scorer, VASNet

__all__ = ["MLP", "PGLSum", "Scorer", "VASNet"]


def __getattr__(name: str) -> Any:
    if name not in __all__:
        raise AttributeError(f"module 'jaxsum.models' has no attribute {name!r}")
    from jaxsum.models import scorers

    return getattr(scorers, name)
