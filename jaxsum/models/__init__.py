"""Flax modules that give each step of a video an importance score."""

from jaxsum.models.scorers import MLP, PGLSum, Scorer, VASNet

__all__ = ["MLP", "PGLSum", "Scorer", "VASNet"]
