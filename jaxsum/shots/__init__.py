"""From steps to shots, and from scored shots to a summary."""

from jaxsum.shots.selection import knapsack, knapsack_summary, steps_to_shots

__all__ = ["knapsack", "knapsack_summary", "steps_to_shots"]
