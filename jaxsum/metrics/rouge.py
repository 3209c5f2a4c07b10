"""ROUGE-SU (Lin, 2004), and the summary that greedily maximises it.

In NumPy: the work is counting, and every summary has another length.
"""

from collections.abc import Iterable, Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from jaxsum.errors import InputError
from jaxsum.metrics.overlap import Match
from jaxsum.selections import checked_shots
from jaxsum.text import words

GAP = 4


class Sentences(NamedTuple):
    """One sentence for each shot, as word numbers from 1 in a row padded with 0."""

    table: np.ndarray

    @classmethod
    def of(cls, sentences: Iterable[str]) -> Sentences:
        numbers: dict[str, int] = {}
        rows = [[numbers.setdefault(w, len(numbers) + 1) for w in words(s)] for s in sentences]
        table = np.zeros((len(rows), max(map(len, rows), default=0)), np.int64)
        for row, own in zip(table, rows, strict=True):
            row[: len(own)] = own
        return cls(table)

    def text(self, shots: ArrayLike) -> np.ndarray:
        """Return the words of these shots, one sentence after another."""
        rows = self.table[checked_shots(shots, len(self.table))]
        return rows[rows > 0]


def _grams(text: np.ndarray, base: int, gap: int) -> np.ndarray:
    """Number each word and skip-bigram along the last axis. Padding (0) makes numbers below 1."""
    first = text * base
    # ROUGE-1.5.5 counts a word only if another follows it.
    parts = [first[..., :-1] * (text[..., 1:] > 0)]
    second = np.where(text > 0, text, -base * base)
    first = np.where(text > 0, first, -base * base)
    parts += [first[..., :-step] + second[..., step:] for step in range(1, gap + 2)]
    return np.concatenate(parts, axis=-1)


def _word_numbers(text: ArrayLike) -> np.ndarray:
    text = np.asarray(text)
    if text.ndim != 1 or (text.size and (text.dtype.kind not in "iu" or text.min() < 1)):
        raise InputError("expected two strings, or two texts from Sentences.text(shots)")
    return text


def rouge_su(summary: str | ArrayLike, reference: str | ArrayLike, *, gap: int = GAP) -> Match:
    """Return ROUGE-SU's precision, recall and F, as `ROUGE-1.5.5.pl -2 4 -u` gives them.

    Both texts are strings, or both are word numbers from `Sentences.text`.

    >>> rouge_su("a red car", "a car")
    Match(precision=0.4, recall=1.0, f=0.5714285714285714)
    """
    if isinstance(summary, str) and isinstance(reference, str):
        both = Sentences.of([summary, reference])
        summary, reference = both.text([0]), both.text([1])
    texts = _word_numbers(summary), _word_numbers(reference)
    base = 1 + int(max(text.max(initial=0) for text in texts))
    # Sorting is most of the work, and goes faster on narrower numbers.
    narrow = np.min_scalar_type(-2 * base * base)
    ours, theirs = (_grams(text.astype(narrow), base, gap) for text in texts)
    if not len(ours) or not len(theirs):
        return Match(0.0, 0.0, 0.0)
    # After one sort, each gram's run holds our copies and then theirs, told by the lowest bit.
    merged = np.concatenate([2 * ours, 2 * theirs + 1])
    merged.sort()
    bounds = np.concatenate([[0], (merged[1:] != merged[:-1]).nonzero()[0] + 1, [len(merged)]])
    kinds, counts = merged[bounds[:-1]], bounds[1:] - bounds[:-1]
    shared = np.minimum(counts[1:], counts[:-1]) @ (kinds[1:] == kinds[:-1] ^ 1)
    return Match.of(int(shared), len(ours), len(theirs))


def oracle_summary(
    sentences: Sentences, summaries: Sequence[ArrayLike], *, gap: int = GAP
) -> np.ndarray:
    """Add the shot that most raises the summed F against `summaries`, while any does.

    Summaries are lists of shots, and are read in the video's order. Ties go to the shot that most
    of them hold, and then to the earliest.
    """
    from scipy.sparse import coo_array

    if not isinstance(sentences, Sentences):
        raise InputError("pass the shots' sentences as Sentences.of(sentences)")
    # Words that no summary uses can never match, so one number serves for them all.
    texts = [sentences.text(np.sort(shots)) for shots in summaries]
    used = np.unique(np.concatenate([[0], *texts]))
    base = len(used) + 1
    renumber = np.full(sentences.table.max(initial=0) + 1, len(used))
    renumber[used] = np.arange(len(used))
    sentences = Sentences(renumber[sentences.table])
    theirs = [_grams(renumber[text], base, gap) for text in texts]
    known = np.unique(np.concatenate(theirs))
    columns = coo_array((np.arange(1, len(known) + 1), (known,)), (base * base,)).toarray()
    wanted = np.array([np.bincount(columns[g], minlength=len(known) + 1) for g in theirs])

    def count(texts: np.ndarray) -> tuple[coo_array, np.ndarray]:
        grams = _grams(texts, base, gap).clip(min=0)
        found = columns[grams]
        rows, places = found.nonzero()
        entries = np.ones(len(rows), int), (rows, found[rows, places])
        return coo_array(entries, (len(texts), len(known) + 1)).tocsr(), (grams > 0).sum(axis=1)

    # A shot changes only the grams within reach of where it goes in. Each change stays true
    # until a pick lands within that reach.
    shots, lengths = np.arange(len(sentences.table)), (sentences.table > 0).sum(axis=1)
    votes = sum(np.isin(shots, own) for own in summaries)
    reach = np.arange(gap + 1)
    changes, growth = count(sentences.table)
    around = np.zeros((len(shots), 2 * len(reach)), int)
    chosen, have, size, score = np.zeros(len(shots), bool), np.zeros(len(known) + 1, int), 0, 0.0
    while True:
        matches = np.minimum(have, wanted)
        at, owners = changes.indices, np.repeat(shots, np.diff(changes.indptr))
        after, scores = have[at] + changes.data, np.zeros(len(shots))
        for own, limit in zip(matches, wanted, strict=True):
            gain = np.bincount(owners, np.minimum(after, limit[at]) - own[at], len(shots))
            scores += 2 * (own.sum() + gain) / np.maximum(size + growth + limit.sum(), 1)
        scores = np.where(chosen, 0, scores.round(12))
        best = int(np.where(scores == scores.max(), votes, -1).argmax())
        if scores[best] <= score:
            return np.flatnonzero(chosen)
        chosen[best], score, size = True, scores[best], size + growth[best]
        have += changes[[best]].toarray()[0]

        text = np.pad(sentences.text(np.flatnonzero(chosen)), len(reach))
        now = text[np.cumsum(lengths * chosen)[:, None] + np.arange(2 * len(reach))]
        stale, around = np.flatnonzero((now != around).any(axis=1)), now
        left, right = np.hsplit(around[stale], 2)
        joined = np.hstack([left, sentences.table[stale], np.zeros_like(right)])
        np.put_along_axis(joined, len(reach) + lengths[stale, None] + reach, right, axis=1)
        (new, more), (old, less) = count(joined), count(around[stale])
        growth[stale] = more - less
        spread = coo_array(
            (np.ones_like(stale), (stale, np.arange(len(stale)))), (len(shots), len(stale))
        )
        changes = changes + spread.tocsr() @ (new - old - changes[stale])
