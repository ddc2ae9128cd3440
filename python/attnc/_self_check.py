"""Runs each family of kernels that this machine's devices can run, against plain attention."""

import functools
import importlib.util
import itertools
import multiprocessing
import time
from collections.abc import Callable, Iterator, Sequence
from multiprocessing.connection import Connection
from typing import Any, NamedTuple

import ml_dtypes
import numpy as np
from numpy.typing import NDArray

from ._context import BLACKWELL, gpus
from ._errors import Error
from ._program import Program, compile
from ._writer import Attributes, TensorSpec, write_attention

Arrays = dict[str, NDArray[Any]]

# A case that takes longer is taken to hang.
_PATIENCE_SECONDS = 300
# Of the error's norm over the result's.
_TOLERANCES = {"float32": 2**-16, "float16": 2**-8, "bfloat16": 2**-6, "float8_e4m3fn": 2**-4}
_CHECKED_KEYS, _TIMED_KEYS = 600, {"cpu": 1024, "cuda": 8192}


class Case(NamedTuple):
    element: str
    head_size: int
    value_size: int
    is_causal: bool = True
    kind: str = "forward"

    def __str__(self) -> str:
        mask = "causal" if self.is_causal else "full"
        return f"{self.kind}, {self.element}, {self.head_size}/{self.value_size}, {mask}"

    @property
    def result_element(self) -> str:
        return "bfloat16" if self.element == "float8_e4m3fn" else self.element

    def list_shapes(self, heads: int, keys: int) -> dict[str, tuple[int, ...]]:
        rows = 2, heads, 1 if self.kind == "decoding" else keys
        columns = 2, heads // 2, keys
        shapes = {"q": (*rows, self.head_size), "k": (*columns, self.head_size)}
        return {**shapes, "v": (*columns, self.value_size), "out": (*rows, self.value_size)}

    def write(self, heads: int, keys: int) -> str:
        tensors = {
            name: TensorSpec(shape, self.result_element if name == "out" else self.element)
            for name, shape in self.list_shapes(heads, keys).items()
        }
        is_backward = "backward" in self.kind
        return write_attention(
            tensors=tensors | {"lse": TensorSpec(tensors["q"].shape[:3], "float32")},
            arguments=[*"qkv", *["out", "lse", "dout"] * is_backward],
            results=["dq", "dk", "dv"] if is_backward else ["out", "lse"],
            attributes=Attributes(self.is_causal, deterministic="deterministic" in self.kind),
        )


CASES = (
    *(
        Case(*shape, kind=kind)
        for kind in ("forward", "backward")
        for shape in [
            ("float16", 64, 64, False),
            ("bfloat16", 128, 128, True),
            ("bfloat16", 192, 128, True),
            ("bfloat16", 256, 256, True),
            ("float32", 64, 64, True),
        ]
    ),
    Case("bfloat16", 128, 128, kind="deterministic backward"),
    Case("bfloat16", 128, 128, is_causal=False, kind="decoding"),
    Case("float8_e4m3fn", 128, 128),
)


def _attend(case: Case, given: Arrays) -> Arrays:
    q, k, v, dout = (given[name].astype(np.float64) for name in ("q", "k", "v", "dout"))
    k, v, scale = k.repeat(2, 1), v.repeat(2, 1), case.head_size**-0.5
    terms = np.exp(q @ k.mT * scale)
    terms = np.tril(terms) if case.is_causal else terms
    weights = terms / terms.sum(-1, keepdims=True)
    out = weights @ v
    dscores = weights * (dout @ v.mT - (dout * out).sum(-1, keepdims=True)) * scale
    dk, dv = (x[:, ::2] + x[:, 1::2] for x in (dscores.mT @ q, weights.mT @ dout))
    return {"out": out, "lse": np.log(terms.sum(-1)), "dq": dscores @ k, "dk": dk, "dv": dv}


def _find_error(case: Case, target: str) -> float:
    def get_type(name: str) -> Any:
        return getattr(ml_dtypes, name, name)

    random, shapes = np.random.default_rng(0), case.list_shapes(2, _CHECKED_KEYS)
    given = {n: random.standard_normal(shapes[n]).astype(get_type(case.element)) for n in "qkv"}
    given["dout"] = random.standard_normal(shapes["out"]).astype(get_type(case.result_element))
    exact = _attend(case, given)
    arguments, names = [given[name] for name in "qkv"], ["out", "lse"]
    if "backward" in case.kind:
        saved = exact["out"].astype(given["dout"].dtype), exact["lse"].astype(np.float32)
        arguments, names = [*arguments, *saved, given["dout"]], ["dq", "dk", "dv"]
    results = compile(case.write(2, _CHECKED_KEYS), target=target)(*arguments)
    errors = [
        np.linalg.norm(result.astype(np.float64) - exact[name]) / np.linalg.norm(exact[name])
        for name, result in zip(names, results, strict=True)
    ]
    return float(np.max(errors))


def _time(call: Callable[[], object]) -> float:
    def run_once() -> float:
        start = time.perf_counter()
        call()
        return time.perf_counter() - start

    return min(run_once() for _ in range(10)) * 1e3


def _time_beside_pytorch(case: Case, target: str) -> str:
    """Each call is awaited. PyTorch has bf16 in place of eight bits."""
    if not importlib.util.find_spec("torch"):
        return "not timed, for want of PyTorch"
    import torch

    device = "cpu" if target.startswith("cpu") else "cuda"
    if device == "cuda" and not torch.cuda.is_available():
        return "not timed, since PyTorch finds no GPU"
    keys = _TIMED_KEYS[device] * (8 if case.kind == "decoding" else 1)
    heads = 16 if device == "cuda" else 4
    shapes, dtype = case.list_shapes(heads, keys), getattr(torch, case.result_element)
    is_backward = "backward" in case.kind
    leaves = [
        torch.randn(shapes[name], dtype=dtype, device=device, requires_grad=is_backward)
        for name in "qkv"
    ]
    attend: Callable[..., Any] = torch.nn.functional.scaled_dot_product_attention
    theirs = functools.partial(attend, *leaves, is_causal=case.is_causal, enable_gqa=True)

    def build(case: Case) -> Program:
        return compile(case.write(heads, keys), target=target)

    arguments = [x.detach().to(getattr(torch, case.element)) for x in leaves]
    if is_backward:
        out, dout = theirs(), torch.randn(shapes["out"], dtype=dtype, device=device)
        arguments += [*build(case._replace(kind="forward"))(*arguments), dout]
        theirs = functools.partial(torch.autograd.grad, out, leaves, dout, retain_graph=True)
    own = _time(functools.partial(build(case), *arguments))
    peer = _time(lambda: (theirs(), getattr(torch, device).synchronize()))
    return f"{own:.3g} ms, PyTorch {peer:.3g} ms: {peer / own:.2f}x"


def _work(target: str, cases: Sequence[Case], times: bool, report: Connection) -> None:
    for case in cases:
        try:
            error = _find_error(case, target)
            passes = error <= _TOLERANCES[case.element]
            timing = f"; {_time_beside_pytorch(case, target)}" if passes and times else ""
        except (Error, RuntimeError) as failure:
            report.send((False, str(failure).partition("\n")[0]))
            return
        report.send((passes, f"error {error:.1e}{timing}"))


def _run_family(target: str, cases: Sequence[Case], times: bool) -> Iterator[tuple[bool, str]]:
    """A fault on a GPU spoils its process, so the cases after one get another."""
    context, left = multiprocessing.get_context("spawn"), len(cases)
    while left:
        reader, writer = context.Pipe(duplex=False)
        worker = context.Process(target=_work, args=(target, cases[-left:], times, writer))
        worker.start()
        writer.close()
        passes = True
        while left and passes:
            try:
                is_late = not reader.poll(_PATIENCE_SECONDS)
                passes, text = (False, "it does not end") if is_late else reader.recv()
            except EOFError:
                passes, text = False, "its process has died"
            left -= 1
            yield passes, text
        worker.join(1)
        worker.kill()


def list_targets() -> list[str]:
    """Those of the first GPU, or else the CPU's."""
    if not gpus():
        return ["cpu"]
    capability = gpus()[0].capability
    if capability in (90, *BLACKWELL):
        return [f"sm_{capability}", f"sm_{capability}a"]
    return ["cuda"]


def check(targets: Sequence[str], words: Sequence[str], times: bool) -> bool:
    """Prints a line for each case that has all the `words`, and returns whether all have passed."""
    cases = [case for case in CASES if all(word in str(case) for word in words)]
    if not cases:
        raise ValueError(f"no case has all of {list(words)}; one is '{CASES[0]}'")
    print(f"GPU {gpus()[0].index}: {gpus()[0].name}" if gpus() else "There is no GPU.")
    outcomes = itertools.chain.from_iterable(_run_family(each, cases, times) for each in targets)
    failed = set()
    for (passes, text), (target, case) in zip(
        outcomes, itertools.product(targets, cases), strict=True
    ):
        print(f"{'ok    ' if passes else 'FAILED'} {target}: {case}: {text}", flush=True)
        if not passes:
            failed.add(target)
    print(f"Failed: {', '.join(sorted(failed))}" if failed else "All have passed.")
    return not failed
