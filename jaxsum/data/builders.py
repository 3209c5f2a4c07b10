"""TVSum, SumMe and QFVS, put together from their sources' files."""

import zipfile
from collections.abc import Iterable
from dataclasses import replace
from pathlib import Path

import numpy as np

from jaxsum.data import safe_hdf5
from jaxsum.data.dataset import Dataset, Video
from jaxsum.data.eccv16 import save_dataset
from jaxsum.data.files import read_document
from jaxsum.data.label_tables import Annotation, video_key
from jaxsum.data.labels import STRIDE, label_arrays, read_labels

Files = dict[str, Path]  # one source's files, by their path within it
_CLIP_SECONDS = 2


def tvsum(labels: Files, shots: Files, features: Files, out: Path) -> None:
    """Each step takes the I3D features of the clip that holds its frame."""
    from scipy.io import loadmat

    annotations = read_labels(*labels.values()).videos.values()
    boundaries = loadmat(shots["shot_TVSum.mat"])["shot_boundaries"].ravel()
    details = read_document(features["tvsum_anno.json"])
    made = []
    for number, ((_, annotation), edges) in enumerate(zip(annotations, boundaries, strict=True), 1):
        edges = edges.ravel().astype(int)
        video = _labelled(f"video_{number}", annotation, np.c_[edges[:-1], edges[1:] - 1])
        fps = float(details[video.name]["fps"])
        clips = np.load(features[f"video_features/{video.name}_rgb.npy"], allow_pickle=False)
        clip_of_step = (np.asarray(video.picks) / fps / _CLIP_SECONDS).astype(int)
        made.append((replace(video, features=clips.take(clip_of_step, 0, mode="clip")), fps))
    _save(made, "i3d-rgb", out)


def summe_labels(labels: Files, shots: Files, out: Path) -> None:
    _save(_summe(labels, shots), None, out)


def summe_dino(labels: Files, shots: Files, features: Files, out: Path) -> None:
    """Keep the videos that have features. Each step takes those of the nearest sampled frame."""
    made = []
    for video, fps in _summe(labels, shots):
        if path := features.get(f"{video.name}_embeddings.npy"):
            # The source's rows went through a softmax, which leaves them almost alike. Undo it.
            rows = np.log(np.load(path, allow_pickle=False))
            rows -= rows.mean(axis=1, keepdims=True)
            sampled = np.load(features[f"{video.name}_samples.npy"], allow_pickle=False)
            nearest = abs(np.subtract.outer(np.asarray(video.picks), sampled)).argmin(axis=1)
            made.append((replace(video, features=rows[nearest]), fps))
    _save(made, "dino", out)


def _summe(labels: Files, shots: Files) -> list[tuple[Video, float]]:
    from scipy.io import loadmat

    annotations = read_labels(*labels.values()).videos
    made = []
    for key, entry in read_document(shots["segmentations.json"]).items():
        path, annotation = annotations[video_key(entry["video_name"])]
        change_points = np.array([(shot["start"], shot["end"]) for shot in entry["segments"]])
        fps = loadmat(path, variable_names=["FPS"])["FPS"].item()
        made.append((_labelled(key, annotation, change_points), float(fps)))
    return made


def _labelled(key: str, annotation: Annotation, change_points: np.ndarray) -> Video:
    frames = np.asarray(annotation.values)
    picks = np.arange(0, frames.shape[1], STRIDE)
    arrays = label_arrays(frames, annotation.chosen, picks, change_points)
    return Video(
        key,
        gtscore=arrays["gtscore"],
        picks=picks,
        n_frames=frames.shape[1],
        change_points=change_points,
        user_scores=arrays.get("user_scores"),
        user_summary=arrays["user_summary"],
        name=annotation.name,
    )


def _save(made: Iterable[tuple[Video, float]], encoder: str | None, out: Path) -> None:
    rates = dict(made)
    save_dataset(Dataset(list(rates), encoder=encoder), out)
    safe_hdf5.add_arrays(out, {video.key: {"fps": fps} for video, fps in rates.items()})


def qfvs(files: Files, out: Path) -> None:
    with zipfile.ZipFile(out, "w") as archive:
        for name, path in files.items():
            # A ZipInfo has a fixed date, so every build gives the same archive.
            archive.writestr(zipfile.ZipInfo(name), path.read_bytes(), zipfile.ZIP_DEFLATED)
