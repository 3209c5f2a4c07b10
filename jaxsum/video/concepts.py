"""How clearly steps and shots show a concept, from 0 to 1."""

from collections.abc import Sequence

import numpy as np

from jaxsum.arrays import unit_rows
from jaxsum.video.encoders import Encoder, Siglip

MATCH = 0.5
_PROMPTS = ("{}", "a photo of {}")
# SigLIP's odds are for whole captions, so a word that fits still gets about 1 in 100.
# This parts present from absent concepts in the tuned queries of benchmarks/video_queries.py.
_MATCH_LOGIT = -6.5
_BEST_STEPS = 4


def embed_concepts(encoder: Encoder, concepts: Sequence[str]) -> np.ndarray:
    assert isinstance(encoder, Siglip)
    texts = encoder.embed_texts([prompt.format(name) for name in concepts for prompt in _PROMPTS])
    return unit_rows(texts.reshape(len(concepts), len(_PROMPTS), -1).mean(axis=1))


def concept_scores(
    encoder: Encoder, features: np.ndarray, texts: np.ndarray, starts: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Return scores `[steps, concepts]`, and those of the shots that begin at `starts`.

    A shot is judged by its best two seconds: one odd frame is no match, and a short sight is.
    """
    assert isinstance(encoder, Siglip)
    steps = encoder.logits(features, texts) - _MATCH_LOGIT
    shots = [np.sort(x, axis=0)[-_BEST_STEPS:].mean(axis=0) for x in np.split(steps, starts[1:])]
    return _sigmoid(steps), _sigmoid(np.array(shots))


def _sigmoid(x: np.ndarray) -> np.ndarray:
    return np.exp(-np.logaddexp(0, -x)).astype(np.float32)
