"""The layout of one batch, which also tells attention where its documents begin."""

import copy

import torch
from torch import Tensor
from torch._dynamo import maybe_mark_dynamic
from torch.nn.functional import pad

BALANCED = "balanced"


class BatchLayout(str):
    """It equals its name, and as a string it keeps wrappers from moving `offsets` to a GPU."""

    name: str
    # On the host, as `cu_seqlens`. No pair of tokens that the ids allow crosses one.
    offsets: Tensor
    length: int
    # This rank's `documents`, and whether they say more than the offsets do, as about padding.
    ids: Tensor
    needs_ids: bool
    version: int | None
    # PyTorch counts no write through `.data` or NumPy, and a compiled graph cannot read the
    # count, so the ids are compared too.
    original_ids: Tensor
    # The same layout for attention that has these documents, and so stays within the offsets.
    separating: "BatchLayout"
    separates = False

    def has_ids(self, ids: object) -> bool:
        """Whether `ids` are certainly still the batch's. It never waits for a device."""
        if ids is not self.ids:
            return False
        if not torch.compiler.is_compiling() and _get_version(self.ids) != self.version:
            return False
        # Another rank's ids may be the same as before, so the ranks cannot agree on what to do.
        torch._assert_async(
            (self.ids == self.original_ids).all(),
            "the `documents` that split_batch returned were changed through `.data` or NumPy, or "
            "in place under torch.compile; change a copy instead, on every rank",
        )
        return True


def _get_version(tensor: Tensor) -> int | None:
    return None if tensor.is_inference() else tensor._version


def find_offsets(ids: Tensor) -> tuple[Tensor, bool]:
    """Returns the places that no id crosses, and whether every change of the id is one."""
    ids, length = ids.cpu(), ids.size(1)
    offsets, is_exact = [], bool((ids >= 0).all())
    for entry, row in enumerate(ids):
        starts = pad(row.diff() != 0, (1, 0), value=True).nonzero().flatten()
        numbers, kinds = row[starts].unique(return_inverse=True)
        runs = torch.arange(len(starts))
        last_runs = runs.new_zeros(len(numbers)).scatter_reduce(0, kinds, runs, "amax")[kinds]
        # Padding belongs to no document, so it holds none together.
        reach = torch.where(row[starts] < 0, runs, last_runs).cummax(0).values
        is_cut = pad(reach[:-1] < runs[1:], (1, 0), value=True)
        is_exact &= bool(is_cut.all())
        offsets.append(starts[is_cut] + entry * length)
    return torch.cat([*offsets, torch.tensor([ids.numel()])]).int(), is_exact


def describe_batch(name: str, offsets: Tensor, length: int) -> BatchLayout:
    layout = BatchLayout(name)
    layout.name, layout.offsets, layout.length = name, offsets, length
    maybe_mark_dynamic(offsets, 0)
    return layout


def attach_ids(layout: BatchLayout, ids: Tensor, needs_ids: bool) -> None:
    layout.ids, layout.needs_ids, layout.version = ids, needs_ids, _get_version(ids)
    layout.original_ids = ids.clone()
    layout.separating = copy.copy(layout)
    layout.separating.separates = True


def refuse_bare_balance(layout: object) -> None:
    if not isinstance(layout, BatchLayout) and layout == BALANCED:
        raise ValueError(
            "a balanced layout depends on the batch; pass the `layout` that split_batch returned"
        )
