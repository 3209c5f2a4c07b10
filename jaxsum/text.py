"""Words, as both the concept lexicon and ROUGE see them."""

import re


def words(text: str) -> list[str]:
    """Split as ROUGE-1.5.5 does, except that letters beyond ASCII are kept.

    >>> words("I didn't re-park")
    ['i', 'didn', 't', 're', 'park']
    """
    return re.findall(r"[^\W_]+", text.lower())
