# SPDX-License-Identifier: GPL-2.0
"""Controls for the lab host's kernel and processor: modules, kprobes and the scheduler."""

import contextlib
import shutil
import tempfile
from collections import Counter
from collections.abc import Iterator
from pathlib import Path

from lab import Lab
from polling import wait_until
from shell import TRACING
from workspace import TOP, run_command

# The emulator's own MSRs: see docs/dev/lab-processors.md.
MSR_ACCESS_COUNT_0 = 0x4c414200
ACCESS_KINDS = "xsaves xrstors reads writes controls exits".split()


def unload_module(lab: Lab, name: str = "hvpmu") -> None:
    """A destroyed guest releases its reference to the module asynchronously."""
    wait_until(lambda: not lab.run(f"rmmod {name}").status, f"successful rmmod {name}")


def build_test_module(lab: Lab, name: str) -> str:
    """Build tests/programs/NAME. Returns the module's path on the lab host."""
    with tempfile.TemporaryDirectory() as tree:
        shutil.copytree(TOP / "tests/programs" / name, tree, dirs_exist_ok=True)
        run_command("make", "-s", f"M={tree}", "-C",
                    TOP / f"build/lab/kernel-{lab.machine.kernel}/headers",
                    "CONFIG_DEBUG_INFO_BTF_MODULES=", "modules")
        shutil.copy(next(Path(tree).glob("*.ko")), lab.output_directory / f"{name}.ko")
    return f"{lab.mount_point}/{name}.ko"


@contextlib.contextmanager
def enable_mediated_pmu(lab: Lab) -> Iterator[None]:
    """Needs Linux 7, and no running guest."""
    module = "kvm_intel" if lab.machine.has_vmx else "kvm_amd"

    def reload_module(value: int) -> str:
        unload_module(lab, module)
        return lab.sh(f"modprobe {module} enable_mediated_pmu={value}; chmod 666 /dev/kvm;"
                      f"cat /sys/module/{module}/parameters/enable_mediated_pmu")

    assert reload_module(1) == "Y\n"
    try:
        yield
    finally:
        # The variable is in kvm.ko, so it outlasts the vendor module.
        assert reload_module(0) == "N\n"


def add_kprobes(lab: Lab, *functions: str) -> None:
    lab.sh(f"cd {TRACING}; printf 'p %s\\n' {' '.join(functions)} >kprobe_events;"
           "echo 1 >events/kprobes/enable")


def remove_kprobes(lab: Lab) -> list[int]:
    """Returns the hit count of each."""
    profile = lab.sh(f"cd {TRACING}; echo 0 >events/kprobes/enable; cat kprobe_profile;"
                     "echo >kprobe_events; echo >trace")
    return [int(line.split()[1]) for line in profile.splitlines()]


def read_access_counts(lab: Lab) -> Counter[str]:
    """The emulator's counts, summed over the CPUs. A long read would repeat one MSR."""
    indices = " ".join(str(MSR_ACCESS_COUNT_0 + i) for i in range(len(ACCESS_KINDS)))
    values = lab.sh(f"for cpu in /dev/cpu/*/msr; do for n in {indices}; do dd if=$cpu"
                    " bs=8 count=1 skip=$n iflag=skip_bytes status=none; done; done |"
                    "od -An -v -tu8").split()
    return Counter({name: sum(map(int, values[i::len(ACCESS_KINDS)]))
                    for i, name in enumerate(ACCESS_KINDS)})


def preempt_cpu_1(lab: Lab, interval_us: int) -> contextlib.AbstractContextManager[int]:
    """A task wakes on CPU 1 at that interval, which is longer on the debug kernel."""
    return lab.run_background(f"taskset -c 1 /in/preemptor {interval_us * lab.machine.slowdown}")


@contextlib.contextmanager
def shorten_time_slices(lab: Lab) -> Iterator[None]:
    """To 100 microseconds."""
    paths = lab.sh("ls /sys/kernel/debug/sched/{base_slice,min_granularity}_ns"
                   " 2>/dev/null ||:").split()
    original_values = {path: int(lab.sh(f"cat {path}; echo 100000 >{path}")) for path in paths}
    try:
        yield
    finally:
        for path, value in original_values.items():
            lab.sh(f"echo {value} >{path}")
