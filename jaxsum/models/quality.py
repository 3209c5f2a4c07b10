"""A scorer as the quality term of a DPP over a video's steps, trained by its likelihood."""

import jax
import jax.numpy as jnp
from jaxtyping import Array, Bool, Float

from jaxsum import dpp
from jaxsum.dpp.kernels import as_float
from jaxsum.errors import InputError
from jaxsum.masks import real_steps
from jaxsum.models.layers import unit_rows

SUMMARY_PERCENT = 15
# A sigmoid rounds to 0 or 1 in float32, where the odds would not be finite.
_MARGIN = 1e-6


@jax.jit
def quality_kernel(
    scores: Float[Array, " steps"],
    features: Float[Array, "steps d"],
    *,
    where: Bool[Array, " steps"] | None = None,
    diversity: float = 0.5,
) -> dpp.Kernel:
    """Return the kernel qᵢ Sᵢⱼ qⱼ of one video, where q² is the odds of a score in (0, 1).

    S is `diversity` times the cosines of the features, centred on the video's mean, plus the
    rest times I. At 0, each step is chosen on its own, with its score as the probability.
    Below 1, subsets with steps that look the same stay possible, as people's summaries are.
    """
    where, features = _mask(where, scores, features[:, 0]), as_float(features)
    # Taking away one real row leaves a still video at exactly 0, not at noise to be scaled up.
    x = jnp.where(where[:, None], features - features[where.argmax()], 0)
    x = unit_rows(jnp.where(where[:, None], x - x.sum(axis=0) / jnp.maximum(where.sum(), 1), 0))
    similarity = dpp.LowRank(diversity**0.5 * x, 1 - diversity * (x * x).sum(axis=-1))
    chances = _chances(scores, where)
    return dpp.quality_similarity(jnp.sqrt(chances / (1 - chances)) * where, similarity)


@jax.jit
def dpp_loss(
    scores: Float[Array, " steps"],
    labels: Float[Array, " steps"],
    *,
    features: Float[Array, "steps d"],
    where: Bool[Array, " steps"] | None = None,
    diversity: float = 0.5,
) -> Float[Array, ""]:
    """Return -log P(the top 15% of steps by label) under `quality_kernel`, over the steps."""
    where = _mask(where, scores, labels)
    kernel = quality_kernel(scores, features, where=where, diversity=diversity)
    likelihood = dpp.log_prob(kernel, top_steps(labels, where), where=where)
    return -likelihood / jnp.maximum(where.sum(), 1)


def logistic_loss(
    scores: Float[Array, " steps"],
    labels: Float[Array, " steps"],
    *,
    where: Bool[Array, " steps"] | None = None,
) -> Float[Array, ""]:
    """Return `dpp_loss` at diversity 0, which needs no determinant."""
    where = _mask(where, scores, labels)
    chances = _chances(scores, where)
    each = jnp.log(jnp.where(top_steps(labels, where), chances, 1 - chances))
    return -each.sum(where=where) / jnp.maximum(where.sum(), 1)


def top_steps(labels: Float[Array, " steps"], where: Bool[Array, " steps"]) -> Array:
    """Mark the top 15% and what ties with them, unless that is the lowest label or a background."""
    count = -(-where.sum() * SUMMARY_PERCENT // 100)
    least = jnp.sort(jnp.where(where, labels, -jnp.inf))[-count]
    above = where & (labels > least)
    with_ties = where & (labels >= least) & (labels > jnp.where(where, labels, jnp.inf).min())
    return jnp.where(above.any() & (with_ties.sum() > 2 * count), above, with_ties)


def _mask(where: Array | None, scores: Array, other: Array) -> Array:
    if jnp.ndim(scores) != 1 or jnp.shape(scores) != jnp.shape(other):
        shapes = f"{jnp.shape(scores)} and {jnp.shape(other)}"
        raise InputError(f"expected one score, label and row of features a step, not {shapes}")
    return real_steps(where, jnp.shape(scores))


def _chances(scores: Array, where: Array) -> Array:
    # Squeezed rather than clipped, so that a confident mistake keeps its gradient.
    return _MARGIN + (1 - 2 * _MARGIN) * jnp.where(where, scores, 0.5)
