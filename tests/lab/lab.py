# SPDX-License-Identifier: GPL-2.0
"""Drives one boot of a lab host from outside, so that many tests can share it."""

from __future__ import annotations

import contextlib
import copy
import itertools
import shlex
import shutil
import subprocess
import tempfile
import time
from collections.abc import Iterable, Iterator
from pathlib import Path

import oracle
from guests import VPMUS, Guest
from machines import Machine
from polling import SCRIPT_TIMEOUT
from shell import PERF_DATA, Result, Shell
from workspace import TOP

# In seconds, for the builds before the first script.
BUILD_TIMEOUT = 1500


class Lab(Shell):
    """A running lab host. Leaving the context fails if any kernel warned."""

    shared: Lab | None = None
    second: Lab
    # Where the lab host sees output_directory.
    mount_point = "/out"

    @staticmethod
    def get_shared(machine: Machine) -> Lab:
        """A lab host that stays up until another is started."""
        if not (Lab.shared and Lab.shared.machine == machine and Lab.shared.is_running()):
            Lab.shared = Lab(machine, timeout=7200)
        return Lab.shared

    @staticmethod
    def stop_shared() -> None:
        lab, Lab.shared = Lab.shared, None
        if lab:
            lab.__exit__(None)

    def __init__(self, machine: Machine, timeout: int = 1500) -> None:
        self.stop_shared()
        self._machine = machine
        (TOP / "build/tests").mkdir(parents=True, exist_ok=True)
        self.output_directory = Path(tempfile.mkdtemp(prefix="out-", dir=TOP / "build/tests"))
        self.script_ids = itertools.count(1)
        self.process = subprocess.Popen(
            [TOP / "tools/lab/run", *machine.format_options(), "--out", self.output_directory,
             "--timeout", str(timeout), "host", "--",
             "env", f"LAB_SCRIPT_TIMEOUT={SCRIPT_TIMEOUT}", "lab-serve"])
        if machine.second_host:
            self.second = copy.copy(self)
            self.second.output_directory = self.output_directory / "second"
            self.second.mount_point = "/out/second"
            self.second.script_ids = itertools.count(1)
            self.second.output_directory.mkdir(exist_ok=True)
            self.second.sh("true")

    def __enter__(self) -> Lab:
        return self

    def __exit__(self, exception_type: type | None, *_: object) -> None:
        (self.output_directory / "end").touch()
        if exception_type is KeyboardInterrupt:
            self.process.terminate()
        status = self.process.wait()
        assert status == 0, f"the lab host {self.machine} ended with status {status}"
        shutil.rmtree(self.output_directory)

    @property
    def machine(self) -> Machine:
        return self._machine

    def is_running(self) -> bool:
        return self.process.poll() is None

    def run(self, script: str) -> Result:
        """Run a bash script under -e and pipefail."""
        stem = self.output_directory / str(next(self.script_ids))
        stem.write_text(script)
        stem.rename(stem.with_suffix(".sh"))
        status = stem.with_suffix(".status")
        deadline = time.monotonic() + SCRIPT_TIMEOUT + (BUILD_TIMEOUT if stem.name == "1" else 120)
        while not (status.exists() and status.read_text().endswith("\n")):
            if time.monotonic() > deadline:
                self.process.terminate()
                self.process.wait()
            assert self.is_running(), f"the lab host {self.machine} stopped in {script}"
            time.sleep(0.03)
        return Result(int(status.read_text()), *(
            stem.with_suffix(suffix).read_text(errors="replace") for suffix in (".out", ".err")))

    def run_parallel(self, commands: Iterable[str]) -> None:
        self.sh("".join(f"{command} & started+=($!);" for command in commands)
                + 'for job in "${started[@]}"; do wait $job; done')

    def fetch_file(self, path: str, reader: str = "cat") -> Path:
        self.sh(f"{reader} {path} >{self.mount_point}/fetched")
        return self.output_directory / "fetched"

    def read_samples(self, path: str = PERF_DATA) -> list[oracle.Sample]:
        return self.parse_fetched_samples(self.fetch_file(path))

    def parse_fetched_samples(self, data: Path) -> list[oracle.Sample]:
        """Debian 13's perf writes files that are too new for the perf outside the lab."""
        if self.machine.vmm == "debian12":
            return oracle.read_samples(data)
        return oracle.parse_samples(self.sh(f"{oracle.PERF_SCRIPT} {self.mount_point}/{data.name}"))

    def has_kvm_counters_for(self, cpu: str, vendor: str) -> bool:
        """On both hosts. KVM has counters only for a CPU model of the host's vendor."""
        machine = self.machine
        if not (machine.has_kvm_counters and (machine.second_host or machine).has_kvm_counters):
            return False
        if vendor:
            return (vendor == "GenuineIntel") == machine.has_vmx
        return cpu.startswith("host") or cpu.startswith("EPYC") != machine.has_vmx

    def define_guest(self, name: str, flag: str = "on", cpu: str = "host", vendor: str = "",
                     **options: object) -> Guest:
        """The keywords are the options of lab-guest define.

        Where KVM has no counters for the guest, counters="auto" is added to the flag, unless
        flag is "default".
        """
        if flag == "default":
            flag = "on"
        elif not (flag == "off" or "counters=" in flag or self.has_kvm_counters_for(cpu, vendor)):
            flag = 'counters="auto"' + ("" if flag == "on" else f" {flag}")
        options |= {"flag": flag, "cpu": cpu, "vendor": vendor}
        self.sh(shlex.join(["lab-guest", "define", name, *itertools.chain.from_iterable(
            (f"--{key}", str(value)) for key, value in options.items())]))
        return Guest(self, name)

    @contextlib.contextmanager
    def start_guests(self, *guests: Guest) -> Iterator[tuple[Guest, ...]]:
        """Boot them concurrently, and remove them at the end."""
        with contextlib.ExitStack() as stack:
            for guest in guests:
                stack.callback(guest.remove)
            self.run_parallel(f"lab-guest start {guest.quoted_name}" for guest in guests)
            for guest in guests:
                guest.lengthen_time_slices()
            yield guests

    @contextlib.contextmanager
    def start_amd_and_intel(self, flag: str, pin: int) -> Iterator[tuple[Guest, ...]]:
        """One guest of each vendor. They are pinned to that CPU once they have booted."""
        with self.start_guests(*(self.define_guest(name, flag, VPMUS[name].cpu)
                                 for name in ("amd", "intel"))) as guests:
            for guest in guests:
                guest.unthrottle_perf()
                guest.set_affinity(str(pin))
            yield guests
