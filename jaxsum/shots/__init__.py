"""Finding shots, and going from steps to shots and from scored shots to a summary."""

from jaxsum.shots.kts import kts
from jaxsum.shots.selection import knapsack, knapsack_summary, steps_to_shots

__all__ = ["knapsack", "knapsack_summary", "kts", "steps_to_shots"]
