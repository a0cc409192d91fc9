# SPDX-License-Identifier: GPL-2.0
"""Accounting sessions on the lab host, and a VM whose vCPUs only load and put."""

from __future__ import annotations

import contextlib
import itertools
import json
import re
from collections.abc import Callable, Iterator
from typing import Any

from lab import Lab
from polling import wait_until
from shell import TRACING

COUNTERS_PARAMETER = "/sys/module/hvpmu/parameters/counters"
ids = itertools.count()


def read_gauges(lab: Lab) -> dict[str, int]:
    """The values of hvpmu metrics that have no labels."""
    return {name: int(value) for name, value in re.findall(
        r"^hvpmu_(\w+) (\d+)$", lab.sh("hvpmu metrics"), re.MULTILINE)}


def get_hooked_functions(lab: Lab) -> set[str]:
    lines = lab.sh(f"cat {TRACING}/enabled_functions").splitlines()
    return {line.split()[0] for line in lines if "[kvm" in line}


class Session:
    """Runs a command that opens accounting sessions. After the context, text has its output."""

    def __init__(self, lab: Lab, command: str, session_count: int = 1) -> None:
        self.lab, self.command, self.session_count = lab, command, session_count
        self.path = f"/tmp/session{next(ids)}"

    def __enter__(self) -> Session:
        target_count = read_gauges(self.lab)["watchers"] + self.session_count
        self.pid = int(self.lab.sh(
            f"set -m; {self.command} </dev/null >{self.path} 2>&1 & echo $!"))
        wait_until(lambda: read_gauges(self.lab)["watchers"] >= target_count, self.command)
        if self.command.startswith("hvpmu trace"):
            self.lab.sh(f"until grep -qs 1 {TRACING}/instances/hvpmu-{self.pid}"
                        "/events/hvpmu/enable; do sleep 0.2; done")
        elif self.command.startswith("perf"):
            self.lab.sh(f"until [[ $(ls -l /proc/{self.pid}/fd) == *perf_event* ]] &&"
                        f" grep -q '^State:.S' /proc/{self.pid}/status; do sleep 0.2; done")
        self.lab.sh("sleep 1")
        return self

    def __exit__(self, *_: object) -> None:
        self.lab.sh(f"kill -INT {self.pid}; while [ -e /proc/{self.pid}/exe ];"
                    " do sleep 0.1; done")
        self.text = self.lab.sh(f"cat {self.path}; rm {self.path}")

    def parse_json(self) -> list[dict[str, Any]]:
        return [json.loads(line) for line in self.text.splitlines()]

    def parse_counts(self) -> list[int]:
        """The counts of perf stat -x';', in order."""
        return [int(line.split(";")[0]) for line in self.text.splitlines()]


@contextlib.contextmanager
def start_switcher(lab: Lab, vcpu_count: int, attached: bool = False,
                   prefix: str = "") -> Iterator[tuple[int, Callable[..., int]]]:
    """Yields the VMM's pid, and a function that makes it load and put each vCPU."""
    pipe = f"/tmp/switcher{next(ids)}"

    def switch(switch_count: int, cpu: int = 1) -> int:
        return int(lab.sh(f"taskset -pc {cpu} {pid} >/dev/null;"
                          f"echo {switch_count} >{pipe}.in; head -n 1 {pipe}.out"))

    pid = int(lab.sh(f"mkfifo {pipe}.in {pipe}.out; ({prefix} exec /in/switcher {vcpu_count}"
                     f"{' attached' * attached}) <>{pipe}.in 1<>{pipe}.out 2>&1 & echo $!"))
    try:
        switch(1)
        yield pid, switch
    finally:
        lab.run(f"kill {pid}; while [ -e /proc/{pid} ]; do sleep 0.1; done")
