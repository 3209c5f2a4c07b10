"""Defaults and checks of what users type. Light enough for `--help`."""

import math
import re
from collections.abc import Sequence
from importlib.util import find_spec
from typing import NamedTuple

from jaxsum import options
from jaxsum.errors import InputError

DEFAULT_ENCODER = "google/siglip-base-patch16-224"
PRECISIONS = (*options.PRECISIONS, "int8")
_EXTRA = ("av", "huggingface_hub", "PIL", "tokenizers")
_NUMBER = r"((?:\d+(?:\.\d*)?|\.\d+)(?:e-?\d+)?)"
# Each form of a time has three groups: hours, minutes and seconds.
_CLOCK = r"(?:(\d+):)?(\d+):([0-5]\d(?:\.\d+)?)"
_UNITS = "".join(
    rf"(?:{_NUMBER}\s*(?:{names})\s*)?"
    for names in ("h|hrs?|hours?", "m|mins?|minutes?", "s|secs?|seconds?")
)


class Length(NamedTuple):
    """A share of the video, or else seconds."""

    value: float
    is_share: bool

    def seconds(self, duration: float) -> float:
        return self.value * duration if self.is_share else min(self.value, duration)


def parse_length(length: float | str) -> Length:
    """Read a share or a time.

    >>> [parse_length(length).seconds(200) for length in (0.15, "15%", "30s", "0.5 min")]
    [30.0, 30.0, 30.0, 30.0]
    >>> [parse_length(length).value for length in ("1:30", "1m30s", "90 Seconds", "1:00:05", "1h")]
    [90.0, 90.0, 90.0, 3605.0, 3600.0]
    """
    text = str(length).strip().lower()
    if time := re.fullmatch(_CLOCK, text) or re.fullmatch(_UNITS, text):
        hours, minutes, seconds = map(float, time.groups("0"))
        if 0 < (total := 3600 * hours + 60 * minutes + seconds) < math.inf:
            return Length(total, False)
    elif parts := re.fullmatch(rf"{_NUMBER}\s*(%?)", text):
        share = float(parts[1]) / (100 if parts[2] else 1)
        if 0 < share <= 1:
            return Length(share, True)
    raise InputError(f"length {length!r}: give a share up to 100%, such as 15%, or a time, as 30s")


def parse_concepts(concepts: str | Sequence[str] | None) -> tuple[str, ...]:
    """Split text at commas and line ends, and drop blanks and repeats.

    >>> parse_concepts("red  car, flowers, Red car,")
    ('red car', 'flowers')
    """
    if concepts is None:
        return ()
    parts = re.split(r"[,\n，、]", concepts) if isinstance(concepts, str) else concepts
    found: dict[str, str] = {}
    for name in filter(None, (" ".join(part.split()) for part in parts)):
        # Bytes that are not UTF-8 arrive as surrogates from a shell, or as NULs from UTF-16.
        if re.search(r"[\0\ud800-\udfff]", name):
            raise InputError(f"concept {name[:40]!r} is not UTF-8 text")
        if not any(map(str.isalnum, name)):
            raise InputError(f"concept {name!r} has no letter or digit")
        found.setdefault(name.casefold(), name)
    if len(found) > options.MAX_CONCEPTS:
        raise InputError(f"{len(found):,} concepts are over the limit of {options.MAX_CONCEPTS}")
    return tuple(found.values())


def require_video_extra() -> None:
    if missing := [name for name in _EXTRA if find_spec(name) is None]:
        raise InputError(f'video needs {", ".join(missing)}: pip install "jaxsum[video]"')
