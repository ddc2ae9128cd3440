"""Attention as modules, on one device or on a mesh."""

import torch
from torch import Tensor
from torch.distributed.device_mesh import DeviceMesh
from torch.distributed.tensor import DTensor

from .._context import Gpu, gpus
from ._attend import Dilation, Documents, Settings, Window, attend
from ._distributed import Lengths, Parallel, pair
from ._layouts import refuse_bare_balance
from ._operands import Operands
from ._sharding import BATCH, HEADS, SEQUENCE, Strategy, by_axis, check_strategy, spell_layout

_DIMS = {"data": BATCH, "head": HEADS, "sequence": SEQUENCE, "none": None}


class _Attention(torch.nn.Module):
    def __init__(
        self,
        settings: Settings,
        mesh: DeviceMesh | None,
        parallel: Strategy,
        layout: str,
        strategy: Strategy,
    ) -> None:
        super().__init__()
        spell_layout(layout)
        refuse_bare_balance(layout)
        check_strategy(strategy)
        self._settings, self._layout, self._strategy = settings, layout, strategy
        self._mesh, self._parallel = mesh, parallel
        kinds = by_axis(parallel, mesh, "none") if mesh is not None else []
        if unknown := [kind for kind in kinds if kind not in _DIMS]:
            raise ValueError(f"parallel is {unknown[0]!r}, but must be data, head or sequence")
        self._dims = [_DIMS[kind] for kind in kinds]

        # Plain shards of the batch and of the heads need nothing of other ranks.
        self._sequence_mesh, self._sequence_strategy = None, strategy
        if mesh is not None and SEQUENCE in self._dims:
            self._sequence_mesh, strategies = mesh, by_axis(strategy, mesh, "auto")
            if not isinstance(parallel, str):
                axes = zip(mesh.mesh_dim_names or (), self._dims, strategies, strict=True)
                chosen = {name: each for name, dim, each in axes if dim == SEQUENCE}
                self._sequence_mesh, self._sequence_strategy = mesh[tuple(chosen)], chosen

    @property
    def gpus(self) -> tuple[Gpu, ...]:
        """The GPUs that were found on this node. Each gets the kernels that suit it."""
        return gpus()

    def extra_repr(self) -> str:
        settings = {name: value for name, value in self._settings._asdict().items() if value}
        if self._mesh is not None:
            settings |= {"mesh": self._mesh.shape, "parallel": self._parallel}
        return ", ".join(f"{name}={value!r}" for name, value in settings.items())

    def forward(
        self,
        query: Tensor,
        key: Tensor,
        value: Tensor,
        attn_mask: Tensor | None = None,
        *,
        documents: Documents | None = None,
        sinks: Tensor | None = None,
        seq_len: Lengths | None = None,
    ) -> Tensor:
        """Takes `[B, H, S, D]`, with fewer K/V heads if they are grouped.

        On a mesh, plain tensors are this rank's shards, and those of a sequence need `seq_len`.
        DTensors may have any placements, and the result has those of `query`.
        """
        if self._mesh is not None and isinstance(query, DTensor):
            parallel = Parallel(self._strategy, self._mesh, None, None, self._dims, self._layout)
        elif self._settings.dilation is not None and HEADS in self._dims:
            raise ValueError("dilation depends on a head's number, so split heads need DTensors")
        elif self._sequence_mesh is not None:
            parallel = Parallel(self._sequence_strategy, self._sequence_mesh, self._layout, seq_len)
        else:
            parallel = Parallel(self._strategy)
        settings = self._settings if self.training else self._settings._replace(dropout=0.0)
        operands = Operands(query, key, value, attn_mask, sinks, *pair(documents))
        is_grouped = query.dim() > 3 and key.dim() > 3 and query.size(-3) > key.size(-3)
        return attend(operands, is_grouped, settings, parallel)[0]


class FlashAttention(_Attention):
    """Exact attention. The keywords are those of `scaled_dot_product_attention`.

    `parallel` says what `mesh` splits: "data", "head" or "sequence", or one of these for each
    name of a mesh dimension. Dropout applies in training mode only.
    """

    def __init__(
        self,
        *,
        causal: bool = False,
        dropout: float = 0.0,
        scale: float | None = None,
        window: Window | None = None,
        bottom_right: bool = False,
        softcap: float | None = None,
        mesh: DeviceMesh | None = None,
        parallel: Strategy = "sequence",
        layout: str = "contiguous",
        strategy: Strategy = "auto",
    ) -> None:
        settings = Settings(causal, scale, bottom_right, window, None, softcap, dropout)
        super().__init__(settings, mesh, parallel, layout, strategy)


class DilatedAttention(_Attention):
    """LongNet's attention, with a `(segment, rate)` pair for each branch. See `FlashAttention`."""

    def __init__(
        self,
        dilation: Dilation,
        *,
        causal: bool = False,
        dropout: float = 0.0,
        scale: float | None = None,
        mesh: DeviceMesh | None = None,
        parallel: Strategy = "sequence",
        layout: str = "contiguous",
        strategy: Strategy = "auto",
    ) -> None:
        settings = Settings(causal, scale, False, None, list(dilation), None, dropout)
        super().__init__(settings, mesh, parallel, layout, strategy)
