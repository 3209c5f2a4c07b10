import shlex

import pytest

from jaxsum.cli.app import main
from jaxsum.video.encoders import Siglip
from tests.video import tiny


@pytest.fixture(scope="session")
def siglip(tmp_path_factory):
    """The folder of a tiny SigLIP."""
    folder = tmp_path_factory.mktemp("siglip")
    tiny.write_siglip(folder)
    return folder


@pytest.fixture(scope="session")
def encoder(siglip):
    return Siglip(str(siglip))


@pytest.fixture
def knows_colours(monkeypatch):
    """Stand in for training: a text that ends in a colour gets that colour's image embedding."""

    def embed_texts(self, texts):
        return self.embed_images([tiny.picture(text.split()[-1].lower()) for text in texts])

    monkeypatch.setattr(Siglip, "embed_texts", embed_texts)


@pytest.fixture(scope="session")
def scenes(tmp_path_factory):
    """100 seconds: red until 50, green until 56, blue until 90, then yellow."""
    path = tmp_path_factory.mktemp("scenes") / "scenes.mp4"
    return tiny.write_scenes(path, [("red", 50), ("green", 6), ("blue", 34), ("yellow", 10)])


@pytest.fixture
def command(siglip, tmp_path, monkeypatch, capsys):
    """Run a command in an empty folder, and return its status and two outputs."""
    monkeypatch.chdir(tmp_path)

    def run(line):
        words = shlex.split(line)
        if words[0] in ("summarize", "extract") and "--encoder" not in words:
            words += ["--encoder", str(siglip)]
        capsys.readouterr()
        with pytest.raises(SystemExit) as stop:
            main(words)
        return stop.value.code, *capsys.readouterr()

    return run
