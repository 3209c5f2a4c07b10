"""Checks of what users type, which need no heavy import."""

from collections.abc import Collection
from difflib import get_close_matches

from jaxsum.errors import InputError

PRECISIONS = ("auto", "float32", "bfloat16")
MAX_CONCEPTS = 512
QUERY_METHODS = ("uniform", "ranking", "submod", "quasi", "dpp", "seq-dpp", "sh-dpp", "best")


def choose(option: str, value: str, choices: Collection[str]) -> str:
    """Return the choice that `value` spells, in any letter case and with - or _."""
    spelt = str(value).strip().lower().replace("_", "-")
    if spelt not in choices:
        hint = "".join(f" (did you mean {near}?)" for near in get_close_matches(spelt, choices, 1))
        raise InputError(f"unknown {option} {value!r}{hint}; choose from {', '.join(choices)}")
    return spelt


def within(option: str, value: int, low: int, high: int) -> int:
    if not low <= value <= high or value != int(value):
        raise InputError(f"{option} must be a whole number from {low} to {high:,}, not {value}")
    return int(value)


def check_devices(devices: int | None) -> None:
    if devices is not None:
        within("devices", devices, 1, 10_000)
