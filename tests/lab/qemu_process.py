# SPDX-License-Identifier: GPL-2.0
"""QEMU processes on the lab host without libvirt, driven by QMP as Proxmox does."""

from __future__ import annotations

import contextlib
import itertools
import json
import shlex
from collections.abc import Iterator
from typing import Any

from lab import Lab
from polling import wait_until

STOCK = "/usr/bin/qemu-system-x86_64"
LAUNCHER = "/usr/libexec/hvpmu/qemu-system-x86_64"
SOCKET = "unix:/tmp/qemu/migration"
# The guest runs only firmware. The data makes its stream longer than a socket's buffer.
MACHINE_OPTIONS = ("-accel kvm -M pc -nodefaults -display none -m 32 -smp 2"
                   " -device loader,file=/tmp/qemu/data,addr=0x1000000,force-raw=on")
AMD_CPU = "EPYC"
# On an AMD host, KVM has no counters for this model.
INTEL_CPU = "Skylake-Server,vendor=GenuineIntel"


def prefix_config(attributes: str = "", launcher: str = LAUNCHER) -> str:
    return f"env HVPMU_CONFIG={shlex.quote(attributes)} {launcher}"


@contextlib.contextmanager
def install_policy(lab: Lab, text: str) -> Iterator[None]:
    lab.sh(f"printf %s {shlex.quote(text)} >/etc/hvpmu/policy")
    try:
        yield
    finally:
        lab.sh("rm /etc/hvpmu/policy")


@contextlib.contextmanager
def disable_hvpmu(lab: Lab) -> Iterator[None]:
    lab.sh("hvpmu off")
    try:
        yield
    finally:
        lab.sh("hvpmu on")


class QemuProcess:
    """As a context manager, it is killed at the end."""

    ids = itertools.count()

    def __init__(self, lab: Lab, program: str, cpu: str = AMD_CPU, options: str = "",
                 board: str = MACHINE_OPTIONS) -> None:
        self.lab = lab
        self.stem = f"/tmp/qemu/{next(self.ids)}"
        self.arguments = f"{board} -cpu {cpu} -qmp stdio {options}"
        self.pid = int(lab.sh(
            "mkdir -p /tmp/qemu; [ -e /tmp/qemu/data ] || head -c 2M /dev/urandom >/tmp/qemu/data;"
            f"mkfifo {self.stem}.in; : >{self.stem}.out; {program} {self.arguments}"
            f" <>{self.stem}.in >>{self.stem}.out 2>{self.stem}.log & echo $!"))
        self.execute("qmp_capabilities")

    def __enter__(self) -> QemuProcess:
        return self

    def __exit__(self, *_: object) -> None:
        self.lab.sh(f"kill -9 {self.pid} ||:; while [ -e /proc/{self.pid}/fd/0 ]; do sleep 0.1;"
                    f"done; rm -f {self.stem}.* {SOCKET.removeprefix('unix:')}")

    def format_command(self, name: str, **arguments: object) -> str:
        """A script that prints the reply, or nothing if QEMU exits."""
        tag = f"command-{next(self.ids)}-"
        request = json.dumps({"execute": name, "arguments": arguments, "id": tag})
        return (f"exec 4<>{self.stem}.in; echo {shlex.quote(request)} >&4;"
                f"until grep -e {tag} {self.stem}.out || [ ! -e /proc/{self.pid}/fd/0 ];"
                " do sleep 0.05; done")

    def execute(self, name: str, **arguments: object) -> Any:
        """The command's result, or None if QEMU has exited."""
        reply = json.loads(self.lab.sh(self.format_command(name, **arguments)) or "{}")
        assert "error" not in reply, reply
        return reply.get("return")

    def wait_for_status(self, query: str, transient_states: list[str]) -> str:
        """Returns the query's first status that is not in transient_states."""
        states: list[str] = []

        def is_stable() -> bool:
            states.append((self.execute(query) or {"status": "exited"})["status"])
            return states[-1] not in transient_states

        wait_until(is_stable, f"end of {transient_states}", interval=0)
        return states[-1]

    def get_run_state(self) -> str:
        """Waits until no incoming migration is in progress."""
        return self.wait_for_status("query-status", ["inmigrate"])

    def get_vcpus(self) -> list[dict[str, Any]]:
        return [json.loads(line)
                for line in self.lab.sh(f"/in/vcpu-settings {self.pid}").splitlines()]

    def read_log(self) -> str:
        return self.lab.sh(f"grep -v \"host doesn't support requested\" {self.stem}.log ||:")

    def enable_capability(self, name: str) -> None:
        self.execute("migrate-set-capabilities",
                     capabilities=[{"capability": name, "state": True}])

    def wait_for_migration(self) -> str:
        return self.wait_for_status(
            "query-migrate", ["setup", "active", "device", "postcopy-active", "failing"])

    def migrate_to(self, destination: QemuProcess, postcopy: bool = False) -> str:
        """Returns the source's migration status. Without post-copy there is no return path."""
        if postcopy:
            for side in (self, destination):
                side.enable_capability("postcopy-ram")
            self.execute("migrate-set-parameters", **{"max-bandwidth": 200000})
        destination.execute("migrate-incoming", uri=SOCKET)
        self.execute("migrate", uri=SOCKET)
        if postcopy:
            self.lab.sh("sleep 2")
            self.execute("migrate-start-postcopy")
        return self.wait_for_migration()

    def save(self, path: str) -> None:
        self.execute("migrate", uri=f"exec:cat >{path}")
        assert self.wait_for_migration() == "completed"


def start_incoming(lab: Lab, program: str, cpu: str = AMD_CPU, options: str = "",
                   **keywords: Any) -> QemuProcess:
    return QemuProcess(lab, program, cpu, f"{options} -incoming defer", **keywords)


def restore_guest(lab: Lab, program: str, path: str, cpu: str = AMD_CPU, options: str = "",
                  **keywords: Any) -> QemuProcess:
    return QemuProcess(lab, program, cpu, f"{options} -incoming 'exec:cat {path}'", **keywords)


def save_new_guest(lab: Lab, program: str, path: str, cpu: str = AMD_CPU) -> list[dict[str, Any]]:
    """Returns the settings of its vCPUs."""
    with QemuProcess(lab, program, cpu) as source:
        vcpus = source.get_vcpus()
        assert source.get_run_state() == "running", source.read_log()
        source.save(path)
    return vcpus


def assert_migration_is_refused(source: QemuProcess, destination: QemuProcess, message: str,
                                postcopy: bool = False) -> None:
    outcome = (source.migrate_to(destination, postcopy), source.get_run_state(),
               destination.get_run_state())
    log = destination.read_log()
    assert outcome == ("failed", "running", "exited") and message in log, (outcome, log)


def assert_migration_succeeds(source: QemuProcess, destination: QemuProcess,
                              postcopy: bool = False) -> None:
    assert source.migrate_to(destination, postcopy) == "completed", destination.read_log()
    assert destination.get_run_state() == "running", destination.read_log()
