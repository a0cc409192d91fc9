# SPDX-License-Identifier: GPL-2.0
"""A host-passthrough guest with two vCPUs, on kvm_intel, without LBR passthrough."""

import contextlib
import re

import pytest

import oracle
from contention import profile_host
from guest_checks import assert_exact_chains, count_race_violations
from host_kernel import preempt_cpu_1, read_access_counts
from machines import VMX_ARCH_LBR, VMX_ARCH_LBR_6_1, VMX_LEGACY_LBR, VMX_PLAIN_6_1
from matrix import also_runs_on, needs_guest, requires, runs_on, soak
from shell import PERF_RECORD

pytestmark = [
    soak, runs_on(VMX_ARCH_LBR, VMX_LEGACY_LBR, VMX_PLAIN_6_1),
    needs_guest(budget="off", vcpus=2, attributes='features="hardware" access="emulated"')]
TAKEN_BRANCHES = "-e r20c4:u"


@also_runs_on(VMX_ARCH_LBR_6_1)
def test_machine_matches_its_description(guest):
    apicv = guest.lab.sh("cat /sys/module/kvm_intel/parameters/enable_apicv")
    assert apicv == ("Y\n" if guest.machine.has_apicv else "N\n")
    assert [(vcpu["face"], vcpu["counters"]) for vcpu in guest.get_status()["vcpus"]] == [(
        guest.machine.lbr or "arch-lbr",
        "clock" if not guest.machine.has_lbr else "kvm")] * 2
    assert f" {guest.get_stack_depth()}-deep LBR" in guest.sh("dmesg")


def test_user_records_are_valid(guest, code):
    initial_counts = guest.get_stats()
    options = f"-e cycles:u {guest.format_period()} -b"
    mixed_samples = guest.run_perf(options, "/in/branches mixed -t 3 -n 100")
    path = guest.run_perf(options, "/in/branches path -t 2 -n 10")
    delta = guest.get_stats() - initial_counts
    violations, checked_count = oracle.validate_path(code, path)
    assert code.validate(mixed_samples + path) == violations == [] and checked_count >= 25
    assert [len(sample.stack) for sample in mixed_samples].count(guest.get_stack_depth()) >= 50
    assert all(vcpu["stats"]["records"] for vcpu in guest.get_status()["vcpus"])
    assert bool(delta["debug_stops"]) != guest.machine.has_lbr


@runs_on(VMX_ARCH_LBR_6_1, VMX_LEGACY_LBR, VMX_PLAIN_6_1)
def test_user_and_kernel_records_are_valid(guest, code):
    samples = guest.run_perf(f"{guest.format_period(kvm=600011)} -b",
                             "/in/branches syscalls -t 2 -s 1")
    assert (code | guest.read_kernel_code()).validate(samples) == []
    assert {(False, False), (True, True)} <= {
        tuple(map(oracle.is_kernel, record[:2])) for record in oracle.get_records(samples)}


@requires(has_lbr=True)
def test_taken_branch_event(guest, code):
    """A step of the loop has 4 taken branches, and a round has 100,000 steps."""
    initial_counts = guest.get_stats()
    samples = [sample for sample in guest.run_perf(
        f"{TAKEN_BRANCHES} -c 100003 -b", "/in/branches ratio -n 30")
        if code.symbols["ratio_often"] <= sample.ip < code.symbols["path"]]
    assert len(samples) == pytest.approx(30 * 4, rel=0.05)
    assert code.validate(samples) == []
    assert [sample.stack[-1].target for sample in samples] == [sample.ip for sample in samples]
    assert (guest.get_stats() - initial_counts)["debug_stops"] == 0


@requires(has_lbr=True)
def test_call_chains_are_exact(guest):
    initial_counts = guest.get_stats()
    with guest.pin_to_cpu(1):
        assert_exact_chains(guest)
    delta = guest.get_stats() - initial_counts
    assert delta["restores"] > 50 and delta["debug_stops"] == 0


@requires(lbr="arch-lbr")
def test_one_xsaves_per_put_and_one_xrstors_per_load(guest):
    def read_counts():
        lab.sh(f"virsh suspend {guest.name}")
        counts = read_access_counts(lab) + guest.get_stats()
        lab.sh(f"virsh resume {guest.name}")
        return counts

    lab = guest.lab
    with guest.run_background(
            f"{PERF_RECORD} -a -j any,u -e branch-misses:u -c 2000000000 -o /dev/null"
            " /in/branches ratio -t 2"):
        guest.wait_for_stat("saves", 20)
        initial_counts = read_counts()
        with preempt_cpu_1(lab, 2000):
            guest.wait_for_stat("switches", 300)
        count_deltas = read_counts() - initial_counts
    print({name: count_deltas[name] for name in "switches xsaves xrstors reads writes".split()})
    # A few fall in the guest's own task switch, where it discards its records.
    assert (0.98 * count_deltas["switches"] <= count_deltas["xrstors"]
            <= count_deltas["xsaves"] <= count_deltas["switches"])
    assert count_deltas["reads"] == count_deltas["writes"] == 0


@requires(has_lbr=True)
def test_host_perf_takes_and_releases_the_lbr(guest, code):
    lab = guest.lab
    lab.unthrottle_perf()
    baseline = profile_host(lab, 2)
    with guest.pin_to_cpu(1), guest.run_background(
            f"{PERF_RECORD} -e cycles:u -c 1000003 -b -o /tmp/perf.data /in/branches path"):
        guest.wait_for_stat("hardware_stacks")
        host_samples = profile_host(lab, 2)
        with lab.run_background(f"{PERF_RECORD} -a -b -c 2000000000 -o /dev/null"):
            guest.wait_for_stat("bursts", 3)
        guest.wait_for_stat("hardware_stacks", 10)
    samples = guest.read_samples()
    assert host_samples == pytest.approx(baseline, rel=0.03) and min(baseline.values()) > 250
    violations, checked_count = oracle.validate_path(code, samples)
    assert code.validate(samples) == violations == [] and checked_count > 10


@requires(has_lbr=True)
def test_smi_leaves_no_record(guest, code):
    def profile_path(shell):
        return oracle.split_at_kernel(shell.run_perf(
            f"{TAKEN_BRANCHES} -c 20011 -b", "taskset 1 /in/branches path -n 10"))

    lab, freeze_on_smi = guest.lab, "/sys/devices/cpu/freeze_on_smi"
    lab.unthrottle_perf()
    lab.sh(f"echo 0 >{freeze_on_smi}")
    with guest.pin_to_cpu(0), lab.run_background("taskset -c 1 /in/smi"):
        host_samples, guest_samples = profile_path(lab), profile_path(guest)
    lab.sh(f"echo 1 >{freeze_on_smi}")
    violations, checked_count = oracle.validate_path(code, guest_samples)
    assert code.validate(guest_samples) == violations == [] and checked_count > 100
    # The legacy LBR shows the firmware's address, which the host's driver drops.
    assert oracle.validate_path(
        code, host_samples)[0] or min(len(s.stack) for s in host_samples[20:]) < 32


@pytest.mark.parametrize("trigger", [
    "int1",
    pytest.param("bus-locks", marks=requires(lbr=("arch-lbr", None)))])
def test_debug_exception_during_a_software_trace_is_delivered(guest, trigger):
    """While host perf has the LBR, the software recorder replaces the hardware one."""
    lab, command = guest.lab, f"/in/transparency 100 {trigger}"
    guest.raise_first_debug_exceptions()
    baseline_output, initial_counts = guest.sh(command), guest.get_stats()
    traps = guest.sh("dmesg").count("bus_lock trap")
    lab.unthrottle_perf()
    with contextlib.nullcontext() if not guest.machine.has_lbr else lab.run_background(
            f"{PERF_RECORD} -a -b -c 2000000000 -o /dev/null"):
        event, base_period = ("cycles:u", 10007) if guest.machine.has_lbr else ("cycles", 50003)
        for period in range(base_period, base_period + 100, 10):
            assert guest.sh(f"{PERF_RECORD} -e {event} -c {period} -j any,u -o /dev/null {command}"
                            ) == baseline_output
            assert trigger == "bus-locks" or guest.sh("dmesg").count("bus_lock trap") == traps
            if (guest.get_stats() - initial_counts)["drop_debug"] >= 3:
                return
    pytest.fail(
        f"fewer than 3 occurred during a software trace: {guest.get_stats() - initial_counts}")


@requires(has_lbr=False)
def test_racing_threads_get_their_executed_path(guest):
    assert count_race_violations(guest) == 0


@runs_on(VMX_LEGACY_LBR, VMX_PLAIN_6_1)
def test_nested_vm_runs_under_perf(guest, code):
    with guest.run_nested_vm() as assert_running:
        guest.sh("perf stat -a -e cycles sleep 0.3")
        samples = guest.run_perf(f"-a -e cycles:u {guest.format_period()} -b",
                                 "taskset 1 /in/branches path -s 1")
        assert_running()
        # The guest's KVM restores DEBUGCTL after each exit.
        log = guest.sh("taskset 1 /in/transparency 1 bus-locks & wait; echo $!; dmesg").splitlines()
    assert any(re.search(f"/{log[1]} took a bus_lock trap", line)
               for line in log) == (guest.machine.lbr != "legacy-lbr")
    violations, checked_count = oracle.validate_path(code, samples)
    assert violations == [] and checked_count >= 25


@requires(lbr="arch-lbr")
def test_restore_keeps_the_vpmu_while_a_nested_vm_runs(guest):
    """The flag names another depth by then. The nested firmware is one endless loop."""
    guest.sh(r"printf '\353\376%.0s' $(seq 32768) >/tmp/firmware")
    with guest.run_nested_vm("-bios /tmp/firmware") as assert_running:
        guest.lab.sh(
            f"virsh save {guest.name} /tmp/saved; virsh save-image-dumpxml /tmp/saved |"
            """sed 's/budget=/depth="8" &/' >/tmp/shallow.xml;"""
            "virsh restore /tmp/saved --xml /tmp/shallow.xml; rm /tmp/saved")
        assert_running()
    assert "depth=8" in guest.lab.sh("cat /run/hvpmu/*") and guest.get_vcpu()["depth"] == 32
