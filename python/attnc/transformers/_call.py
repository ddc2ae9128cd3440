"""What the user's call of a model says, for the masks that are made during it."""

import threading
from dataclasses import dataclass
from typing import Any, NamedTuple

from torch.distributed.device_mesh import DeviceMesh

from ..torch._sharding import Strategy


class Split(NamedTuple):
    """The keywords that say which part of the sequence a rank has."""

    mesh: DeviceMesh
    layout: str | None
    seq_len: int
    strategy: Strategy


@dataclass
class Call:
    model: str
    # The model's own, and that of its language model. Towers have others.
    configs: tuple[Any, Any]
    # The keywords from which `find_documents` works.
    boundaries: dict[str, Any]
    split: Split | None
    has_cross_attention: bool
    has_made_mask: bool = False
    # These two are only set outside torch.compile, which forbids it in a checkpointed layer.
    has_attended: bool = False
    has_used_boundaries: bool = False

    def reads_text(self, config: Any) -> bool:
        return config is self.configs[0] or config is self.configs[1]

    def refuse_split(self, cause: str) -> NotImplementedError:
        return NotImplementedError(f"attnc cannot split the sequence of {self.model}: {cause}")


class _Current(threading.local):
    call: Call | None = None


# Checkpointing repeats layers after the call has ended, so they must find all in their mask.
current = _Current()
