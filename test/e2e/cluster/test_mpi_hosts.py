"""Two hosts, which are network namespaces of this machine with names of their own."""

import os
import re
import shutil
from contextlib import ExitStack

import pytest

from harness.mpi import MODEL, OPEN_MPI, TIMED_OUT, TIMEOUT, Job, draw
from harness.tools import attempt, succeed

# The launcher has a link of its own, so that it can still end the job when the other is cut.
LINKS = {"control": "192.0.2", "data": "198.51.100"}


class Hosts:
    def __init__(self, folder, stack):
        self.names = [f"attn{os.getpid()}{letter}" for letter in "ab"]
        for name in self.names:
            if (done := attempt("ip", "netns", "add", name)).returncode:
                pytest.skip(f"cannot create a network namespace: {done.stderr}")
            stack.callback(succeed, "ip", "netns", "delete", name)
        for link, network in LINKS.items():
            self.ip(0, f"link add {link} type veth peer name {link} netns {self.names[1]}")
            for host in (0, 1):
                self.ip(host, f"address add {network}.{host + 1}/24 dev {link}")
                self.ip(host, f"link set {link} up")
        for host in (0, 1):
            self.ip(host, "link set lo up")

        # It stands in for ssh, which takes a host and a command for its shell.
        self.login = folder / "login"
        self.login.write_text(
            f"#!/bin/sh\nname={self.names[1]}\nshift\n"
            'exec ip netns exec $name unshare --uts sh -c "hostname $name; $*"\n'
        )
        self.login.chmod(0o755)

    def ip(self, host, words):
        return succeed("ip", "-n", self.names[host], *words.split()).stdout

    def count_received_bytes(self):
        return int(re.search(r'"rx":{"bytes":(\d+)', self.ip(1, "-j -s link show data"))[1])

    def launcher(self, folder):
        """Ranks 0 and 1 are on the first host, and rank 2 on the second."""
        hostfile = folder / "hosts"
        hostfile.write_text(f"localhost slots=2\n{LINKS['control']}.2 slots=1\n")
        settings = {
            "plm_rsh_agent": self.login,
            "oob_tcp_if_include": "control",
            "pml": "ob1",
            "btl_tcp_if_include": "data",
        }
        return (
            *("ip", "netns", "exec", self.names[0], *OPEN_MPI.launcher()),
            *("--default-hostfile", hostfile),
            *(word for setting in settings.items() for word in ("--mca", *setting)),
        )


@pytest.fixture
def hosts(tmp_path):
    if not shutil.which("ip") or attempt("unshare", "--uts", "true").returncode:
        pytest.skip("needs ip, and the right to create namespaces")
    with ExitStack() as stack:
        yield Hosts(tmp_path, stack)


def test_a_ring_crosses_hosts(hosts, tmp_path):
    job = Job(tmp_path)
    (tmp_path / "model.mlir").write_text(MODEL)
    command = job.command(arrays=draw(3000))
    command[1:2] = [tmp_path / "model.mlir", "--target=cpu"]
    job.commands = [command] * 3
    assert job.run(hosts.launcher(tmp_path)) == 0, job.log
    job.check_result()
    # The last rank needs the K and V of both others.
    assert hosts.count_received_bytes() > 2 * 2 * 2000 * 16 * 4


def test_a_host_is_cut_off(hosts, tmp_path):
    job = Job(tmp_path)
    job.commands = [job.command(arrays=draw(1500))] * 3
    with job.start(hosts.launcher(tmp_path), TIMEOUT, "--repeat=1000000") as launcher:
        job.await_loop(2)
        hosts.ip(1, "link set data down")
        assert launcher.wait(timeout=120) == 1
    for rank in range(3):
        assert re.search(r"model\.mlir:\d+:\d+: send_recv: ", job.errors_of(rank)), job.log
    assert TIMED_OUT in job.log
    job.check_no_file_changed()
