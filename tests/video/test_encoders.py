import json
import shutil

import huggingface_hub
import numpy as np
import pytest
from safetensors.numpy import save_file

from jaxsum import InputError
from jaxsum.video.encoders import open_encoder
from tests.video import tiny


@pytest.fixture
def folder(siglip, tmp_path):
    return shutil.copytree(siglip, tmp_path / "copy")


@pytest.fixture
def hub_cache(tmp_path, monkeypatch):
    """An empty hub cache, and no network."""
    monkeypatch.setattr(huggingface_hub.constants, "HF_HUB_CACHE", str(tmp_path / "hub"))
    monkeypatch.setattr(huggingface_hub.constants, "HF_HUB_OFFLINE", True)
    return tmp_path / "hub"


def test_the_name_follows_the_weights(encoder, folder):
    assert open_encoder(folder).name == encoder.name
    tiny.write_siglip(folder, seed=1)
    other = open_encoder(folder)
    assert other.name != encoder.name and other.key != encoder.key


def test_offline_without_the_model(hub_cache):
    with pytest.raises(InputError, match=r"some/model: .*not downloaded yet.*cannot be reached"):
        open_encoder("some/model")


def test_a_downloaded_model_needs_no_network(encoder, siglip, hub_cache, monkeypatch):
    model = hub_cache / "models--some--model"
    shutil.copytree(siglip, model / "snapshots" / ("a" * 40))
    (model / "refs").mkdir()
    (model / "refs" / "main").write_text("a" * 40)
    monkeypatch.setattr(huggingface_hub, "hf_hub_download", None)
    assert open_encoder("some/model", text=True).name == encoder.name


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("model.safetensors", None, "model.safetensors: no such file"),
        ("model.safetensors", "cut short", "not SigLIP weights"),
        ("config.json", json.dumps({"model_type": "clip"}), "type clip, not siglip"),
        ("config.json", "[]", "should hold a JSON object"),
        ("tokenizer.json", "{}", "not a tokenizer"),
    ],
)
def test_a_bad_folder(folder, name, content, message):
    (folder / name).unlink()
    if content:
        (folder / name).write_text(content)
    with pytest.raises(InputError, match=message):
        open_encoder(folder, text=True)


def test_files_that_are_not_googlenet(tmp_path):
    (tmp_path / "googlenet.pth").write_bytes(b"PK a pickle")
    save_file({"other": np.zeros(3)}, tmp_path / "other.safetensors")
    for name in ("googlenet.pth", "other.safetensors"):
        with pytest.raises(InputError, match="not torchvision's GoogLeNet weights in safetensors"):
            open_encoder(tmp_path / name)
    with pytest.raises(InputError, match=r"\.safetensors file of GoogLeNet weights"):
        open_encoder("googlenet")


def test_googlenet_takes_no_query(tmp_path):
    tiny.write_googlenet(tmp_path / "g.safetensors")
    with pytest.raises(InputError, match="no text tower"):
        open_encoder(tmp_path / "g.safetensors", text=True)
