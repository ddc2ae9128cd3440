"""What is known of the types of model in Transformers. The tests check it against each of them."""


def _names(text: str) -> frozenset[str]:
    return frozenset(text.split())


# These pass the keys that each query has selected as `indices`.
LISTS_KEYS = _names("axk2 deepseek_v32 glm_moe_dsa hy_v4 mistral_large4")
NOT_SUPPORTED = {
    kind: reason
    for reason, kinds in {
        "it appends compressed keys, which only a mask of its own covers": "deepseek_v4",
        "it has a sink for each query": "inkling2 inkling2_loop inkling2_loop_text inkling2_text",
    }.items()
    for kind in _names(kinds)
}

# Only the attention of these looks along the sequence, unless their layers show otherwise.
SPLIT = _names("""
afmoe apertus apertus1p5_text arcee aria aria_text axk1 aya_vision beam bert bert-generation biogpt
bitnet codegen cohere cohere2 cohere2_moe cohere2_vision cosmos3_edge cosmos3_omni ctrl cwm dbrx
deepseek_v2 deepseek_v3 deepseek_vl deepseek_vl_hybrid diffllama dots1 electra emu3 emu3_text_model
ergo ernie ernie4_5 ernie4_5_moe exaone exaone4 exaone4_5 exaone_moe falcon flex_olmo fuyu gemma
gemma2 gemma3 gemma3_text gemma3n_text gemma4 gemma4_text gemma4_unified_text glm glm4 glm46v
glm4_moe glm4_moe_lite glm4v glm4v_moe glm_ocr glmga got_ocr2 gpt-sw3 gpt2 gpt_bigcode gpt_neox
gpt_oss gptj granite granite_docling granite_swa granitemoe granitemoe_swa granitemoeshared helium
hrm_text hunyuan_v1_dense hunyuan_v1_moe hunyuan_vl hy_v3 hyperclovax hyperclovax_vision_v2 idefics2
idefics3 internlm3 internvl iquestcoder jais2 jetmoe kimi_k25 kolibri1 laguna lfm2 lfm2_vl
lighton_ocr llama llava llava_next llava_next_video llava_onevision llava_onevision1_5 longcat_flash
mellum mimo_v2_flash minicpm3 minicpm5_moe minimax_m2 minimax_m3_vl minimax_m3_vl_text ministral3
mistral mistral3 mistral4 mixtral mllama modernbert-decoder moshi muse_glimmer nanochat nemotron
olmo olmo2 olmo3 olmoe opt ovis2 ovis2_5 paddleocr_vl paligemma param2moe persimmon phi phi3 phimoe
pp_chart2table qianfan_ocr qwen2 qwen2_5_vl qwen2_moe qwen2_vl qwen3 qwen3_asr qwen3_moe qwen3_vl
qwen3_vl_moe roc_bert sarvam_mla sarvam_moe seed_oss shieldgemma2 smollm3 smolvlm solar_open
stablelm starcoder2 step3p7 vaultgemma video_llama_3 video_llava vipllava youtu
""")
# So it is with these, but their loss ignores `shift_labels`.
SPLIT_WITHOUT_LABELS = _names("""
albert distilbert esmc eurobert gte jina_embeddings_v3 modernbert modernvbert nomic_bert ultrabert
ultravbert whisper
""")
# Without `position_ids`, these do not count padding, as split_batch does.
POSITIONS_FROM_MASK = _names("opt")
# These ignore `position_ids`, or count from another start.
OWN_POSITIONS = _names("""
bart bigbird_pegasus blenderbot blenderbot-small camembert data2vec-text esm kosmos-2.5 marian mbart
pegasus plbart roberta roberta-prelayernorm xlm-roberta xlm-roberta-xl xmod
""")
