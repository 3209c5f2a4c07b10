import numpy as np
import pytest
import scipy.linalg
import torch
from PIL import Image
from safetensors.torch import load_file, save_file
from transformers import AutoModel, AutoProcessor, SiglipImageProcessorPil

from jaxsum import InputError, machine
from jaxsum.models import eight_bit
from jaxsum.video.encoders import Siglip
from jaxsum.video.options import DEFAULT_ENCODER
from tests.video import tiny


def images(count):
    """Blotchy pictures of several sizes, larger and smaller than the network's input."""
    random = np.random.default_rng(0)
    sizes = [(481, 270), (20, 30), (224, 224), (360, 640), (97, 55)][:count]
    blotches = (Image.fromarray(random.integers(0, 256, (9, 9, 3), np.uint8)) for _ in sizes)
    return [np.asarray(image.resize(size, 0)) for image, size in zip(blotches, sizes, strict=True)]


@pytest.fixture(scope="module")
def small_model(tmp_path_factory):
    folder = tmp_path_factory.mktemp("siglip")
    model = tiny.write_siglip(folder)
    pixels = SiglipImageProcessorPil(**tiny.PROCESSOR)(images(5), return_tensors="pt").pixel_values
    tokens = torch.tensor([[3, 4, 5, 6, 1, 1, 1, 1], [2, 8, 1, 1, 1, 1, 1, 1], [7] * 7 + [1]])
    with torch.no_grad():
        return folder, model(input_ids=tokens, pixel_values=pixels)


@pytest.mark.parametrize(("precision", "tolerance"), [("float32", 1e-5), ("bfloat16", 2e-2)])
def test_images_match_transformers(small_model, precision, tolerance):
    folder, expected = small_model
    found = Siglip(str(folder), precision).embed_images(images(5))
    np.testing.assert_allclose(found, expected.image_embeds, atol=tolerance)


def test_batches_keep_their_order_and_leave_each_other_alone(small_model):
    encoder, order = Siglip(str(small_model[0]), "float32"), np.arange(23) * 3 % 5
    found = encoder.embed_images(images(5)[n] for n in order)
    np.testing.assert_allclose(found, small_model[1].image_embeds[order], atol=1e-5)


@pytest.mark.parametrize("size", [1, 2, 16, 64])
def test_int8_turns_channels_by_a_hadamard_matrix(size):
    np.testing.assert_array_equal(eight_bit._hadamard(size), scipy.linalg.hadamard(size))


def test_unchecked_weights_get_int8_only_on_request(small_model, monkeypatch):
    monkeypatch.setattr(machine, "int8_is_faster", lambda: True)
    encoder = Siglip(str(small_model[0]))
    assert encoder.precision == machine.fastest_precision()
    encoder.name = DEFAULT_ENCODER
    assert encoder.precision == "int8"


def test_texts_and_logits_match_transformers(small_model):
    folder, expected = small_model
    encoder = Siglip(str(folder), "float32")
    texts = encoder.embed_texts(["A photo of RED.", "deep blue", "green " * 20])
    np.testing.assert_allclose(texts, expected.text_embeds, atol=1e-5)
    logits = encoder.logits(encoder.embed_images(images(5)), texts)
    np.testing.assert_allclose(logits, expected.logits_per_image, atol=2e-3)


def test_weights_stored_in_bfloat16(small_model, tmp_path):
    tiny.write_siglip(tmp_path)
    path = tmp_path / "model.safetensors"
    save_file({name: x.bfloat16() for name, x in load_file(path).items()}, path)
    encoder, expected = Siglip(str(tmp_path), "float32"), small_model[1]
    np.testing.assert_allclose(encoder.embed_images(images(5)), expected.image_embeds, atol=2e-2)
    found = encoder.embed_texts(["a photo of red"])
    np.testing.assert_allclose(found, expected.text_embeds[:1], atol=2e-2)


def test_the_published_model_matches_transformers():
    try:
        ours = Siglip(precision="float32")
        model = AutoModel.from_pretrained(DEFAULT_ENCODER)
        processor = AutoProcessor.from_pretrained(DEFAULT_ENCODER)
    except (InputError, OSError) as error:
        pytest.skip(f"needs {DEFAULT_ENCODER}: {error}")
    texts = ["a photo of a car.", "AC/DC <live>  Café—naïve 日本 🚗", "word " * 100]
    texts += ["Snowy\tMOUNTAIN's", "ﬁre ½ İstanbul ΟΔΟΣ", "a - b"]
    # Dark frames suffer most from rounding.
    pictures = [*images(2), images(1)[0] // 20]
    inputs = processor(
        text=texts, images=pictures, padding="max_length", truncation=True, return_tensors="pt"
    )
    with torch.no_grad():
        expected = model(input_ids=inputs.input_ids[:2], pixel_values=inputs.pixel_values)

    assert ours.name == DEFAULT_ENCODER
    np.testing.assert_array_equal(ours.tokenize(texts), inputs.input_ids)
    assert np.vecdot(ours.embed_texts(texts[:2]), expected.text_embeds.numpy()).min() > 0.9999
    for precision, least in {"float32": 0.999, "bfloat16": 0.995, "int8": 0.995}.items():
        found = Siglip(precision=precision).embed_images(pictures)
        assert np.vecdot(found, expected.image_embeds.numpy()).min() > least
