"""Makes a Trainer split each batch over a mesh.

The ranks of a mesh load the same batch, and keep it whole until `compute_loss`. Each then has a
loss whose mean over all processes is the right one, which is what DDP and FSDP average.
"""

import functools
from collections.abc import Callable, Mapping
from typing import Any, TypeVar

import torch
import torch.distributed as dist
from torch import Tensor
from torch.distributed.device_mesh import DeviceMesh
from torch.utils._pytree import tree_map_only

from ..torch._batches import count_labels, reduce_over, restore_sequence, split_batch
from ..torch._sharding import spell_layout
from ._support import NAME

Trainer = TypeVar("Trainer")
_TRL = "trl.trainer.sft_trainer"
_KNOWN_LOSSES = "transformers.trainer", _TRL


def _find_obstacle(trainer: Any) -> str | None:
    arguments, accelerator = trainer.args, trainer.accelerator
    obstacles = {
        "it has been split already": "compute_loss" in vars(trainer),
        f"its model must be loaded with attn_implementation={NAME!r}": (
            accelerator.unwrap_model(trainer.model).config._attn_implementation != NAME
        ),
        "its own compute_loss, compute_loss_func or label smoothing would shift the labels within "
        "each rank's part": (
            type(trainer).compute_loss.__module__ not in _KNOWN_LOSSES
            or trainer.compute_loss_func is not None
            or trainer.label_smoother is not None
        ),
        "NEFTune scales its noise by the length of each rank's part": (
            arguments.neftune_noise_alpha is not None
        ),
        "DeepSpeed and `parallelism_config` arrange the ranks themselves": (
            trainer.is_deepspeed_enabled or accelerator.parallelism_config is not None
        ),
        "`batch_rebalance` and `dispatch_batches` give each process a batch of its own": (
            arguments.train_sampling_strategy == "batch_rebalance" or accelerator.dispatch_batches
        ),
        "`eval_use_gather_object` would gather each batch once for every rank": (
            arguments.eval_use_gather_object
        ),
    }
    return next((reason for reason, holds in obstacles.items() if holds), None)


class _Splitter:
    """Its methods replace the trainer's, and take the replaced one as their first argument."""

    def __init__(self, trainer: Any, mesh: DeviceMesh, layout: str) -> None:
        self.trainer, self.mesh, self.layout = trainer, mesh, layout
        # What split_batch made of that for the latest batch.
        self.batch_layout = layout
        # A mesh's lowest process stands for it.
        own = int(mesh.mesh.min())
        leaders = trainer.accelerator.gather(torch.tensor([own], device=trainer.args.device))
        self.leaders = sorted(set(leaders.tolist()))
        self.replica = self.leaders.index(own)
        if len(self.leaders) * mesh.size() != dist.get_world_size():
            raise ValueError(
                "the meshes that split the batches must have one size, and not overlap"
            )

    def prepare_data_loader(self, _: Any, loader: Any, *rest: Any, **options: Any) -> Any:
        from accelerate.data_loader import prepare_data_loader  # type: ignore[import-untyped]

        if getattr(loader, "_is_accelerate_prepared", False):
            return loader
        accelerator = self.trainer.accelerator
        prepared = prepare_data_loader(
            loader,
            accelerator.device,
            num_processes=len(self.leaders),
            process_index=self.replica,
            split_batches=accelerator.split_batches,
            put_on_device=accelerator.device_placement,
            rng_types=accelerator.rng_types.copy(),
            dispatch_batches=False,
            even_batches=accelerator.even_batches,
            use_seedable_sampler=accelerator.use_seedable_sampler,
            data_seed=accelerator.dataloader_config.data_seed,
            non_blocking=accelerator.non_blocking,
            use_stateful_dataloader=accelerator.use_stateful_dataloader,
        )
        accelerator._dataloaders.append(prepared)
        return prepared

    def count_items(self, _: Any, batches: list[Mapping[str, Any]], device: Any) -> float | None:
        """Returns the labels of a step on the average mesh, or on this one."""
        if not batches or "labels" not in batches[0]:
            return None
        count = torch.stack([count_labels(batch) for batch in batches]).sum().to(device)
        if not self.trainer.args.average_tokens_across_devices:
            return float(count)
        return float(self.trainer.accelerator.gather(count).double().mean())

    def compute_loss(
        self,
        compute: Callable[..., Any],
        model: Any,
        inputs: Mapping[str, Any],
        return_outputs: bool = False,
        num_items_in_batch: float | None = None,
    ) -> Any:
        own = split_batch(
            {**inputs, "num_items_in_batch": num_items_in_batch}, self.mesh, self.layout
        )
        self.batch_layout, arguments = own["layout"], self.trainer.args
        # The count is an average already, so the trainer must not scale the loss again.
        averages, arguments.average_tokens_across_devices = (
            arguments.average_tokens_across_devices,
            False,
        )
        count = own.get("num_items_in_batch")
        try:
            if count and count < 1 and type(self.trainer).compute_loss.__module__ == _TRL:
                return self._compute_fraction(compute, model, own, return_outputs, count)
            return compute(model, own, return_outputs, count)
        finally:
            arguments.average_tokens_across_devices = averages

    def _compute_fraction(
        self, compute: Callable[..., Any], model: Any, own: Any, return_outputs: bool, count: float
    ) -> Any:
        """With fewer labels than ranks, a rank's share is below 1, which TRL would round up."""
        # The balance loss is not divided by the count, so it is multiplied by it beforehand.
        weight = getattr(self.trainer, "router_aux_loss_coef", 0.0)
        self.trainer.router_aux_loss_coef = weight * count
        try:
            loss, outputs = compute(model, own | {"num_items_in_batch": 1.0}, True, 1.0)
        finally:
            self.trainer.router_aux_loss_coef = weight
        return (loss / count, outputs) if return_outputs else loss / count

    def predict(
        self, step: Callable[..., Any], model: Any, inputs: Any, *rest: Any, **options: Any
    ) -> Any:
        loss, outputs, labels = step(model, inputs, *rest, **options)
        if loss is None:
            # Without labels, each rank has run the whole batch.
            return loss, outputs, labels
        length = inputs["input_ids" if "input_ids" in inputs else "inputs_embeds"].size(1)

        def restore(part: Tensor) -> Tensor:
            if part.dim() < 3:
                return part
            return restore_sequence(part, self.mesh, self.batch_layout, seq_len=length)

        loss = reduce_over(self.mesh, loss) / self.mesh.size()
        return loss, tree_map_only(Tensor, restore, outputs), labels

    def evaluate(self, loop: Callable[..., Any], *rest: Any, **options: Any) -> Any:
        self.trainer.gather_function = self.gather_batches
        return loop(*rest, **options)

    def gather_batches(self, own: Any) -> Any:
        """Gathers each batch once, without the samples that fill up the last."""
        accelerator = self.trainer.accelerator
        state = accelerator.gradient_state

        def keep_leaders(all_ranks: Tensor) -> Tensor:
            kept = torch.unflatten(all_ranks, 0, (dist.get_world_size(), -1))[self.leaders].flatten(
                0, 1
            )
            return (
                kept[: state.remainder] if state.end_of_dataloader and state.remainder > 0 else kept
            )

        return tree_map_only(Tensor, keep_leaders, accelerator.gather(own))

    def count_tokens(self, track: Callable[..., None], inputs: Any) -> None:
        state = self.trainer.state
        before = state.num_input_tokens_seen
        track(inputs)
        state.num_input_tokens_seen = (
            before + (state.num_input_tokens_seen - before) // self.mesh.size()
        )

    def count_flops(self, count: Callable[..., int], inputs: Any) -> int:
        return count(inputs) // self.mesh.size()


def split_trainer(trainer: Trainer, mesh: DeviceMesh, layout: str = "balanced") -> Trainer:
    """Makes a `Trainer` or TRL's `SFTTrainer` split each batch over `mesh`, and returns it.

    The other processes are data parallel. A batch size per device is that of one mesh.
    """
    spell_layout(layout)
    if reason := _find_obstacle(trainer):
        raise NotImplementedError(f"attnc cannot split the batches of this trainer: {reason}")
    target: Any = trainer
    splitter = _Splitter(target, mesh, layout)
    for owner, name, method in (
        (target.accelerator, "prepare_data_loader", splitter.prepare_data_loader),
        (target, "_get_num_items_in_batch", splitter.count_items),
        (target, "compute_loss", splitter.compute_loss),
        (target, "prediction_step", splitter.predict),
        (target, "evaluation_loop", splitter.evaluate),
        (target, "_track_num_input_tokens", splitter.count_tokens),
        (target, "floating_point_ops", splitter.count_flops),
    ):
        setattr(owner, name, functools.partial(method, getattr(owner, name)))
    target.get_cp_size = mesh.size
    # Otherwise it would take the loss for a mean, and divide it by the accumulated steps.
    target.model_accepts_loss_kwargs = True
    return trainer
