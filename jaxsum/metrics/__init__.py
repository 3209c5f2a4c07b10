"""Rank correlations, summary overlap, ROUGE-SU and order similarity."""

from jaxsum.metrics.overlap import Match, f_score, hitting_recall, levenshtein_similarity, tag_match
from jaxsum.metrics.rank import kendall_tau, spearman_rho
from jaxsum.metrics.rouge import Sentences, oracle_summary, rouge_su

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
