# SPDX-License-Identifier: GPL-2.0
"""Invalid and worst-case behaviour of guests and VMMs."""

import errno
import operator
import re

import pytest

from accounting import Session, get_hooked_functions, start_switcher
from bare_guest import PMU_GUEST, VPMU_IDS
from fault_injection import fail_each_allocation
from host_kernel import unload_module
from machines import AMD, AMD_DEBUG, ARCH_LBR, PLAIN, PLAIN_6_1, PLAIN_DEBUG
from matrix import also_runs_on, requires, runs_on, soak
from polling import wait_until
from shell import PERF_RECORD

pytestmark = runs_on(PLAIN)


def measure_kernel_memory(lab):
    """In KiB, after pending RCU callbacks have run."""
    wait_until(lambda: not get_hooked_functions(lab), "removal of the hooks")
    text = lab.sh("sleep 3; echo 3 >/proc/sys/vm/drop_caches; for cache in /sys/kernel/slab/*;"
                  " do echo 1 >$cache/shrink; done; cat /proc/meminfo")
    return sum(map(int, re.findall(r"(?:SUnreclaim|VmallocUsed|Percpu): +(\d+)", text)))


@also_runs_on(PLAIN_DEBUG)
@pytest.mark.parametrize("name", VPMU_IDS)
def test_invalid_msr_accesses_only_fault_the_guest(lab, name):
    initial_value = lab.sh("dmesg | grep hvpmu ||:")
    lines = lab.sh(f"{PMU_GUEST} {VPMU_IDS[name]} 'budget=50 counters=clock'").splitlines()
    assert [line for line in lines if not line.startswith("ok ")] == []
    assert len(lines) > 30 and lines[-1] == "ok the end"
    assert lab.sh("dmesg | grep hvpmu ||:") == initial_value


@also_runs_on(PLAIN_6_1, PLAIN_DEBUG, AMD, ARCH_LBR)
@pytest.mark.parametrize("seed, rounds", [(1, 1000), pytest.param(
    2, 5000, marks=[soak, requires(processor="amd-lbr")])])
def test_random_ioctls(lab, seed, rounds):
    assert int(lab.sh(f"/in/exercise {seed} {rounds}")) > rounds / 2
    unload_module(lab)
    lab.sh("lab-module load")


def test_worst_case_guest_stays_within_its_budget(lab, guest, code):
    def stop_worst_case_guest():
        """Returns the CPU time of its one thread, in the guest and in its VMM."""
        return int(lab.sh(f"kill -STOP {pid}; sleep 1; cat /proc/{pid}/schedstat").split()[0])

    with guest.pin_to_cpu(1), lab.run_background(
            f"taskset -c 1 {PMU_GUEST} 1 '' worst") as pid:
        initial_value = stop_worst_case_guest()
        with Session(lab, "hvpmu stat --json") as stat:
            lab.sh(f"kill -CONT {pid}")
            with guest.run_background(f"{PERF_RECORD} -e cycles:u {guest.fixed_period} -j any,u"
                                      " -o /tmp/perf.data /in/branches mixed"):
                guest.wait_for_stat("stacks", 100)
                trace = lab.sh("perf record -q -a -e hvpmu:hvpmu_sample -o /tmp/trace sleep 5;"
                               "perf script -i /tmp/trace -F pid,trace")
            cpu_time_ns = stop_worst_case_guest() - initial_value
        lab.sh(f"kill -CONT {pid}")
        samples = guest.read_samples()
    assert code.validate(samples) == []
    assert sum(len(sample.stack) == 16 for sample in samples) >= 0.9 * len(samples)
    cost_ns, = (domain["cost_ns"] for domain in stat.parse_json()[-1]["domains"]
                if domain["domain"] == f"pid/{pid}")
    print(f"hvpmu took {cost_ns / cpu_time_ns:.2%} of its {cpu_time_ns / 1e9:.0f} seconds")
    # The throttle time for its last sample may not have elapsed yet.
    max_cost_ns = max(map(int, re.findall(rf"vm={pid} .*cost_ns=(\d+)", trace)))
    assert 0.05 * cpu_time_ns < cost_ns <= 0.1 * cpu_time_ns + max_cost_ns
    owners = re.findall(r"(\d+) vm=(\d+)", trace)
    assert len(set(owners)) == 2 and all(thread == vm for thread, vm in owners)


@soak
def test_attach_and_load_cycles_leak_no_memory(lab):
    def run_cycles(attaches, loads):
        with start_switcher(lab, 1, attached=True):
            with start_switcher(lab, 10, attached=True) as (_, switch):
                for _ in range(attaches // 10):
                    switch(0)
        wait_until(lambda: not get_hooked_functions(lab), "removal of the hooks")
        for _ in range(loads // 10):
            lab.sh("for i in $(seq 10); do rmmod hvpmu; modprobe hvpmu; done")
        return measure_kernel_memory(lab)

    initial_value = run_cycles(100, 10)
    growth_kib = run_cycles(1000, 100) - initial_value
    lab.sh("lab-module load")
    print(f"{growth_kib} KiB more")
    assert growth_kib < 500, "each vCPU is over 2 KiB, and the module over 50"


@runs_on(AMD)
@pytest.mark.parametrize("maximum", [50, pytest.param(256, marks=soak)])
def test_vcpu_memory_is_charged_to_the_cgroup(lab, maximum):
    def measure_costs(vcpu_count, attached):
        group = f"/sys/fs/cgroup/vm{maximum}-{vcpu_count}{attached}"
        lab.sh(f"echo +memory >/sys/fs/cgroup/cgroup.subtree_control; mkdir {group}")
        with start_switcher(lab, vcpu_count, attached, f"echo $BASHPID >{group}/cgroup.procs;") as (
                _, switch):
            instructions = switch(10)
            lab.sh("sleep 2")
            slab = lab.sh(f"grep slab_unreclaimable {group}/memory.stat").split()[1]
        return int(slab) / vcpu_count, instructions

    wait_until(lambda: not get_hooked_functions(lab), "removal of the hooks")
    stock = [measure_costs(count, False) for count in (25, maximum)]
    small_vm, large_vm = (list(map(operator.sub, measure_costs(count, True), stock_costs))
                          for count, stock_costs in zip((25, maximum), stock))
    print(f"bytes in the VM's cgroup, and instructions: {small_vm} and {large_vm}")
    assert large_vm == pytest.approx(small_vm, rel=0.1) and large_vm[0] > 2000


@soak
@runs_on(AMD_DEBUG)
def test_attach_survives_each_allocation_failure(lab):
    errors = fail_each_allocation(lab, "attach")
    assert len(errors) > 5 and set(errors) == {f"{errno.ENOMEM} 0 0"}
    unload_module(lab)
    lab.sh("lab-module load")


def test_guest_cannot_flood_its_log(guest):
    initial_value = guest.read_log().count("\n")
    guest.sh("for i in $(seq 10 50); do echo r$i; done | paste -sd, | "
             "xargs -I{} perf stat -e {} sleep 1 2>/dev/null")
    assert 0 < guest.read_log().count("\n") - initial_value <= 8
