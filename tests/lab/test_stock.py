# SPDX-License-Identifier: GPL-2.0
"""The same programs with and without the flag must give the same results."""

import contextlib
import re
import shutil

import pytest

from accounting import start_switcher
from bare_guest import format_bare_guest
from guests import NO_SYSENTER
from machines import AMD, AMD_6_1, VMX_ARCH_LBR, VMX_LEGACY_LBR, ZEN3_7
from matrix import also_runs_on, requires, runs_on, soak
from polling import wait_until
from shell import PERF_RECORD, TRACING
from workspace import fetch_component

pytestmark = runs_on(soak=[AMD])
KSFT_SKIP = 4
WORKLOAD = "/in/branches ratio -n 30"
RECORD_WITHOUT_BRANCHES = f"{PERF_RECORD} -e instructions:u -c 100003 -o /tmp/perf.data"
GDB = ("gdb -q -nx -batch -ex 'watch *(long *)&watched' -ex run "
       + "-ex continue " * 12 + "--args /in/transparency 12 watching")


@contextlib.contextmanager
def toggle_hvpmu(lab):
    """Switches hvpmu off and on continuously."""
    lab.sh("touch /tmp/switching; (while [ -e /tmp/switching ]; do hvpmu off; sleep 0.1; hvpmu on;"
           " sleep 0.1; done; touch /tmp/switched) </dev/null >/dev/null 2>&1 &")
    try:
        yield
    finally:
        lab.sh("rm /tmp/switching; until rm /tmp/switched; do sleep 0.1; done")


def run_bare_guest(lab, attributes, task):
    return lab.sh(format_bare_guest(lab, attributes, task)).splitlines()


@runs_on(AMD, soak=[AMD_6_1, ZEN3_7, VMX_LEGACY_LBR])
@pytest.mark.parametrize("attributes, task", [
    ("", "counters"), ("", "counters-recording"), ("budget=off", "counters-recording"),
    ("budget=off recorder=software", "counters-recording"), ("", "counters-off")])
def test_bare_guest_counters_match(lab, attributes, task):
    stock_lines = run_bare_guest(lab, "state=off", "counters")
    hvpmu_lines = run_bare_guest(lab, attributes, task)
    passed_checks = {line for line in stock_lines if line.startswith("ok ")}
    assert passed_checks <= set(hvpmu_lines) and len(passed_checks) >= 18
    # Checks that a stock guest has no registers for must pass too.
    assert [line for line in hvpmu_lines
            if not line.startswith("ok ") and line not in stock_lines] == []


@pytest.fixture(scope="module")
def guests(lab, guest):
    """A stock guest, and one with the flag at its defaults."""
    assert guest.get_vcpu()["counters"] == "kvm"
    with lab.define_guest("stock", flag="off", memory=768, append=NO_SYSENTER) as stock:
        stock.unthrottle_perf()
        yield stock, guest


def count_samples(guest, command):
    """Counts those in WORKLOAD, since a second perf's instructions differ between the guests."""
    guest.sh(f"{RECORD_WITHOUT_BRANCHES} -- {command}")
    return guest.sh("perf script -i /tmp/perf.data -F comm").split().count("branches")


@also_runs_on(VMX_ARCH_LBR)
def test_linux_detects_the_same_counters(guests):
    def parse_pmu_properties(guest):
        return set(re.findall(r"(?:bit width|generic \w+|fixed-purpose \w+|max period): +\w+|"
                              "full-width counters", guest.sh("dmesg")))

    assert parse_pmu_properties(guests[0]) == parse_pmu_properties(guests[1]) != set()


@also_runs_on(VMX_ARCH_LBR)
def test_user_kernel_and_rdpmc_counts_match(guests):
    def read_counts(guest):
        output = guest.run(
            f"perf stat -x, -e instructions:u,branches:u,instructions:k {WORKLOAD}").err
        user, branches, kernel = (int(line.split(",")[0]) for line in output.splitlines())
        assert kernel
        return user, branches, int(guest.sh("/in/counted c0 100000"))

    assert read_counts(guests[1]) == pytest.approx(read_counts(guests[0]), rel=0.001)


@pytest.mark.parametrize("concurrent", [
    "nothing", "toggling", "-b", "-j any,k"])
def test_samples_without_records_keep_their_period(guests, concurrent):
    """Where the flagged guest has a second session, the stock guest has one without records."""
    def format_workload(options):
        other_perf_command = f"{PERF_RECORD} {options} -e cycles -c 200003 -o /tmp/other.data -- "
        return other_perf_command * concurrent.startswith("-") + WORKLOAD

    stock_guest, hvpmu_guest = guests
    initial_counts = hvpmu_guest.get_stats()
    with toggle_hvpmu(stock_guest.lab) if concurrent == "toggling" else contextlib.nullcontext():
        actual = count_samples(hvpmu_guest, format_workload(concurrent))
    expected = count_samples(stock_guest, format_workload(""))
    print(f"{actual} samples, and {expected} in the stock guest")
    assert actual == pytest.approx(expected, rel=0.02) and expected > 250
    assert bool((hvpmu_guest.get_stats() - initial_counts)["records"]) == concurrent.startswith("-")


@also_runs_on(VMX_ARCH_LBR)
def test_counting_during_sampling(guests):
    def count_instructions(guest, options):
        output = guest.run(f"{PERF_RECORD} {options} -e cycles -c 200003 -o /dev/null --"
                           f" perf stat -x, -e instructions:u {WORKLOAD}").err
        return int(re.search(r"(\d+),,instructions", output)[1])

    assert count_instructions(guests[1], "-b") == pytest.approx(count_instructions(guests[0], ""),
                                                                rel=0.001)


def count_nmis(guest):
    return int(guest.sh("grep NMI: /proc/interrupts").split()[1])


def wait_for_nmis(guest, increment):
    target_count = count_nmis(guest) + increment
    wait_until(lambda: count_nmis(guest) >= target_count, "NMIs")


def test_per_cpu_event_survives_off_and_on(guests):
    guest = guests[1]
    with guest.run_background(
            f"{PERF_RECORD} -C 0 -e cycles -c 500009 -o /dev/null /in/branches ratio"):
        with toggle_hvpmu(guest.lab):
            wait_for_nmis(guest, 200)
        wait_for_nmis(guest, 20)


def test_nmi_watchdog_keeps_firing(guests):
    """Its period is minutes of the lab's time, so the test advances its counter."""
    def assert_watchdog_fires(guest):
        """KVM takes a new value's period from a stopped counter only."""
        control, counter = (0x38f, 0x30a) if guest.machine.has_vmx else (0xc0010200, 0xc0010201)
        initial_counts, enabled_value = count_nmis(guest), guest.read_msr(control)
        guest.write_msr(control, 0)
        guest.write_msr(counter, 2**48 - 1000000)
        guest.write_msr(control, enabled_value)
        guest.sh(WORKLOAD)
        assert count_nmis(guest) > initial_counts

    for guest in guests:
        guest.sh("modprobe msr allow_writes=on; echo 1 >/proc/sys/kernel/nmi_watchdog")
        assert_watchdog_fires(guest)
        with toggle_hvpmu(guest.lab):
            assert_watchdog_fires(guest)
        guest.sh(f"{PERF_RECORD} {'-b' * (guest is guests[1])} -c 200003 -o /dev/null {WORKLOAD}")
        assert_watchdog_fires(guest)
        guest.sh("echo 0 >/proc/sys/kernel/nmi_watchdog")


def test_debugger_watchpoints(guests):
    def parse_hits(output):
        return re.findall(r"Hardware watchpoint 1|New value = \d+|exited normally", output)

    expected = parse_hits(guests[0].sh(GDB))
    with toggle_hvpmu(guests[1].lab):
        assert parse_hits(
            guests[1].sh(f"{PERF_RECORD} -a -b -c 3000017 -o /dev/null -- {GDB}")) == expected
    assert len(expected) > 24


def test_event_survives_suspend_to_ram(guests):
    for guest, options in zip(guests, ("", "-j any,u")):
        with guest.run_background(
                f"{PERF_RECORD} -a {options} -c 1000003 -o /dev/null /in/branches ratio"):
            wait_for_nmis(guest, 5)
            guest.spawn("sleep 1; echo mem >/sys/power/state")
            wait_until(lambda: "pmsuspended" in guest.lab.sh(f"virsh domstate {guest.name}"),
                       "sleep")
            guest.lab.sh(f"virsh dompmwakeup {guest.name}")
            wait_for_nmis(guest, 20)
            if options:
                guest.wait_for_stat("full_stacks", 5)


@soak
@runs_on(ZEN3_7, VMX_ARCH_LBR)
@pytest.mark.parametrize("name", [
    "pmu_event_filter", pytest.param("pmu_counters", marks=requires(has_vmx=True)),
    pytest.param("vmx_pmu_caps", marks=requires(has_vmx=True))])
def test_kvm_selftests(lab, name):
    """Some need events that the lab lacks. They must then fail at the same line as on stock KVM."""
    def get_outcome(result):
        return result.status, re.findall(r"\w+\.c:\d+", result.out + result.err)

    selftests_directory = fetch_component("selftests")
    shutil.copy(selftests_directory / f"{name}_test", lab.output_directory)
    stock_result = lab.run(f"cp /out/{name}_test /tmp/selftest; /tmp/selftest")
    if stock_result.status == KSFT_SKIP:
        pytest.skip(f"{name} skips itself on stock KVM: {stock_result.out}")
    with start_switcher(lab, 1, attached=True):  # keeps the hooks installed
        hvpmu_result = lab.run(f"cd {TRACING}; echo >trace;"
                               "echo 1 >events/hvpmu/hvpmu_attach/enable;"
                               "LD_PRELOAD=/usr/libexec/hvpmu/preload.so /tmp/selftest")
        trace = lab.sh(f"cd {TRACING}; echo 0 >events/hvpmu/enable; cat trace")
    print(f"{get_outcome(stock_result)}, with {trace.count('hvpmu_attach')} vCPUs attached")
    assert get_outcome(hvpmu_result) == get_outcome(stock_result), hvpmu_result
    assert "hvpmu_attach" in trace
