"""From a decoded frame to the picture a player shows: upright, in square pixels, in its colours."""

import threading
from fractions import Fraction
from functools import lru_cache
from typing import Any

import av
import numpy as np
from av.video.reformatter import ColorRange, VideoReformatter

Size = tuple[int, int]  # width, height

# FFmpeg's numbers for colour matrices, and swscale's names for them.
_MATRICES = {1: "ITU709", 4: "FCC", 5: "ITU601", 6: "ITU601", 7: "SMPTE240M", 9: "BT2020"}
_BLACK = (16, 128, 128)


class Painter:
    """Converts one video's frames, from any thread. `first` gives the orientation of them all."""

    def __init__(self, first: av.VideoFrame, pixel_aspect: Fraction | None) -> None:
        matrix: Any = first.side_data.get("DISPLAYMATRIX")  # type: ignore[call-overload]
        # A stored point (x, y) is shown at (ax + cy, bx + dy).
        a, b, _, c, d = np.frombuffer(matrix, np.int32)[:5].tolist() if matrix else (1, 0, 0, 0, 1)
        self._turned = abs(b) > abs(a)
        signs = (b, c) if self._turned else (d, a)
        self._flips = tuple(axis for axis in (0, 1) if signs[axis] < 0)
        self._aspect = pixel_aspect if pixel_aspect and 0.2 <= pixel_aspect <= 5 else 1
        # Setting up a scaler costs more than using it, so each kind of result keeps its own.
        self._scaler = lru_cache(8)(lambda *_: VideoReformatter())
        self._lock = threading.Lock()

        self.canvas = _even(self.size(first))
        self.matrix = _matrix(first)
        self.primaries, self.transfer = first.color_primaries, first.color_trc

    def size(self, frame: av.VideoFrame) -> Size:
        return self._swapped((max(round(frame.width * self._aspect), 1), frame.height))

    def rgb(self, frame: av.VideoFrame, size: Size | None = None) -> np.ndarray:
        converted = self._convert(frame, size or self.size(frame), "rgb24")
        return np.ascontiguousarray(self._upright(converted.to_ndarray()))

    def yuv(self, frame: av.VideoFrame) -> av.VideoFrame:
        """Return limited-range yuv420p that fills `canvas`, with black bars if need be."""
        size = width, height = self.size(frame)
        if _even(size) != self.canvas or min(size) < 2:
            scale = min(self.canvas[0] / width, self.canvas[1] / height)
            size = _even((round(width * scale), round(height * scale)))
        colours = {"dst_colorspace": _MATRICES[self.matrix], "dst_color_range": ColorRange.MPEG}
        converted = self._convert(frame, size, "yuv420p", **colours)
        if size == self.canvas and not self._turned and not self._flips:
            return converted

        # An odd row or column is cropped: scaling it away would blur all the others.
        stored = self._swapped(_even(size))
        result = av.VideoFrame(*self.canvas, "yuv420p")
        for index, black in enumerate(_BLACK):
            columns, rows = (side // (2 if index else 1) for side in stored)
            picture = self._upright(_plane(converted, index)[:rows, :columns])
            plane = _plane(result, index)
            unit = 1 if index else 2  # luma moves by whole chroma samples
            top, left = np.subtract(plane.shape, picture.shape) // (2 * unit) * unit
            plane[:] = black
            plane[top : top + picture.shape[0], left : left + picture.shape[1]] = picture
        return result

    def _convert(self, frame: av.VideoFrame, size: Size, form: str, **colours: Any) -> Any:
        width, height = self._swapped(size)
        if not frame.format.is_rgb and not frame.format.has_palette:
            colours["src_colorspace"] = _MATRICES[_matrix(frame)]
        with self._lock:
            return self._scaler(size, form).reformat(
                frame, width, height, form, interpolation="BILINEAR", threads=1, **colours
            )

    def _swapped(self, size: Size) -> Size:
        return (size[1], size[0]) if self._turned else size

    def _upright(self, pixels: np.ndarray) -> np.ndarray:
        return np.flip(pixels.swapaxes(0, 1) if self._turned else pixels, self._flips)


def _matrix(frame: av.VideoFrame) -> int:
    """Return the frame's colour matrix. Untagged, it is BT.709 for HD, as players assume."""
    if frame.colorspace in _MATRICES:
        return frame.colorspace
    return 1 if frame.width >= 1280 or frame.height > 576 else 6


def _even(size: Size) -> Size:
    return max(size[0] // 2 * 2, 2), max(size[1] // 2 * 2, 2)


def _plane(frame: av.VideoFrame, index: int) -> np.ndarray:
    plane: Any = frame.planes[index]
    return np.frombuffer(plane, np.uint8).reshape(-1, plane.line_size)[:, : plane.width]
