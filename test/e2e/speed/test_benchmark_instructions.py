"""The benchmark's reading of machine code, and its instruction counts."""

import pytest

from benchmarks import sass
from benchmarks.__main__ import main
from benchmarks.cases import Case
from benchmarks.compiler import Compiler, Job, write_program
from benchmarks.variants import CAUSAL
from harness.tools import BUILD

# A producer's loop, and a loop over tiles that holds a prologue, a masked loop and the main one.
SPECIALIZED = """
    @P0 BRA `(.L_producer)
.L_tile:
    HGMMA.64x128x16.F32.BF16 R24, gdesc[UR4], RZ, !UPT, gsb0
    @P1 BRA `(.L_main)
.L_masked:
    HGMMA.64x16x16.F32.BF16 R24, gdesc[UR4], R24, gsb0
    FSEL R1, R1, -INF, P2
    @P1 BRA `(.L_masked)
    BRA.U !UP0, `(.L_store)
.L_main:
    SYNCS.PHASECHK.TRANS64.TRYWAIT P0, [UR8], R2
    @!P0 BRA `(.L_retry)
.L_ready:
    @P3 BRA `(.L_skipped)
    HGMMA.64x128x16.F32.BF16 R24, gdesc[UR4], R24
    HGMMA.64x8x16.F16 RZ, gdesc[URZ], RZ, !UPT, gsb0
.L_skipped:
    BRA.U UP1, `(.L_rescaled)
    FMUL R24, R24, R3
.L_rescaled:
    SYNCS.PHASECHK.TRANS64.TRYWAIT P0, [UR9], R2
    @!P0 BRA `(.L_rescaled)
    @P4 MUFU.EX2 R4, R4
    @P1 BRA `(.L_main)
.L_store:
    @P5 BRA `(.L_tile)
    EXIT
.L_producer:
    UTMALDG.4D [UR8], [UR4]
    @P0 BRA `(.L_producer)
    EXIT
.L_retry:
    SYNCS.PHASECHK.TRANS64.TRYWAIT P0, [UR8], R2
    @!P0 BRA `(.L_retry)
    BRA `(.L_ready)
"""


def test_the_main_loop_is_the_shortest_path_through_its_products():
    lines = [f"/*0000*/ {line} ;" if line[:1] == " " else line for line in SPECIALIZED.split("\n")]
    kernel = sass.parse("\n".join(['.section .text.k,"ax",@progbits', *lines]))["k"]
    loop = kernel.find_main_loop()
    assert loop.mix == {"SYNCS": 2, "BRA": 5, "HGMMA": 2, "MUFU": 1}
    assert loop.flops == 2 * 16 * 128 * 16


def test_a_main_loop_has_the_flops_of_its_plan(tmp_path):
    program = write_program(Case("bf16", 2, 4, 2, keys=200, head_size=64, variant=CAUSAL))
    library = Compiler(BUILD, "sm_80", tmp_path).compile(Job(program, ("--plan=64,32,4",)))
    loop = sass.read_library(library)["attention_forward"].find_main_loop()
    assert loop.flops == 4 * 16 * 32 * 64


@pytest.mark.parametrize(("target", "product"), [("sm_80", "HMMA"), ("sm_90a", "HGMMA")])
def test_instructions_are_counted_beside_tritons(target, product, capsys):
    options = [f"--target={target}", "--head-size=64", "--only=full", "--mix"]
    assert main(["instructions", f"--build={BUILD}", *options]) == 0
    rows = [line.replace("|", " ").split() for line in capsys.readouterr().out.splitlines()]
    compared = {row[3] for row in rows if row[:1] == [target] and len(row) == 9}
    assert compared == {"forward", "backward_keys"}
    mixes = [row[1:] for row in rows if row[:1] == [product] and len(row) == 4]
    assert [min(map(float, numbers)) > 0 for numbers in mixes] == [True, True]
