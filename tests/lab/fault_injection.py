# SPDX-License-Identifier: GPL-2.0
"""The faults of kvm/fault-injection.h, and the debug kernel's failing allocations."""

import contextlib
import functools
import shutil
from collections.abc import Iterator
from pathlib import Path

from host_kernel import unload_module
from lab import Lab
from workspace import TOP, fetch_component, lock_build, run_command


@functools.cache
def build_injecting_module(architecture: str, kernel: str) -> Path:
    """One build serves every fault. Linux 7's modules need Debian 13's compiler."""
    prefix: list[object] = []
    build_directory = "build"
    if architecture == "arm64":
        prefix, build_directory = [TOP / "tools/lab/in-debian13", "--arm64"], "build/arm64"
        name, tree = "arm64", fetch_component("arm64", "kernel")
    else:
        name, tree = kernel, fetch_component("kernel", kernel)
        if kernel == "7":
            prefix, build_directory = [TOP / "tools/lab/in-debian13"], "build/debian13"
    with lock_build():
        run_command(*prefix, "make", "-sj2", "-C", TOP, f"B={build_directory}", "module",
                    f"KERNEL={name}", f"KDIR={tree}/headers", "FAULT_INJECTION=1")
    return TOP / build_directory / f"module-{name}-faults/hvpmu.ko"


@contextlib.contextmanager
def inject_fault(lab: Lab, fault: str) -> Iterator[None]:
    """Replace the module with one that has that fault. No guest may be running."""
    shutil.copy(build_injecting_module(lab.machine.architecture, lab.machine.kernel),
                lab.output_directory / "faults.ko")
    unload_module(lab)
    try:
        lab.sh(f"insmod {lab.mount_point}/faults.ko fault={fault}; chmod 666 /dev/hvpmu")
        yield
    finally:
        if not lab.run("test -e /sys/module/hvpmu").status:
            unload_module(lab)
        lab.sh("lab-module load")


def fail_each_allocation(lab: Lab, operation: str = "") -> list[str]:
    """Needs the debug kernel. Returns what /in/failing got as each allocation failed in turn."""
    return lab.sh("cd /sys/kernel/debug; echo 0 | tee fail*/verbose >/dev/null;"
                  "echo N | tee fail*/ignore-gfp-wait >/dev/null;"
                  f"/in/failing {operation}").splitlines()
