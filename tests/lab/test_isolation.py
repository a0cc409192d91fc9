# SPDX-License-Identifier: GPL-2.0
"""Isolation of guests and host that share a CPU's LBR: docs/dev/ownership.md."""

import contextlib

import pytest

import oracle
from contention import (EMULATED_HARDWARE, find_foreign_records, load_owner_code, profile_host,
                        run_contending_guests)
from fault_injection import inject_fault
from guest_checks import count_race_violations, measure_full_ratio
from host_kernel import unload_module
from machines import AMD, ARCH_LBR, PLAIN
from matrix import requires, runs_on, soak
from polling import wait_until
from shell import PERF_RECORD

pytestmark = runs_on(AMD)
MSR_ARCH_LBR_CTL = 0x14ce
# The guest count and the switch count.
SHORT_RUN = (2, 3000)


@runs_on(AMD, ARCH_LBR)
@pytest.mark.parametrize("guest_count, switch_count, minimum", [
    (*SHORT_RUN, 20), pytest.param(4, 30000, 200, marks=[soak, requires(lbr="arch-lbr")])])
def test_no_guest_reads_foreign_records(lab, guest_count, switch_count, minimum):
    all_samples = run_contending_guests(lab, guest_count, switch_count)
    assert find_foreign_records(all_samples) == []
    for number, samples in enumerate(all_samples, 1):
        assert len(oracle.get_records(samples)) >= minimum
        assert load_owner_code(number).validate(samples, filtered=number <= 2) == []


@soak
def test_lbr_leak_is_detected_when_clear_is_removed(lab):
    with inject_fault(lab, "NO_CLEAR"):
        assert find_foreign_records(run_contending_guests(lab, *SHORT_RUN))


@soak
@runs_on((ARCH_LBR, "intel"))
def test_stacks_are_short_when_save_is_removed(lab, vpmu, code):
    with inject_fault(lab, "NO_SAVE"), lab.define_guest(
            "unsaved", cpu=vpmu.cpu, pin=1, flag=EMULATED_HARDWARE) as guest:
        guest.unthrottle_perf()
        assert measure_full_ratio(guest, code) < 0.3
        assert guest.get_stats()["drop_unsaved"]


@soak
@runs_on(PLAIN)
def test_race_is_detected_when_other_vcpus_are_ignored(lab):
    with inject_fault(lab, "IGNORE_OTHER_VCPUS"), lab.define_guest(
            "racing", vcpus=2, flag='budget="off"') as guest:
        guest.unthrottle_perf()
        assert count_race_violations(guest)


@soak
def test_host_perf_takes_and_releases_the_lbr(lab, code):
    lab.unthrottle_perf()
    unload_module(lab)
    try:
        baseline = profile_host(lab, 2)
    finally:
        lab.sh("lab-module load")
    with lab.start_amd_and_intel(flag='budget="off" access="emulated"', pin=1) as guests:
        with contextlib.ExitStack() as running:
            for guest in guests:
                period = guest.format_period(timer=60000011, kvm=6000011)
                running.enter_context(guest.run_background(
                    f"{PERF_RECORD} -j any,u {period} -o /tmp/perf.data /in/branches path"))
                guest.wait_for_stat("hardware_stacks")
            host_profile = profile_host(lab, 20)
            with lab.run_background(f"{PERF_RECORD} -a -b -c 2000000000 -o /dev/null"):
                for guest in guests:
                    guest.wait_for_stat("bursts", 3)
            for guest in guests:
                guest.wait_for_stat("hardware_stacks", 3)
        print(f"the host's records: {dict(host_profile)}, and {dict(baseline)} without the module")
        assert host_profile == pytest.approx(baseline, rel=0.03)
        assert min(baseline.values()) > 500
        for guest in guests:
            samples, stats = guest.read_samples(), guest.get_stats()
            violations, checked_count = oracle.validate_path(code, samples)
            assert code.validate(samples) == violations == [] and checked_count > 10
            assert stats["drop_host"] and stats["debug_stops"]


@soak
@runs_on((AMD, "amd"))
def test_lbr_is_cleared_when_host_perf_preempts_a_loaded_vcpu(lab, vpmu):
    with lab.define_guest("loaded", cpu=vpmu.cpu, pin=1, flag=EMULATED_HARDWARE) as guest:
        with guest.run_background(f"{PERF_RECORD} -b -c 2000000000 -o /dev/null "
                                  "/in/branches ratio"):
            wait_until(lambda: lab.read_msr(0xc0010300, cpu=1), "records")
            # perf would move to that CPU, and so put the vCPU first.
            wait_until(
                lambda: lab.
                sh("cd /sys/fs/cgroup; echo +cpuset >cgroup.subtree_control; mkdir -p first;"
                   "echo 0 >first/cpuset.cpus; echo $$ >first/cgroup.procs;"
                   f"{PERF_RECORD} -C 1 -j any,u -o /dev/null true") or guest.get_stats()["yields"],
                "yield")
            lab.sh("virsh suspend loaded")
            remaining_records = [lab.read_msr(0xc0010300 + i, cpu=1) for i in (0, 1, 30, 31)]
            lab.sh("virsh resume loaded")
    assert remaining_records == [0] * 4


@soak
@runs_on((ARCH_LBR, "intel"))
def test_lbr_in_use_by_the_host_is_not_modified(lab, vpmu, code):
    """Linux has no driver for this processor, so the test enables the LBR as perf would."""
    host_control = 0x7f0005
    with lab.define_guest("guest", cpu=vpmu.cpu, pin=1,
                          flag='budget="off" features="hardware"') as guest:
        guest.unthrottle_perf()
        lab.write_msr(MSR_ARCH_LBR_CTL, host_control, cpu=1)
        samples = guest.collect_samples(f"{guest.format_period()} -j any,u", "mixed", 500)
        calls = guest.run_perf(f"{guest.format_period()} --call-graph lbr", "/in/chains 30")
        stats, control = guest.get_stats(), lab.read_msr(MSR_ARCH_LBR_CTL, cpu=1)
        hooks = lab.sh("cat /sys/kernel/tracing/enabled_functions")
        lab.write_msr(MSR_ARCH_LBR_CTL, 0, cpu=1)
        guest.collect_samples(f"{guest.format_period()} -j any,u", "mixed", 500)
        assert guest.get_stats()["hardware_stacks"]
    assert control == host_control and stats["hardware_stacks"] == 0
    assert code.validate(samples) == []
    assert calls and oracle.get_records(calls) == [] and stats["drop_host"]
    assert "intel_pmu_lbr_add" in hooks and "intel_pmu_lbr_del" in hooks
