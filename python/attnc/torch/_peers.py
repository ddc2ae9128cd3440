"""Connects the processes of a device mesh, through its process groups."""

import math
import threading
from ctypes import byref, c_int64, c_void_p

import torch
import torch.distributed as dist
from torch.distributed.device_mesh import DeviceMesh

from .. import _native as native
from .._context import Communicator, Context
from .._errors import Error
from ._transport import connect_through


def rank_in(mesh: DeviceMesh) -> int:
    """Returns this process's number, row-major over the mesh."""
    coordinate = mesh.get_coordinate()
    if coordinate is None:
        raise ValueError(f"process {dist.get_rank()} is not in {mesh}")
    return sum(index * math.prod(mesh.shape[axis + 1 :]) for axis, index in enumerate(coordinate))


class Peers:
    """This process as a rank of a mesh. Every rank uses it at the same points."""

    def __init__(self, mesh: DeviceMesh) -> None:
        self.mesh, self.rank = mesh, rank_in(mesh)
        self.groups = mesh.get_all_groups()
        self.lock = threading.Lock()
        self._contexts: dict[torch.device, Context] = {}

    def from_first_rank(self, tensor: torch.Tensor) -> torch.Tensor:
        tensor = tensor.clone()
        ranks, coordinate = self.mesh.mesh, list(self.mesh.get_coordinate() or ())
        for axis, group in enumerate(self.groups):
            source = ranks[(*coordinate[:axis], 0, *coordinate[axis + 1 :])]
            dist.broadcast(tensor, int(source), group)
        return tensor

    def context(self, device: torch.device) -> Context:
        if device not in self._contexts:
            if device.type == "cpu":
                # Under several axes, a peer may be in none of this process's groups.
                group = self.groups[0] if len(self.groups) == 1 else None
                ranks = self.mesh.mesh.flatten().tolist()
                communicator = connect_through(group, ranks, self.rank)
                context = Context(None, communicator, threads=torch.get_num_threads())
            else:
                communicator = self._connect_nccl(device)
                context = Context(device.index, communicator, stream=native.LEGACY_STREAM)
            self._contexts[device] = context
        return self._contexts[device]

    def _connect_nccl(self, device: torch.device) -> Communicator:
        own = (
            native.ask(native.NcclId, "attn_nccl_unique_id") if self.rank == 0 else native.NcclId()
        )
        shared = self.from_first_rank(torch.tensor(own.bytes[:], dtype=torch.uint8, device=device))
        unique_id = native.NcclId.from_buffer_copy(bytes(shared.tolist()))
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
