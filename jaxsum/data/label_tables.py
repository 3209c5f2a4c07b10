"""Labels laid out as rows: time ranges, or a score for each frame or step."""

import re
import unicodedata
from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from jaxsum.arrays import every_nth
from jaxsum.data.table import number
from jaxsum.errors import InputError, located

Row = tuple[str, list[str]]  # where it is, such as "line 3", and its cells

_TIME = "(time)?(in)?(s|secs?|seconds|h?h?mmss)?"
_COLUMNS = {
    "video": "(video|file)(name|id|file)?|clip",
    "annotator": "(annotator|user|rater|labell?er|worker)(name|id)?",
    "start": f"(start|begin|from){_TIME}",
    "end": f"(end|stop|to){_TIME}",
    "score": "scores?|importance(score)?|rating",
    "frame": "frame(index|idx|number|id)?",
    "step": "step(index|idx|number)?",
}
_CONTENT = _COLUMNS.keys() - {"video", "annotator"}
# Columns of numbers that are nobody's scores.
_BOOKKEEPING = (
    "|unnamed.*|id|index|no|row|fps|(shot|scene|segment)(id|index|idx|number|no)?"
    "|(time(stamp)?|duration|length)(in)?(s|secs?|seconds|ms|milliseconds|mins?|minutes|h?h?mmss)?"
    "|secs?|seconds|milliseconds|minutes|h?h?mmss"
)
_TELLING_ROWS = 8
_TOTALS = (
    "(scores?|rating|importance)?"
    "(mean|average|avg|median|total|sum|gt|sd|std|stdd?ev|standarddeviation|var|variance"
    "|min|minimum|max|maximum|count)(scores?|rating|importance|all)?"
    "|(n|num)(annotators|users|raters)"
)
# These are also people's names or initials. Each gives the values that the statistic may have.
_NAMES_OR_TOTALS: dict[str, Callable[[np.ndarray], list]] = {
    "max": lambda x: [x.max(axis=1)],
    "min": lambda x: [x.min(axis=1)],
    "sd": lambda x: [x.std(axis=1, ddof=n) for n in (0, 1)],
    "var": lambda x: [x.var(axis=1, ddof=n) for n in (0, 1)],
}
_ROUNDING = 0.051
_CLOCK = re.compile(r"(?:(\d+):(?=[0-5]?\d:))?(\d+):([0-5]?\d(?:[.,]\d+)?)")
VIDEO_SUFFIX = re.compile(
    r"\.(3gp|asf|avi|dv|flv|m2?ts|m4v|mkv|mov|mp4|mpe?g|mxf|ogv|ts|vob|webm|wmv)$", re.IGNORECASE
)


class Range(NamedTuple):
    start: float
    end: float
    score: float | None
    place: str


@dataclass(eq=False)
class Annotation:
    """One video's labels, as a list of ranges or a row of values for each annotator.

    Attributes:
      chosen: whether they only say what is in the summary, rather than give scores.
      unit: "frame" or "step", if the file says what the values count.
      name: the video's name as TVSum or SumMe spell it.
      gaps: the empty lines within a lone column, each of which may be a missing value.
    """

    ranges: list[list[Range]] | None = None
    values: np.ndarray | None = None
    chosen: bool = False
    unit: str | None = None
    name: str | None = None
    gaps: Sequence[str] = ()


def video_key(name: str) -> str:
    """Return `name` without what varies between a label file and a video file's name."""
    return VIDEO_SUFFIX.sub("", _folded(name).replace("\\", "/").rpartition("/")[2])


def _folded(name: str) -> str:
    return "_".join(unicodedata.normalize("NFKC", name).casefold().rstrip(". ").split())


def from_rows(rows: list[Row], stem: str) -> dict[str, Annotation]:
    """Return each video's labels. Without a `video` column, they are those of the video `stem`."""
    # A title above the header may itself be a column's name, such as "Scores".
    named = [len(set(map(_role, cells)) & _CONTENT) for _, cells in rows[:20]]
    top = max(range(len(named)), key=lambda i: (named[i], len(rows[i][1]))) if any(named) else None
    if top is None and rows and all(len(cells) == 1 for _, cells in rows):
        rows, top = [("", ["score"]), *rows], 0
    if top is None:
        raise InputError(
            "needs a header row that names 'start' and 'end' in seconds, or 'score', 'frame' or "
            "'step'"
        )
    (place, header), body = rows[top], rows[top + 1 :]
    if len(header) == 1:  # with one column, a comma can only be a decimal mark
        body = [(where, [",".join(cells)]) for where, cells in body]
    body = [row for row in body if row[1] != header]  # files joined end to end repeat it
    if body and _plain(body[-1][1][0]) in ("total", "totals", "grandtotal"):
        body.pop()  # a spreadsheet's sums, which would pass for one more annotator
    if not body:
        raise InputError("has a header but no labels")
    for where, cells in body:
        if len(cells) > len(header):
            raise InputError(
                f"{where}: has {len(cells)} cells, but the header has {len(header)}; "
                "put quotes around a cell that holds a comma"
            )
        cells += [""] * (len(header) - len(cells))
    with located(place):
        columns, scores = _columns(header, body)
    _refuse_grouping(body, [*scores, *(columns[k] for k in ("start", "end") if k in columns)])

    videos: dict[str, dict[str, list[Row]]] = defaultdict(lambda: defaultdict(list))
    if "video" in columns:
        _refuse_namesakes(cells[columns["video"]] for _, cells in body)
    for where, cells in body:
        names = {"video": stem, "annotator": ""}
        for role in names.keys() & columns.keys():
            if not (name := cells[columns[role]]):
                raise InputError(f"{where}: the {role} is missing")
            names[role] = name
        videos[video_key(names["video"])][_folded(names["annotator"])].append((where, cells))
    read = _ranges if "start" in columns else _values
    found = {name: read(groups.values(), columns, scores) for name, groups in videos.items()}
    if len(header) == 1:
        found[video_key(stem)].gaps = _gaps([where for where, _ in body])
    return found


def _refuse_namesakes(names: Iterable[str]) -> None:
    """Cameras reuse file names, and labels are matched without their folder."""
    seen: dict[str, tuple[str, str]] = {}
    for name in dict.fromkeys(names):
        folder = _folded(name).replace("\\", "/").removeprefix("./").rpartition("/")[0]
        other_folder, other = seen.setdefault(video_key(name), (folder, name))
        if other_folder != folder:
            raise InputError(
                f"{other} and {name} share a name; rename one of the videos, "
                "or leave out the folders if they are one video"
            )


def _gaps(places: list[str]) -> list[str]:
    lines = [int(place[5:]) for place in places if re.fullmatch(r"line \d+", place)]
    return [f"line {n}" for before, after in pairwise(lines) for n in range(before + 1, after)]


def _plain(name: str) -> str:
    return re.sub(r"[\W_]", "", name.casefold())


def _role(name: str) -> str | None:
    return next((role for role, form in _COLUMNS.items() if re.fullmatch(form, _plain(name))), None)


def _is_number(cell: str) -> bool:
    try:
        number(cell)
    except InputError:
        return False
    return True


def _columns(header: list[str], body: list[Row]) -> tuple[dict[str, int], list[int]]:
    """Return the column of each role, and the columns that hold scores."""
    columns: dict[str, int] = {}
    others = []
    for index, name in enumerate(header):
        if (role := _role(name)) in columns:
            raise InputError(f"both {header[columns[role]]!r} and {name!r} give the {role}")
        if role:
            columns[role] = index
        elif not re.fullmatch(_BOOKKEEPING, _plain(name)):
            others.append(index)
    if ("start" in columns) != ("end" in columns):
        raise InputError("ranges need both a 'start' and an 'end' column")
    if not columns.keys() & {"start", "frame", "step"}:
        for name in header:
            if re.match("start|end|time|sec", _plain(name)):
                raise InputError(f"cannot use {name!r}; give 'start' and 'end', in seconds")
    if "score" in columns:
        return columns, [columns["score"]]
    numeric = [index for index in others if any(_is_number(cells[index]) for _, cells in body)]
    if "start" in columns and numeric:
        raise InputError(
            f"cannot tell what {header[numeric[0]]!r} holds; name it 'score', or remove it"
        )
    numeric = _without_totals(header, body, numeric) or numeric
    if "start" not in columns and not numeric:
        raise InputError("has no column of scores")
    _refuse_counter(header, body, numeric)
    return columns, numeric


def _without_totals(header: list[str], body: list[Row], columns: list[int]) -> list[int]:
    names = {index: _plain(header[index]) for index in columns}
    rows = body[every_nth(len(body), 1000)]
    people = [index for index in columns if not re.fullmatch(_TOTALS, names[index])]
    for name, statistic in _NAMES_OR_TOTALS.items():
        for index in (index for index in columns if names[index] == name):
            values = np.array([[_or_zero(cells[n]) for n in (index, *people)] for _, cells in rows])
            forms = statistic(values[:, 1:]) if len(people) > 1 else []
            if not any(np.allclose(values[:, 0], form, 0, _ROUNDING) for form in forms):
                people.append(index)
    return sorted(people)


def _refuse_counter(header: list[str], body: list[Row], columns: list[int]) -> None:
    """Refuse a column that keeps rising past all the others, as time does under any name."""
    if len(columns) < 2 or len(body) < _TELLING_ROWS:
        return
    # Evenly spread neighbouring pairs of rows tell as much as all of them.
    starts = every_nth(len(body) - 1, 1000)
    pairs = zip(body[:-1][starts], body[1:][starts], strict=True)
    values = np.array(
        [[[_or_zero(cells[index]) for index in columns] for _, cells in pair] for pair in pairs]
    )
    tops = values.max(axis=(0, 1))
    rising = (values[:, 1] > values[:, 0]).mean(axis=0) > 0.9
    if rising.any() and not rising.all() and tops[rising].max() > tops[~rising].max():
        name = header[columns[(tops * rising).argmax()]]
        raise InputError(f"{name!r} keeps rising, unlike scores; name it 'time', or remove it")


def _or_zero(cell: str) -> float:
    return number(cell) if _is_number(cell) else 0


def _refuse_grouping(body: list[Row], columns: list[int]) -> None:
    """Refuse a number such as 1,500 unless the rest of the file shows what its mark means."""
    doubtful = {}
    decimal: set[str] = set()
    for where, cells in body:
        for cell in (cells[index] for index in columns):
            if match := re.fullmatch(r"[1-9]\d{0,2}([.,])\d{3}", cell):
                doubtful[match[1]] = where, cell
            else:
                decimal.update(mark for mark in ".," if mark in cell)
    for mark, (where, cell) in doubtful.items():
        if mark not in (decimal or {"."}):
            whole, fraction = cell.split(mark)
            raise InputError(
                f"{where}: {cell!r} may be a decimal or count thousands; "
                f"write {whole}.{fraction}0 or {whole}{fraction}"
            )


def _seconds(cell: str) -> float:
    if match := _CLOCK.fullmatch(cell):
        return 3600 * int(match[1] or 0) + 60 * int(match[2]) + number(match[3])
    if not _is_number(bare := cell.removesuffix("s")):
        raise InputError(
            f"{cell[:40]!r} is not seconds or h:mm:ss" if cell else "a time is missing"
        )
    return number(bare)


def _ranges(groups: Iterable[list[Row]], columns: dict[str, int], scores: list[int]) -> Annotation:
    ranges: list[list[Range]] = []
    for rows in groups:
        ranges.append([])
        for where, cells in rows:
            with located(where):
                start, end = (_seconds(cells[columns[role]]) for role in ("start", "end"))
                if not 0 <= start < end:
                    raise InputError(f"{start:g} to {end:g} s must run forward, from 0 or later")
                score = _score(cells[scores[0]]) if scores else None
            ranges[-1].append(Range(start, end, score, where))
    return Annotation(ranges=ranges, chosen=not scores)


def _score(cell: str) -> float:
    if not cell:
        raise InputError("a score is missing")
    return number(cell)


def _values(groups: Iterable[list[Row]], columns: dict[str, int], scores: list[int]) -> Annotation:
    unit = next((unit for unit in ("step", "frame") if unit in columns), None)
    series: list[Iterable[float]] = []
    for rows in groups:
        table: list[list[float]] = []
        for where, cells in rows:
            with located(where):
                position = number(cells[columns[unit]]) if unit else len(table)
                table.append([position, *(_score(cells[index]) for index in scores)])
        order = np.argsort([row[0] for row in table], kind="stable")
        positions, *values = np.array(table)[order].T
        due = np.arange(len(rows)) + (positions[0] == 1)
        if (wrong := np.flatnonzero(positions != due)).size:
            raise InputError(
                f"{rows[order[wrong[0]]][0]}: has {unit} {positions[wrong[0]]:g} where "
                f"{due[wrong[0]]} is due; list every {unit} once, from 0 or 1"
            )
        series += values
    return Annotation(values=stacked(series), unit=unit)


def stacked(series: Iterable) -> np.ndarray:
    """Return one row of finite values for each annotator."""
    try:
        rows = [np.asarray(row, float) for row in series]
    except TypeError, ValueError, OverflowError:
        raise InputError("scores must be numbers") from None
    if not rows or any(row.ndim != 1 or not row.size for row in rows):
        raise InputError("needs a list of numbers for each annotator")
    for index, row in enumerate(rows, 1):
        if len(row) != len(rows[0]):
            raise InputError(f"annotator 1 has {len(rows[0])} values, but {index} has {len(row)}")
        if not (usable := abs(row) <= np.finfo(np.float32).max).all():
            value = f"value {usable.argmin() + 1} of annotator {index}"
            raise InputError(f"{value} is not a number that float32 holds")
    return np.stack(rows)
