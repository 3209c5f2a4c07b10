"""Summarize a synthetic clip by the installed command, in the folder given."""

import subprocess
import sys
from pathlib import Path

import av
import numpy as np

from jaxsum import InputError
from jaxsum.video.encoders import open_encoder

try:
    open_encoder()
except InputError as error:
    print(f"Skipped, for want of the model: {error}")
    sys.exit()

folder = Path(sys.argv[1])
with av.open(folder / "clip.mp4", "w") as file:
    stream = file.add_stream("libx264", rate=2, width=64, height=64)
    for colour in np.repeat(255 * np.eye(3, dtype=np.uint8), 4, axis=0):
        file.mux(stream.encode(av.VideoFrame.from_ndarray(np.tile(colour, (64, 64, 1)))))
    file.mux(stream.encode())
command = "jaxsum summarize clip.mp4 --query red --length 3s --html clip.html"
subprocess.run(command.split(), cwd=folder, check=True)
