# SPDX-License-Identifier: GPL-2.0
"""Intel hosts: doctor and selftest, and guests other than test_intel.py's."""

import json

import oracle
from contention import find_foreign_records, load_owner_code, run_contending_guests
from guests import UNMIGRATABLE
from host_kernel import build_test_module
from machines import (VMX_ARCH_LBR, VMX_ARCH_LBR_7, VMX_LEGACY_LBR, VMX_LEGACY_LBR_6_1,
                      VMX_PLAIN_6_1)
from matrix import also_runs_on, runs_on, soak
from shell import TRACING

pytestmark = runs_on(VMX_ARCH_LBR)
KVM_SET_GUEST_DEBUG = 0x4048ae9b
# The guest assumes a 2 GHz TSC, so it has as few ticks per instruction as on silicon.
NATIVE_TICK_RATE = "no-kvmclock tsc_early_khz=2000000 tsc=reliable"


@also_runs_on(VMX_ARCH_LBR_7, VMX_LEGACY_LBR_6_1, VMX_PLAIN_6_1)
def test_doctor_and_selftest(lab):
    doctor = json.loads(lab.sh("hvpmu --json doctor"))
    lbr = lab.machine.lbr
    assert doctor["fit"]
    assert (doctor["recorder"], doctor["counters"]) == (
        ("software", "clock") if lbr is None else (lbr, "kvm"))
    trials = json.loads(lab.sh("hvpmu --json selftest"))["trials"]
    assert len(trials) == {None: 3, "legacy-lbr": 6, "arch-lbr": 8}[lbr]
    assert all(trial["passed"] and trial["judged_records"] >= 500 for trial in trials)


@soak
def test_failed_vm_entry_is_reported_with_its_reason(lab):
    lab.sh(f"insmod {build_test_module(lab, 'guest-lbr')} control=0x10")
    results = [lab.run(f"hvpmu {command}") for command in ("doctor", "selftest")]
    lab.sh("rmmod guest_lbr")
    for result in results:
        assert result.status == 1 and "VM entry failed on CPU" in result.out
        assert "with reason 0x80000021: invalid guest state" in result.out


@soak
@runs_on(VMX_ARCH_LBR_7, VMX_LEGACY_LBR)
def test_random_ioctls(lab):
    assert int(lab.sh("/in/exercise 1 1000")) > 500


@soak
@also_runs_on(VMX_LEGACY_LBR)
def test_qemu_may_request_all_host_capabilities(lab):
    """Without PEBS the vPMU hides the DS area, which KVM needs for the PEBS fields."""
    guest = lab.define_guest("unmigratable", cpu="host-passthrough", flag='precise="off"',
                             memory=128).edit_xml(UNMIGRATABLE)
    lab.sh("virsh start --paused unmigratable")
    recorder = guest.get_vcpu()["recorder"]
    lab.sh("virsh destroy unmigratable; virsh undefine unmigratable")
    assert recorder == ("kvm" if lab.machine.lbr == "legacy-lbr" else "auto")


def test_running_vcpu_loads_state_format_1(lab):
    assert lab.sh("/in/mistakes revert") == "8 counters, and the last fixed one has 77\n"


@soak
@runs_on(VMX_PLAIN_6_1)
def test_compiled_code_takes_few_debug_exits_and_no_lock(lab, code):
    event = f"{TRACING}/events/syscalls/sys_enter_ioctl"
    with lab.define_guest("alone", flag='budget="off"', append=NATIVE_TICK_RATE) as guest:
        guest.unthrottle_perf()
        lab.sh(f"echo 'cmd == {KVM_SET_GUEST_DEBUG:#x}' >{event}/filter; echo 1 >{event}/enable")
        samples = guest.run_perf("-e cycles:u -c 1000003 -b", "/in/branches mixed -n 9000")
        delta = guest.get_stats()
        trace = lab.sh(f"echo 0 >{event}/enable; cat {TRACING}/trace")
    print(f"{32 * delta['debug_stops'] / delta['records']:.1f} stops for 32 records, {delta}")
    assert code.validate(samples) == [] and delta["records"] > 3000
    assert delta["debug_stops"] * 32 <= delta["records"] * 10
    assert "sys_ioctl" not in trace


@soak
@runs_on(VMX_LEGACY_LBR)
def test_guest_with_kvm_lbr_is_left_to_kvm(lab, code):
    with lab.define_guest("left", cpu="host-passthrough",
                          memory=512).edit_xml(UNMIGRATABLE) as guest:
        guest.unthrottle_perf()
        lab.sh("virsh save left /tmp/saved; virsh restore /tmp/saved; rm /tmp/saved")
        samples = guest.run_perf("-e cycles:u -c 300007 -b", "/in/branches path -n 10")
        assert "handled by KVM" in lab.sh(
            "hvpmu status left") and "handled by KVM" in guest.read_log()
        assert "vmx_" not in lab.sh(f"cat {TRACING}/enabled_functions")
    violations, checked_count = oracle.validate_path(code, samples)
    assert violations == [] and checked_count >= 50


@soak
@runs_on(VMX_LEGACY_LBR)
def test_no_guest_reads_foreign_records(lab):
    """One has the host's model, and the other a Sapphire Rapids."""
    lab.unthrottle_perf()
    all_samples = run_contending_guests(lab, 2, 3000)
    assert find_foreign_records(all_samples) == []
    for number, samples in enumerate(all_samples, 1):
        assert len(oracle.get_records(samples)) >= 200
        assert load_owner_code(number).validate(samples, filtered=True) == []
