"""Trains tiny models in one process with PyTorch's attention, or under torchrun with attnc.

    trainer_ranks.py FOLDER [SCENARIO...]

Four processes are dp=2 x cp=2. Either way, the figures go to FOLDER/SCENARIO.json.
"""

import json
import os
import sys
from pathlib import Path

import pytest
import torch
import torch.distributed as dist
import transformers
from accelerate import DistributedType
from accelerate.state import AcceleratorState
from datasets import Dataset
from peft import LoraConfig, get_peft_model
from tokenizers import Tokenizer, models
from torch.distributed.device_mesh import init_device_mesh
from torch.distributed.fsdp import FSDPModule
from trl import SFTConfig, SFTTrainer

from attnc.torch import split_batch
from attnc.transformers import split_trainer

FOLDER = Path(sys.argv[1])
PROCESSES = int(os.environ.get("WORLD_SIZE", "1"))
REPLICAS = max(1, PROCESSES // 2)
WORDS = {"<pad>": 0, "<eos>": 1} | {f"w{number}": number for number in range(2, 50)}
TOKENIZER = transformers.PreTrainedTokenizerFast(
    tokenizer_object=Tokenizer(models.WordLevel(WORDS)), pad_token="<pad>", eos_token="<eos>"
)


def make_data(count, seed):
    """The lengths differ, so a mean of means would show."""
    generator = torch.Generator().manual_seed(seed)
    lengths = torch.randint(5, 20, (count,), generator=generator).tolist()
    rows = [torch.randint(2, 50, (n,), generator=generator).tolist() for n in lengths]
    return Dataset.from_dict({"input_ids": rows})


def make_model():
    sizes = {"hidden_size": 32, "intermediate_size": 32, "vocab_size": 50, "num_hidden_layers": 2}
    config = transformers.LlamaConfig(
        **sizes, num_attention_heads=2, initializer_range=0.2, use_cache=False
    )
    torch.manual_seed(0)
    attention = "attnc" if PROCESSES > 1 else "sdpa"
    return transformers.AutoModelForCausalLM.from_config(config, attn_implementation=attention)


def make_lora():
    return LoraConfig(r=4, task_type="CAUSAL_LM", init_lora_weights=False)


def make_settings(name):
    return {
        "output_dir": FOLDER / name,
        "use_cpu": True,
        "bf16": False,
        "per_device_train_batch_size": 4 // REPLICAS,
        "per_device_eval_batch_size": 4 // REPLICAS,
        "gradient_accumulation_steps": 2,
        "max_steps": 4,
        # Unlike Adam, this shows a gradient of the wrong scale.
        "optim": "sgd",
        "learning_rate": 0.05,
        "max_grad_norm": 100,
        "logging_steps": 1,
        "save_steps": 2,
        "disable_tqdm": True,
    }


def make_trainer(name, model=None, kind=transformers.Trainer, **settings):
    def measure(predicted):
        logits = predicted.predictions[predicted.label_ids >= 0]
        return {"logits": float((logits**2).mean()), "rows": len(predicted.predictions)}

    return kind(
        model or make_model(),
        transformers.TrainingArguments(**make_settings(name), **settings),
        data_collator=transformers.DataCollatorForLanguageModeling(TOKENIZER, mlm=False),
        train_dataset=make_data(24, seed=0),
        eval_dataset=make_data(8, seed=1),
        compute_metrics=measure,
    )


def make_sft_trainer(name, lora=None, **settings):
    return SFTTrainer(
        make_model(),
        SFTConfig(**make_settings(name), **settings, packing=True, max_length=32),
        train_dataset=make_data(70, seed=0),
        eval_dataset=make_data(8, seed=1),
        processing_class=TOKENIZER,
        peft_config=lora,
    )


def split(trainer):
    if PROCESSES == 1:
        return trainer
    mesh = init_device_mesh("cpu", (REPLICAS, 2), mesh_dim_names=("dp", "cp"))
    return split_trainer(trainer, mesh["cp"])


def train(trainer, *names, **options):
    split(trainer).train(**options)
    steps = [each for each in trainer.state.log_history if "loss" in each]
    return {f"{n} {each['step']}": each[n] for each in steps for n in ("loss", "grad_norm", *names)}


def padded_and_evaluated():
    trainer = make_trainer("padded", include_num_input_tokens_seen="non_padding")
    figures = train(trainer, "num_input_tokens_seen")
    whole, odd = trainer.evaluate(), trainer.evaluate(make_data(7, seed=2))
    figures |= {name: whole[name] for name in ("eval_loss", "eval_logits", "eval_rows")}
    return figures | {"odd logits": odd["eval_logits"], "odd rows": odd["eval_rows"]}


def resumed():
    train(make_trainer("resumed"))
    if PROCESSES > 1:
        dist.barrier()
    return train(
        make_trainer("resumed"), resume_from_checkpoint=str(FOLDER / "resumed/checkpoint-2")
    )


def lora_with_checkpointing():
    model = get_peft_model(make_model(), make_lora())
    return train(make_trainer("lora", model, gradient_checkpointing=True))


def sft_packed():
    return train(make_sft_trainer("sft"), "mean_token_accuracy")


def sft_fewer_labels_than_ranks():
    trainer = make_sft_trainer("sft_few")
    collate = trainer.data_collator

    def keep_few_labels(rows):
        batch = collate(rows)
        # Only a document that starts with one of a few words keeps a label, its second token.
        is_kept = (batch["position_ids"] == 1) & (batch["input_ids"].roll(1, 1) % 16 == 0)
        return batch | {"labels": batch["labels"].masked_fill(~is_kept, -100)}

    trainer.data_collator = keep_few_labels
    return train(trainer)


def sft_lora():
    return train(make_sft_trainer("sft_lora", make_lora(), gradient_checkpointing=True))


def train_sharded(make, *arguments, **settings):
    """Accelerate only allows FSDP on accelerators, although PyTorch's also runs on the CPU."""
    if PROCESSES == 1:
        return train(make(*arguments, **settings))
    initialize = AcceleratorState.__init__

    def initialize_with_fsdp(state, *rest, fsdp_plugin=None, **options):
        initialize(state, *rest, **options)
        if fsdp_plugin is not None:
            state.distributed_type, state.fsdp_plugin = DistributedType.FSDP, fsdp_plugin

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(AcceleratorState, "__init__", initialize_with_fsdp)
        trainer = make(*arguments, **settings, fsdp=True, fsdp_config={"version": 2})
        trainer.args.save_strategy = "no"
        figures = train(trainer)
    assert any(isinstance(module, FSDPModule) for module in trainer.model.modules())
    return figures


def fsdp():
    return train_sharded(make_trainer, "fsdp", gradient_checkpointing=True)


def sft_fsdp():
    return train_sharded(make_sft_trainer, "sft_fsdp", make_lora())


def refusals():
    if PROCESSES == 1:
        return {}
    mesh = init_device_mesh("cpu", (PROCESSES,))

    class ByHand(transformers.Trainer):
        def compute_loss(self, model, inputs, **options):
            return super().compute_loss(model, split_batch(inputs, mesh), **options)

    with pytest.raises(ValueError, match="different batches"):
        make_trainer("by_hand", kind=ByHand).train()
    with pytest.raises(NotImplementedError, match="its own compute_loss"):
        split(make_trainer("by_hand", kind=ByHand))
    with pytest.raises(NotImplementedError, match="split already"):
        split(split(make_trainer("twice")))
    collating = make_trainer("collating")
    collate = collating.data_collator
    collating.data_collator = lambda rows: split_batch(collate(rows), mesh)
    with pytest.raises(ValueError, match="different batches"):
        collating.train()
    return {}


if __name__ == "__main__":
    for name in sys.argv[2:]:
        figures = globals()[name]()
        if os.environ.get("RANK", "0") == "0":
            (FOLDER / f"{name}.json").write_text(json.dumps(figures))
    if PROCESSES > 1:
        dist.destroy_process_group()
