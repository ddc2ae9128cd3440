"""Attention problems, and the programs that state them."""

from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cached_property, partial
from itertools import chain, zip_longest

from harness.arguments import draw_arguments
from harness.ir import DTYPES, Program, tensor_type
from harness.regions import Region


def split(batch="{}", heads="{}", rows="{}", features="{}"):
    """The sharding of a tensor with the dimensions of Q."""
    return f"[{batch}, {heads}, {rows}, {features}]"


def on_qkv(sharding):
    return dict.fromkeys("qkv", sharding)


# The fields of Attention that are the extents of each tensor.
DIMENSIONS = {
    "q": ("batch", "heads", "queries", "head_size"),
    "k": ("batch", "kv_heads", "keys", "head_size"),
    "v": ("batch", "kv_heads", "keys", "value_size"),
    "out": ("batch", "heads", "queries", "value_size"),
    "lse": ("batch", "heads", "queries"),
    "bias": ("batch", "heads", "queries", "keys"),
    "sinks": ("heads",),
}
DIMENSIONS |= {f"d{tensor}": extents for tensor, extents in DIMENSIONS.items()}
DIMENSIONS |= {
    "allow": DIMENSIONS["bias"],
    "query_ids": ("batch", "queries"),
    "key_ids": ("batch", "keys"),
    "key_lengths": ("batch",),
    "key_blocks": ("batch", "list_heads", "list_count", "entries"),
    "maxima": DIMENSIONS["lse"],
    "offsets": ("offset_count",),
    "seed": (),
    "scale": (),
}
FIXED_ELEMENTS = {"allow": "i1", "sinks": "f32", "dsinks": "f32", "seed": "i64"}
FIXED_ELEMENTS |= dict.fromkeys(
    ["query_ids", "key_ids", "key_lengths", "key_blocks", "offsets"], "i32"
)
ELEMENT_NAMES = {dtype: name for name, dtype in DTYPES.items()}
GRADIENTS = ("dq", "dk", "dv")
ALL_DYNAMIC = ("batch", "queries", "keys")
MASKS = ["", "causal", "causal, bottom_right"]
# Queries and keys.
TILE_EDGE_LENGTHS = [
    (1, 1),
    (1, 300),
    (300, 1),
    (63, 65),
    (128, 128),
    (129, 127),
    (100, 391),
    (391, 100),
]
# Of an axis with three parts.
LAYOUTS = ["", "zigzag", "striped", "striped 2", "weights [3, 0, 2]"]
STRATEGIES = ["all_gather", "ring", "all_to_all", "split_kv"]


@dataclass(frozen=True)
class Attention:
    """One attention problem, and how a program states it."""

    element: str = "bf16"
    batch: int = 1
    heads: int = 2
    kv_heads: int = 1
    queries: int = 150
    keys: int = 150
    head_size: int = 64
    value_size: int | None = None
    scale: float | None = None
    # Whether the scale is an argument, and not an attribute.
    passes_scale: bool = False
    mask: str = ""
    strategy: str = ""
    # Shapes such as "bhqk" or "1hq1", with a 1 for each dimension that is broadcast.
    bias: str = ""
    allow: str = ""
    # Whether the bias has the type of lse, and not that of Q.
    wide_bias: bool = False
    segments: bool = False
    # Where documents begin, and whether that masks pairs or only decides a layout.
    offsets: tuple | None = None
    separates: bool = True
    key_lengths: bool = False
    # The block size of key_blocks, its heads, and the length of a list.
    block_size: tuple | None = None
    list_heads: int = 1
    entries: int = 3
    # Whether the forward op gives the largest scores.
    maxima: bool = False
    sinks: bool = False
    softcap: float | None = None
    dropout: float | None = None
    # Functions of the block arguments, as regions.py describes.
    score: Callable | None = None
    where: Callable | None = None
    # Arrays by name.
    captures: dict = field(default_factory=dict)
    # The extents that the IR gives as ?, and the captures whose extents all are.
    dynamic: tuple = ()
    mesh: str = ""
    shardings: dict = field(default_factory=dict)
    machine: str = ""
    # These concern only the backward pass. The program returns those `gradients` that exist.
    dlse: bool = False
    deterministic: bool = False
    gradients: tuple = (*GRADIENTS, "dbias", "dsinks")

    def __post_init__(self):
        if self.value_size is None:
            object.__setattr__(self, "value_size", self.head_size)

    @property
    def score_element(self):
        return "f64" if self.element == "f64" else "f32"

    @property
    def offset_count(self):
        return len(self.offsets or ())

    @property
    def list_count(self):
        return -(-self.queries // (self.block_size or (1,))[0])

    @property
    def has_documents(self):
        return self.offsets is not None and self.separates

    @property
    def capture_gradients(self):
        """The capture of each. The op gives all or none."""
        reals = {f"d{name}": name for name, x in self.captures.items() if x.dtype.kind in "fV"}
        return reals if reals.keys() & set(self.gradients) else {}

    def element_of(self, tensor):
        tensor = self.capture_gradients.get(tensor, tensor)
        if tensor in self.captures:
            return ELEMENT_NAMES[self.captures[tensor].dtype.type]
        wide = ("lse", "maxima", "dlse", "scale", *("bias", "dbias") * self.wide_bias)
        usual = self.score_element if tensor in wide else self.element
        return FIXED_ELEMENTS.get(tensor, usual)

    def extents_of(self, tensor):
        """For each dimension, its extent and whether the IR gives that as ?."""
        tensor = self.capture_gradients.get(tensor, tensor)
        if tensor in self.captures:
            return [(extent, tensor in self.dynamic) for extent in self.captures[tensor].shape]
        pattern = {"bias": self.bias, "dbias": self.bias, "allow": self.allow}.get(tensor, "")
        dynamic = (*self.dynamic, "offset_count", *["list_count"] * ("queries" in self.dynamic))
        return [
            (1, False) if letter == "1" else (getattr(self, name), name in dynamic)
            for name, letter in zip_longest(DIMENSIONS[tensor], pattern)
        ]

    def shape_of(self, tensor):
        return tuple(extent for extent, _ in self.extents_of(tensor))

    def type_of(self, tensor):
        shape = ["?" if is_dynamic else extent for extent, is_dynamic in self.extents_of(tensor)]
        return tensor_type(shape, self.element_of(tensor))

    @property
    def attributes(self):
        scale = None if self.passes_scale else self.scale
        numbers = {"scale": scale, "softcap": self.softcap, "dropout": self.dropout}
        texts = {"mask": self.mask, "strategy": self.strategy}
        return [
            *(f"{name} = {number:.17e}" for name, number in numbers.items() if number is not None),
            *(f"{name} = #attn.{name}<{text}>" for name, text in texts.items() if text),
            *([f"block_size = {list(self.block_size)}"] if self.block_size else []),
        ]

    @property
    def clauses(self):
        """The values of each clause that both ops have."""
        values = {
            "bias": self.bias and ["bias"],
            "allow": self.allow and ["allow"],
            "segments": self.segments and ["query_ids", "key_ids"],
            "documents": self.has_documents and ["offsets"],
            "key_lengths": self.key_lengths and ["key_lengths"],
            "key_blocks": self.block_size and ["key_blocks"],
            "sinks": self.sinks and ["sinks"],
            "seed": self.dropout is not None and ["seed"],
            "scale": self.passes_scale and ["scale"],
            "captures": list(self.captures),
        }
        return {clause: names for clause, names in values.items() if names}

    @property
    def inputs(self):
        for_layout = ["offsets"] * (self.offsets is not None and not self.separates)
        return ["q", "k", "v", *chain(*self.clauses.values()), *for_layout]

    @property
    def incoming_gradients(self):
        return ["dout", "dlse"] if self.dlse else ["dout"]

    @property
    def all_gradients(self):
        of_clauses = (f"d{name}" for name in ("bias", "sinks") if name in self.clauses)
        return [*GRADIENTS, *of_clauses, *self.capture_gradients]

    @property
    def forward_results(self):
        return ["out", "lse", *["maxima"] * self.maxima]

    @property
    def used_gradients(self):
        return [name for name in self.gradients if name in self.all_gradients]

    @cached_property
    def regions(self):
        shared = dict.fromkeys("bhij", "index") | {n: self.type_of(n) for n in self.captures}
        kinds = {"score": (self.score, {"s": self.score_element}), "where": (self.where, {})}
        return {
            name: Region.trace(function, own | shared)
            for name, (function, own) in kinds.items()
            if function
        }

    def start_program(self, arguments, results):
        types = {
            tensor: self.type_of(tensor)
            for tensor in [*DIMENSIONS, *self.captures, *self.capture_gradients]
        }
        return Program(types, arguments, [], results, self.mesh, self.shardings, self.machine)

    def write_regions(self):
        return [line for name, region in self.regions.items() for line in region.write(name)]

    def add_forward(self, program):
        parts = (self.attributes, self.clauses, self.write_regions())
        program.add_op(self.forward_results, "attn.sdpa", ["q", "k", "v"], *parts)
        return program

    def add_backward(self, program):
        operands = ["q", "k", "v", "out", "lse", "dout"]
        attributes = self.attributes + (["deterministic"] if self.deterministic else [])
        clauses = self.clauses | ({"dlse": ["dlse"]} if self.dlse else {})
        parts = (attributes, clauses, self.write_regions())
        program.add_op(self.all_gradients, "attn.sdpa_backward", operands, *parts)
        return program

    def forward(self):
        return self.add_forward(self.start_program(self.inputs, self.forward_results))

    def backward(self):
        arguments = [*self.inputs, "out", "lse", *self.incoming_gradients]
        return self.add_backward(self.start_program(arguments, self.used_gradients))

    def both_passes(self, forward_results=("out",)):
        arguments = [*self.inputs, *self.incoming_gradients]
        program = self.start_program(arguments, [*forward_results, *self.used_gradients])
        return self.add_backward(self.add_forward(program))

    def draw(self, tensors=None, **given):
        """Returns values for the tensors by name, random ones but for those given."""
        return draw_arguments(self, tensors or self.inputs, self.captures | given)

    def draw_for_backward(self, **given):
        return self.draw([*self.inputs, *self.incoming_gradients], **given)


# Cases that differ only in these extents share a library.
DynamicAttention = partial(Attention, dynamic=ALL_DYNAMIC)
Small = partial(Attention, heads=4, kv_heads=2, queries=100, keys=100, head_size=16, mask="causal")
