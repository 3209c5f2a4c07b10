"""The text of one file in a query dataset, as arrays. Errors name the line."""

import re
from bisect import bisect_right
from collections.abc import Sequence

import numpy as np

from jaxsum.data.table import number, read_rows
from jaxsum.errors import InputError, located
from jaxsum.query.context import shot_means
from jaxsum.query.dataset import Lexicon, spelling
from jaxsum.text import words

_SHOT_COLUMNS = ("shot", "shots", "shotid", "shotnumber")
_UNSCORED = re.compile(r'([\s,;"-]|none|missing|\?|#n/a|#[a-z/0]+[!?])+', re.IGNORECASE)
_THOUSANDS = re.compile(r"(?<![\d,])(\d{1,2}),(\d{3})(?!,?\d)")


def names_in(line: str) -> list[str]:
    """Split a list of names, dropping quotes, brackets and a lone dash, which stands for none."""
    names = (name.strip().strip("'\"‘’“”[]").strip() for name in re.split("[,;\t\r\n]", line))
    return [name for name in names if spelling(name)]


def _numbered(text: str) -> list[tuple[int, str]]:
    if not text.strip(" ,;\t\xa0\r\n"):
        raise InputError("is empty")
    return list(enumerate(re.split("\r*\n|\r", text), 1))


def shot_lines(text: str, count: int | None) -> list[tuple[int, str]]:
    """Return each shot's line number and line, given the number of shots if it is known.

    An empty line is a shot, unless it ends the file or `count` shows that it is not.
    """
    lines = _numbered(text)
    filled = [(n, line) for n, line in lines if line.strip(" ,;\t\xa0")]
    last = filled[-1][0]
    if count == len(filled):
        return filled
    if count is not None and last <= count <= len(lines) - (not lines[-1][1]):
        return lines[:count]
    if len(filled) > 2 and [n for n, _ in filled] == list(range(1, last + 1, 2)):
        raise InputError("every second line is empty; remove them, or write - for an empty shot")
    return lines[:last]


def tags(lines: Sequence[tuple[int, str]], concepts: Lexicon) -> np.ndarray:
    # Without a lexicon, row numbers would pass for concepts, each shown by one shot.
    firsts = [words(text)[:1] for _, text in lines]
    if len(lines) > 2 and any(firsts == [[str(n + k)] for n in range(len(lines))] for k in (0, 1)):
        raise InputError("its lines start with shot numbers; remove them, as line N is shot N")
    mask, known = np.zeros((len(lines), len(concepts)), bool), {}
    for row, (line, text) in zip(mask, lines, strict=True):
        if text not in known:
            with located(f"line {line}"):
                known[text] = [concepts.number(name) for name in names_in(text)]
        row[known[text]] = True
    return mask


def _is_number(cell: str) -> bool:
    return bool(re.match(r"[+-]?[\d.,]+(e[+-]?\d+)?$|-?(nan|inf|n/?a|null)$", cell, re.IGNORECASE))


def _share_of_numbers(cells: Sequence[str]) -> float:
    return sum(map(_is_number, cells)) / sum(map(bool, cells))


def _refuse_unscored(text: str, header: int, last: int) -> None:
    """Such a row may be a shot whose scores are missing. Dropping it would move the later ones."""
    for line, cells in _numbered(text)[header:last]:
        if cells.strip(" \xa0") and _UNSCORED.fullmatch(cells):
            raise InputError(f"line {line}: has no scores; fill it, or remove it if it is no shot")


def scores(text: str, is_counted: bool = False) -> tuple[dict[str, np.ndarray], np.ndarray]:
    """Return each concept's scores by shot, and the shot of each row.

    Rows of one shot are averaged first, and then a concept takes the best of its detectors.
    `is_counted` says that another file has a line for each shot, so that a lost row would show.
    """
    rows = read_rows(text)
    first = next((n for n, (_, cells) in enumerate(rows) if _share_of_numbers(cells) >= 0.5), 0)
    if first == 0:
        raise InputError("needs a row of concept names, then a row of scores for each shot")
    # Above the numbers may stand titles, which fill fewer cells, and then units.
    above = rows[:first] if any(len(x) > 1 for _, x in rows[:first]) else [rows[first - 1]]
    top, header = max(above, key=lambda row: sum(map(bool, row[1])))
    rows = rows[first:]
    # A column without a name holds the row numbers of pandas or R, and one without numbers, notes.
    kept = [
        column
        for column, name in enumerate(header)
        if spelling(name) and any(_is_number("".join(x[column : column + 1])) for _, x in rows)
    ]
    values = np.zeros((len(rows), len(kept)))
    for own, (line, cells) in zip(values, rows, strict=True):
        with located(f"line {line}"):
            if not max(kept, default=0) < len(cells) <= len(header):
                raise InputError(f"has {len(cells)} values for {len(header)} names")
            own[:] = [number(cells[column]) for column in kept]

    names = [header[column].partition(":")[0].strip() for column in kept]
    keys, lines = np.array([spelling(name) for name in names]), [line for line, _ in rows]
    is_shot, ids = np.isin(keys, _SHOT_COLUMNS), np.arange(len(values))
    if (bad := (abs(values - 0.5) > 0.5) & ~is_shot).any():
        row, column = np.argwhere(bad)[0]
        value = values[row, column]
        raise InputError(f"line {lines[row]}: {names[column]} is {value:g}, outside 0 to 1")
    if is_shot.any():
        given = values[:, is_shot.argmax()]
        if (gaps := ~np.isin(np.diff(given, prepend=0), (0, 1)) | (given == 0)).any():
            raise InputError(
                f"line {lines[gaps.argmax()]}: shots must count up from 1 without gaps"
            )
        ids = given.astype(int) - 1
    elif not is_counted:
        _refuse_unscored(text, top, lines[-1])
    means, columns = shot_means(values, ids), np.flatnonzero(~is_shot)
    concepts = {names[column].lower(): names[column] for column in columns}.values()
    if len(concepts) > len(set(keys[columns])):
        raise InputError("two concepts' names differ only in spaces or punctuation")
    return {name: means[:, keys == spelling(name)].max(axis=1) for name in concepts}, ids


def summary(text: str, count: int, sentences: Sequence[str] | None) -> np.ndarray:
    """Return the shots, from 0, that a file lists by their numbers from 1 or their sentences."""
    lines = [(n, line) for n, line in _numbered(text) if spelling(line)]
    cells = [(n, re.findall(r'[^\s,;"[\]]+', line)) for n, line in lines]
    if sentences is not None and 2 * sum(all(map(_is_number, x)) for _, x in cells) < len(cells):
        return _by_sentence(lines, sentences)
    # Lines above the first that starts with a digit, or is mostly numbers, are titles.
    listing = [re.match(r"\W*\d", own[0]) or _share_of_numbers(own) > 0.5 for _, own in cells]
    first, shots = next((n for n, is_list in enumerate(listing) if is_list), 0), []
    widths = [len(own) for _, own in cells[first:]]
    headed = first and set(widths) == {_columns(lines[first - 1][1])} != {1}
    # Nobody wraps a list this narrowly: these are ranges, or shots beside row numbers or scores.
    if headed or (len(widths) > 1 and set(widths) in ({2}, {3})):
        raise InputError("is a table of several columns; keep only the one with shot numbers")
    for (line, whole), (_, own) in zip(lines[first:], cells[first:], strict=True):
        with located(f"line {line}"):
            if (pair := _THOUSANDS.search(whole)) and int(pair[1] + pair[2]) <= count:
                one, two = pair[1] + pair[2], f"{pair[1]}, {pair[2]}"
                raise InputError(f"{pair[0]} may be one shot or two; write {one} or {two}")
            for shot in map(number, own):
                if shot % 1 or not 1 <= shot <= count:
                    raise InputError(f"shot {shot:g} is not one of 1 to {count}")
                shots.append(int(shot) - 1)
    return np.array(shots, int)


def _columns(title: str) -> int:
    return len(re.split("[,;\t]", title.rstrip(" ,;\t")))


def _by_sentence(lines: list[tuple[int, str]], sentences: Sequence[str]) -> np.ndarray:
    """A sentence that several shots share means the next such shot."""
    places: dict[str, list[int]] = {}
    for shot, sentence in enumerate(sentences):
        places.setdefault(spelling(sentence), []).append(shot)
    shots = [-1]
    for line, text in lines:
        if not (own := places.get(spelling(text))):
            raise InputError(f"line {line}: no shot has the sentence {text.strip()[:60]!r}")
        shots.append(own[bisect_right(own, shots[-1]) % len(own)])
    return np.array(shots[1:], int)
