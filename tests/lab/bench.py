# SPDX-License-Identifier: GPL-2.0
"""bench.py [PART]...: the cost of branch records, counted on the emulated processor."""

import re
import statistics
import sys
from collections import Counter

import metrics
import result_table
from accounting import COUNTERS_PARAMETER, Session, start_switcher
from fault_injection import inject_fault
from guest_checks import measure_exits_per_sample
from guests import VPMUS, Guest
from host_kernel import preempt_cpu_1, read_access_counts
from lab import Lab
from machines import AMD, ARCH_LBR, PLAIN, VMX_ARCH_LBR, Machine
from result_table import add_cell, add_result
from shell import PERF_RECORD

ROUNDS = 5
# Debug exits vary widely between stacks, and one run of a program gives only about 150 stacks.
STACK_COUNT = 1000
# perf's default of 4000 Hz is lowered to this, since the lab cannot sustain it.
DEFAULT_RATE = 1000
WORKLOADS = {
    "the 90:10 loop": "/in/branches ratio -n 300",
    "printf and qsort": "/in/branches mixed -n 1500",
    "gzip": "gzip -c /usr/bin/bash",
    "objdump": "objdump -d /usr/bin/ls",
}


def measure_stats(guest: Guest, script: str) -> Counter[str]:
    """The statistics that a script adds, with KVM's count of exits."""
    def read_stats() -> Counter[str]:
        return guest.get_stats() + Counter(exits=guest.count_exits())

    initial_counts = read_stats()
    guest.sh(script)
    return read_stats() - initial_counts


def measure_sampling(guest: Guest, workload: str, options: str = "-e cycles -j any,u",
                     period: str | None = None) -> Counter[str]:
    """Subtracts a run whose period never expires, after another that warms the caches."""
    _, unsampled_count, sampled_count = (
        measure_stats(guest, f"{PERF_RECORD} {options} {option} -o perf.data {workload}")
        for option in ("-c 2000000000", "-c 2000000000", period or guest.fixed_period))
    return sampled_count - unsampled_count


def count_accesses(stats: Counter[str]) -> int:
    return stats["msr_reads"] + stats["msr_writes"] + stats["rdpmcs"]


def measure_task_switch(guest: Guest) -> float:
    """Register accesses each time that a profiled task is scheduled out and in."""
    stats = measure_stats(
        guest, f"{PERF_RECORD} -e cycles -j any,u -c 2000000000 -o perf.data sh -c"
        " '/in/preemptor 2000 & sleep 3; cat /proc/$!/status >status; kill $!'")
    return count_accesses(stats) / sum(map(int, re.findall(
        r"ctxt_switches:\s*(\d+)", guest.sh("cat status"))))


def add_sample_cost(case: str, stats: Counter[str], goal: int | None = None) -> None:
    add_result(metrics.EMULATED_SAMPLE, case, *(stats[name] / stats["samples"] for name in (
        "exits", "msr_reads", "msr_writes", "debug_stops")), goal=goal)


def measure_vpmu_models() -> None:
    lab = Lab.get_shared(PLAIN)
    cases = [(VPMUS[name], depth) for name, depth in (
        ("amd", 16), ("amd", 8), ("intel", 32), ("intel", 16), ("intel", 8), ("legacy", 32))]
    with lab.start_guests(*(lab.define_guest(f"{vpmu.name}-{depth}", cpu=vpmu.cpu, memory=512,
                                             flag=f'budget="off" depth="{depth}"')
                            for vpmu, depth in cases)) as guests:
        for (vpmu, depth), guest in zip(cases, guests):
            guest.unthrottle_perf()
            case = f"{vpmu.name}, depth {depth}"
            add_sample_cost(case, measure_sampling(guest, "/in/branches mixed -n 6000"))
            add_result(metrics.TASK_SWITCH, case, measure_task_switch(guest))
        add_result(metrics.MEMORY, "state, software recorder",
                   guests[-1].get_vcpu()["state_bytes"], limit=8192)


def measure_precise_samples() -> None:
    """The branch stack is in the PEBS record, so the guest reads no LBR register."""
    with Lab.get_shared(PLAIN).define_guest("bench", 'budget="off"', "intel", memory=512) as guest:
        guest.unthrottle_perf()
        for event, period in (("cycles:upp", guest.fixed_period), ("r20c4:upp", "-c 500009")):
            add_sample_cost(f"arch-lbr, depth 32, {event}", measure_sampling(
                guest, "/in/branches mixed -n 1500", f"-b -e {event}", period), goal=30)


def add_debug_exits(case: str, stats: Counter[str]) -> None:
    add_result(metrics.DEBUG_EXITS, case, 32 * stats["debug_stops"] / stats["records"],
               100 * stats["full_stacks"] / stats["stacks"], goal=16)


def collect_stacks(guest: Guest, workload: str) -> Counter[str]:
    """The statistics of as many runs as it takes to get STACK_COUNT stacks."""
    total: Counter[str] = Counter()
    while total["stacks"] < STACK_COUNT:
        stats = measure_stats(guest, f"taskset 2 {PERF_RECORD} -e cycles:u -j any,u"
                              f" {guest.fixed_period} -o perf.data {workload} >/dev/null")
        assert stats["stacks"], f"{workload} gave no stack"
        total += stats
    return total


def measure_debug_exits() -> None:
    """In the disturbed cases, an unprofiled thread keeps the other vCPU busy."""
    with Lab.get_shared(PLAIN).define_guest("bench", 'budget="off"', "intel", vcpus=2) as guest:
        guest.unthrottle_perf()
        for name, workload in WORKLOADS.items():
            for case, other_task in ((name, "sleep 999"),
                                     (f"{name}, disturbed", "/in/branches ratio")):
                with guest.run_background(f"taskset 1 {other_task}"):
                    add_debug_exits(case, collect_stacks(guest, workload))


def measure_stock_guest() -> None:
    """Without the flag: samples with no records, and the exits that single-stepping would take."""
    with Lab.get_shared(AMD).define_guest("bench", flag="off") as guest:
        guest.unthrottle_perf()
        stats = measure_sampling(guest, "/in/branches ratio -n 2000", "-e cycles:u")
        add_cell(metrics.EMULATED_SAMPLE, "amd-lbr-v2, depth 16",
                 stats["exits"] / len(guest.read_samples()), column="stock KVM")
        for name, workload in WORKLOADS.items():
            counts = guest.run(f"perf stat -x, -e instructions:u,rc4:u {workload} >/dev/null").err
            instructions, branches = (int(line.split(",")[0]) for line in counts.splitlines())
            add_cell(metrics.DEBUG_EXITS, name, 32 * instructions / branches,
                     column="single-stepping")


def measure_whole_run(guest: Guest, options: str) -> Counter[str]:
    """From perf's start to its exit, after a run that warms the caches."""
    for seconds in (1, 6):
        stats = measure_stats(
            guest, f"{PERF_RECORD} {options} -o /tmp/perf.data sh -c '/in/branches mixed"
            f" -s {seconds} & /in/branches ratio -s {seconds}; wait'")
    return stats + Counter(perf_samples=len(guest.read_samples()))


def compare_runs(machine: Machine, label: str, goal: float) -> None:
    lab = Lab.get_shared(machine)
    flags = {"stock": "off", "passthrough": "on", "emulated": 'access="emulated" budget="off"'}
    with lab.start_guests(*(lab.define_guest(name, flag, "host-passthrough", memory=512)
                            for name, flag in flags.items())) as (stock, *flagged):
        for guest in (stock, *flagged):
            guest.unthrottle_perf(DEFAULT_RATE)
        for rate in ("", "-F 100"):
            baseline = measure_whole_run(stock, rate)
            for guest in flagged[:1 + bool(rate)]:
                stats = measure_whole_run(guest, f"{rate} -b")
                case = f"{label}, {guest.name}, {rate or 'default rate'}"
                add_result(metrics.WHOLE_RUN, case, stats["exits"] / baseline["exits"],
                           stats["exits"], stats["perf_samples"], count_accesses(stats),
                           goal=goal if guest.name == "passthrough" else None)
                add_cell(metrics.WHOLE_RUN, case, baseline["exits"], baseline["perf_samples"],
                         column="stock KVM")
        for guest in (stock, *flagged):
            guest.unthrottle_perf()
        stock_exits = measure_exits_per_sample(stock, "")
        add_result(metrics.PASSTHROUGH_SAMPLE, label, measure_exits_per_sample(flagged[0], "-b"),
                   goal=round(stock_exits + 4, 2))
        add_cell(metrics.PASSTHROUGH_SAMPLE, label, stock_exits, column="stock KVM")


def measure_amd_passthrough() -> None:
    """Debian 12's QEMU hides PerfMonV2 from a stock guest, whose driver then traps less."""
    compare_runs(AMD.derive(vmm="debian13"), "amd-lbr, QEMU 10", 1.5)
    compare_runs(AMD, "amd-lbr, QEMU 7.2", 1.5)


def measure_intel_passthrough() -> None:
    compare_runs(VMX_ARCH_LBR, "vmx-arch-lbr", 2)


def measure_hooks() -> None:
    """Hooks that return immediately give the cost of ftrace's trampoline.

    EMPTY_HOOKS exists only in the fault-injection build, which tests for it in each hook.
    """
    lab = Lab.get_shared(AMD)
    stock, other, record, control, write = map(int, lab.sh("/in/reads records").split())
    with inject_fault(lab, "EMPTY_HOOKS"):
        trampoline = int(lab.sh("/in/reads").split()[1]) - stock
    for case, total, goal in (
            ("a guest without the flag", other, 60), ("a record's RDMSR", record, 150),
            ("a control's RDMSR", control, 200), ("a record's WRMSR", write, 250)):
        add_result(metrics.MSR_HOOK, case, total - stock - trampoline, trampoline, goal=goal)
        add_cell(metrics.MSR_HOOK, case, stock, column="stock KVM")
    with inject_fault(lab, "NO_MSR_FAST_PATH"):
        add_result(metrics.MSR_HOOK, "the last two, within a sample", *(
            int(total) - stock - trampoline for total in lab.sh("/in/reads records").split()[3:]))


def measure_slowdown() -> None:
    """Plain and profiled runs alternate, and the medians are compared."""
    lab = Lab.get_shared(PLAIN)
    workload = "/in/branches ratio -n 2000"
    for vpmu in (VPMUS["amd"], VPMUS["intel"]):
        with lab.define_guest("bench", cpu=vpmu.cpu) as guest:
            seconds = [float(guest.sh(f"{prefix} {workload}"))
                       for prefix in ("", "perf record -q -a -b -o perf.data") * ROUNDS]
            baseline, profiled_seconds = (statistics.median(seconds[::2]),
                                          statistics.median(seconds[1::2]))
            add_result(metrics.SLOWDOWN, vpmu.name, profiled_seconds / baseline, baseline,
                       guest.get_stats()["samples"], goal=1.3)


def count_lbr_accesses(guest: Guest, record: str, stat_name: str) -> Counter[str]:
    """What a busy, often preempted guest adds to each count, while stat_name rises by 200."""
    lab = guest.lab

    def read_counts() -> Counter[str]:
        lab.sh("virsh suspend bench")
        counts = read_access_counts(lab) + guest.get_stats()
        lab.sh("virsh resume bench")
        return counts

    with guest.run_background(f"{record} /in/branches ratio"), preempt_cpu_1(lab, 2000):
        guest.wait_for_stat(stat_name, 20)
        initial_counts = read_counts()
        guest.wait_for_stat(stat_name, 200)
        # The save area may be freed when perf exits.
        return read_counts() - initial_counts + Counter(area_bytes=guest.get_vcpu()["area_bytes"])


def measure_lbr_switches() -> None:
    """A stack's counts are what remains after subtracting those of the switches."""
    kinds = ("xsaves", "xrstors", "reads", "writes", "controls")
    record = f"{PERF_RECORD} -a -e cycles -j any,u -o /dev/null"
    for machine in (ARCH_LBR, ARCH_LBR.derive("no-xsaves"), AMD):
        label = machine.host_cpu
        with Lab.get_shared(machine).define_guest(
                "bench", 'budget="off" access="emulated"', "intel", pin=1) as guest:
            guest.unthrottle_perf()
            idle_counts = count_lbr_accesses(guest, "", "switches")
            add_result(metrics.LBR_ACCESSES, f"{label}, put and load, not recording",
                       *(idle_counts[kind] / idle_counts["switches"] for kind in kinds))
            add_result(metrics.MEMORY, f"save area, {label}, not recording",
                       idle_counts["area_bytes"])
            unsampled_counts = count_lbr_accesses(guest, f"{record} -c 2000000000", "saves")
            add_result(metrics.LBR_ACCESSES, f"{label}, put and load",
                       *(unsampled_counts[kind] / unsampled_counts["saves"] for kind in kinds))
            sampled_counts = count_lbr_accesses(guest, f"{record} {guest.fixed_period}",
                                                "hardware_stacks")
            add_result(metrics.MEMORY, f"save area, {label}", sampled_counts["area_bytes"])
            add_result(metrics.LBR_ACCESSES, f"{label}, reading a stack", *(
                (sampled_counts[kind]
                 - sampled_counts["saves"] * (unsampled_counts[kind] / unsampled_counts["saves"]))
                / sampled_counts["hardware_stacks"] for kind in kinds))


def measure_accounting() -> None:
    """One load and put. A perf event keeps accounting active when there is no counter."""
    lab = Lab.get_shared(AMD)
    for vcpu_count in (2, 200):
        with start_switcher(lab, vcpu_count) as (_, switch):
            stock, costs = switch(20), []
            with Session(lab, "perf stat -a -e hvpmu/switches/"):
                for names in ("", "cycles", "cycles,branches,rc3,rc4"):
                    lab.sh(f"echo {names} >{COUNTERS_PARAMETER}")
                    switch(20)
                    costs.append(switch(20) - stock)
            lab.sh(f"echo >{COUNTERS_PARAMETER}")
        add_result(metrics.ACCOUNTING, f"{vcpu_count} vCPUs", *costs)
        add_cell(metrics.ACCOUNTING, f"{vcpu_count} vCPUs", stock, column="stock KVM")


# In an order that lets consecutive parts share a lab host.
PARTS = {part.__name__.removeprefix("measure_"): part for part in (
    measure_intel_passthrough, measure_lbr_switches, measure_stock_guest, measure_hooks,
    measure_accounting, measure_amd_passthrough, measure_debug_exits, measure_vpmu_models,
    measure_precise_samples, measure_slowdown)}

if __name__ == "__main__":
    if unknown := set(sys.argv[1:]) - set(PARTS):
        sys.exit(f"unknown part {sorted(unknown)}; accepted: {', '.join(PARTS)}")
    try:
        for name in sys.argv[1:] or PARTS:
            PARTS[name]()
    finally:
        Lab.stop_shared()
    sys.exit(not result_table.print_table())
