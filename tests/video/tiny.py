"""Small encoders with random weights, and videos of plain colours."""

import json

import numpy as np
import torch
from safetensors.numpy import save_file
from tokenizers import Tokenizer, models, pre_tokenizers, processors
from transformers import SiglipConfig, SiglipModel

from tests.video import clips

COLOURS = {
    "red": (220, 20, 20),
    "green": (20, 200, 20),
    "blue": (20, 20, 220),
    "yellow": (230, 230, 20),
    "white": (245, 245, 245),
    "black": (5, 5, 5),
}
WORDS = ["<pad>", "</s>", "<unk>", "a", "photo", "of", *COLOURS]
PROCESSOR = {
    "size": {"height": 32, "width": 32},
    "image_mean": [0.4, 0.5, 0.6],
    "image_std": [0.3, 0.5, 0.4],
    "resample": 3,
}


def write_siglip(folder, seed=0):
    """Save a SigLIP, 32 wide, that calls a cosine above 0.95 a match, and return it."""
    tower = {
        "hidden_size": 32,
        "intermediate_size": 48,
        "num_hidden_layers": 2,
        "num_attention_heads": 2,
    }
    special = {"bos_token_id": None, "eos_token_id": 1}
    config = SiglipConfig(
        vision_config=tower | {"image_size": 32, "patch_size": 8},
        text_config=tower | special | {"vocab_size": len(WORDS), "max_position_embeddings": 8},
    )
    torch.manual_seed(seed)
    model = SiglipModel(config).eval()
    with torch.no_grad():
        # Biases start at 0 and norms at 1, which would hide a mix-up between them.
        for weight in model.parameters():
            weight += 0.1 * torch.randn_like(weight)
        model.logit_scale.fill_(np.log(100))
        model.logit_bias.fill_(-6.5 - 95)
    model.save_pretrained(folder)
    (folder / "preprocessor_config.json").write_text(json.dumps(PROCESSOR))
    tokenizer = Tokenizer(models.WordLevel({word: n for n, word in enumerate(WORDS)}, "<unk>"))
    tokenizer.pre_tokenizer = pre_tokenizers.Whitespace()
    tokenizer.post_processor = processors.TemplateProcessing("$A </s>", None, [("</s>", 1)])
    tokenizer.save(str(folder / "tokenizer.json"))
    return model


def write_googlenet(path):
    """Save and return a state dict with torchvision's names, but thin until its last block."""
    random, state = np.random.default_rng(0), {}

    def add(name, inputs, outputs, side):
        kernel = random.normal(size=(outputs, inputs, side, side)) * (2 / inputs) ** 0.5 / side
        state[f"{name}.conv.weight"] = kernel
        for part in ("weight", "running_var"):
            state[f"{name}.bn.{part}"] = random.uniform(0.5, 1.5, outputs)
        for part in ("bias", "running_mean"):
            state[f"{name}.bn.{part}"] = random.normal(0, 0.1, outputs)

    add("conv1", 3, 8, 7), add("conv2", 8, 8, 1), add("conv3", 8, 32, 3)
    for block in ["3a", "3b", "4a", "4b", "4c", "4d", "4e", "5a", "5b"]:
        name, outputs = f"inception{block}.branch", 256 if block == "5b" else 8
        add(f"{name}1", 32, outputs, 1), add(f"{name}4.1", 32, outputs, 1)
        for branch in "23":
            add(f"{name}{branch}.0", 32, 8, 1), add(f"{name}{branch}.1", 8, outputs, 3)
    state = {name: array.astype(np.float32) for name, array in state.items()}
    save_file(state, path)
    return state


def picture(colour):
    return np.full((48, 64, 3), COLOURS[colour], np.uint8)


def write_scenes(path, scenes, fps=4):
    """Write a video of (colour, seconds) scenes."""
    images = [picture(colour) for colour, seconds in scenes for _ in range(round(seconds * fps))]
    return clips.write(path, images, fps=fps)
