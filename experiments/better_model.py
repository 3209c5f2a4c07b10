"""`best` beside `ridge`, held out, with a paired interval; motion and audio features apart."""

from dataclasses import replace

import h5py
import numpy as np
from importance_common import difference, make_parser, prepare

import jaxsum

parser = make_parser(__doc__, quick="the first partition only")
parser.add_argument("--motion-audio", help="an h5 file of flow, audio and clip_of_step by video")
parser.add_argument("--optimistic", action="store_true", help="also select on the test videos")
options = parser.parse_args()
data, out, folds = prepare("better-model", options)


def with_features(kinds):
    """Put the kinds side by side, each scaled to a mean length of 1 within the video."""
    if kinds == ["given"]:
        return data
    videos = []
    with h5py.File(options.motion_audio) as file:
        for video in data:
            more = file[video.key]
            clips = more["clip_of_step"][()]
            parts = [video.features if k == "given" else more[k][()][clips] for k in kinds]
            parts = [x.astype(np.float32) for x in parts]
            scaled = [x / (np.linalg.norm(x, axis=1).mean() or 1) for x in parts]
            videos.append(replace(video, features=np.hstack(scaled)))
    return replace(data, videos=videos, encoder=None)


settings = [("given", "val")] + [("given", "test")] * options.optimistic
if options.motion_audio:
    settings += [(kinds, "val") for kinds in ("flow", "audio", "given+flow+audio")]
runs, lines = {}, [data.name + " (synthetic)" * data.synthetic, ""]
lines += ["| Features | Model | Tau ± s.d. | Rho | Minus ridge | Minus given |", "|---" * 6 + "|"]
for kinds, select in settings:
    dataset = with_features(kinds.split("+"))
    for model in ("ridge", "best"):
        run = runs[kinds, model, select] = jaxsum.cross_validate(
            model, dataset, select=select, out=out / f"{kinds}-{model}-{select}", **folds
        )
        cells = [
            kinds,
            model + ", chosen on test (optimistic)" * run.optimistic,
            f"{run.kendall:.3f} ± {run.summary()['std']['kendall'] or 0:.3f}",
            f"{run.spearman:.3f}",
            difference(run, runs[kinds, "ridge", select]),
            difference(run, runs["given", model, select]),
        ]
        lines.append(f"| {' | '.join(cells)} |")
(out / "table.md").write_text("\n".join(lines) + "\n", encoding="utf-8")
print(*lines, sep="\n")
