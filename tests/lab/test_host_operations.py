# SPDX-License-Identifier: GPL-2.0
"""Operations by the host's administrator while a guest is profiling."""

import random

from accounting import get_hooked_functions
from guest_checks import profile_continuously
from host_kernel import add_kprobes, build_test_module, remove_kprobes
from machines import AMD, PLAIN
from matrix import needs_guest, runs_on, soak
from polling import wait_until
from shell import PERF_RECORD

pytestmark = [runs_on((AMD, "intel")), needs_guest(budget="off")]


@soak
def test_host_cpu_hotplug(lab, guest, code):
    with lab.run_background("hvpmu stat"), profile_continuously(guest, code):
        for _ in range(3):
            lab.sh(f"taskset -apc 1 {guest.get_pid()} ||:; sleep 0.3; lab-cpu off;"
                   "sleep 0.3; lab-cpu on")
        guest.set_affinity("0,1")


@runs_on((PLAIN, "amd"), soak=[(AMD, "intel")])
def test_hooks_cannot_be_removed_while_in_use(lab, guest, code):
    with profile_continuously(guest, code):
        for command in ("rmmod hvpmu", "rmmod kvm_amd", "rmmod kvm",
                        "echo 0 >/proc/sys/kernel/ftrace_enabled"):
            assert lab.run(command).status, command


@soak
def test_kprobes_share_the_hooked_functions(lab, guest, code):
    with profile_continuously(guest, code):
        add_kprobes(lab, "kvm_arch_vcpu_load", "kvm_pmu_handle_event", "svm_set_msr")
    assert [hits > 0 for hits in remove_kprobes(lab)] == [True] * 3


@soak
def test_libvirtd_restarts(lab, guest, code):
    with profile_continuously(guest, code):
        lab.sh("kill -9 $(cat /run/libvirtd.pid); sleep 1; libvirtd --daemon")
        wait_until(lambda: not lab.run(f"hvpmu status {guest.name}").status, "libvirtd")


@soak
def test_qemu_is_killed_at_random_times(lab, guest):
    """Half of the kills come during its start, and half during a profile."""
    delays = random.Random(1)
    lab.sh(f"virsh destroy {guest.name}")
    for iteration in range(6):
        if iteration % 2:
            guest.start()
            guest.spawn(f"{PERF_RECORD} -b -c 100003 -o /dev/null /in/branches syscalls")
            guest.wait_for_stat("direct_stacks" if guest.get_vcpu()["access"] ==
                                "direct" else "bursts")
        else:
            lab.sh(f"virsh start {guest.name} >/dev/null 2>&1 &"
                   f"until [ -s /run/libvirt/qemu/{guest.name}.pid ]; do sleep 0.02; done")
        lab.sh(
            f"sleep {delays.uniform(0, 2):.3f}; kill -9 $(cat /run/libvirt/qemu/{guest.name}.pid)")
        wait_until(
            lambda: "shut off" in lab.sh(f"virsh domstate {guest.name}") and
            not get_hooked_functions(lab), "end")
    lab.sh("rmmod hvpmu; lab-module load; echo 0 >/proc/sys/kernel/ftrace_enabled")
    lab.sh(f"virsh start --paused {guest.name}; echo 1 >/proc/sys/kernel/ftrace_enabled")
    assert "kernel.ftrace_enabled" in guest.read_log()


@soak
def test_livepatch_loads_after_hvpmu_off(lab, code):
    """A guest with timer-based counters would keep the RDPMC hook installed."""
    patch = build_test_module(lab, "livepatch")
    with lab.define_guest("patched", flag='budget="off"') as guest:
        with profile_continuously(guest, code):
            assert lab.run(f"insmod {patch}").status
        wait_until(lambda: lab.run("grep ^patch /proc/modules").status, "end of the patch")
        lab.sh(f"hvpmu off; insmod {patch}")
        assert "a livepatch holds" in lab.run("hvpmu on").err
        wait_until(lambda: not lab.run("echo 0 >/sys/kernel/livepatch/patch/enabled").status,
                   "reversal")
        wait_until(lambda: not lab.run("rmmod patch").status, "end of the patch")
        lab.sh("hvpmu on")
        with profile_continuously(guest, code):
            pass
