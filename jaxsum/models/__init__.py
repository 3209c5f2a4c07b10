"""Flax modules that give each step of a video an importance score, and a DPP over their scores.

They load on first use, so that the pretrained encoders beside them need not wait for Flax.
"""

import importlib
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from jaxsum.models.quality import dpp_loss, quality_kernel
    from jaxsum.models.scorers import MLP, PGLSum, Scorer, VASNet

__all__ = ["MLP", "PGLSum", "Scorer", "VASNet", "dpp_loss", "quality_kernel"]


def __getattr__(name: str) -> Any:
    if name not in __all__:
        raise AttributeError(f"module 'jaxsum.models' has no attribute {name!r}")
    home = "quality" if name in ("dpp_loss", "quality_kernel") else "scorers"
    return getattr(importlib.import_module(f"jaxsum.models.{home}"), name)
