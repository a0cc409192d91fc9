# SPDX-License-Identifier: GPL-2.0
"""What make bench measures. The baselines are the figures of docs/dev/performance.md.

Instruction and access counts repeat closely. Counts of exits include timer ticks, so they depend
on the speed of the machine that runs the lab, and have wider tolerances.
"""

from result_table import Metric

# The documented AMD figures exclude the two trapped writes of DBG_EXTN_CFG in each sample.
AMD_SCALE = (8 + 2) / 8

WHOLE_RUN = Metric(
    "perf record -b: exits relative to a plain run / exits / samples / trapped accesses", {
        "amd-lbr, QEMU 10, passthrough, default rate": (1.14 * AMD_SCALE,),
        "amd-lbr, QEMU 10, passthrough, -F 100": (1.29 * AMD_SCALE,),
        "amd-lbr, QEMU 10, emulated, -F 100": (4.4,),
        "amd-lbr, QEMU 7.2, passthrough, default rate": (1.48 * AMD_SCALE,),
        "amd-lbr, QEMU 7.2, passthrough, -F 100": (1.24 * AMD_SCALE,),
        "amd-lbr, QEMU 7.2, emulated, -F 100": (4.2,),
        "vmx-arch-lbr, passthrough, default rate": (1.26,),
        "vmx-arch-lbr, passthrough, -F 100": (1.82,),
        "vmx-arch-lbr, emulated, -F 100": (2.2,)}, relative_tolerance=0.25)
PASSTHROUGH_SAMPLE = Metric("exits per sample with LBR passthrough", {
    "amd-lbr, QEMU 10": (8 * AMD_SCALE,), "amd-lbr, QEMU 7.2": (8 * AMD_SCALE,),
    "vmx-arch-lbr": (10,)}, absolute_tolerance=0.5)
EMULATED_SAMPLE = Metric("an emulated sample: exits / MSR reads / MSR writes / debug exits", {
    "amd-lbr-v2, depth 8": (28, 17.1), "amd-lbr-v2, depth 16": (45, 33.1),
    "arch-lbr, depth 8": (38, 27), "arch-lbr, depth 16": (65, 51), "arch-lbr, depth 32": (119, 99),
    "arch-lbr, depth 32, cycles:upp": (20, 3), "arch-lbr, depth 32, r20c4:upp": (26, 3),
    "legacy-lbr, depth 32": (121, 100)}, relative_tolerance=0.15, absolute_tolerance=3)
TASK_SWITCH = Metric("register accesses per task switch in the guest", {
    "amd-lbr-v2, depth 8": (38,), "amd-lbr-v2, depth 16": (55,), "arch-lbr, depth 8": (13,),
    "arch-lbr, depth 16": (13,), "arch-lbr, depth 32": (13,)}, relative_tolerance=0.25)
# On a loaded machine the undisturbed count rises to the disturbed one, so that is its baseline.
DEBUG_EXITS = Metric("debug exits per 32 records / per cent of stacks that are full", {
    f"{workload}{suffix}": (count,) for suffix in ("", ", disturbed") for workload, count in (
        ("the 90:10 loop", 3.2), ("printf and qsort", 14.4), ("gzip", 10.2), ("objdump", 12.7))},
    absolute_tolerance=2)
SLOWDOWN = Metric("perf record -a -b by default: slowdown / plain seconds / samples",
                  {"amd-lbr-v2": (1.2,), "arch-lbr": (1.2,)}, relative_tolerance=0.15)
MSR_HOOK = Metric("host instructions added to an MSR access / those of ftrace's trampoline",
                  {"a guest without the flag": (21,), "a record's RDMSR": (115,)},
                  relative_tolerance=0.1)
ACCOUNTING = Metric("host instructions added to a vCPU load and put, with 0 / 1 / 4 counters",
                    dict.fromkeys(["2 vCPUs", "200 vCPUs"], (328, 502, 988)),
                    relative_tolerance=0.1)
LBR_ACCESSES = Metric(
    "host LBR: XSAVES / XRSTORS / record reads / record writes / control accesses", {
        **{f"{host_cpu}, put and load, not recording": (0, 0, 0, 0, 0)
           for host_cpu in ("arch-lbr", "arch-lbr,no-xsaves", "amd-lbr")},
        "arch-lbr, put and load": (1, 1, 0, 0), "arch-lbr, reading a stack": (1, 0, 0, 0),
        "arch-lbr,no-xsaves, put and load": (0, 0, 91.6),
        "amd-lbr, put and load": (0, 0, 31.2, 34.8)},
    relative_tolerance=0.1, absolute_tolerance=0.05)
MEMORY = Metric("bytes per vCPU", {
    "save area, arch-lbr": (2984,),
    "save area, arch-lbr,no-xsaves": (1600,), "save area, amd-lbr": (1600,),
    **{f"save area, {host_cpu}, not recording": (0,)
       for host_cpu in ("arch-lbr", "arch-lbr,no-xsaves", "amd-lbr")}}, relative_tolerance=0.1)
OVERLAP = Metric("overlap with the exact profile / samples", {
    f"{program}, {source}": (overlap,) for source, overlaps in (
        ("hardware", (0.98, 0.96, 0.98)), ("software", (0.96, 0.96, 0.99)),
        ("disturbed", (0.98, 0.97, 0.98)), ("timer", (0.86, 0.83, 0.87)))
    for program, overlap in zip(("lua", "bzip2", "minigzip"), overlaps)},
    absolute_tolerance=0.05, is_higher_better=True)
