"""Ragged batches, paged caches and caches of eight bits, with a reference for each sequence."""

from dataclasses import dataclass, field, replace

import numpy as np

from harness import reference
from harness.arguments import draw_bias, draw_holes, draw_lists
from harness.checks import decompose
from harness.dropout import read_kept
from harness.expectations import expect
from harness.ir import DTYPES, Program, tensor_type
from harness.programs import ELEMENT_NAMES, Attention
from harness.tools import execute

# The dimensions that `is_dynamic` leaves open.
OPEN = {"q": (0, 2), "k": (0,), "v": (0,), "out": (0, 2), "lse": (0, 2), "table": (0, 1)}
OPEN["key_blocks"] = 0, 2, 3


def to_offsets(lengths, first=0):
    return np.int32(np.cumsum([first, *lengths]))


@dataclass(frozen=True)
class Batch:
    """Sequences of these lengths. `case` has all else but the clauses for their storage."""

    case: Attention
    queries: tuple
    keys: tuple
    # The rows of a page, or 0 for keys with offsets, or None for a dense batch.
    page: int | None = 16
    # Only with pages: whether the queries, all of one length, are a dense batch.
    has_dense_queries: bool = False
    stored: str | None = None
    scales: str | None = None
    # Whether V is K's first columns.
    is_latent: bool = False
    # Rows before the first offset and after the last, and unused keys after each sequence.
    margins: tuple = (0, 0)
    spare_keys: int = 0
    is_dynamic: bool = False
    has_dynamic_page: bool = False
    shardings: dict = field(default_factory=dict)

    @property
    def is_ragged(self):
        return self.page is not None and not self.has_dense_queries

    @property
    def capacity(self):
        most = max(self.keys, default=0) + self.spare_keys
        return -(-most // self.page) * self.page if self.page else most

    @property
    def clauses(self):
        clauses = {"query_offsets": ["cu_q"]} if self.is_ragged else {}
        clauses |= {"pages": ["table"]} if self.page else {}
        clauses |= {"key_offsets": ["cu_k"]} if self.page == 0 else {}
        if self.page != 0 or self.spare_keys:
            clauses["key_lengths"] = ["lengths"]
        if self.scales:
            clauses[self.scales] = ["k_scales", "k_scales" if self.is_latent else "v_scales"]
        return clauses | self.case.clauses

    def first_seen(self, index):
        """Keys before this one are outside every window."""
        left = (reference.mask_list(self.case, "window") or (-1,))[0]
        shift = (self.keys[index] - self.queries[index]) * ("bottom_right" in self.case.mask)
        return 0 if left == -1 else max(shift - left, 0)

    def find_queries(self, index):
        """Returns a batch entry and a slice of its rows."""
        if not self.is_ragged:
            return index, slice(None)
        first = self.margins[0] + sum(self.queries[:index])
        return 0, slice(first, first + self.queries[index])

    def find_keys(self, index, table):
        """Returns the batch entry or page of each key, and its row there."""
        keys = np.arange(self.keys[index])
        if self.page:
            return table[index, keys // self.page], keys % self.page
        if self.page is None:
            return np.full_like(keys, index), keys
        first = self.margins[1] + sum(self.keys[:index]) + index * self.spare_keys
        return np.zeros_like(keys), first + keys

    def draw_codes(self, random, shape):
        if self.stored == "i8":
            return random.integers(-128, 127, shape, endpoint=True)
        return (random.standard_normal(shape) * (40 if self.scales else 1)).clip(-448, 448)

    def draw(self):
        """Returns the arguments, and those of each sequence. All that is unused is NaN or -1."""
        case, count, random = self.case, len(self.keys), np.random.default_rng(0)
        element, stored = DTYPES[case.element], DTYPES[self.stored or case.element]
        entries, rows = count, self.queries[0] if count else 0
        if self.is_ragged:
            entries, rows = 1, sum(self.queries) + sum(self.margins)
        given = {
            name: random.standard_normal((entries, case.heads, rows, size)).astype(element)
            for name, size in {"q": case.head_size, "dout": case.value_size}.items()
        }
        pairs = {"b": entries, "h": case.heads, "q": rows, "k": self.capacity, "1": 1}
        if case.bias:
            given["bias"] = draw_bias(random, [pairs[x] for x in case.bias]).astype(element)
        if case.allow:
            given["allow"] = ~draw_holes(random, [pairs[x] for x in case.allow], 0.3)
        if case.block_size:
            shape = entries, case.list_heads, -(-rows // case.block_size[0]), case.entries
            given["key_blocks"] = np.int32(
                draw_lists(random, shape, max(self.keys), case.block_size[1])
            )
        shared = case.draw([n for n in case.inputs[3:] if n not in given] or ["seed"])
        given |= shared | {"lengths": np.int32(self.keys)}
        given["cu_q"] = to_offsets(self.queries, self.margins[0])
        given["cu_k"] = to_offsets(np.add(self.keys, self.spare_keys), self.margins[1])

        places, table = (count, self.capacity), None
        if self.page:
            width = self.capacity // self.page
            places = count * width + 2, self.page
            table = np.int32(random.permutation(places[0])[2:]).reshape(count, width)
        elif self.page == 0:
            places = 1, given["cu_k"][-1] + self.margins[0]
        shape = places[0], case.kv_heads, places[1]
        for name, size in {"k": case.head_size, "v": case.value_size}.items():
            given[name] = np.full((*shape, size), 127 if self.stored == "i8" else np.nan, stored)
            # With powers of two, no rounding of a product is in the way.
            by_head = 2.0 ** random.integers(-7, -4, (count, case.kv_heads))
            by_token = np.full(shape, np.nan)
            given[f"{name}_scales"] = np.float32(
                by_token if self.scales == "token_scales" else by_head
            )

        sequences = [self.draw_sequence(random, index, given, table) for index in range(count)]
        if self.page:
            ends = np.arange(1, table.shape[1] + 1) * self.page
            for index, row in enumerate(table):
                row[(ends - self.page >= self.keys[index]) | (ends <= self.first_seen(index))] = -1
            given["table"] = table
        return given, sequences

    def draw_sequence(self, random, index, given, table):
        """Also stores its keys and values in `given`."""
        case, length = self.case, self.keys[index]
        entry, rows = self.find_queries(index)
        own = given | {"first_entry": index}
        own |= {name: given[name][entry, None, :, rows] for name in ("q", "dout")}
        for name in {"bias", "allow"} & given.keys():
            shape = (*given["q"].shape[:3], self.capacity)
            own[name] = np.broadcast_to(given[name], shape)[entry, None, :, rows, :length]
        if case.block_size:
            own["key_blocks"] = given["key_blocks"][entry, None, :, rows]
        if case.dropout:
            shape = len(self.keys), case.heads, max(self.queries), max(self.keys)
            kept = read_kept(case.dropout, int(given["seed"]), shape)
            own["kept"] = kept[index, None, :, : self.queries[index], :length]

        seen = slice(self.first_seen(index) if self.page else 0, None)
        pages, places = (each[seen] for each in self.find_keys(index, table))
        for name in "k" if self.is_latent else "kv":
            shape = length, case.kv_heads, given[name].shape[3]
            codes = self.draw_codes(random, shape) if self.stored else random.standard_normal(shape)
            codes = codes.astype(given[name].dtype)
            given[name][pages, :, places] = codes[seen]
            scales = np.ones(shape[:2])
            if self.scales == "token_scales":
                scales = 2.0 ** random.integers(-7, -4, shape[:2])
                given[f"{name}_scales"][pages, :, places] = scales[seen]
            elif self.scales:
                scales = scales * given[f"{name}_scales"][index]
            own[name] = (codes.astype(np.float64) * scales[..., None]).transpose(1, 0, 2)[None]
        if self.is_latent:
            own["v"] = own["k"][..., : case.value_size]
        return own

    def describe(self, given):
        """Returns the type of each tensor."""
        case = self.case
        shapes = {name: list(array.shape) for name, array in given.items()}
        elements = {name: ELEMENT_NAMES[array.dtype.type] for name, array in given.items()}
        shapes |= {"out": shapes["dout"][:], "lse": shapes["dout"][:3]}
        elements |= {"out": case.element, "lse": case.score_element}
        open_dims = OPEN | dict.fromkeys(["cu_q", "cu_k", "lengths"], (0,)) | {"dout": (0, 2)}
        if self.has_dynamic_page or not self.page:
            open_dims |= dict.fromkeys("kv", (0, 2))
        for name, dims in open_dims.items():
            for dim in dims if self.is_dynamic and name in shapes else ():
                shapes[name][dim] = "?"
        types = {name: tensor_type(shape, elements[name]) for name, shape in shapes.items()}
        return types | {f"d{name}": types[name] for name in {*"qkv", "sinks"} & types.keys()}

    def write(self, given, with_gradients=False):
        case, clauses, types = self.case, self.clauses, self.describe(given)
        operands = [name for names in clauses.values() for name in names]
        arguments = list(dict.fromkeys(["q", "k", *["v"] * (not self.is_latent), *operands]))
        program = Program(types, arguments, [], ["out", "lse"], case.mesh, self.shardings)
        if self.is_latent:
            sizes = types["v"].removeprefix("tensor<").split("x")[:4]
            for dim in (dim for dim, size in enumerate(sizes) if size == "?"):
                program.body.append(f"%at{dim} = arith.constant {dim} : index")
                program.body.append(f"%size{dim} = tensor.dim %k, %at{dim} : {types['k']}")
                sizes[dim] = f"%size{dim}"
            program.body.append(
                f"%v = tensor.extract_slice %k[0, 0, 0, 0] [{', '.join(sizes)}] [1, 1, 1, 1]"
                f" : {types['k']} to {types['v']}"
            )
        parts = case.attributes + ["deterministic"] * case.deterministic, clauses
        program.add_op(["out", "lse"], "attn.sdpa", list("qkv"), *parts, case.write_regions())
        if with_gradients:
            program.arguments.append("dout")
            program.results += ["dq", "dk", "dv"]
            operands = [*"qkv", "out", "lse", "dout"]
            gradients = case.all_gradients
            program.add_op(gradients, "attn.sdpa_backward", operands, *parts, case.write_regions())
        return program


def run_batch(device, batch, given, with_gradients=False, decomposes=False):
    """Returns the results by name, and the execution."""
    program = batch.write(given, with_gradients)
    program = decompose(program) if decomposes else program
    execution = execute(device, program, [given[name] for name in program.arguments])
    return dict(zip(program.results, execution.results, strict=True)), execution


def check_batch(device, batch, with_gradients=False, decomposes=False):
    given, sequences = batch.draw()
    results, execution = run_batch(device, batch, given, with_gradients, decomposes)
    for index, own in enumerate(sequences):
        case = replace(batch.case, batch=1, queries=batch.queries[index], keys=batch.keys[index])
        expectations = expect(reference.forward, case, own, device)
        if with_gradients:
            expectations |= expect(reference.backward, case, own, device)
        entry, rows = batch.find_queries(index)
        for name, result in results.items():
            place = entry, slice(None), rows
            if name in ("dk", "dv"):
                keys = batch.find_keys(index, None)[1]
                place = entry, slice(None), slice(keys[0], keys[-1] + 1) if len(keys) else slice(0)
            expectations[name].check(f"{name} of sequence {index}", result[place][None])
            result[place] = 0
    # What belongs to no sequence has no key.
    for name, result in results.items():
        assert name == "lse" or not result.any(), name
    return execution
