# SPDX-License-Identifier: GPL-2.0
"""A libvirt domain on the lab host: its configuration, its life cycle and its hvpmu status."""

from __future__ import annotations

import contextlib
import dataclasses
import json
import re
import shlex
from collections import Counter
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

import oracle
from machines import Machine
from polling import wait_until
from shell import PERF_DATA, Result, Shell

if TYPE_CHECKING:
    from lab import Lab

# For Guest.edit_xml(): QEMU then requests all of the host's PMU features. An invariant TSC
# would prevent saving the guest.
UNMIGRATABLE = {
    "migratable='on'/>": "migratable='off'><feature policy='disable' name='invtsc'/></cpu>"}
# QEMU executes SYSENTER under a 64-bit kernel, where AMD's processors raise #UD for KVM.
NO_SYSENTER = "vdso32=0"
DEFAULT_BUDGET = "10"


def format_set_affinity(pid: int, cpu_list: str) -> str:
    """A command for all threads of pid. taskset fails if one of QEMU's workers exits meanwhile."""
    command = f"taskset -apc {cpu_list} {pid} >/dev/null"
    return f"{command} || {command} || {command}"


class Vpmu(NamedTuple):
    """A vPMU model, and a CPU model that selects it on the SVM hosts."""

    name: str
    cpu: str
    depth: int


VPMUS = {"amd": Vpmu("amd-lbr-v2", "host", 16),
         "intel": Vpmu("arch-lbr", "intel", 32),
         "legacy": Vpmu("legacy-lbr", "Skylake-Server", 32)}


@dataclasses.dataclass(frozen=True)
class GuestConfig:
    """What is fixed when a shared guest boots. Tests with equal values share the boot."""

    cpu: str = "host"
    vcpus: int = 1
    # The flag's attributes, except for budget, which changes live.
    attributes: str = ""
    pinned_cpu: int | None = None
    kernel_parameters: str = ""


class Guest(Shell):
    """A defined domain. As a context manager it is started, and removed at the end."""

    def __init__(self, lab: Lab, name: str) -> None:
        self.lab = lab
        self.name = name
        self.quoted_name = shlex.quote(name)
        # A fixed period of some milliseconds: in frequency mode perf starts with a period of 1.
        self.fixed_period = f"-c {6000011 * self.machine.slowdown}"

    def __enter__(self) -> Guest:
        self.start()
        return self

    def __exit__(self, *_: object) -> None:
        self.remove()

    @property
    def machine(self) -> Machine:
        return self.lab.machine

    def start(self) -> None:
        self.lab.sh(f"lab-guest start {self.quoted_name}")
        self.lengthen_time_slices()

    def remove(self) -> None:
        if self.lab.is_running():
            self.lab.run(f"virsh destroy {self.quoted_name} ||:;"
                         f"virsh undefine {self.quoted_name} ||:")

    def lengthen_time_slices(self) -> None:
        """A time slice must outlast a task switch, in which perf writes each record's MSRs."""
        if self.machine.slowdown > 1:
            self.sh(f"echo {3000000 * self.machine.slowdown}"
                    " >/sys/kernel/debug/sched/base_slice_ns")

    def raise_first_debug_exceptions(self) -> None:
        """Linux 6.1 treats each CPU's first #DB as a bus lock, and sends no SIGTRAP for it."""
        self.sh("for cpu in $(seq $(nproc)); do"
                " taskset -c $((cpu - 1)) /in/transparency 1 int1; done")

    def edit_xml(self, replacements: dict[str, str]) -> Guest:
        """Redefine the domain, with the first occurrence of each key replaced."""
        xml = self.lab.sh(f"virsh dumpxml {self.quoted_name}")
        for old, new in replacements.items():
            assert old in xml, f"{old!r} is not in the XML of {self.name}"
            xml = xml.replace(old, new, 1)
        self.lab.sh(f"virsh define /dev/stdin <<<{shlex.quote(xml)}")
        return self

    def set_host(self, lab: Lab) -> None:
        """After a migration to that host."""
        address = self.lab.sh(f"cat /run/lab-guests/{self.quoted_name}")
        lab.sh(f"mkdir -p /run/lab-guests; echo {int(address)} >/run/lab-guests/{self.quoted_name}")
        self.lab = lab

    def set_affinity(self, cpu_list: str) -> None:
        self.lab.sh(format_set_affinity(self.get_pid(), cpu_list))

    @contextlib.contextmanager
    def pin_to_cpu(self, cpu: int) -> Iterator[None]:
        self.set_affinity(str(cpu))
        try:
            yield
        finally:
            self.set_affinity("0,1")

    @contextlib.contextmanager
    def expect_reboot(self) -> Iterator[None]:
        """Waits at the end for a new boot_id."""
        query = "cat /proc/sys/kernel/random/boot_id"
        boot_id = self.sh(query)
        yield
        wait_until(lambda: self.lab.sh(f"timeout 5 {self.wrap_script(query)} ||:")
                   not in ("", boot_id), "new boot_id")

    @contextlib.contextmanager
    def run_nested_vm(self, options: str = "") -> Iterator[Callable[[], None]]:
        """On the first vCPU. Yields a function that asserts that the VM is still running."""
        def count_exits() -> int:
            return int(self.sh("cat /sys/kernel/debug/kvm/exits"))

        def assert_running() -> None:
            target = count_exits() + 10
            wait_until(lambda: count_exits() > target or self.sh("cat /tmp/errors"), "nested exits")
            assert self.sh("cat /tmp/errors") == ""

        self.sh(f"modprobe kvm_{'intel' if self.machine.has_vmx else 'amd'}")
        with self.run_background("sh -c 'exec taskset 1 qemu-system-x86_64 -accel kvm -nodefaults"
                                 f" -display none -m 32 {options} 2>/tmp/errors'"):
            assert_running()
            yield assert_running

    def wrap_script(self, script: str) -> str:
        """The lab host's command that runs the script in this guest."""
        return f"lab-guest exec {self.quoted_name} sh -ec {shlex.quote(script)}"

    def run(self, script: str) -> Result:
        return self.lab.run(self.wrap_script(script))

    def spawn(self, script: str) -> None:
        """Start a script, which may outlive the guest."""
        self.sh(f"({script}) </dev/null >/dev/null 2>&1 &")

    def fetch_file(self, path: str) -> Path:
        return self.lab.fetch_file(path, f"lab-guest exec {self.quoted_name} cat")

    def read_samples(self, path: str = PERF_DATA) -> list[oracle.Sample]:
        return self.lab.parse_fetched_samples(self.fetch_file(path))

    def read_kernel_code(self, kind: type[oracle.Code] = oracle.Code) -> oracle.Code:
        if not self.used_passthrough():
            return super().read_kernel_code(kind)
        code = super().read_kernel_code(oracle.PassthroughCode)
        code.vectors = oracle.parse_vectors(self.sh(
            "mkdir -p /tmp/proc; cd /tmp; busybox mount -t proc proc proc;"
            "echo 1 >proc/sys/kernel/kptr_restrict;"
            r"grep -E ' (asm_(exc|sysvec)_\w+|irq_entries_start)$' proc/kallsyms;"
            "echo 2 >proc/sys/kernel/kptr_restrict; busybox umount proc"))
        return code

    def get_pid(self) -> int:
        xml = self.lab.sh(f"cat /run/libvirt/qemu/{self.quoted_name}.xml")
        return int(re.findall(r"pid='(\d+)'", xml)[0])

    def read_log(self) -> str:
        return self.lab.sh(f"cat /var/log/libvirt/qemu/{self.quoted_name}.log")

    def count_exits(self) -> int:
        return int(self.lab.sh(f"cat /sys/kernel/debug/kvm/{self.get_pid()}-*/exits"))

    def get_status(self) -> dict[str, Any]:
        return json.loads(self.lab.sh(f"hvpmu status --json {self.quoted_name}"))

    def get_diagnostics(self) -> dict[str, str]:
        """The messages of hvpmu status, by cause."""
        return {entry["cause"]: entry["text"] for entry in self.get_status()["findings"]}

    def get_vcpu(self) -> dict[str, Any]:
        return self.get_status()["vcpus"][0]

    def get_stats(self) -> Counter[str]:
        """Summed over the vCPUs. Drops are named drop_CAUSE."""
        total: Counter[str] = Counter()
        for vcpu in self.get_status()["vcpus"]:
            total.update(vcpu["stats"])
            total.update({f"drop_{cause}": count for cause, count in vcpu["drops"].items()})
        return total

    def wait_for_stat(self, name: str, increment: int = 1) -> None:
        target = self.get_stats()[name] + increment
        wait_until(lambda: self.get_stats()[name] >= target, f"{increment} more {name}")

    def used_passthrough(self) -> bool:
        return bool(self.get_stats()["direct_stacks"])

    def format_period(self, timer: int = 3000017, kvm: int = 300007) -> str:
        """perf's -c option, for timer-based counters or for KVM's, whichever the guest has.

        KVM's cycles are the emulator's instructions, so there are fewer; so are the timer's
        on Bochs. A timer period must outlast a sample's exits, or the program never runs.
        """
        timer = timer // 10 if self.machine.has_vmx else timer * self.machine.slowdown
        return f"-c {kvm if self.get_vcpu()['counters'] == 'kvm' else timer}"

    def get_stack_depth(self) -> int:
        """The length of a full branch stack from the hardware recorder."""
        is_shallow = self.machine.lbr == "amd-lbr-v2" or self.machine.lbr_depth == 16
        return min(self.get_vcpu()["depth"], 16 if is_shallow else 32)
