"""Small helpers for text."""

import re
from collections.abc import Sequence


def words(text: str) -> list[str]:
    """Split as ROUGE-1.5.5 does, except that letters beyond ASCII are kept.

    >>> words("I didn't re-park")
    ['i', 'didn', 't', 're', 'park']
    """
    return re.findall(r"[^\W_]+", text.lower())


def abridged(names: Sequence[str], most: int) -> str:
    """List the first names, and count the rest.

    >>> abridged(["a", "b", "c", "d"], 2)
    'a, b and 2 more'
    """
    rest = len(names) - most
    return ", ".join(names[:most]) + (f" and {rest:,} more" if rest > 0 else "")
