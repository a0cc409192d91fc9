# SPDX-License-Identifier: GPL-2.0
"""Access control for the module, and its state after a VMM's errors and after a detach."""

import re

import pytest

from accounting import get_hooked_functions, start_switcher
from contention import EMULATED_HARDWARE
from fault_injection import inject_fault
from machines import AMD, ARCH_LBR, PLAIN
from matrix import runs_on, soak
from polling import wait_until
from shell import PERF_RECORD, TRACING

pytestmark = runs_on(PLAIN)
NOBODY = "setpriv --reuid 65534 --regid 65534"


def test_proc_file_needs_kvm_access(lab):
    def can_open(groups, prefix=""):
        return not lab.run(f"{prefix} {NOBODY} {groups} sh -c ': </proc/hvpmu'").status

    assert not can_open("--clear-groups") and can_open("--groups kvm")
    assert can_open("--clear-groups", prefix="3<>/dev/kvm")
    lab.sh("chmod 666 /dev/kvm")
    try:
        assert "ok the end" in lab.sh(
            f"{NOBODY} --clear-groups /in/pmu-vmm /in/pmu-guest.bin 4 budget=off unsampled")
        lab.sh("chmod 400 /proc/hvpmu")
        assert not can_open("--groups kvm")
    finally:
        lab.sh("chmod 660 /dev/kvm; chmod 444 /proc/hvpmu")


@soak
def test_hooks_stay_for_their_minimum_lifetime(lab):
    """Installing them takes the lab over a second, so this fault raises the minimum to 10 s."""
    with inject_fault(lab, "LONG_HOOK_LIFETIME"):
        times = lab.sh(
            "cat /proc/uptime; /in/switcher 1 attached </dev/null; while grep -q kvm"
            f" {TRACING}/enabled_functions; do :; done; cat /proc/uptime").split()
    assert float(times[2]) - float(times[0]) >= 10


def test_vcpu_limit_is_per_user(lab):
    attach = "/in/switcher 1 attached </dev/null"
    with inject_fault(lab, "TWO_VCPUS"), start_switcher(lab, 2, attached=True):
        assert "No space left" in lab.run(attach).err
        lab.sh(f"{NOBODY} --groups kvm {attach}")


@runs_on(AMD)
def test_no_hook_is_installed_while_disabled(lab):
    wait_until(lambda: not get_hooked_functions(lab), "removal of the hooks")
    assert lab.sh("/in/mistakes off") == "ESHUTDOWN\n"


def test_vm_cannot_spoof_another_uuid(lab):
    guest = lab.define_guest("victim")
    with lab.run_background(f"/in/mistakes pose {guest.get_status()['uuid']}") as pid:
        lab.sh(f"until [ $(ls -l /proc/{pid}/fd | grep -c hvpmu-vcpu) = 2 ]; do sleep 0.1; done")
        vcpus = guest.get_status()["vcpus"]
    guest.remove()
    assert vcpus == []


@pytest.mark.parametrize("call, remaining_state", [
    ("attach", "no face is announced"), ("restore", "it runs on")])
def test_failed_call_leaves_the_vcpu_consistent(lab, call, remaining_state):
    assert lab.sh(f"/in/mistakes {call}") == f"{remaining_state}\n"


@runs_on(PLAIN, AMD, ARCH_LBR)
@pytest.mark.parametrize("vpmu_id", [1, 2, 3, 4])
def test_records_can_be_read_without_a_pmi(lab, vpmu_id):
    output = lab.sh(f"/in/pmu-vmm /in/pmu-guest.bin {vpmu_id} budget=off unsampled")
    assert output.splitlines() == [
        "ok ten branches in ring 0", "ok none of them after a hundred others",
        "not ok ten branches in ring 3 0000000000000000" if not lab.machine.has_lbr else
        "ok ten branches in ring 3", "ok the end"]


@runs_on(AMD, ARCH_LBR)
def test_detach_disables_the_host_lbr(lab):
    assert lab.sh("/in/pmu-vmm /in/pmu-guest.bin 2 access=emulated detach")[:3] == "ok "


@soak
@runs_on(AMD)
def test_host_lbr_is_released_after_its_controls_change(lab):
    """The test changes the filter, as an exit with KVM's own LBR virtualization would."""
    with lab.define_guest("filtered", pin=1, flag=EMULATED_HARDWARE) as guest:
        with guest.run_background(
                f"{PERF_RECORD} -j any,u -c 2000000000 -o /dev/null /in/branches ratio"):
            wait_until(
                lambda: lab.write_msr(0xc000010e, 0, cpu=1) or guest.get_stats()["drop_debug"],
                "drop_debug")
            lab.sh("virsh suspend filtered")
            values = [lab.read_msr(index, cpu=1) for index in (0xc000010f, 0xc0010300)]
            lab.sh("virsh resume filtered")
        assert values == [0, 0]
        guest.collect_samples(f"{guest.format_period()} -j any,u", "path", 500)


@soak
@runs_on(ARCH_LBR)
def test_save_area_is_freed_with_interrupts_enabled(lab):
    """On PREEMPT_RT, freeing takes sleeping locks."""
    event = f"{TRACING}/events/kmem/kmem_cache_free"
    with lab.define_guest("freed", flag='budget="off"') as guest:
        lab.sh(f"echo 'name == \"hvpmu_area\"' >{event}/filter; echo 1 >{event}/enable")
        guest.collect_samples(f"{guest.format_period()} -j any,u", "path", 100)
        wait_until(lambda: guest.sh("true") or not guest.get_vcpu()["area_bytes"],
                   "end of the area")
        trace = lab.sh(f"sleep 1; echo 0 >{event}/enable; echo 0 >{event}/filter;"
                       f"cat {TRACING}/trace; echo >{TRACING}/trace")
    flags = re.findall(r"\] (\S)\S+ +[\d.]+: kmem_cache_free", trace)
    assert flags and not set(flags) & set("dD")
