# SPDX-License-Identifier: GPL-2.0
"""Concurrent guests, and their reboot and termination."""

import pytest

import oracle
from accounting import get_hooked_functions
from guests import VPMUS
from machines import PLAIN
from matrix import runs_on, soak
from polling import wait_until
from shell import PERF_RECORD
from workspace import PROGRAMS

pytestmark = runs_on(PLAIN)


# The period is so short that a software trace is nearly always active.
CONTINUOUS_TRACING = f"{PERF_RECORD} -j any,u -c 100003 -o /dev/null /in/branches ratio"


def format_perf_command(guest, number, seconds):
    return (f"{PERF_RECORD} -j any,u {guest.fixed_period} -o /tmp/perf.data "
            f"/in/branches-{number} mixed -s {seconds}")


def assert_own_records(guest, number):
    samples = guest.read_samples()
    assert oracle.get_records(samples)
    assert oracle.disassemble_program(PROGRAMS / f"branches-{number}").validate(samples) == []


@pytest.fixture(scope="module")
def guests(lab):
    """Two with the flag and one without, all on one host CPU."""
    defined_guests = [
        lab.define_guest(name, cpu=VPMUS[name].cpu, pin=1, flag='budget="off"')
        for name in ("amd", "intel")]
    defined_guests.append(lab.define_guest("stock", pin=1, flag="off"))
    with lab.start_guests(*defined_guests):
        for guest in defined_guests:
            guest.unthrottle_perf()
        yield defined_guests


def test_three_guests_on_one_cpu(lab, guests):
    first, second, stock = guests
    baseline = stock.sh("/in/transparency 50")
    concurrent_output = lab.sh(f"{first.wrap_script(format_perf_command(first, 1, 8))} & a=$!;"
                               f"{second.wrap_script(format_perf_command(second, 2, 8))} & b=$!;"
                               f"{stock.wrap_script('/in/transparency 50')}; wait $a; wait $b")
    assert_own_records(first, 1)
    assert_own_records(second, 2)
    assert concurrent_output == baseline
    assert "LBR" not in stock.sh("dmesg")
    assert stock.run(f"{PERF_RECORD} -b -o perf.data true").status
    assert stock.get_status()["vcpus"] == []
    assert "hvpmu" not in lab.sh(f"cat /proc/{stock.get_pid()}/maps")


@soak
def test_reboot_during_a_profile(lab, guests):
    guest = guests[0]
    guest.spawn(CONTINUOUS_TRACING)
    guest.wait_for_stat("bursts", 3)
    with guest.expect_reboot():
        guest.spawn("sleep 1; echo b >/proc/sysrq-trigger")
    initial_stats = guest.get_stats()
    guest.unthrottle_perf()
    assert set(guest.get_stats() - initial_stats) == {"switches"}
    guest.sh(format_perf_command(guest, 1, 2))
    assert_own_records(guest, 1)


def test_destroy_and_sigkill_leak_nothing(lab, guests):
    assert get_hooked_functions(lab)
    assert lab.run("rmmod hvpmu").status
    for guest, kill_command in zip(guests, (f"virsh destroy {guests[0].name}",
                                   f"kill -9 {guests[1].get_pid()}")):
        guest.spawn(CONTINUOUS_TRACING)
        guest.wait_for_stat("bursts", 3)
        lab.sh(kill_command)
    wait_until(lambda: not get_hooked_functions(lab), "removal of the hooks")
    wait_until(lambda: not lab.sh("ls /run/hvpmu"), "end of the flags")
    assert "hvpmu" not in lab.sh("cat /proc/timer_list")
    # The slab allocator warns if a cache is destroyed with objects in it.
    lab.sh("rmmod hvpmu; lab-module load")
    assert guests[2].sh("echo alive") == "alive\n"
