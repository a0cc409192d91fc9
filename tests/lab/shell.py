# SPDX-License-Identifier: GPL-2.0
"""Operations that the lab host and its guests have in common: scripts, MSRs and perf."""

import abc
import contextlib
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

import oracle
from machines import Machine

# Leaves out the steps that are slow in the lab and do not affect branch records.
PERF_RECORD = "perf record -q -B -N --no-bpf-event"
PERF_DATA = "/tmp/perf.data"
TRACING = "/sys/kernel/tracing"


class Result(NamedTuple):
    status: int
    out: str
    err: str


class Shell(abc.ABC):
    """A running Linux system that executes scripts as root."""

    @property
    @abc.abstractmethod
    def machine(self) -> Machine:
        """The lab machine that it runs on."""

    @abc.abstractmethod
    def run(self, script: str) -> Result:
        """Run a script under -e."""

    @abc.abstractmethod
    def fetch_file(self, path: str) -> Path:
        """Copy a file out of the lab. The next call overwrites the copy."""

    @abc.abstractmethod
    def read_samples(self, path: str = PERF_DATA) -> list[oracle.Sample]:
        """Parse a perf.data."""

    def sh(self, script: str) -> str:
        """Returns the standard output of a script that must succeed."""
        result = self.run(script)
        assert result.status == 0, f"{script}\n{result.out}{result.err}"
        return result.out

    def run_perf(self, options: str, command: str,
                 record: str = PERF_RECORD) -> list[oracle.Sample]:
        self.sh(f"{record} -o {PERF_DATA} {options} -- {command}")
        return self.read_samples()

    def collect_samples(self, options: str, workload: str,
                        record_count: int) -> list[oracle.Sample]:
        """Profile /in/branches for longer each time, until there are record_count records."""
        samples = []
        for seconds in (2, 4, 8, 16, 32, 64):
            samples += self.run_perf(options, f"/in/branches {workload} -s {seconds}")
            if len(oracle.get_records(samples)) >= record_count:
                return samples
        raise AssertionError(f"fewer than {record_count} records in {len(samples)} samples")

    def read_kernel_code(self, kind: type[oracle.Code] = oracle.Code) -> oracle.Code:
        """The running kernel's text, around the addresses in the latest profile."""
        # The kernel patches itself for perf, so read it under perf too.
        self.sh(f"{PERF_RECORD} -b -c 2000000000 -o /tmp/unused -- "
                f"/in/kcore-pages {PERF_DATA} >/tmp/kernel-text")
        return oracle.disassemble_kernel(self.fetch_file("/tmp/kernel-text").read_bytes(), kind)

    @contextlib.contextmanager
    def run_background(self, command: str) -> Iterator[int]:
        """Yields its pid. At the end it gets SIGTERM, and is waited for."""
        pid = int(self.sh(f"{command} </dev/null >/dev/null 2>&1 & echo $!"))
        try:
            yield pid
        finally:
            self.sh(f"kill {pid}; while [ -e /proc/{pid}/exe ]; do sleep 0.1; done")

    def read_msr(self, index: int, cpu: int = 0) -> int:
        return int(self.sh(f"dd if=/dev/cpu/{cpu}/msr bs=8 count=1 skip={index} "
                           "iflag=skip_bytes status=none | od -An -tu8"))

    def write_msr(self, index: int, value: int, cpu: int = 0) -> None:
        escaped_bytes = "".join(f"\\{byte:03o}" for byte in value.to_bytes(8, "little"))
        self.sh(f"printf '{escaped_bytes}' | dd of=/dev/cpu/{cpu}/msr bs=8 "
                f"seek={index} oflag=seek_bytes conv=notrunc status=none")

    def unthrottle_perf(self, max_rate: int = 100000) -> None:
        """Keep perf from lowering its sample rate, and from reading the kernel's symbols."""
        self.sh("cd /proc/sys/kernel; echo 25 >perf_cpu_time_max_percent;"
                f"echo {max_rate} >perf_event_max_sample_rate;"
                "echo 0 >perf_cpu_time_max_percent; echo 2 >kptr_restrict")
        if self.machine.has_vmx:
            self.sh("busybox mount --bind /dev/null /proc/kallsyms")
