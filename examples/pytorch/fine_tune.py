"""Fine-tunes a model on packed documents with TRL's SFTTrainer, here on dp=2 x cp=2.

    python examples/pytorch/fine_tune.py --attention=sdpa --save-losses=alone.json
    torchrun --nproc-per-node=4 examples/pytorch/fine_tune.py --cp=2 --compare=alone.json

With --compare, the exit status is 1 unless the losses are those in the file.
"""

import argparse
import json
import os
import tempfile
from pathlib import Path
from typing import Any

import torch
import torch.distributed as dist
from datasets import Dataset  # type: ignore[import-untyped]
from torch.distributed.device_mesh import init_device_mesh
from transformers import AutoModelForCausalLM
from trl.trainer.sft_config import SFTConfig
from trl.trainer.sft_trainer import SFTTrainer

from attnc.transformers import split_trainer

DOCUMENTS = [
    " ".join(f"Rank {rank} sends its keys to rank {(rank + 1) % ranks}." for rank in range(ranks))
    for ranks in (2, 5, 3, 4) * 6
]
ROWS_IN_A_STEP, TOKENS_IN_A_ROW = 2, 128
TOLERANCE = 1e-3


def train(options: argparse.Namespace, folder: str) -> Any:
    replicas = int(os.environ.get("WORLD_SIZE", "1")) // options.cp
    settings = SFTConfig(
        output_dir=folder,
        use_cpu=options.device == "cpu",
        bf16=False,
        packing=True,
        max_length=TOKENS_IN_A_ROW,
        # The ranks that split a sequence share their batch.
        per_device_train_batch_size=ROWS_IN_A_STEP // replicas,
        max_steps=3,
        logging_steps=1,
        save_strategy="no",
        disable_tqdm=True,
    )
    model = AutoModelForCausalLM.from_pretrained(
        options.model, dtype=torch.float32, attn_implementation=options.attention
    )
    trainer = SFTTrainer(model, settings, train_dataset=Dataset.from_dict({"text": DOCUMENTS}))
    if options.cp > 1:
        mesh = init_device_mesh(options.device, (replicas, options.cp), mesh_dim_names=("dp", "cp"))
        split_trainer(trainer, mesh["cp"])
    trainer.train()
    return trainer.state


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--model", default="HuggingFaceTB/SmolLM2-135M-Instruct")
    parser.add_argument("--device", choices=["cpu", "cuda"], default="cpu")
    parser.add_argument("--attention", default="attnc")
    parser.add_argument("--cp", type=int, default=1, help="how many ranks split each sequence")
    parser.add_argument("--save-losses", type=Path)
    parser.add_argument("--compare", type=Path)
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        state = train(options, folder)
    if dist.is_initialized():
        dist.destroy_process_group()
    if not state.is_world_process_zero:
        return 0
    losses = [step["loss"] for step in state.log_history if "loss" in step]
    if options.save_losses:
        options.save_losses.write_text(json.dumps(losses))
    if not options.compare:
        return 0
    expected = json.loads(options.compare.read_text())
    error = max(abs(ours / theirs - 1) for ours, theirs in zip(losses, expected, strict=True))
    print(f"The losses {losses} are within {error:.1e} of {expected}")
    return int(not error <= TOLERANCE)


if __name__ == "__main__":
    raise SystemExit(main())
