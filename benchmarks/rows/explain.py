"""Explaining an export.

`shapesmt.explain`, which checks the model and also runs each fix beside it, against the bare exports: the
declared one, which fails, and one for each fix. The caches of torch and sympy are emptied before each side.
The transformers models have their full depth and random weights, and are narrow. It needs the `models` extra.
"""

import warnings
from contextlib import suppress

import sympy
import torch
import transformers as tf
from torch._subclasses import FakeTensorMode
from torch.export import Dim

import shapesmt
from benchmarks.measure import ROOT, cost, timed
from benchmarks.rows.models import BATCH, decoder
from shapesmt.frontends.pytorch.call import ExportCall
from shapesmt.frontends.pytorch.interrupts import silence
from shapesmt.frontends.script.runner import export_call

NARROW = {"hidden_size": 128, "intermediate_size": 256, "num_attention_heads": 4}


def call(config, name, example, axes):
    model, origin = tf.AutoModel.from_config(config).eval(), shapesmt.errors.Origin(__file__)
    return ExportCall(model, (), {name: example}, {name: axes}, origin)


def text(config, batch=2, longest=512):
    return call(
        config, "input_ids", torch.randint(3, 100, (batch, 12)), {0: BATCH, 1: Dim("seq", max=longest)}
    )


def image(config, side):
    axes = {0: BATCH, 2: Dim("height", min=16, max=512), 3: Dim("width", min=16, max=512)}
    return call(config, "pixel_values", torch.randn(2, 3, side, side), axes)


def audio(config):
    return call(config, "input_values", torch.randn(2, 4000), {0: BATCH, 1: Dim("samples", max=160_000)})


CASES = {
    "BERT, beyond its positions": lambda: text(tf.BertConfig(**NARROW), longest=1024),
    "GPT-2, with an example batch of 1": lambda: text(tf.GPT2Config(n_embd=96, use_cache=False), batch=1),
    "Llama, with an example batch of 1": lambda: text(decoder(tf.LlamaConfig, 32), batch=1),
    "ViT, whose sides are fixed": lambda: image(tf.ViTConfig(**NARROW), 224),
    "ConvNeXt, from too small a side": lambda: image(tf.ConvNextConfig(hidden_sizes=[16, 32, 64, 128]), 96),
    "wav2vec2, from too few samples": lambda: audio(tf.Wav2Vec2Config(**NARROW, conv_dim=[32] * 7)),
    "`corpus/scripts/unet.py`": lambda: export_call(str(ROOT / "corpus/scripts/unet.py")),
    "`corpus/scripts/summary.py`": lambda: export_call(str(ROOT / "corpus/scripts/summary.py")),
}


def explain(case):
    report = shapesmt.explain(
        case.model, case.args, case.kwargs, dynamic_shapes=case.dynamic_shapes, timeout=600
    )
    found = report.to_dict()["export"]
    assert found["succeeds"] is False and found["fixes"] and found["complete"], report
    return found["fixes"]


def exports(case, fixes):
    with silence():
        with suppress(Exception):
            torch.export.export(case.model, case.args, case.kwargs, dynamic_shapes=case.dynamic_shapes)
        for fix in fixes:
            inputs = case.inputs_at(fix["example"]) if "example" in fix else (case.args, case.kwargs)
            exec(fix["code"], scope := {"Dim": Dim})
            torch.export.export(
                case.model, *inputs, dynamic_shapes=scope["dynamic_shapes"], **scope.get("options", {})
            )


def afresh(function, *args):
    sympy.core.cache.clear_cache()
    FakeTensorMode.cache_clear()
    return timed(function, *args)


def compare(case):
    ours, fixes = afresh(explain, case)
    return len(fixes), ours, afresh(exports, case, fixes)[0]


def run():
    warnings.simplefilter("ignore")
    tf.logging.set_verbosity_error()
    compare(text(decoder(tf.MistralConfig, 1), batch=1))  # both sides import what they need
    pairs = []
    for name, make in CASES.items():
        count, *pair = compare(make())
        pairs.append(pair)
        yield cost(f"{name}: {count} fix{'es' * (count > 1)}", *pair)
    yield cost("Total", *map(sum, zip(*pairs, strict=True)), at_most=1.3)
