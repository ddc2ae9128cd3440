"""`attnc.compile`, its calls and its cache."""

import os
import shutil
import subprocess
import sys
import time

import ml_dtypes
import numpy as np
import pytest
import torch

import attnc
from attnc._tensors import view_of
from harness.tools import BUILD, ROOT, SM_86, compile_library, succeed, tool

IR = """
!t = tensor<?x2x?x16xf32>
func.func @main(%q: !t, %k: !t, %v: !t) -> !t {
  %out, %lse = attn.sdpa %q, %k, %v {mask = #attn.mask<causal>}
      : (!t, !t, !t) -> (!t, tensor<?x2x?xf32>)
  return %out : !t
}
"""
ZIGZAG = {"mesh": {"cp": 3}, "shardings": {"arg0": "[{}, {}, {cp} zigzag, {}]"}}
# Equal values come out as they are, whatever the weights.
SCRIPT = f"""
import attnc, numpy as np
x = np.full((1, 2, 9, 16), 3, np.float32)
assert np.allclose(attnc.compile({IR!r})(x, x, x), 3)
"""


def draw(batch=2, length=37):
    return np.random.default_rng(0).standard_normal((3, batch, 2, length, 16), np.float32)


def check(out, *arguments):
    tensors = (torch.from_numpy(np.array(each, np.float64)) for each in arguments)
    expected = torch.nn.functional.scaled_dot_product_attention(*tensors, is_causal=True)
    np.testing.assert_allclose(out, expected, atol=1e-5)


@pytest.fixture
def cache(tmp_path, monkeypatch):
    monkeypatch.setenv("ATTN_CACHE_DIR", str(tmp_path / "cache"))
    return tmp_path / "cache/programs"


@pytest.fixture
def compiler_log(tmp_path, monkeypatch):
    """New processes get a compiler that notes its runs, and waits while `hold` exists."""
    (tmp_path / "build/bin").mkdir(parents=True)
    (tmp_path / "build/lib").symlink_to(BUILD / "lib")
    wrapper = tmp_path / "build/bin/attn-compile"
    wrapper.write_text(
        f"#!/bin/sh\necho run >>{tmp_path}/log\nwhile [ -e {tmp_path}/hold ]; do sleep 0.1; done\n"
        f'exec {tool("attn-compile")} "$@"\n'
    )
    wrapper.chmod(0o755)
    monkeypatch.setenv("ATTN_BUILD_DIR", str(tmp_path / "build"))
    return tmp_path / "log"


@pytest.mark.parametrize("options", [{}, ZIGZAG], ids=["one-rank", "zigzag"])
def test_one_library_serves_all_sizes(options, cache):
    program = attnc.compile(IR, **options)
    for arguments in draw(), draw(1, 1), draw(3, 130), draw(2, 0):
        check(program(*arguments), *arguments)
    assert list(cache.glob("*.so")) == [program.path]


def test_views_and_dlpack_tensors_are_not_copied():
    program, (q, k, v) = attnc.compile(IR), draw()
    strided = torch.from_numpy(k).transpose(1, 2).contiguous().transpose(1, 2)
    out = torch.empty(q.shape)
    assert program(q, strided, v, out=out) is out
    check(out, q, k, v)
    assert program.functions["main"].statistics[0].bytes_copied == 0
    assert view_of(strided, "k").address == strided.data_ptr()


@pytest.mark.quick
def test_repeated_calls_follow_their_arrays():
    program, arguments = attnc.compile(IR), draw()
    transposed = [x.swapaxes(1, 2).copy().swapaxes(1, 2) for x in arguments]
    # The strides of a record's field are no whole elements, so each call copies it.
    records = np.zeros(arguments[0].shape, "f4,u1")
    records["f0"] = arguments[0]
    for q, k, v in arguments, transposed, (records["f0"], *arguments[1:]), draw(3, 9):
        first, figures = program(q, k, v), program.functions["main"].statistics
        other = v * 2
        second = program(q, k, other)
        check(first, q, k, v)
        check(second, q, k, other)
        assert program.functions["main"].statistics[0].scores_computed == figures[0].scores_computed
    with pytest.raises(TypeError, match="holds int32"):
        program(*(x.view(np.int32) for x in arguments))


def test_bf16():
    x = np.full((1, 2, 5, 16), 1.5, ml_dtypes.bfloat16)
    program = attnc.compile(IR.replace("16xf32", "16xbf16"))
    np.testing.assert_array_equal(program(x, x, x), x)
    tensor = torch.full(x.shape, 1.5, dtype=torch.bfloat16)
    assert torch.equal(program(tensor, tensor, tensor), tensor)


def test_split_arrays_stay_on_the_ranks():
    program, arguments = attnc.compile(IR, **ZIGZAG), draw(1, 12)
    out = program(*program.functions["main"].split(*arguments), join=False)
    check(out.join(), *arguments)
    assert out.positions(0)[2].tolist() == [0, 1, 10, 11]
    np.testing.assert_array_equal(out.part(0), out.join()[:, :, [0, 1, 10, 11]])
    assert "cp" in program.explain()


@pytest.mark.parametrize("options", [{}, ZIGZAG], ids=["one-rank", "zigzag"])
def test_host_arrays_on_simulated_gpus(options, tmp_path):
    np.save(tmp_path / "in.npy", draw())
    call = f"attnc.compile({IR!r}, target='cuda', **{options})(*np.load('in.npy'))"
    script = f"import attnc, numpy as np; np.save('out.npy', {call})"
    succeed(*SM_86.launcher, sys.executable, "-c", script, cwd=tmp_path)
    check(np.load(tmp_path / "out.npy"), *draw())


def test_documents_decide_the_parts():
    source = IR.replace("%v: !t", "%v: !t, %offsets: tensor<?xi32> {attn.documents}")
    source = source.replace("%v {", "%v documents(%offsets : tensor<?xi32>) {")
    program = attnc.compile(
        source, mesh={"cp": 3}, shardings={"arg0": "[{}, {}, {cp} balanced, {}]"}
    )
    arguments, splits = draw(1, 60), []
    for cut in 9, 45:
        offsets = np.int32([0, cut, 60])
        splits.append(program.functions["main"].split(*arguments, offsets))
        for out in program(*arguments, offsets), program(*splits[-1], join=False).join():
            for rows in np.s_[:cut], np.s_[cut:]:
                check(out[:, :, rows], *arguments[:, :, :, rows])
    with pytest.raises(ValueError, match="was balanced for other documents"):
        program(*splits[0][:3], offsets)


def test_wrong_arguments_are_named():
    program, (q, k, v) = attnc.compile(IR), draw()
    with pytest.raises(TypeError, match="takes 3 arguments, but got 2"):
        program(q, k)
    with pytest.raises(TypeError, match=r"argument 1.*float64"):
        program(q, k.astype(np.float64), v)
    with pytest.raises(ValueError, match=r"argument 2.*shape"):
        program(q, k, v[..., :8])
    with pytest.raises(ValueError, match="overlaps argument 0"):
        program(q, k, v, out=q)
    with pytest.raises(attnc.Error):
        program(q, k, v[:, :, :5])
    check(program(q, k, v), q, k, v)


def test_a_diagnostic_names_the_users_file(tmp_path):
    path = tmp_path / "my model.mlir"
    path.write_text(IR.replace("causal", "casual"))
    with pytest.raises(attnc.CompileError, match=rf"{path}:4:\d+: error: "):
        attnc.compile(path)


def test_the_key_holds_source_annotations_and_target():
    programs = [
        attnc.compile(IR),
        attnc.compile(IR.replace("causal", "window = [3, 0]")),
        attnc.compile(IR, **ZIGZAG),
        attnc.compile(IR, target="cpu_baseline"),
    ]
    assert len({program.path for program in programs}) == len(programs)
    assert attnc.compile(IR).path == programs[0].path


def test_of_concurrent_processes_one_compiles(cache, compiler_log):
    processes = [subprocess.Popen([sys.executable, "-c", SCRIPT]) for _ in range(4)]
    assert [process.wait(timeout=200) for process in processes] == [0] * 4
    assert compiler_log.read_text() == "run\n"


def test_a_crash_while_compiling_blocks_nobody(cache, compiler_log):
    hold = compiler_log.with_name("hold")
    hold.touch()
    with subprocess.Popen([sys.executable, "-c", SCRIPT]) as process:
        while not compiler_log.exists() and process.poll() is None:
            time.sleep(0.05)
        process.kill()
    hold.unlink()
    succeed(sys.executable, "-c", SCRIPT)
    assert compiler_log.read_text() == "run\n" * 2


def test_a_damaged_library_is_made_again(cache, compiler_log):
    succeed(sys.executable, "-c", SCRIPT)
    (library,) = cache.glob("*.so")
    os.truncate(library, library.stat().st_size // 2)
    succeed(sys.executable, "-c", SCRIPT)
    assert compiler_log.read_text() == "run\n" * 2


def test_loading_needs_no_compiler(compiler_log, tmp_path):
    shutil.rmtree(tmp_path / "build/bin")
    library = str(compile_library(IR, "cpu"))
    script = SCRIPT.replace(f"compile({IR!r})", f"load({library!r})")
    maps = succeed(sys.executable, "-c", script + "print(open('/proc/self/maps').read())").stdout
    assert library in maps
    assert "libMLIR" not in maps


def test_compiling_is_logged_once(cache, caplog):
    with caplog.at_level("INFO", "attnc"):
        for _ in range(2):
            attnc.compile(IR, target="cpu")
    started, ended = caplog.messages
    assert started == "compiling 'program.mlir' with --target=cpu"
    assert ended.startswith("compiled 'program.mlir'")


@pytest.mark.parametrize("is_terminal", [False, True])
def test_only_a_terminal_shows_compiling(cache, capsys, monkeypatch, is_terminal):
    monkeypatch.setattr(sys.stderr, "isatty", lambda: is_terminal)
    attnc.compile(IR, target="cpu")
    line = "attnc: compiling 'program.mlir' with --target=cpu\r\x1b[K"
    assert capsys.readouterr().err == line * is_terminal


def test_trimming_keeps_the_most_recently_used(cache):
    first, second = (attnc.compile(IR + " " * count, target="cpu").path for count in range(2))
    os.utime(first, (0, 0))
    os.utime(second, (1, 1))
    attnc.compile(IR, target="cpu")
    (cache / "notes.so").write_text("mine")
    assert [entry.path for entry in attnc.cache.entries()] == [first, second]
    assert [entry.path for entry in attnc.cache.trim(first.stat().st_size)] == [second]
    assert "'program.mlir' with" in succeed(sys.executable, "-m", "attnc", "cache").stdout
    succeed(sys.executable, "-m", "attnc", "cache", "--trim=0")
    assert [path.name for path in cache.iterdir()] == ["notes.so"]


def test_the_version_is_the_projects():
    assert f"project(Attn VERSION {attnc.__version__} " in (ROOT / "CMakeLists.txt").read_text()
