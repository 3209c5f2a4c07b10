"""Rank correlations, summary overlap, ROUGE-SU and order similarity."""

from typing import TYPE_CHECKING, Any

from jaxsum.metrics.overlap import Match, f_score, hitting_recall, levenshtein_similarity, tag_match
from jaxsum.metrics.rouge import Sentences, oracle_summary, rouge_su

if TYPE_CHECKING:
    from jaxsum.metrics.rank import kendall_tau, spearman_rho

__all__ = [
    "Match",
    "Sentences",
    "f_score",
    "hitting_recall",
    "kendall_tau",
    "levenshtein_similarity",
    "oracle_summary",
    "rouge_su",
    "spearman_rho",
    "tag_match",
]


def __getattr__(name: str) -> Any:
    # Only these two need JAX, which takes longer to load than `jaxsum evaluate` does to run.
    if name not in ("kendall_tau", "spearman_rho"):
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    from jaxsum.metrics import rank

    return getattr(rank, name)
