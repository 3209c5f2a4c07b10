"""What `jaxsum data` prints, from the same objects that `--json` gives."""

from collections import Counter
from pathlib import Path
from typing import Any

from rich.text import Text

from jaxsum.data.recipes import DESCRIPTIONS

# Each use, with what a video needs for it.
_USES = {
    "predict": ("predict", "features"),
    "train": ("train", "features and gtscore"),
    "tau": ("tau and rho", "labels that are not constant"),
    "f_score": ("F-score", "user_summary and change_points"),
    "shot_perturbations": ("shot perturbations", "features and change_points"),
}
Rows = list[tuple[str, str]]


def info(summary: dict[str, Any]) -> Text:
    blocks = [_block(file, _contents(file)) for file in summary["files"]]
    blocks += [_block(file, _splits(file)) for file in summary["splits"]]
    blocks += [Text(f"Note: {note}.") for note in summary["notes"]]
    return Text("\n\n").join(blocks)


def _block(file: dict[str, Any], rows: Rows) -> Text:
    rows = [*rows, *(("note", note) for note in file.get("notes", ()))]
    rows += [("problem", problem) for problem in file["problems"]] or [("problems", "none")]
    lines = [Text(f"  {name:<20}{text}", "red" if name == "problem" else "") for name, text in rows]
    return Text("\n").join([Text(file["path"], "bold"), *lines])


def _spread(counts: dict[str, int]) -> str:
    return f"{counts['total']:,}; {counts['min']:,} to {counts['max']:,} in a video"


def _contents(file: dict[str, Any]) -> Rows:
    if not (videos := file.get("videos")):
        return []
    if file["kind"] == "query":
        return [
            ("videos", f"{videos:,}, with {' and '.join(file['parts'])}"),
            ("shots", _spread(file["shots"])),
            ("concepts", str(len(file["concepts"]))),
            ("users' summaries", f"{file['summaries']:,}"),
            ("query summaries", f"{file['queries']:,}"),
        ]

    def some(name: str, count: int) -> str:
        return name if count == videos else f"{name} ({count:,} of {videos:,} videos)"

    rows = [
        ("videos", f"{videos:,}" + " (synthetic)" * file["synthetic"]),
        ("steps", _spread(file["steps"])),
        ("width", str(file["width"] or "no features")),
        ("encoder", file["encoder"] or "not named"),
        ("arrays", ", ".join(some(*each) for each in file["arrays"].items())),
    ]
    rows += [("recipe", f"{some(r, n)}: {DESCRIPTIONS[r]}") for r, n in file["recipes"].items()]
    # Counts leave out faulty videos, and one of those stops every use.
    for use, count in () if file["problems"] else file["uses"].items():
        heading, needs = _USES[use]
        answer = f"{some('partly', count) if count else 'no'}: needs {needs}"
        rows.append((heading, "yes" if count == videos else answer))
    return rows


def _splits(file: dict[str, Any]) -> Rows:
    sizes = Counter(
        ", ".join(f"{count:,} {side}" for side, count in split.items() if count)
        for split in file["splits"]
    )
    rows = [("splits", f"{count} of {size}") for size, count in sizes.items()]
    if not file["problems"]:
        rows += [("never tested", f"{file['untested']:,}")]
        rows += [("tested again", f"{file['retested']:,}")]
    return rows


def imported(summary: dict[str, Any]) -> Text:
    matches = summary["videos"].values()
    ways = Counter(match["matched_by"] for match in matches)
    added = Counter(name for match in matches for name in match["added"])
    lines = [f"Videos matched by {way}: {count:,}" for way, count in ways.items()]
    checked = [match["correlation"] for match in matches if match["correlation"] is not None]
    if checked:
        lines.append(f"Lowest correlation with gtscore: {min(checked):.3f}")
    if unchecked := len(matches) - len(checked):
        lines.append(f"Videos checked by length alone, as gtscore ranks nothing: {unchecked:,}")
    if summary["unlabelled"]:
        lines.append(f"Videos left without labels: {len(summary['unlabelled']):,}")
    if summary["constant"]:
        lines.append(
            f"Videos that keep a constant gtscore, which train learns nothing from: "
            f"{len(summary['constant']):,}. To replace it, delete it and import again."
        )
    if summary["empty"]:
        lines.append(
            f"Videos that keep a user_summary of zeros, which gives an F-score of 0: "
            f"{len(summary['empty']):,}. To replace it, delete it and import again."
        )
    lines += [f"Videos given {name}: {count:,}" for name, count in added.items()]
    return Text("\n".join([*lines, f"Saved in {summary['out']}"]))


def terms(sources: list[dict[str, str]]) -> Text:
    text = Text("These files are other people's work. Credit them, and keep to their terms.\n")
    for source in sources:
        text.append(f"\n{source['content']}\n", "bold")
        text.append(f"  Credit  {source['credit']}\n  Terms   {source['terms']}\n")
        text.append(
            "  From    github.com/{repository} at {commit:.8}, {folder}/\n".format(**source)
        )
    return text


def built(summary: dict[str, Any]) -> Text:
    lines = []
    for heading, paths in (("Wrote", summary["written"]), ("Already there:", summary["kept"])):
        folders: dict[Path, list[str]] = {}
        for path in paths:
            folders.setdefault(Path(path).parent, []).append(path)
        for folder, files in folders.items():
            named = files if len(files) < 3 else [f"{len(files)} files in {folder}"]
            lines += [f"{heading} {name}" for name in named]
    return Text("\n".join(lines))
