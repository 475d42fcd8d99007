"""Checking a model.

`from_torch(...).check()` beside `torch.export.export`, in one process, after a warm-up.
The transformers models have random weights and their full depth; the decoders are narrow.
It needs the `models` extra.
"""

import resource
import statistics
import warnings

import torch
import transformers as tf
from torch.export import Dim

import shapesmt
from benchmarks.measure import Figure, speedup, timed

BATCH = Dim("batch", min=1, max=8)


def text():
    inputs = {
        "input_ids": torch.randint(3, 100, (2, 12)),
        "attention_mask": torch.ones(2, 12, dtype=torch.long),
    }
    return inputs, {name: {0: BATCH, 1: Dim("seq", min=2, max=512)} for name in inputs}


def image(*, is_resizable):
    sides = {2: Dim("height", min=64, max=512), 3: Dim("width", min=64, max=512)} if is_resizable else {}
    return {"pixel_values": torch.randn(2, 3, 224, 224)}, {"pixel_values": {0: BATCH, **sides}}


def audio():
    samples = Dim("samples", min=4000, max=160_000)
    return {"input_values": torch.randn(2, 16_000)}, {"input_values": {0: BATCH, 1: samples}}


def decoder(kind, layers):
    """Of full depth, but narrow, since neither tool's time depends on the width."""
    sizes = {"hidden_size": 256, "intermediate_size": 512, "num_attention_heads": 8, "num_key_value_heads": 2}
    return kind(**sizes, num_hidden_layers=layers, vocab_size=1000, use_cache=False)


MODELS = {
    "BERT-base": (tf.BertConfig(), text()),
    "RoBERTa-base": (tf.RobertaConfig(max_position_embeddings=514), text()),
    "GPT-2": (tf.GPT2Config(use_cache=False), text()),
    "Llama, 32 layers": (decoder(tf.LlamaConfig, 32), text()),
    "Qwen2, 24 layers": (decoder(tf.Qwen2Config, 24), text()),
    "ModernBERT-base": (tf.ModernBertConfig(), text()),
    "Phi, 24 layers": (decoder(tf.PhiConfig, 24), text()),
    "DINOv2-base": (tf.Dinov2Config(), image(is_resizable=False)),
    "RegNet-Y": (tf.RegNetConfig(), image(is_resizable=True)),
    "WavLM-base": (tf.WavLMConfig(), audio()),
    "ViT-base": (tf.ViTConfig(), image(is_resizable=False)),
    "ResNet-50": (tf.ResNetConfig(), image(is_resizable=True)),
    "ConvNeXt-T": (tf.ConvNextConfig(), image(is_resizable=True)),
    "wav2vec2-base": (tf.Wav2Vec2Config(), audio()),
    "HuBERT-base": (tf.HubertConfig(), audio()),
}


def check(model, inputs, shapes):
    took, report = timed(lambda: shapesmt.from_torch(model, (), inputs, dynamic_shapes=shapes).check())
    assert report.verdict == "proved", report
    return took


def compare(config, inputs, shapes):
    model = tf.AutoModel.from_config(config).eval()
    ours = check(model, inputs, shapes)
    return ours, timed(lambda: torch.export.export(model, (), inputs, dynamic_shapes=shapes))[0]


def run():
    warnings.simplefilter("ignore")
    tf.logging.set_verbosity_error()
    with torch.device("meta"):
        large, declared = tf.LlamaForCausalLM(tf.LlamaConfig(use_cache=False)).eval(), text()
    check(large, *declared)
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 2**20
    compare(decoder(tf.MistralConfig, 1), *text())  # both sides import what they need
    pairs = []
    for name, (config, declared) in MODELS.items():
        pairs.append(compare(config, *declared))
        yield speedup(name, *pairs[-1], at_least=4)
    yield speedup("Geometric mean", *map(statistics.geometric_mean, zip(*pairs, strict=True)), at_least=10)
    yield Figure("The process's peak memory, for a 7B Llama on the meta device", f"{peak:.2f} GB")
