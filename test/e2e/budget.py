"""A pytest plugin for scarce machines: --budget ends a run in time, having seen each kind of test.

A test that Python cannot interrupt ends its process. With pytest-xdist the run then goes on.
"""

import faulthandler
import os
import signal
import time
from collections import Counter, defaultdict
from contextlib import suppress
from hashlib import sha256
from pathlib import Path

import pytest

PASSED, FAILED, SKIPPED = "passed", "failed", "skipped"
UNFINISHED, NOT_RUN = "unfinished", "not run"
OUTCOMES = (FAILED, UNFINISHED, SKIPPED, NOT_RUN, PASSED)
# A test that the budget skips gives one of these reasons.
REASONS = {UNFINISHED: "the budget ended during this test", NOT_RUN: "the budget has ended"}
# How long an interrupted test has to return to Python.
GRACE_SECONDS = 3
MAX_MESSAGE_CHARACTERS = 3000


def pytest_addoption(parser):
    add = parser.getgroup("attnc").addoption
    add(
        "--budget",
        type=float,
        metavar="SECONDS",
        help="take turns among test functions and devices, and skip what is left after this time",
    )
    add(
        "--hang-limit",
        type=float,
        default=120,
        metavar="SECONDS",
        help="with --budget, fail a test that takes longer (default: 120)",
    )
    add("--outcomes", type=Path, metavar="FILE", help="keep each test's outcome in this Markdown")


def pytest_configure(config):
    worker = getattr(config, "workerinput", {})
    if (seconds := config.getoption("budget")) is not None:
        deadline = worker.get("deadline", time.time() + seconds)
        config.pluginmanager.register(Budget(deadline, config.getoption("hang_limit")))
    if (path := config.getoption("outcomes")) and not worker:
        config.pluginmanager.register(Outcomes(path))


def take_turns(items):
    """Each round has one case of each function on each device, in the order of collection."""
    kinds = defaultdict(list)
    for item in items:
        device = item.callspec.params.get("device") if hasattr(item, "callspec") else None
        kinds[item.function, device].append(item)
    rounds = defaultdict(list)
    for cases in kinds.values():
        # Neighbouring cases differ the least, so they are shuffled, alike in every process.
        cases.sort(key=lambda item: sha256(item.nodeid.encode()).digest())
        for index, item in enumerate(cases):
            rounds[index].append(item)
    return [item for turns in rounds.values() for item in turns]


class Budget:
    def __init__(self, deadline, hang_limit):
        # Runs without a budget do not need this package.
        import psutil

        self.deadline, self.hang_limit = deadline, hang_limit
        self.process, self.process_error = psutil.Process(), psutil.Error
        # While a test runs, pytest captures the standard error.
        self.stderr = os.dup(2)

    @pytest.hookimpl(optionalhook=True)
    def pytest_configure_node(self, node):
        node.workerinput["deadline"] = self.deadline

    @pytest.hookimpl(trylast=True)
    def pytest_collection_modifyitems(self, items):
        items[:] = take_turns(items)

    def list_descendants(self):
        return set(self.process.children(recursive=True))

    @pytest.hookimpl(wrapper=True, trylast=True)
    def pytest_runtest_setup(self):
        self.start = time.time()
        if self.start >= self.deadline:
            pytest.skip(REASONS[NOT_RUN])
        return (yield from self.watch())

    @pytest.hookimpl(wrapper=True, trylast=True)
    def pytest_runtest_call(self):
        return (yield from self.watch())

    def watch(self):
        """Interrupts a phase of the test at the test's limit, or at the deadline."""
        end = min(self.start + self.hang_limit, self.deadline)
        earlier = self.list_descendants()

        def interrupt(*_):
            # A kernel that spins would slow every later test.
            for process in self.list_descendants() - earlier:
                with suppress(self.process_error):
                    process.kill()
            if end == self.deadline:
                pytest.skip(REASONS[UNFINISHED])
            pytest.fail(f"hung for {self.hang_limit:g} s")

        seconds = max(end - time.time(), 0.01)
        handler = signal.signal(signal.SIGALRM, interrupt)
        faulthandler.dump_traceback_later(seconds + GRACE_SECONDS, exit=True, file=self.stderr)
        try:
            signal.setitimer(signal.ITIMER_REAL, seconds)
            return (yield)
        finally:
            signal.setitimer(signal.ITIMER_REAL, 0)
            faulthandler.cancel_dump_traceback_later()
            signal.signal(signal.SIGALRM, handler)


class Outcomes:
    """Rewrites the file at every change, so that it is right even if the run is killed."""

    def __init__(self, path):
        self.path, self.outcomes, self.messages = path, {}, {}

    def pytest_collection_finish(self, session):
        self.expect(item.nodeid for item in session.items)

    @pytest.hookimpl(optionalhook=True)
    def pytest_xdist_node_collection_finished(self, ids):
        self.expect(ids)

    def expect(self, tests):
        self.outcomes = dict.fromkeys(tests, NOT_RUN) | self.outcomes
        self.write()

    def pytest_runtest_logstart(self, nodeid):
        self.outcomes[nodeid] = UNFINISHED
        self.write()

    def pytest_runtest_logreport(self, report):
        outcome = report.outcome
        if report.failed:
            self.messages[report.nodeid] = report.longreprtext[-MAX_MESSAGE_CHARACTERS:]
        elif report.skipped:
            text = report.longreprtext
            outcome = next((key for key, reason in REASONS.items() if reason in text), SKIPPED)
        elif report.when != "call":
            return
        self.outcomes[report.nodeid] = outcome
        self.write()

    def write(self):
        counts = Counter(self.outcomes.values())
        lines = [", ".join(f"{counts[outcome]} {outcome}" for outcome in OUTCOMES)]
        for outcome in filter(counts.get, OUTCOMES):
            lines += ["", f"### {outcome.capitalize()}", ""]
            for test in sorted(test for test, its in self.outcomes.items() if its == outcome):
                lines.append(f"- `{test}`")
                if test in self.messages:
                    lines += ["```", self.messages[test], "```"]
        partial = self.path.with_suffix(".partial")
        partial.write_text("\n".join(lines) + "\n")
        partial.replace(self.path)
