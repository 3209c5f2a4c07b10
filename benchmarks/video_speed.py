"""The SigLIP encoder and the whole `jaxsum summarize` command, beside transformers.

    python benchmarks/video_speed.py --moving film.webm --still camera.mp4

Each command runs in a fresh process, with no cached features. The plain pipeline decodes, sends
every sampled frame through float32 transformers, and embeds the query. It renders its best windows
with jaxsum's code, so that both sides write a summary. Each side uses a GPU if it finds one.
"""

import argparse
import copy
import os
import shutil
import subprocess
import sys
import tempfile
import time
from functools import partial
from itertools import islice
from pathlib import Path

import numpy as np

from jaxsum.video.decode import Reader
from jaxsum.video.options import DEFAULT_ENCODER

QUERY = "person"
PEER_BATCH = {"cpu": 8, "cuda": 64}


def load_peer(name):
    import torch
    from transformers import AutoModel, AutoProcessor

    torch.set_grad_enabled(False)
    device = "cuda" if torch.cuda.is_available() else "cpu"
    return AutoModel.from_pretrained(name).eval().to(device), AutoProcessor.from_pretrained(name)


def peer_features(model, pixels):
    import torch

    batches = pixels.to(model.device).to(model.dtype).split(PEER_BATCH[model.device.type])
    found = torch.cat([model.vision_model(pixel_values=x).pooler_output for x in batches])
    return torch.nn.functional.normalize(found.float()).cpu().numpy()


def in_turn(functions, repeats):
    """Return each one's result, its first call's time, and its median over rounds taken in turn."""
    results, times = {}, {name: [] for name in functions}
    for _ in range(repeats + 1):
        for name, function in functions.items():
            time.sleep(0.2)  # the last side's threads spin for a while
            began = time.perf_counter()
            results[name] = function()
            times[name].append(time.perf_counter() - began)
    return {name: (results[name], own[0], np.median(own[1:])) for name, own in times.items()}


def time_encoders(options):
    """Frames are resized beforehand on both sides."""
    import torch

    from jaxsum.video.encoders import Siglip

    with Reader(options.moving) as reader:
        images = [sample.image() for sample in islice(reader.samples(), options.frames)]
    model, processor = load_peer(options.encoder)
    pixels = processor(images=images, return_tensors="pt").pixel_values
    sides = {
        f"transformers, {name}": partial(peer_features, copy.deepcopy(model).to(dtype), pixels)
        for name, dtype in (("float32", torch.float32), ("bfloat16", torch.bfloat16))
    }
    for precision in ("float32", "bfloat16", "int8"):
        encoder = Siglip(options.encoder, precision)
        prepared = [encoder.prepare(image) for image in images]
        sides[f"jaxsum, {precision}"] = partial(encoder.embed_prepared, prepared)
    rows = in_turn(sides, options.repeats)
    (exact, _, full), (_, _, half), *_ = rows.values()
    print(f"{len(images)} frames; auto is {Siglip(options.encoder).precision}.\n")
    print("| Encoder | Frames a second | First call | × float32 | × bfloat16 | Least cosine |")
    print("|---|---|---|---|---|---|")
    for name, (found, first, best) in rows.items():
        cosine = np.vecdot(found[: len(images)], exact).min()
        cells = f"{len(images) / best:.1f} | {first:.1f} s | {full / best:.2f} | {half / best:.2f}"
        print(f"| {name} | {cells} | {cosine:.5f} |", flush=True)


def plain_pipeline(video, name):
    """Only time counts here, so the best 15% of 3-second windows stand in for a selection."""
    import av
    import torch

    from jaxsum.video.render import render

    model, processor = load_peer(name)

    def frames():
        with av.open(video) as container:
            container.streams.video[0].thread_type = "AUTO"
            due = 0.0
            for frame in container.decode(video=0):
                if frame.time >= due:
                    due += 0.5
                    yield frame.to_image()

    features, images = [], frames()
    while batch := list(islice(images, PEER_BATCH[model.device.type])):
        pixels = processor(images=batch, return_tensors="pt").pixel_values
        features.append(peer_features(model, pixels))
    tokens = processor(text=[f"a photo of {QUERY}"], padding="max_length", return_tensors="pt")
    text = torch.nn.functional.normalize(model.text_model(**tokens.to(model.device)).pooler_output)
    scores = np.concatenate(features) @ text.cpu().numpy()[0]
    windows = scores[: len(scores) // 6 * 6].reshape(-1, 6).mean(axis=1)
    best = np.sort(np.argsort(-windows)[: max(round(0.15 * len(windows)), 1)])
    render(video, [(3.0 * n, 3.0 * n + 3) for n in best], "summary.mp4")


def timed(words, cache):
    # Moving the cache folder must not move the downloaded model.
    from huggingface_hub.constants import HF_HUB_CACHE

    environment = os.environ | {"XDG_CACHE_HOME": str(cache), "HF_HUB_CACHE": HF_HUB_CACHE}
    with tempfile.TemporaryDirectory() as folder:
        began = time.perf_counter()
        done = subprocess.run(
            [sys.executable, *words], cwd=folder, env=environment, capture_output=True, text=True
        )
        if done.returncode:
            raise RuntimeError(done.stderr)
        return time.perf_counter() - began


def time_commands(options):
    print("\n| Footage | Plain pipeline | jaxsum, first ever | Programs cached | Second query |")
    print("|---|---|---|---|---|")
    for kind in ("moving", "still"):
        video, encoder = str(getattr(options, kind).resolve()), ["--encoder", options.encoder]
        ours = ["-m", "jaxsum", "summarize", video, *encoder, "--query"]
        with tempfile.TemporaryDirectory() as name:
            cache = Path(name)
            plain = timed([str(Path(__file__).resolve()), "--plain", video, *encoder], cache)
            cold = timed([*ours, QUERY], cache)
            shutil.rmtree(cache / "jaxsum" / "features")
            warm, again = timed([*ours, QUERY], cache), timed([*ours, "table"], cache)
        cells = " | ".join(f"{s:.1f} s ({plain / s:.1f}×)" for s in (cold, warm))
        print(f"| {kind} | {plain:.1f} s | {cells} | {again:.1f} s |", flush=True)


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--moving", type=Path, help="a video in which every frame differs")
    parser.add_argument("--still", type=Path, help="a video from a fixed camera")
    parser.add_argument("--encoder", default=DEFAULT_ENCODER, help="a hub name or absolute path")
    parser.add_argument("--frames", type=int, default=48, help="for timing the encoder")
    parser.add_argument("--repeats", type=int, default=3)
    parser.add_argument("--only", choices=("encoder", "command"))
    parser.add_argument("--plain", help=argparse.SUPPRESS)
    options = parser.parse_args()
    if options.plain:
        return plain_pipeline(options.plain, options.encoder)
    if not (options.moving and options.still):
        parser.error("give --moving and --still")
    os.environ["XLA_PYTHON_CLIENT_PREALLOCATE"] = "false"  # the sides share one GPU
    if options.only != "command":
        time_encoders(options)
    if options.only != "encoder":
        time_commands(options)
    return None


if __name__ == "__main__":
    main()
