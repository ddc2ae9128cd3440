"""Lowers StableHLO to linalg with jaxlib. The compiler holds this text, and runs it.

The arguments are the input, what diagnostics call it, and the output.
"""

import re
import sys
from pathlib import Path

try:
    from jaxlib.mlir import ir, passmanager
    from jaxlib.mlir._mlir_libs import _jax_mlir_ext
    from jaxlib.mlir.dialects import chlo, sdy, stablehlo
except ImportError:
    sys.exit(f"{sys.executable} has no jaxlib; install it, or set ATTN_PYTHON to one that has")

PIPELINE = "builtin.module(func.func(chlo-legalize-to-stablehlo),stablehlo-legalize-to-linalg)"


def pack_flags(found: re.Match[str]) -> str:
    """jaxlib's newer MLIR prints a byte for each i1 of a large constant, and ours reads a bit."""
    bits = found[1][::-2]
    return int(bits, 2).to_bytes((len(bits) + 7) // 8, "little").hex()


def lower(content: bytes, name: str) -> str:
    with ir.Context() as context, ir.Location.unknown():
        registry = ir.DialectRegistry()
        _jax_mlir_ext.register_dialects(registry)
        context.append_dialect_registry(registry)
        context.load_all_available_dialects()
        for dialect in chlo, sdy, stablehlo:
            dialect.register_dialect(context)
        stablehlo.register_stablehlo_passes()
        passes = passmanager.PassManager.parse(PIPELINE)
        # This loads linalg, which a file that was lowered before needs.
        passes.run(ir.Module.create().operation)
        if content.startswith(b"ML\xefR"):
            module = stablehlo.deserialize_portable_artifact(context, content).operation
        else:
            # Only an op is parsed under a name, and a file may be a list of functions.
            try:
                module = ir.Operation.parse(content.decode(), source_name=name).operation
            except ir.MLIRError:
                module = None
            if module is None or module.name != "builtin.module":
                module = ir.Module.parse(content.decode()).operation
        passes.run(module)
        text = module.get_asm(print_generic_op_form=True, enable_debug_info=True)
    return re.sub(r'(?<=dense<"0x)([01]+)(?="> : tensor<[0-9x]+i1>)', pack_flags, str(text))


if __name__ == "__main__":
    source, name, output = sys.argv[1:]
    try:
        Path(output).write_text(lower(Path(source).read_bytes(), name), encoding="utf-8")
    except (ir.MLIRError, ValueError) as error:
        sys.exit(str(error).replace('"-":', f"{name}:"))
