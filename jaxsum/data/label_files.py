"""Parsing each kind of label file."""

import re
import zlib
from collections import defaultdict
from pathlib import Path
from typing import Any

import h5py
import numpy as np

from jaxsum.data.files import read_document
from jaxsum.data.label_tables import Annotation, Row, from_rows, stacked, video_key
from jaxsum.data.table import read_rows, read_text
from jaxsum.errors import InputError, located

SUFFIXES = (".csv", ".tsv", ".json", ".mat")
_KEYS = ("ranges", "user_scores", "scores", "user_summary")
_SCORE_LIST = re.compile(r"(\d, ?){3}\d")


def read_file(path: Path) -> dict[str, Annotation] | list[str]:
    """Return the labels in one file, by `video_key`. TVSum's info.tsv gives only a list of keys."""
    suffix = path.suffix.lower()
    if suffix == ".json":
        document = read_document(path)
        with located(path):
            return _json(document, path.stem)
    if suffix == ".mat":
        with located(path):
            return _matlab(path)
    if suffix not in (*SUFFIXES, ".txt"):
        raise InputError(
            f"{path}: labels must be a {', '.join(SUFFIXES)} file, or a folder of them"
        )
    text = read_text(path)
    with located(path):
        rows = [(f"line {line}", cells) for line, cells in read_rows(text)]
        if not rows:
            raise InputError("is empty")
        # Either of TVSum's tables may have gained a title, and anno.tsv a header.
        for top, (_, cells) in enumerate(rows[:20]):
            if {"category", "video_id", "title", "url"} <= set(header := [*map(video_key, cells)]):
                return _tvsum_list(rows[top + 1 :], header.index("video_id"))
        listing = [any(map(_SCORE_LIST.search, cells)) for _, cells in rows]
        if 2 * sum(listing) > len(rows):
            return _tvsum_rows(rows[listing.index(True) :])
        return from_rows(rows, path.stem)


def _tvsum_list(rows: list[Row], column: int) -> list[str]:
    for place, cells in rows:
        if not any(cells[column : column + 1]):
            raise InputError(f"{place}: the video is missing")
    return [video_key(cells[column]) for _, cells in rows]


def _tvsum_rows(rows: list[Row]) -> dict[str, Annotation]:
    videos, names = defaultdict(list), {}
    for place, cells in rows:
        with located(place):
            lists = [cell for cell in cells if _SCORE_LIST.search(cell)]
            # pandas puts the row's number before the three columns.
            numbered = len(cells) > 3 and cells[0].isdigit()
            others = [cell for cell in cells[numbered:] if cell not in lists]
            if len(lists) != 1 or not any(others[:1]):
                raise InputError("should hold a video, a category and its scores")
            names[key := video_key(others[0])] = others[0]
            videos[key].append(stacked([lists[0].split(",")])[0])
    found = {}
    for key, series in videos.items():
        with located(names[key]):
            found[key] = Annotation(values=stacked(series), unit="frame", name=names[key])
    return found


def _matlab(path: Path) -> dict[str, Annotation]:
    from scipy.io.matlab import MatReadError, loadmat

    try:
        if h5py.is_hdf5(path):
            with h5py.File(path) as file:
                group = file["tvsum50"]
                pairs = zip(group["video"][:, 0], group["user_anno"][:, 0], strict=True)
                videos = {"".join(map(chr, file[name][:, 0])): file[x][()] for name, x in pairs}
            chosen = False
        else:
            # SumMe numbers each annotator's segments, and leaves other frames at 0.
            matrix = loadmat(path, variable_names=["user_score"])["user_score"]
            videos, chosen = {path.stem: matrix.T}, True
    except KeyError:
        raise InputError("holds neither TVSum's 'tvsum50' nor SumMe's 'user_score'") from None
    except OSError, ValueError, TypeError, IndexError, MatReadError, zlib.error:
        raise InputError("not a MATLAB file, or damaged") from None
    return {
        video_key(name): Annotation(values=stacked(values), chosen=chosen, unit="frame", name=name)
        for name, values in videos.items()
    }


def _json(document: Any, name: str, nested: bool = False) -> dict[str, Annotation]:
    if not document or not isinstance(document, list | dict):
        raise InputError("holds no labels")
    if isinstance(document, list):
        if isinstance(document[0], dict):
            return _records([(f"item {i}", item) for i, item in enumerate(document, 1)], name)
        if isinstance(document[0], list):
            raise InputError("lists of lists are ambiguous; put them under 'ranges' or 'scores'")
        document = {"scores": document}

    fields = {key.casefold(): value for key, value in document.items()}
    if (key := next((key for key in _KEYS if key in fields), None)) is None:
        if nested or not all(isinstance(value, list | dict) for value in document.values()):
            raise InputError(f"has none of {', '.join(map(repr, _KEYS))}")
        found: dict[str, Annotation] = {}
        for video, labels in document.items():
            with located(video):
                if found.keys() & (more := _json(labels, video, nested=True)).keys():
                    raise InputError("names a video twice")
                found |= more
        return found

    value = fields[key]
    with located(repr(key)):
        if not value or not isinstance(value, list | dict):
            raise InputError("should be a list, or an object with a list for each annotator")
        if key == "ranges":
            return _records(_range_records(value), name)
        if isinstance(value, dict):
            value = list(value.values())
        values = stacked(value if isinstance(value[0], list) else [value])
    return {video_key(name): Annotation(values=values, chosen=key == "user_summary")}


def _range_records(value: list | dict) -> list[tuple[str, Any]]:
    records = []
    for annotator, ranges in value.items() if isinstance(value, dict) else [(None, value)]:
        if not ranges or not isinstance(ranges, list):
            raise InputError(f"{annotator}: should be a list of one or more ranges")
        for index, item in enumerate(ranges, 1):
            place = f"range {index}" + (f" of {annotator}" if annotator else "")
            if isinstance(item, list) and len(item) in (2, 3):
                item = dict(zip(("start", "end", "score"), item, strict=False))
            if not isinstance(item, dict):
                raise InputError(f"{place}: should be [start, end] or [start, end, score]")
            records.append((place, item | ({"annotator": annotator} if annotator else {})))
    return records


def _records(records: list[tuple[str, Any]], name: str) -> dict[str, Annotation]:
    """Read objects as the rows of a table, so that both forms follow the same rules."""
    items = []
    for place, record in records:
        if not isinstance(record, dict):
            raise InputError(f"{place}: should be an object, like the first")
        items.append((place, {key.casefold(): value for key, value in record.items()}))
    header = list({key: None for _, item in items for key in item})
    rows = [(place, [_cell(item.get(key)) for key in header]) for place, item in items]
    return from_rows([(records[0][0], header), *rows], name)


def _cell(value: object) -> str:
    if isinstance(value, float):
        return np.format_float_scientific(value)  # never mistaken for grouped thousands
    return "" if value is None else str(value).strip()
