"""Which clip the query shots come from, in five clips joined into one video.

    python benchmarks/video_queries.py CLIPS_FOLDER [--joined joined.mp4]

The folder holds the five files named in CLIPS. The clips that each query should find are
model-labelled. The match threshold was chosen on TUNED alone.
"""

import argparse
import tempfile
from fractions import Fraction
from pathlib import Path

import av
import numpy as np

import jaxsum

CLIPS = {
    "bunny": "big-buck-bunny-480p-30sec.mp4",
    "bottles": "bottle-detection.mp4",
    "cars": "car-detection.mp4",
    "people": "one-by-one-person-detection.mp4",
    "robots": "tears-of-steel-battle-clip-medium.webm",
}
TUNED = {
    "car": "cars",
    "bottle": "bottles",
    "bird": "bunny",
    "robot": "robots",
    "person": "people robots",
    "tree": "bunny",
    "flowers": "bunny",
    "table": "people bottles",
} | dict.fromkeys(("snowy mountain", "dog", "beach", "pizza", "airplane", "cat"), "")
UNTUNED = {
    "red car": "cars",
    "parking lot": "cars",
    "hand": "bottles robots",
    "drinking water": "bottles",
    "wooden floor": "people",
    "woman with long hair": "people",
    "clouds": "bunny robots",
    "stream": "bunny",
    "grass": "bunny",
    "cartoon": "bunny",
    "tower": "robots",
    "rope": "robots",
    "soldier": "robots",
    "gun": "robots",
} | dict.fromkeys(
    (
        "elephant",
        "birthday cake",
        "football match",
        "sailing boat",
        "guitar",
        "train",
        "baby",
        "horse",
    ),
    "",
)
RATE, SIZE = 24, (768, 432)


def clip_starts(folder):
    """Return each clip's first frame in the joined video, and the frame after the last."""
    frames = []
    for name in CLIPS.values():
        with av.open(folder / name) as clip:
            frames.append(clip.duration * RATE // av.time_base)
    return np.r_[0, np.cumsum(frames)]


def join(folder, path):
    starts = clip_starts(folder)
    with av.open(path, "w") as out:
        stream = out.add_stream("libx264", RATE, options={"preset": "veryfast", "crf": "21"})
        stream.codec_context.width, stream.codec_context.height = SIZE
        for name, first, end in zip(CLIPS.values(), starts, starts[1:], strict=False):
            with av.open(folder / name) as clip:
                frames = clip.decode(video=0)
                coming = next(frames)
                origin = coming.time
                for number in range(first, end):
                    while coming and coming.time - origin <= (number - first + 0.5) / RATE:
                        shown, coming = coming.reformat(*SIZE, "yuv420p"), next(frames, None)
                    frame = av.VideoFrame.from_ndarray(shown.to_ndarray(), "yuv420p")
                    frame.pts, frame.time_base = number, Fraction(1, RATE)
                    out.mux(stream.encode(frame))
        out.mux(stream.encode())


def seconds_by_clip(segments, starts):
    times = np.array([(s.start, s.end) for s in segments]).reshape(-1, 2)
    overlap = np.minimum(times[:, 1:], starts[1:]) - np.maximum(times[:, :1], starts[:-1])
    return dict(zip(CLIPS, overlap.clip(0).sum(axis=0), strict=True))


def report(joined, starts):
    for length in ("15%", "30s", "10s"):
        seconds = seconds_by_clip(jaxsum.summarize(joined, length=length).segments, starts)
        print(f"No query, {length}:", ", ".join(f"{k} {v:.1f} s" for k, v in seconds.items()))
    for title, queries in (("Tuned", TUNED), ("Untuned", UNTUNED)):
        print(f"\n| {title} query | Should find | Query seconds | From the right clips |")
        print("|---|---|---|---|")
        passed = 0
        for query, right in queries.items():
            found = [s for s in jaxsum.summarize(joined, query).segments if s.reason == "query"]
            seconds = seconds_by_clip(found, starts)
            total = sum(seconds.values())
            share = sum(seconds[clip] for clip in right.split()) / total if found else None
            passed += (share or 0) >= 0.8 if right else not found
            cell = "no match" if share is None else f"{share:.0%}"
            wanted = ", ".join(right.split()) or "nothing"
            print(f"| {query} | {wanted} | {total:.1f} | {cell} |", flush=True)
        print(f"\n{passed} of {len(queries)} reach 80%, or rightly match nothing.")


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("clips", type=Path, help="the folder of the five clips")
    parser.add_argument("--joined", type=Path, help="where to keep the joined video")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        joined = options.joined or Path(folder) / "joined.mp4"
        if not joined.exists():
            join(options.clips, joined)
        report(joined, clip_starts(options.clips) / RATE)


if __name__ == "__main__":
    main()
