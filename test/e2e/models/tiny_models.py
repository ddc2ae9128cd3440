"""Shrinks the default configuration of any type of model in Transformers."""

import copy
import re
from dataclasses import dataclass

import torch
import transformers
from transformers.models.auto import modeling_auto as auto

AUTO_CLASSES = {
    "causal": ("AutoModelForCausalLM", auto.MODEL_FOR_CAUSAL_LM_MAPPING_NAMES),
    "masked": ("AutoModelForMaskedLM", auto.MODEL_FOR_MASKED_LM_MAPPING_NAMES),
    "seq2seq": ("AutoModelForSeq2SeqLM", auto.MODEL_FOR_SEQ_TO_SEQ_CAUSAL_LM_MAPPING_NAMES),
    "image-text": ("AutoModelForImageTextToText", auto.MODEL_FOR_IMAGE_TEXT_TO_TEXT_MAPPING_NAMES),
}
VOCABULARY, LAYERS = 96, 2
MOST_WEIGHTS = 20_000_000
# By a pattern for the whole name of a setting. The first that matches decides.
SIZES = {
    r".*vocab_size.*": VOCABULARY,
    r"mamba_(n|num)_heads|mamba_d_state|(ssm_)?state_size": 4,
    r"mamba_(d_head|head_dim)": 16,
    r"mamba_d_ssm": 64,
    r"(mamba_)?n_groups?|topk_group|num_expert_group": 1,
    r"(mamba_)?chunk_size": 4,
    r"qk_(rope|nope)_head_dim|rotary_dim": 8,
    r".*head_dim|head_size|d_kv|d_head|dim_head|kv_channels|.*lora_rank": 16,
    r".*(key_value_heads|kv_heads|kv_n_heads|query_groups|heads?)": 2,
    r"(num_|n_|moe_)?(experts_per_tok(en)?|top_?k|k)|top_k_experts": 2,
    r".*shared_experts?": 1,
    r".*experts": 4,
    r"first_k_dense_replace|num_dense_layers|moe_layer_start_index": 1,
    r"num_kv_shared_layers|num_nextn_predict_layers": 0,
    r"(num_|n_)?(hidden_|encoder_|decoder_|global_)?layers?|depth": LAYERS,
    r".*(hidden|embed(ding)?|intermediate|ffn|mlp|model|proj(ection)?|output)_(size|dim).*": 32,
    r"d_model|d_ff|d_inner|n_embd|n_inner|dim|dff|emb_dim|width": 32,
    r"sliding_window(_size)?|local_attention|attention_window(_size)?|attention_chunk_size": 6,
    r"max_position_embeddings|n_positions|max_seq_len": 256,
}
TOKENS = {"pad": 0, "bos": 1, "decoder_start": 1, "eos": 2}

MROPE = {"rope_type": "default", "rope_theta": 1e4, "mrope_section": [2, 3, 3]}
# What the language models of some types need besides, by a pattern for the type.
ADJUSTMENTS = {
    "bamba": {"attn_layer_indices": [1]},
    "codegen": {"n_head": 4},
    "dbrx": {"attn_config": {"rope_theta": 1e4, "kv_n_heads": 2, "clip_qkv": 8.0}},
    "deepseek_ocr2": {"mlp_layer_types": ["dense", "sparse"]},
    "esm": {"vocab_size": VOCABULARY},
    "dbrx|granitemoe.*": {"output_router_logits": False},
    "granitemoehybrid": {"layer_types": ["linear_attention", "full_attention"]},
    "glm4v|glm46v|glm_ocr|glmga|paddleocr_vl|qwen2_vl|qwen2_5_vl|hunyuan_vl": {
        "rope_parameters": MROPE
    },
    "glm4v_moe": {"rope_parameters": MROPE | {"partial_rotary_factor": 1.0}},
    "hrm_text": {"use_cache": False},
    "hunyuan_v1.*|hunyuan_vl": {"head_dim": 16},
    "jamba": {"attn_layer_period": 2, "attn_layer_offset": 1, "use_mamba_kernels": False},
    "lfm2_moe": {"layer_types": ["conv", "full_attention"]},
    "mamba2": {"num_heads": 4},
    "mimo_v2_flash": {"num_key_value_heads": 1},
    "mistral4": {"head_dim": 16},
    "mobilebert": {"intra_bottleneck_size": 32},
    "nemotron": {"num_key_value_heads": 2},
    "recurrent_gemma": {"block_types": ["recurrent", "attention"], "lru_width": 32},
    "step3p7": {"sliding_window": 6},
    "xmod": {"default_language": "en_XX"},
    "zamba2": {"attention_hidden_size": 64, "attention_head_dim": 32, "kv_channels": 16},
}


def shrink(settings):
    layers = next((settings[k] for k in settings if re.fullmatch(r"num_(hidden_)?layers", k)), None)
    special = iter(range(VOCABULARY - 1, 0, -1))
    small = {}
    for name, value in settings.items():
        size = next((n for pattern, n in SIZES.items() if re.fullmatch(pattern, name)), None)
        if name == "per_layer_config" and value:
            value = {1: shrink(next(iter(value.values())))}
        elif isinstance(value, dict) and name.endswith(("config", "coder")):
            value = shrink(value)
        elif name.endswith(("token_id", "token_index")):
            known = TOKENS.get(name.rpartition("_token")[0])
            value = known if known is not None or value is None else next(special)
        elif isinstance(value, list) and len(value) == layers and layers > LAYERS:
            # One layer of each of the first two kinds.
            value = [value[0], next((each for each in value if each != value[0]), value[0])]
        elif size is not None and (
            value > 0 if type(value) is int else "expert" in name and value is None
        ):
            value = size
        elif name in ("initializer_range", "init_std"):
            # Attention has to matter to the result.
            value = 0.2
        elif name in ("rope_parameters", "rope_scaling") and value and "mrope_section" in value:
            value = value | {"mrope_section": [2, 3, 3]}
        small[name] = value
    if "qk_rope_head_dim" in small and "head_dim" in small and "qk_nope_head_dim" in small:
        small["head_dim"] = small["qk_rope_head_dim"]
    return {k: v for k, v in small.items() if k not in ("_name_or_path", "output_attentions")}


@dataclass
class TinyModel:
    """Raises if its type cannot be made tiny."""

    task: str
    kind: str

    def __post_init__(self):
        self.auto = getattr(transformers, AUTO_CLASSES[self.task][0])
        default = transformers.AutoConfig.for_model(self.kind)
        settings = shrink(default.to_dict())
        for name in "is_decoder", "output_router_logits":
            if name in settings and self.task == "causal" and settings.get("is_moe", True):
                settings[name] = True
        for pattern, more in ADJUSTMENTS.items():
            if re.fullmatch(pattern, self.kind):
                is_outer = more.keys() <= settings.keys() or not settings.get("text_config")
                (settings if is_outer else settings["text_config"]).update(copy.deepcopy(more))
        self.config = type(default).from_dict(settings)
        with torch.device("meta"):
            if self.build("eager").num_parameters() > MOST_WEIGHTS:
                raise ValueError("it is still large")

    def build(self, attention):
        torch.manual_seed(0)
        options = {"attn_implementation": attention, "dtype": torch.float32}
        config = copy.deepcopy(self.config)
        return self.auto.from_config(config, **options, experts_implementation="eager").eval()
