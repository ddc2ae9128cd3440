"""Exports Hugging Face's GPT-2 with torch-mlir, shards it from the command line, and generates.

Each step runs the whole sequence again. The tokens must equal those of `model.generate`.
"""

import argparse
import importlib
import json
import os
import subprocess
import sys
import tempfile
from fnmatch import fnmatch
from pathlib import Path
from typing import Any

import numpy as np
import torch
from transformers import AutoModelForCausalLM, AutoTokenizer

MODEL = "openai-community/gpt2"
TOOLS = Path(__file__).resolve().parents[2] / os.environ.get("ATTN_BUILD_DIR", "build") / "bin"

# The rest is inferred. Q, K and V share a weight, so each rank takes a stripe of each.
SHARDINGS = {
    "ids": "[{}, {cp} zigzag]",
    "*.attn.c_attn.weight": "[{}, {tp} striped 384]",
    "*.mlp.c_fc.weight": "[{}, {tp}]",
}


def export(model: Any, ids: torch.Tensor) -> str:
    """The weights become arguments, which keeps them out of the text."""
    names, weights = zip(*model.named_parameters(), strict=True)

    class Logits(torch.nn.Module):
        def forward(self, ids: torch.Tensor, *weights: torch.Tensor) -> Any:
            # Without a mask, Transformers looks for packed documents with a scan, which
            # torch-mlir does not lower to linalg.
            options = {"attention_mask": torch.ones_like(ids), "use_cache": False}
            given = dict(zip(names, weights, strict=True))
            return torch.func.functional_call(model, given, (ids,), options).logits

    exporter = importlib.import_module("torch_mlir.fx")
    arguments = ids, *(weight.detach() for weight in weights)
    return str(exporter.export_and_import(Logits(), *arguments, output_type="linalg-on-tensors"))


def list_sharding_flags(names: list[str]) -> list[str]:
    return ["--mesh=tp=2,cp=2"] + [
        f"--shard=arg{index}={splits}"
        for index, name in enumerate(names)
        for pattern, splits in SHARDINGS.items()
        if fnmatch(name, pattern)
    ]


def run(folder: Path, tool: str, *options: str) -> None:
    if subprocess.call([TOOLS / tool, *options], cwd=folder) != 0:
        sys.exit(f"error: {tool} failed")


def generate(folder: Path, names: list[str], prompt: list[int], count: int) -> list[int]:
    tokens = list(prompt)
    files = [f"--input={name}.npy" for name in names]
    for _ in range(count):
        # Under the causal mask, what follows the last token does not matter.
        np.save(folder / "ids.npy", [tokens + [0] * (len(prompt) + count - len(tokens))])
        run(folder, "attn-run", "libgpt2.so", *files, "--output=logits.npy", "--stats=stats.json")
        tokens.append(int(np.load(folder / "logits.npy")[0, len(tokens) - 1].argmax()))
    return tokens


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--prompt", default="The largest city on the river Thames is")
    parser.add_argument("--tokens", type=int, default=8, help="how many to generate")
    parser.add_argument("--target", default="cpu", help="as for attn-compile")
    options = parser.parse_args()

    tokenizer: Any = AutoTokenizer.from_pretrained(MODEL)
    model: Any = AutoModelForCausalLM.from_pretrained(MODEL, attn_implementation="eager")
    prompt = tokenizer(options.prompt, return_tensors="pt")
    lengths = {"min_new_tokens": options.tokens, "max_new_tokens": options.tokens}
    expected = model.generate(**prompt, **lengths, do_sample=False, eos_token_id=None)
    print(f"Hugging Face: {tokenizer.decode(expected[0])!r}")

    with tempfile.TemporaryDirectory() as temporary:
        folder, names = Path(temporary), ["ids"]
        (folder / "gpt2.mlir").write_text(export(model, expected))
        for name, weight in model.named_parameters():
            np.save(folder / f"{name}.npy", weight.detach().numpy())
            names.append(name)
        for title, flags in {"One rank": [], "tp=2 x cp=2": list_sharding_flags(names)}.items():
            target = f"--target={options.target}"
            run(folder, "attn-compile", "gpt2.mlir", target, *flags, "-o", "libgpt2.so")
            tokens = generate(folder, names, prompt.input_ids[0].tolist(), options.tokens)
            calls = json.loads((folder / "stats.json").read_text())["ranks"][0]["collectives"]
            print(f"{title}: {tokenizer.decode(tokens)!r}, with the collectives {calls}")
            if tokens != expected[0].tolist():
                sys.exit("error: the tokens differ")


if __name__ == "__main__":
    main()
