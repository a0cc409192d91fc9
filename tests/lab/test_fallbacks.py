# SPDX-License-Identifier: GPL-2.0
"""Processor quirks and failed allocations may lose records, but never give invalid ones."""

import contextlib

import oracle
from guest_checks import assert_exact_chains, assert_full_under_preemption
from host_kernel import preempt_cpu_1
from machines import AMD, ARCH_LBR, ARCH_LBR_DEBUG
from matrix import runs_on, soak
from polling import wait_until

pytestmark = soak
FAILSLAB = "/sys/kernel/debug/failslab"
NO_XSAVES = ARCH_LBR.derive("no-xsaves", "idle-clears")


@contextlib.contextmanager
def start_guest(lab, vpmu, **options):
    options.setdefault("flag", 'budget="off" features="hardware" access="emulated"')
    with lab.define_guest("fallback", cpu=vpmu.cpu, pin=1, **options) as guest:
        guest.unthrottle_perf()
        yield guest


def assert_valid_records(guest, code):
    slowdown = guest.machine.slowdown
    period = guest.format_period(kvm=300007 * slowdown)
    with preempt_cpu_1(guest.lab, 2000):
        samples = guest.collect_samples(f"{period} -j any,u", "mixed", 2000 // slowdown)
    assert code.validate(samples) == []
    assert guest.get_stats()["debug_stops"] == 0
    return samples


@runs_on((NO_XSAVES, "intel"))
def test_without_xsaves(lab, vpmu, code):
    with start_guest(lab, vpmu) as guest:
        assert_valid_records(guest, code)
        assert_full_under_preemption(guest, code)
        assert_exact_chains(guest)
        stats = guest.get_stats()
    assert stats["slow_reads"] >= stats["saves"] + stats["hardware_stacks"]


@runs_on((NO_XSAVES, "intel"), (AMD.derive("idle-clears"), "amd"),
         (ARCH_LBR.derive("idle-clears", "xsaves-skips-init"), "amd"))
def test_records_lost_in_idle(lab, vpmu, code):
    """The guest halts the processor itself, and no driver resets the records."""
    control, enabled_value = {"arch-lbr": (0x14ce, 0x7f0005), "amd-lbr-v2":
                              (0xc000010f, 0x40)}[vpmu.name]
    with start_guest(lab, vpmu, qemu="-overcommit cpu-pm=on") as guest:
        assert_valid_records(guest, code)
        guest.sh("modprobe msr allow_writes=on")
        guest.write_msr(control, enabled_value)
        with guest.lab.run_background("taskset -c 1 /in/preemptor 20000"):
            wait_until(lambda: guest.sh("sleep 0.2") or guest.get_stats()["drop_lost"], "loss")
        guest.write_msr(control, 0)
        assert_valid_records(guest, code)


@runs_on((AMD.derive(lbr_depth=8), "intel"), (ARCH_LBR.derive(lbr_depth=24), "intel"),
         (ARCH_LBR.derive(lbr_depth=64), "amd"))
def test_depths_are_translated(lab, vpmu, code):
    flag, depth = ('depth="8"', 8) if vpmu.name == "amd-lbr-v2" else ("", lab.machine.lbr_depth)
    with start_guest(lab, vpmu, flag=f'budget="off" {flag}') as guest:
        samples = assert_valid_records(guest, code)
        stats = guest.get_stats()
    assert max(len(sample.stack) for sample in samples) == depth
    # While the kernel loads the program, samples have no user branches to show.
    depths = [len(sample.stack) for sample in samples if not oracle.is_kernel(sample.ip)]
    assert stats["full_stacks"] >= depths.count(depth) >= 0.9 * len(depths)
    records = oracle.get_records(samples)
    has_cycles = lab.machine.lbr == vpmu.name == "arch-lbr"
    assert any(record.cycles for record in records) == has_cycles
    assert any(record.mispredicted for record in records)


@contextlib.contextmanager
def fail_allocations(lab, cache):
    """Starts once the save areas and buffers of earlier profiles have been freed."""
    failslab_path = f"/sys/kernel/slab/hvpmu_{cache}/failslab"
    lab.sh(f"sleep 3; cd {FAILSLAB}; echo 1 >{failslab_path}; echo Y >cache-filter;"
           "echo N >ignore-gfp-wait; echo 0 >verbose; echo -1 >times; echo 100 >probability")
    try:
        yield
    finally:
        lab.sh(f"cd {FAILSLAB}; echo 0 >probability; echo N >cache-filter; echo 0 >{failslab_path}")


@runs_on(ARCH_LBR_DEBUG)
def test_records_stay_valid_when_allocations_fail(lab, code):
    caches = {"area": "drop_unsaved", "buffer": "slow_reads"}
    with lab.start_amd_and_intel(flag='budget="off" access="emulated"', pin=1) as guests:
        for cache, stat_name in caches.items():
            with fail_allocations(lab, cache):
                for guest in guests:
                    initial_stats = guest.get_stats()
                    assert_valid_records(guest, code)
                    delta = guest.get_stats() - initial_stats
                    assert delta["failed_allocations"] and delta[stat_name]
        assert_valid_records(guests[0], code)
        assert guests[0].get_stats()["saves"]
