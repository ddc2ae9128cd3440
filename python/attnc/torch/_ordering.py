"""Keeps the calls on a mesh in their order under Inductor.

Ranks with shards of different sizes compile different graphs. If one swapped two calls of the same
shape, they would pair with the wrong ones on the others. PyTorch's ordered effects would prevent
that too, but Inductor fails on them under a checkpoint.
"""

import functools
from typing import Any

from ._sharding import find_sharding

# An attribute of the graph that is being lowered.
_LAST_CALL = "attnc_last_call"


@functools.cache
def keep_in_order(op: Any) -> None:
    # Importing these takes long, so it waits until a call is traced.
    from torch._inductor import lowering
    from torch._inductor.virtualized import V

    inductor: Any = lowering
    call = inductor.fallback_handler(op)

    def call_after_earlier(*arguments: Any, **keywords: Any) -> Any:
        graph: Any = V.graph
        results = call(*arguments, **keywords)
        if find_sharding(arguments):
            own = next(x for x in graph.operations[::-1] if getattr(x, "op_overload", None) is op)
            if earlier := getattr(graph, _LAST_CALL, None):
                graph.additional_buffer_deps[own.get_operation_name()].add(earlier)
            setattr(graph, _LAST_CALL, own.get_name())
            # The peers need the call even if this rank has no rows.
            own.has_side_effects = lambda: True
        return results

    inductor.lowerings[op] = call_after_earlier
