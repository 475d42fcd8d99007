"""Small versions of transformers' architectures, with example inputs and their Dims."""

import torch
import transformers
from torch.export import Dim
from transformers.integrations.executorch import register_dynamic_cache_export_support


def each(names, value):
    return dict.fromkeys(names.split(), value)


WIDTH, HEADS, POSITIONS = 32, 4, 48
# A config takes those of these that it has.
SMALL = {
    **each(
        "hidden_size d_model n_embd dim emb_dim embedding_size intermediate_size d_ff ffn_dim "
        "hidden_dim encoder_ffn_dim decoder_ffn_dim moe_intermediate_size "
        "shared_expert_intermediate_size d_inner word_embed_proj_dim pooler_hidden_size",
        WIDTH,
    ),
    **each(
        "num_attention_heads n_head n_heads num_heads encoder_attention_heads decoder_attention_heads "
        "num_experts num_local_experts n_routed_experts",
        HEADS,
    ),
    **each(
        "num_hidden_layers n_layer n_layers num_layers num_decoder_layers encoder_layers "
        "decoder_layers num_key_value_heads num_experts_per_tok",
        2,
    ),
    **each("max_position_embeddings n_positions max_seq_len max_target_positions", POSITIONS),
    **each("head_dim d_kv rotary_dim", WIDTH // HEADS),
    **each("pad_token_id bos_token_id eos_token_id decoder_start_token_id", 1),
    "vocab_size": 100,
    "sliding_window": 16,
    "image_size": 32,
    "patch_size": 8,
}
BATCH, SEQ, TARGET = Dim("batch", min=1, max=4), Dim("seq", min=1, max=64), Dim("target", min=1, max=64)


def model(kind, **settings):
    defaults = transformers.AutoConfig.for_model(kind).to_dict()
    small = {key: value for key, value in SMALL.items() if key in defaults}
    small |= {"use_cache": False} if "use_cache" in defaults else {}
    return transformers.AutoModel.from_config(
        transformers.AutoConfig.for_model(kind, **small | settings)
    ).eval()


def ids(length, dim=SEQ):
    return torch.randint(3, 100, (2, length)), {0: BATCH, 1: dim}


def mask(length, dim=SEQ):
    return torch.ones(2, length, dtype=torch.long), {0: BATCH, 1: dim}


def text(config):
    return {"input_ids": ids(12), "attention_mask": mask(12)}


def translation(config):
    return {**text(config), "decoder_input_ids": ids(7, TARGET)}


def cached(config):
    register_dynamic_cache_export_support()
    cache, past = transformers.DynamicCache(), Dim("past", min=1, max=40)
    for layer in range(2):
        states = torch.randn(2, 2, getattr(config, "num_key_value_heads", HEADS), 5, WIDTH // HEADS)
        cache.update(*states, layer)
    return {"input_ids": ids(3), "cache": (cache, [[{0: BATCH, 2: past}] * 2] * 2)}


def image(config):
    sides = {axis: Dim(name, min=1, max=72) for axis, name in ((2, "height"), (3, "width"))}
    return {"pixel_values": (torch.randn(2, 3, 32, 32), {0: BATCH, **sides})}


def waveform(config):
    return {"input_values": (torch.randn(2, 400), {0: BATCH, 1: Dim("samples", min=1, max=800)})}


def frames(config):
    return {"input_values": (torch.randn(2, 32, 16), {0: BATCH, 1: Dim("frames", min=1, max=64)})}


def speech(config):
    features = torch.randn(2, 80, 40), {0: BATCH, 2: Dim("frames", min=1, max=64)}
    return {"input_features": features, "decoder_input_ids": ids(7, TARGET)}


STAGES = {"hidden_sizes": [8, 16], "depths": [1, 1]}
AUDIO = {
    "conv_dim": (8, 8),
    "conv_stride": (5, 2),
    "conv_kernel": (10, 3),
    "num_conv_pos_embeddings": 8,
    "num_conv_pos_embedding_groups": 2,
}
EAGER_EXPERTS = {"experts_implementation": "eager"}

# For each name: the inputs, and the settings. The model's type is the name up to a colon.
CATALOG = {
    **each(
        "albert distilbert electra roberta deberta-v2 mpnet roformer convbert modernbert bloom opt "
        "gptj gpt_neox falcon phi phi3 gemma2 mistral qwen3 olmo2 starcoder2 mixtral qwen2_moe olmoe "
        "granitemoe",
        (text, {}),
    ),
    **each("mamba rwkv xlm codegen gemma3_text cohere gpt_oss nystromformer mobilebert mpt", (text, {})),
    **each("gpt_bigcode stablelm ctrl deberta big_bird", (text, {})),
    "gpt_neo": (text, {"attention_types": [[["global", "local"], 1]], "window_size": 8}),
    "xlnet": (text, {"d_head": 8}),
    "mixtral:loop": (text, EAGER_EXPERTS),
    **{f"{kind}:cache": (cached, {"use_cache": True}) for kind in ("gpt2", "qwen2", "opt", "gpt_neox")},
    **each("bart t5 longt5 mt5 marian pegasus m2m_100", (translation, {})),
    "led": (translation, {"attention_window": 8}),
    "switch_transformers": (translation, {"num_sparse_encoder_layers": 1, "num_sparse_decoder_layers": 1}),
    **each("deit vit_mae ijepa beit dinov2 siglip_vision_model clip_vision_model", (image, {})),
    "resnet": (image, STAGES),
    "regnet": (image, STAGES | {"groups_width": 4}),
    "convnextv2": (image, STAGES | {"num_stages": 2, "patch_size": 4}),
    "mobilenet_v2": (image, {"depth_multiplier": 0.25, "output_stride": 8}),
    "mobilenet_v1": (image, {"depth_multiplier": 0.25, "tf_padding": False}),
    "bit": (image, STAGES | {"hidden_sizes": [16, 32], "embedding_size": 16, "num_groups": 2}),
    "poolformer": (image, STAGES | {"num_encoder_blocks": 2}),
    "segformer": (image, STAGES | {"num_encoder_blocks": 2, "num_attention_heads": [1, 2]}),
    **each("hubert sew unispeech wav2vec2-conformer wavlm data2vec-audio", (waveform, AUDIO)),
    "audio-spectrogram-transformer": (frames, {"max_length": 32, "num_mel_bins": 16}),
    "whisper": (speech, {"max_source_positions": 20}),
}


def build(name):
    """(model, keyword arguments, dynamic shapes)"""
    torch.manual_seed(0)
    make_inputs, settings = CATALOG[name]
    built = model(name.partition(":")[0], **settings)
    inputs = make_inputs(built.config)
    return built, {key: x for key, (x, _) in inputs.items()}, {key: dims for key, (_, dims) in inputs.items()}
