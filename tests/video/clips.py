"""Small synthetic videos, whose frames carry their own number and whose sound is timed beeps."""

from fractions import Fraction

import av
import numpy as np

BITS = 12
BEEP = 0.02  # seconds


def numbered(number, size=(96, 64)):
    """Return an RGB picture of upright stripes that spell `number` in binary."""
    width, height = size
    bits = number >> (np.arange(width) * BITS // width) & 1
    return np.broadcast_to((30 + 190 * bits)[:, None], (height, width, 3)).astype(np.uint8)


def number_of(image):
    columns = ((np.arange(BITS) + 0.5) * image.shape[1] / BITS).astype(int)
    return int((image[len(image) // 2, columns].mean(-1) > 125) @ (1 << np.arange(BITS)))


def beeps(times, seconds, rate=48000):
    """Return silence with a short 1 kHz tone starting at each of `times`."""
    sound = np.zeros(round(seconds * rate), np.float32)
    tone = 0.8 * np.sin(2 * np.pi * 1000 * np.arange(round(BEEP * rate)) / rate)
    for time in times:
        part = sound[round(time * rate) :][: len(tone)]
        part[:] = tone[: len(part)]
    return sound


def write(
    path,
    images=50,
    *,
    fps=25,
    times=None,
    codec="libx264",
    pix_fmt="yuv420p",
    options=None,
    sounds=(),
    prepare=None,
    format=None,
    muxer=None,
):
    """Write a video and return its path.

    `images` is a list of RGB arrays or frames, or how many numbered ones to make. `times` gives
    each one's timestamp in seconds. Each of `sounds` is a dict with `pieces`, a list of (start,
    samples), and optionally `rate`, `layout`, `codec` and `default`. `prepare` is called with the
    video stream before anything is written.
    """
    if isinstance(images, int):
        images = [numbered(number) for number in range(images)]
    frames = [
        av.VideoFrame.from_ndarray(np.ascontiguousarray(image), "rgb24")
        if isinstance(image, np.ndarray)
        else image
        for image in images
    ]
    tick = 1 / Fraction(fps) if times is None else Fraction(1, 1000)
    if options is None and codec == "libx264":
        options = {"preset": "veryfast", "crf": "18", "g": "25"}
    with av.open(f"file:{path}", "w", format=format, container_options=muxer) as container:
        packets = []
        if frames:
            video = container.add_stream(codec, rate=fps, options=options)
            context = video.codec_context
            context.width, context.height = frames[0].width, frames[0].height
            context.pix_fmt, context.time_base = pix_fmt, tick
            if prepare:
                prepare(video)
        tracks = [_add_sound(container, sound) for sound in sounds]
        for index, frame in enumerate(frames):
            frame.pts = index if times is None else round(times[index] * 1000)
            frame.time_base = tick
            packets += video.encode(frame)
        if frames:
            packets += video.encode()
        for packet in packets:
            packet.duration = round(1 / Fraction(fps) / packet.time_base)
        for track, sound in zip(tracks, sounds, strict=True):
            packets += _encode_sound(track, sound["pieces"])
        container.mux(sorted(packets, key=lambda packet: packet.dts * packet.time_base))
    return path


def _add_sound(container, sound):
    track = container.add_stream(
        sound.get("codec", "aac"), sound.get("rate", 48000), layout=sound.get("layout", "mono")
    )
    track.disposition = int(sound.get("default", False))
    return track


def _encode_sound(track, pieces):
    packets, layout, rate = [], track.codec_context.layout, track.codec_context.rate
    for start, samples in pieces:
        for offset in range(0, len(samples), 1024):
            part = np.repeat(samples[offset : offset + 1024], layout.nb_channels)
            frame = av.AudioFrame.from_ndarray(part[None], "flt", layout.name)
            frame.rate, frame.time_base = rate, Fraction(1, rate)
            frame.pts = round(start * rate) + offset
            packets += track.encode(frame)
    return packets + track.encode()


def read(path):
    """Return the time and the RGB picture of every frame, by PyAV alone."""
    with av.open(f"file:{path}") as container:
        frames = list(container.decode(video=0))
        return np.array([f.time for f in frames]), [f.to_ndarray(format="rgb24") for f in frames]


def numbers(path):
    return [number_of(image) for image in read(path)[1]]


def beep_times(path):
    """Return when each beep starts."""
    with av.open(f"file:{path}") as container:
        loud = [
            frame.time + np.flatnonzero(abs(frame.to_ndarray()[0]) > 0.2) / frame.rate
            for frame in container.decode(audio=0)
        ]
    times = np.concatenate(loud)
    return times[np.diff(times, prepend=-1) > BEEP]


def corners():
    """Return a picture that looks different in each of the eight orientations."""
    colours = np.array([[(220, 30, 30), (30, 220, 30)], [(30, 30, 220), (200, 200, 200)]], np.uint8)
    return colours.repeat(32, 0).repeat(48, 1)


def difference(image, expected):
    assert image.shape == expected.shape
    return np.median(abs(image.astype(int) - expected).max(-1))


BT601, BT709, BT2020 = (0.299, 0.114), (0.2126, 0.0722), (0.2627, 0.0593)
COLOURS = [
    {"weights": BT601, "tag": 6},
    {"weights": BT709, "tag": 1},
    {"weights": BT2020, "tag": 9},
    {"weights": BT709, "tag": 1, "full": True},
    {"weights": BT601, "tag": 5, "full": True},
    {"weights": BT601, "tag": 2},
    {"weights": BT709, "tag": 2, "size": (1280, 720)},
]


def write_colour(path, rgb, weights, tag, full=False, size=(64, 48)):
    """Write one flat frame, converted by the standards' formulas, with FFmpeg's matrix `tag`."""
    (red, green, blue), (kr, kb) = np.divide(rgb, 255), weights
    luma = kr * red + (1 - kr - kb) * green + kb * blue
    chroma = np.array([(blue - luma) / (2 - 2 * kb), (red - luma) / (2 - 2 * kr)])
    values = [255 * luma, *(128 + 255 * chroma)] if full else [16 + 219 * luma, *128 + 224 * chroma]
    frame = av.VideoFrame(*size, "yuv420p")
    for plane, value in zip(frame.planes, values, strict=True):
        plane.update(bytes([round(value)]) * plane.buffer_size)

    def label(stream):
        stream.codec_context.colorspace, stream.codec_context.color_range = tag, 1 + full

    return write(path, [frame], prepare=label)


def damage(path, packet):
    """Overwrite one video packet of an mp4."""
    with av.open(f"file:{path}") as container:
        start, size = [(each.pos, each.size) for each in container.demux(video=0)][packet]
    content = bytearray(path.read_bytes())
    content[start : start + size] = b"\xff" * size
    path.write_bytes(content)
    return path
