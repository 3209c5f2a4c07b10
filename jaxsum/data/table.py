"""Rows and numbers from CSV text, as people and spreadsheets save it."""

import csv
import io
import math
import re
from collections.abc import Iterator
from contextlib import suppress
from functools import partial
from itertools import islice

from jaxsum.data.files import MAX_DOCUMENT_BYTES, PathLike, existing_file
from jaxsum.errors import InputError, located

# In order of preference: beside tabs or semicolons, a comma is part of a cell.
_SEPARATORS = "\t;,"
_DECLARED = re.compile(r'"?sep=(.)"?[,;\t]*(?=[\r\n]|$)', re.IGNORECASE)
_NUMBER = re.compile(r"[+-]?(\d+[.,]?\d*|[.,]\d+)(e[+-]?\d+)?", re.IGNORECASE)


def read_text(path: PathLike) -> str:
    path = existing_file(path)
    if path.stat().st_size > MAX_DOCUMENT_BYTES:
        raise InputError(f"{path}: larger than the limit of 1 GiB")
    with located(path):
        try:
            return re.sub("\r\n?", "\n", decode(path.read_bytes()))
        except OSError as error:
            raise InputError(f"cannot read: {error.strerror}") from None


def decode(content: bytes) -> str:
    """Return UTF-8 text, without its byte-order mark."""
    # UTF-16 without a mark can be valid UTF-8, but is full of NULs.
    with suppress(UnicodeDecodeError):
        if b"\0" not in content:
            return content.decode("utf-8-sig")
    raise InputError("not UTF-8 text; save it again as UTF-8")


def read_rows(text: str) -> list[tuple[int, list[str]]]:
    r"""Return each row's line number, from 1, and its cells, stripped.

    Cells are separated by tabs, semicolons or commas, or as a first line `sep=` says. Empty rows
    are dropped, and so are the empty cells that end a row: rows may differ in length.

    >>> read_rows("start;end;\n\n1,5; 3;\n")
    [(1, ['start', 'end']), (3, ['1,5', '3'])]
    """
    if declared := _DECLARED.match(text):
        separator, text = declared[1], text[declared.end() :]
    else:
        separator = _separator(text)
    parse = partial(csv.reader, delimiter=separator, skipinitialspace=True)
    lines = io.StringIO(text, newline=None).readlines()
    reader, rows, line = parse(lines), [], 1
    try:
        for row in reader:
            if reader.line_num > line:
                own = (re.sub('" +', '"', text) for text in lines[line - 1 : reader.line_num])
                if _swallows_rows(row, separator) or not _is_valid(parse(own, strict=True)):
                    raise InputError(f"line {line}: a quote is opened and not closed")
            cells = [cell.strip() for cell in row]
            while cells and not cells[-1]:
                cells.pop()
            if cells:
                rows.append((line, cells))
            line = reader.line_num + 1
    except csv.Error as error:
        raise InputError(f"line {line}: not valid CSV: {error}") from None
    return rows


def _is_valid(strict_reader: Iterator[list[str]]) -> bool:
    try:
        next(strict_reader)
    except csv.Error:
        return False
    return True


def _swallows_rows(row: list[str], separator: str) -> bool:
    """Whether a cell holds whole rows of data, as between two ditto marks."""
    inner = (line.split(separator) for cell in row for line in cell.split("\n")[1:])
    return any(
        len(cells) >= max(len(row), 2) and any(re.fullmatch(r" *\d[\d.,:]* *", x) for x in cells)
        for cells in inner
    )


def _separator(text: str) -> str:
    """Return the first separator that most lines have outside quotes."""
    unquoted = io.StringIO(re.sub(r'"[^"]*"', "_", text[:1_000_000]), newline=None)
    lines = list(islice(filter(None, map(str.strip, unquoted)), 200))
    counts = {mark: sum(mark in line for line in lines) for mark in _SEPARATORS}
    most = max(counts.values())
    return next((mark for mark, count in counts.items() if 2 * count > most), ",")


def number(cell: str) -> float:
    """Return the finite number in `cell`. A comma is a decimal mark, like a point.

    >>> number("0,25"), number("-1e3")
    (0.25, -1000.0)
    """
    text = cell.strip().replace("−", "-")
    if _NUMBER.fullmatch(text) and math.isfinite(value := float(text.replace(",", "."))):
        return value
    raise InputError(f"{cell[:40]!r} is not a number" if text else "a number is missing")
