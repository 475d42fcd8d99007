"""`from_torch(...).check()` beside `torch.export.export`, on full-depth models with random weights.

Run `python benchmarks/models.py` for the times, or with `memory` for a 7B Llama on the meta device.
"""

import resource
import statistics
import sys
import time
import warnings
from contextlib import suppress

import torch
import transformers as tf
from torch.export import Dim

import shapesmt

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
    "ViT-base": (tf.ViTConfig(), image(is_resizable=False)),
    "ResNet-50": (tf.ResNetConfig(), image(is_resizable=True)),
    "ConvNeXt-T": (tf.ConvNextConfig(), image(is_resizable=True)),
    "wav2vec2-base": (tf.Wav2Vec2Config(), audio()),
    "HuBERT-base": (tf.HubertConfig(), audio()),
}


def timed(run):
    start = time.perf_counter()
    return run(), time.perf_counter() - start


def compare(config, inputs, shapes):
    model = tf.AutoModel.from_config(config).eval()

    def export():
        with suppress(Exception):
            return torch.export.export(model, (), inputs, dynamic_shapes=shapes)

    report, ours = timed(lambda: shapesmt.from_torch(model, (), inputs, dynamic_shapes=shapes).check())
    program, theirs = timed(export)
    return report.verdict, ours, program is not None, theirs


def speed():
    compare(decoder(tf.MistralConfig, 1), *text())  # both sides import what they need
    ratios = []
    for name, (config, (inputs, shapes)) in MODELS.items():
        verdict, ours, exports, theirs = compare(config, inputs, shapes)
        ratios.append(theirs / ours)
        export = f"{theirs:.1f} s" + ", fails" * (not exports)
        print(f"| {name} | {ours:.2f} s, {verdict} | {export} | {ratios[-1]:.0f}x |", flush=True)
    print(f"geometric mean: {statistics.geometric_mean(ratios):.0f}x")


def memory():
    with torch.device("meta"):
        model, (inputs, shapes) = tf.LlamaForCausalLM(tf.LlamaConfig(use_cache=False)).eval(), text()
    report, seconds = timed(lambda: shapesmt.from_torch(model, (), inputs, dynamic_shapes=shapes).check())
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 2**20
    print(f"{model.num_parameters():,} parameters: {report.verdict} in {seconds:.2f} s, {peak:.2f} GB")


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    tf.logging.set_verbosity_error()
    memory() if sys.argv[1:] == ["memory"] else speed()
