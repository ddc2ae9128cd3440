"""Connects the processes of a device mesh, through its process groups."""

import math
import os
import threading
from collections.abc import Sequence
from ctypes import byref, c_int64, c_void_p
from dataclasses import dataclass, field
from typing import Any

import torch
import torch.distributed as dist
from torch.distributed.device_mesh import DeviceMesh

from .. import _native as native
from .._context import Communicator, Context
from .._errors import Error
from .._library import Entry
from .._native import LEGACY_STREAM
from ._transport import connect_through


def rank_in(mesh: DeviceMesh) -> int:
    """Returns this process's number, row-major over the mesh."""
    coordinate = mesh.get_coordinate()
    if coordinate is None:
        raise ValueError(f"process {dist.get_rank()} is not in {mesh}")
    return sum(index * math.prod(mesh.shape[axis + 1 :]) for axis, index in enumerate(coordinate))


def find_timeout(groups: Sequence[Any], device: torch.device) -> float:
    """One collective may span all axes, so it gets the longest of their timeouts."""
    return float(
        max(group._get_backend(device).options._timeout for group in groups).total_seconds()
    )


@dataclass
class _Link:
    """The ranks' connection on one device, and what it has been told."""

    communicator: Communicator
    context: Context
    skipped_calls: int = 0
    entries: set[Entry] = field(default_factory=set)


class Peers:
    """This process as a rank of a mesh. Every rank uses it at the same points."""

    def __init__(self, mesh: DeviceMesh) -> None:
        self.mesh, self.rank = mesh, rank_in(mesh)
        self.groups = mesh.get_all_groups()
        self.lock = threading.Lock()
        self._links: dict[torch.device, _Link] = {}
        self._skipped_calls = 0
        self._takes_timeout = not os.environ.get("ATTN_TIMEOUT")

    def skip_call(self) -> None:
        """Counts a call that has raised, so that the next cannot pair with it on another rank."""
        self._skipped_calls += 1

    def share_seed(self, seed: torch.Tensor) -> torch.Tensor:
        """Returns the first rank's."""
        # The runtime compares calls only among ranks that exchange attention's own tensors.
        message = torch.stack([seed, torch.full_like(seed, self._skipped_calls)])
        ranks, coordinate = self.mesh.mesh, list(self.mesh.get_coordinate() or ())
        for axis, group in enumerate(self.groups):
            source = ranks[(*coordinate[:axis], 0, *coordinate[axis + 1 :])]
            dist.broadcast(message, int(source), group)
        complaint = "the ranks must make the same call, but an earlier one raised on only some"
        torch._assert_async(message[1] == self._skipped_calls, complaint)
        return message[0]

    def begin_call(self, device: torch.device, entry: Entry) -> Context:
        if device not in self._links:
            self._links[device] = self._connect(device)
        link = self._links[device]
        while link.skipped_calls < self._skipped_calls:
            link.communicator.skip_call()
            link.skipped_calls += 1
        if device.type == "cuda":
            if self._takes_timeout:
                # Training loops shorten it once they are warm.
                link.communicator.set_timeout(find_timeout(self.groups, device))
            if entry not in link.entries and not torch.cuda.is_current_stream_capturing():
                # NCCL allocates when two ranks first meet, and cannot use what PyTorch caches.
                torch.cuda.empty_cache()
                link.entries.add(entry)
        return link.context

    def _connect(self, device: torch.device) -> _Link:
        if device.type == "cuda":
            communicator = self._connect_nccl(device)
            return _Link(communicator, Context(device.index, communicator, stream=LEGACY_STREAM))
        # Under several axes, a peer may be in none of this process's groups.
        group = self.groups[0] if len(self.groups) == 1 else None
        communicator = connect_through(group, self.mesh.mesh.flatten().tolist(), self.rank)
        return _Link(communicator, Context(None, communicator, threads=torch.get_num_threads()))

    def _connect_nccl(self, device: torch.device) -> Communicator:
        own = (
            native.ask(native.NcclId, "attn_nccl_unique_id") if self.rank == 0 else native.NcclId()
        )
        shared = torch.tensor(own.bytes[:], dtype=torch.uint8, device=device)
        # Unlike a broadcast, a sum waits for every rank, and under the process group's timeout.
        for group in self.groups:
            dist.all_reduce(shared, group=group)
        unique_id = native.NcclId.from_buffer_copy(bytes(shared.tolist()))
        torch.cuda.empty_cache()
        place = c_int64(self.mesh.size()), c_int64(self.rank), device.index
        handle = native.ask(c_void_p, "attn_communicator_create_nccl", byref(unique_id), *place)
        return Communicator(handle)


_registered: dict[str, Peers] = {}


def register_mesh(mesh: DeviceMesh) -> str:
    """Returns a name under which `find_peers` answers, since an op cannot take a mesh."""
    coordinate, groups = rank_in(mesh), mesh.get_all_groups()
    name = f"rank {coordinate} of groups {', '.join(group.group_name for group in groups)}"
    # Names start over with each init_process_group.
    if name not in _registered or _registered[name].groups != groups:
        _registered[name] = Peers(mesh)
    return name


def find_peers(name: str) -> Peers:
    if name not in _registered:
        raise Error(f"the op was traced in another process, as {name}")
    return _registered[name]
