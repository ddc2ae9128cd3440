"""Generates text with GPT-2, by a prefill and then steps against a K/V cache.

With --check it does so on three meshes, and the tokens must equal those of `model.generate`.
"""

import argparse
import sys
from pathlib import Path
from typing import Any

ROOT = Path(__file__).resolve().parents[2]
# So that it runs in a checkout, without installing the package.
sys.path[:0] = [str(ROOT), str(ROOT / "python")]

from transformers import AutoModelForCausalLM, AutoTokenizer  # noqa: E402

import attnc  # noqa: E402
from examples.gpt2.model import Generator, Layout, Weights, generate_with_transformers  # noqa: E402

MODEL = "openai-community/gpt2"
PROMPTS = [
    "Once",
    "The largest city on the river Thames is",
    "A compiler translates programs from one language into another. The first ones were written "
    "in the 1950s, when memory was so scarce that they had to work in many passes, and",
    "My favourite thing about winter is",
]
# The longest sequence passes the first stripe of 64, so both ranks along cp hold some of it.
CHECKED = {
    "One rank": Layout(),
    "tp=2, the cache over cp=2": Layout(tp=2, cp=2),
    "Stages of 9 and 3 layers, tp=2": Layout(tp=2, stages=(9, 3), micro_batches=2),
}


def positive(text: str) -> int:
    if int(text) < 1:
        raise ValueError(text)
    return int(text)


def parse_options() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    add = parser.add_argument
    add("prompts", nargs="*", default=PROMPTS, metavar="PROMPT")
    add("--check", action="store_true", help="compare with Hugging Face")
    add("--tokens", type=positive, default=32, help="how many to generate")
    add("--tp", type=positive, help="ranks that split the heads and the MLP")
    add("--cp", type=positive, help="ranks that split the cache")
    add("--stages", type=int, nargs="+", metavar="LAYERS", help="such as 9 3")
    add("--micro-batches", type=positive)
    add("--target", help="as for attn-compile; default: the GPUs if there are any")
    return parser.parse_args()


def main() -> None:
    options = parse_options()
    given = {
        "tp": options.tp,
        "cp": options.cp,
        "stages": tuple(options.stages or ()),
        "micro_batches": options.micro_batches,
    }
    asked: dict[str, Any] = {name: value for name, value in given.items() if value}
    layouts = CHECKED if options.check and not asked else {"attnc": Layout(**asked)}

    tokenizer: Any = AutoTokenizer.from_pretrained(MODEL)
    model: Any = AutoModelForCausalLM.from_pretrained(MODEL)
    prompts = tokenizer(options.prompts).input_ids
    expected = None
    for title, layout in layouts.items():
        generator = Generator(Weights(model), layout, options.target)
        tokens = generator.generate(prompts, options.tokens)
        received = max(rank.bytes_received for rank in generator.function.statistics)
        print(f"{title}; in the last step a rank received up to {received} bytes")
        for text, continuation in zip(options.prompts, tokens, strict=True):
            print(f"  {text + tokenizer.decode(continuation)!r}")
        if options.check:
            expected = expected or generate_with_transformers(model, prompts, options.tokens)
            if tokens != expected:
                sys.exit(f"error: Hugging Face generates {tokenizer.batch_decode(expected)}")
            print("  These are Hugging Face's tokens.")


if __name__ == "__main__":
    try:
        main()
    except (attnc.Error, ValueError) as error:
        sys.exit(f"error: {error}")
