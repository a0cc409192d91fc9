# SPDX-License-Identifier: GPL-2.0
"""A guest kernel's profile from LBR passthrough, as input for BOLT and llvm-profgen."""

import re
import shutil

from lab import Lab
from machines import AMD
from optimisers import LLVM, BUILD, run_tool, write_perf_script
from result_table import Metric, add_result
from workspace import fetch_component

PERF_DATA_PATH = BUILD / "kernel.data"
# With the kernel's branches alone, Linux drops the record of an interrupt in the kernel.
PERF_RECORD = "perf record -q --no-bpf-event -a -N -j any,u,k -c 20011 -e rc4:k"


def profile_kernel() -> None:
    with Lab.get_shared(AMD).define_guest("kernel", append="nokaslr") as guest:
        guest.unthrottle_perf()
        guest.sh(
            "echo 0 >/proc/sys/kernel/kptr_restrict;"
            f"{PERF_RECORD} -o /tmp/perf.data sh -c '/in/branches kernel -s 5; find /usr >/tmp/f'")
        shutil.copy(guest.fetch_file("/tmp/perf.data"), PERF_DATA_PATH)
        assert guest.get_stats()["direct_stacks"] == guest.get_stats()["stacks"] > 1000


def convert_profile() -> None:
    vmlinux = fetch_component("vmlinux")
    output = run_tool(LLVM / "perf2bolt", vmlinux, "-p", PERF_DATA_PATH,
                      "-o", BUILD / "kernel.fdata")
    add_result(
        Metric("a kernel's profile in perf2bolt: mismatching traces / records"), "LBR passthrough",
        *(int(re.findall(pattern, output)[0])
          for pattern in (r"mismatching.*: (\d+)", r"(\d+) LBR entries")), limit=0)
    run_tool("llvm-profgen-22", "--kernel", f"--binary={vmlinux}",
             f"--perfscript={write_perf_script(PERF_DATA_PATH)}", f"--output={BUILD}/kernel.prof",
             "--format=text")
    assert "\ndo_syscall_64:" in (BUILD / "kernel.prof").read_text()
