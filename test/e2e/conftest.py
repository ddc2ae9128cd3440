"""The options of the end-to-end tests, and their fixtures `device` and `torch_device`."""

import os
import shlex
import zlib
from collections import Counter
from hashlib import sha256

import pytest

pytest.register_assert_rewrite("harness")

from harness import tools  # noqa: E402
from harness.tools import CPU, ROOT, SM_80, SM_86, SM_90A, SM_100A, Device  # noqa: E402

HERE = ROOT / "test/e2e"
USUAL_DEVICES = (CPU, SM_80, SM_86, SM_90A)
# Without --full, a test runs this many of its cases on each device, or in all if it has none.
QUICK_CASES_ON_A_DEVICE, QUICK_CASES = 1, 2


def pytest_addoption(parser, pluginmanager):
    pluginmanager.import_plugin("budget")
    add = parser.getgroup("attnc").addoption
    add(
        "--gpu",
        action="append",
        default=[],
        metavar="TARGET",
        help="run only the GPU tests, on this machine's GPUs, compiled for cuda, sm_80, ...",
    )
    add("--launcher", default="", help="with --gpu, a command that wraps each execution")
    add(
        "--full",
        action="store_true",
        help="run all cases on all their chips, assemble every kernel, add slow and timed tests",
    )
    add("--property-cases", type=int, default=20, help="how many random cases to draw")
    add("--property-seed", type=int, default=0, help="the seed of the first random case")


def pytest_configure(config):
    tools.assembles_libraries = config.getoption("full") or bool(config.getoption("gpu"))


def keep_one_gpu(devices, test):
    """The test's name picks it, so the chips take turns and a test's cases share libraries."""
    gpus = [device for device in devices if device.is_gpu]
    chosen = gpus and gpus[zlib.crc32(test.encode()) % len(gpus)]
    return [device for device in devices if not device.is_gpu or device == chosen]


@pytest.fixture(scope="session", autouse=True)
def _package_environment():
    """Child processes find the package and the harness, and leave the user's cache alone."""
    with pytest.MonkeyPatch.context() as patch:
        for folder in (ROOT / "python", HERE):
            patch.setenv("PYTHONPATH", str(folder), prepend=os.pathsep)
        patch.setenv("ATTN_CACHE_DIR", str(ROOT / ".cache/tests"))
        yield


@pytest.fixture
def torch_device(pytestconfig):
    """PyTorch does not run on the simulator."""
    return "cuda" if pytestconfig.getoption("gpu") else "cpu"


def pytest_generate_tests(metafunc):
    option = metafunc.config.getoption
    if "seed" in metafunc.fixturenames:
        first = option("property_seed")
        metafunc.parametrize("seed", range(first, first + option("property_cases")))
    if "device" in metafunc.fixturenames:
        marker = metafunc.definition.get_closest_marker("devices")
        devices = marker.args if marker else USUAL_DEVICES
        # What is not particular to Hopper holds for Blackwell too.
        if SM_90A in devices and len(devices) > 1 and SM_100A not in devices:
            devices = (*devices, SM_100A)
        if option("gpu") and any(device.is_gpu for device in devices):
            launcher = tuple(shlex.split(option("launcher")))
            devices = [Device(f"gpu-{target}", target, launcher) for target in option("gpu")]
        elif not option("full"):
            devices = keep_one_gpu(devices, metafunc.definition.name)
        metafunc.parametrize("device", devices, ids=lambda device: device.name)


def get_device(item):
    return item.callspec.params.get("device") if hasattr(item, "callspec") else None


def sample_cases(items):
    """The same ones on every run. The simulator's own tests are quick, and all stay."""
    kept, counts = set(), Counter()
    for item in sorted(items, key=lambda item: sha256(item.nodeid.encode()).digest()):
        device = get_device(item)
        counts[key := (item.function, device)] += 1
        limit = QUICK_CASES_ON_A_DEVICE if device else QUICK_CASES
        is_quick = item.get_closest_marker("quick") or not item.path.is_relative_to(HERE)
        if is_quick or counts[key] <= limit:
            kept.add(item)
    return kept


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(config, items):
    for item in items:
        if "torch_device" in item.fixturenames:
            item.add_marker("pytorch")

    def is_wanted(item):
        if item.get_closest_marker("slow") or item.get_closest_marker("timed"):
            return config.getoption("full")
        if not config.getoption("gpu"):
            return not item.get_closest_marker("processes")
        device = get_device(item)
        return (device is not None and device.is_gpu) or item.get_closest_marker("pytorch")

    wanted = set(filter(is_wanted, items))
    # Who selects tests with -k wants all their cases.
    if not (config.getoption("full") or config.getoption("gpu") or config.getoption("keyword")):
        wanted = sample_cases(wanted)
    config.hook.pytest_deselected(items=[item for item in items if item not in wanted])
    items[:] = [item for item in items if item in wanted]
