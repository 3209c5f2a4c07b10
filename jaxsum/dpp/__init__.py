"""Determinantal point processes: likelihoods, MAP, sampling, relaxations and sequences.

A kernel `L` gives each subset S the probability det(L_S) / det(L + I). It is a dense
`[..., n, n]` array or a `LowRank`. Subsets are boolean masks, and `where` is False on padding.
"""

from jaxsum.dpp.check import check_kernel
from jaxsum.dpp.exact import exact_map
from jaxsum.dpp.greedy import greedy_map
from jaxsum.dpp.kernels import Kernel, LowRank, quality_similarity
from jaxsum.dpp.likelihood import log_normalizer, log_prob
from jaxsum.dpp.marginals import condition, expected_size, marginal_kernel, marginals
from jaxsum.dpp.relax import expected_reward, relaxed_subset, softmax_extension
from jaxsum.dpp.sampling import Decomposition, decompose, sample
from jaxsum.dpp.sequential import (
    SequenceState,
    sequence_init,
    sequence_log_prob,
    sequence_map,
    sequence_sample,
    sequence_step,
)

__all__ = [
    "Decomposition",
    "Kernel",
    "LowRank",
    "SequenceState",
    "check_kernel",
    "condition",
    "decompose",
    "exact_map",
    "expected_reward",
    "expected_size",
    "greedy_map",
    "log_normalizer",
    "log_prob",
    "marginal_kernel",
    "marginals",
    "quality_similarity",
    "relaxed_subset",
    "sample",
    "sequence_init",
    "sequence_log_prob",
    "sequence_map",
    "sequence_sample",
    "sequence_step",
    "softmax_extension",
]
