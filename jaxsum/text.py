"""Small helpers for text."""

import re
import unicodedata
from collections.abc import Sequence


def words(text: str) -> list[str]:
    """Split as ROUGE-1.5.5 does, except that letters beyond ASCII are kept, with their marks.

    >>> words("I didn't re-park")
    ['i', 'didn', 't', 're', 'park']
    >>> words("कार, कर"), words("Cafe\u0301") == ["café"]
    (['कार', 'कर'], True)
    """
    # macOS writes an accent apart from its letter, above all in file names.
    text = unicodedata.normalize("NFC", text.lower())
    return re.findall(r"\w\S*", re.sub(r"[^\w\s]|_", _mark_or_space, text))


def _mark_or_space(found: re.Match) -> str:
    return found[0] if unicodedata.category(found[0]).startswith("M") else " "


def abridged(names: Sequence[str], most: int) -> str:
    """List the first names, and count the rest.

    >>> abridged(["a", "b", "c", "d"], 2)
    'a, b and 2 more'
    """
    rest = len(names) - most
    return ", ".join(names[:most]) + (f" and {rest:,} more" if rest > 0 else "")
