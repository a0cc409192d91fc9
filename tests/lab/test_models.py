# SPDX-License-Identifier: GPL-2.0
"""The flag alone gives records: on each CPU model, VMM and kernel."""

import re

import pytest

import oracle
from guest_checks import profile_continuously
from machines import AMD_7, ARCH_LBR_DEBIAN_13, PLAIN
from matrix import needs_guest, runs_on, soak

pytestmark = [soak, runs_on(PLAIN)]
# Warnings that the lab's slowness can cause in any guest.
TIMING_WARNINGS = re.compile(
    "hrtimer: interrupt took|hpet: Lost|APIC calibration|clocksource|tsc: ")
AMD_LINE = ("amd-lbr-v2", "16-deep LBR.*AMD PMU driver")
ARCH_LINE = ("arch-lbr", "Architectural LBR.*32-deep LBR")


def expect_legacy(name, depth=32):
    return "legacy-lbr", f"{name} events, {depth}-deep LBR"


def read_kernel_warnings(guest):
    log = guest.sh("dmesg -t -l emerg,alert,crit,err,warn")
    return {
        re.sub(r"\d+", "N", line) for line in log.splitlines() if not TIMING_WARNINGS.search(line)}


@pytest.mark.parametrize("model, vendor, expected", [
    ("qemu64", "GenuineIntel", ARCH_LINE),
    ("host-model", "", AMD_LINE),
    ("Haswell", "", expect_legacy("Haswell", 16)),
    # Debian 12's QEMU gives it an Atom's model number.
    ("Icelake-Server", "", expect_legacy("(Icelake|Tremont)"))],
    ids=lambda value: value if isinstance(value, str) else value[0])
def test_cpu_model(lab, code, model, vendor, expected):
    vpmu, line = expected
    with lab.start_guests(*(lab.define_guest(name, cpu=model, vendor=vendor, flag=flag)
                            for name, flag in (("stock", "off"),
                                               ("model", 'budget="off"')))) as (stock, guest):
        new_warnings = read_kernel_warnings(guest) - read_kernel_warnings(stock)
        assert re.search(line, guest.sh("dmesg | grep 'Performance Events'"))
        assert guest.get_vcpu()["face"] == vpmu
        guest.unthrottle_perf()
        samples = guest.collect_samples(f"{guest.fixed_period} -j any,u", "mixed", 3000)
        path = guest.collect_samples(f"{guest.fixed_period} -j any,u", "path", 500)
    assert code.validate(samples) == oracle.validate_path(code, path)[0] == []
    # CPUID marks all events but cycles as unavailable with timer-based counters.
    assert [line for line in new_warnings if "CPUID marked event" not in line] == []


def test_hybrid_cpu_model(lab, code):
    """Debian 12's QEMU has none, so another gets Meteor Lake's number."""
    with lab.define_guest("hybrid", cpu="Icelake-Server", flag='budget="off"',
                          qemu="-global Icelake-Server-x86_64-cpu.model=170") as guest:
        log = guest.sh("dmesg")
        guest.unthrottle_perf()
        samples = guest.collect_samples(f"{guest.fixed_period} -j any,u", "path", 500)
    assert "Meteorlake Hybrid events, 32-deep LBR" in log and "unchecked MSR" not in log
    assert code.validate(samples) == oracle.validate_path(code, samples)[0] == []


@runs_on((PLAIN, "legacy"))
@needs_guest(budget="off")
def test_legacy_vpmu_has_kernel_records_and_filters(guest, code):
    initial_stats = guest.get_stats()
    mixed_samples = guest.run_perf(f"{guest.fixed_period} -b", "/in/branches syscalls -s 2")
    assert (code | guest.read_kernel_code()).validate(mixed_samples) == []
    calls = guest.collect_samples(f"{guest.fixed_period} -j ind_call,u", "forms", 100)
    chain_samples = guest.run_perf(f"{guest.fixed_period} --call-graph lbr", "/in/chains 30")
    stats = guest.get_stats() - initial_stats
    assert len(oracle.get_records(mixed_samples)) > 500
    assert set(map(code.get_kind, oracle.get_records(calls))) == {"ind_call"}
    assert chain_samples and oracle.get_records(chain_samples) == []
    assert stats["drop_mode"] >= len(chain_samples) and not stats["drop_host"]


@runs_on((AMD_7, "legacy"), (ARCH_LBR_DEBIAN_13, "intel"))
def test_newer_systems(lab, vpmu, code):
    assert "passed" in lab.sh("hvpmu selftest")
    with lab.define_guest("new", cpu=vpmu.cpu, flag='budget="off"') as guest:
        guest.unthrottle_perf()
        assert guest.get_vcpu()["face"] == vpmu.name
        with profile_continuously(guest, code):
            lab.sh("virsh save new /tmp/saved; virsh restore /tmp/saved")
        mixed_samples = guest.run_perf(f"{guest.format_period()} -b", "/in/branches syscalls -s 1")
        assert (code | guest.read_kernel_code()).validate(mixed_samples) == []
