"""The models, with inputs that they accept."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np


class Model(NamedTuple):
    name: str
    repository: str
    file: str
    feeds: Callable
    points: list
    # The smallest size that fails, if any is known.
    limit: dict | None

    def download(self):
        from huggingface_hub import hf_hub_download

        return hf_hub_download(self.repository, self.file)


def _tokens(*shape):
    return np.random.default_rng(0).integers(1, 100, shape)


def _minilm(batch_size, sequence_length):
    ids = _tokens(batch_size, sequence_length)
    return {"input_ids": ids, "attention_mask": np.ones_like(ids), "token_type_ids": np.zeros_like(ids)}


def _kokoro(sequence_length):
    style, speed = np.full((1, 256), 0.1, np.float32), np.ones(1, np.float32)
    return {"input_ids": _tokens(1, sequence_length), "style": style, "speed": speed}


def _piper(batch_size, phonemes):
    lengths, scales = np.full(batch_size, phonemes), np.array([0.667, 1, 0.8], np.float32)
    return {"input": _tokens(batch_size, phonemes), "input_lengths": lengths, "scales": scales}


MODELS = [
    Model(
        "MiniLM",
        "Xenova/all-MiniLM-L6-v2",
        "onnx/model.onnx",
        _minilm,
        [{"batch_size": b, "sequence_length": n} for b, n in ((1, 1), (3, 17), (1, 512))],
        {"batch_size": 1, "sequence_length": 513},
    ),
    Model(
        "Piper",
        "rhasspy/piper-voices",
        "en/en_US/ljspeech/medium/en_US-ljspeech-medium.onnx",
        _piper,
        [{"batch_size": b, "phonemes": n} for b, n in ((1, 1), (1, 4), (2, 5), (3, 13))],
        None,
    ),
    Model(
        "Kokoro",
        "onnx-community/Kokoro-82M-v1.0-ONNX",
        "onnx/model.onnx",
        _kokoro,
        [{"sequence_length": n} for n in (1, 7)],
        {"sequence_length": 513},
    ),
]
