"""Generates text with `attn_implementation="attnc"`, for a left-padded batch and with a cache.

    python examples/pytorch/generate.py

The exit status is 1 unless PyTorch's attention gives the same tokens.
"""

import argparse
from typing import Any

import torch
from transformers import AutoModelForCausalLM, AutoTokenizer

import attnc.transformers  # noqa: F401

PROMPTS = [
    "The three primary colours are",
    "A compiler translates a program from one language into another. To do so, it first",
    "Paris",
]


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--model", default="HuggingFaceTB/SmolLM2-135M-Instruct")
    parser.add_argument("--device", default="cpu")
    options = parser.parse_args()
    tokenizer: Any = AutoTokenizer.from_pretrained(options.model, padding_side="left")
    tokenizer.pad_token = tokenizer.pad_token or tokenizer.eos_token
    batch = tokenizer(PROMPTS, padding=True, return_tensors="pt").to(options.device)
    model: Any = AutoModelForCausalLM.from_pretrained(
        options.model, dtype=torch.float32, attn_implementation="attnc"
    )
    model.to(options.device)

    settings = {"max_new_tokens": 24, "do_sample": False, "pad_token_id": tokenizer.pad_token_id}
    ours = model.generate(**batch, **settings)
    for text in tokenizer.batch_decode(ours, skip_special_tokens=True):
        print(repr(text))
    model.set_attn_implementation("sdpa")
    is_same = torch.equal(ours, model.generate(**batch, **settings))
    print(f"PyTorch's attention gives {'the same' if is_same else 'other'} tokens")
    return int(not is_same)


if __name__ == "__main__":
    raise SystemExit(main())
