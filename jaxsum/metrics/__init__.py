"""Rank correlations, summary overlap and order similarity."""

from jaxsum.metrics.overlap import f_score, levenshtein_similarity
from jaxsum.metrics.rank import kendall_tau, spearman_rho

__all__ = ["f_score", "kendall_tau", "levenshtein_similarity", "spearman_rho"]
