# SPDX-License-Identifier: GPL-2.0
"""With every setting at its default, profiling changes nothing in a guest."""

import re

import pytest

import oracle
from guest_checks import profile_continuously
from machines import AMD, PLAIN
from matrix import requires, runs_on, soak
from shell import PERF_RECORD

pytestmark = runs_on(PLAIN, soak=[AMD])
GDB = ("gdb -q -nx -batch -ex 'watch *(long *)&watched' -ex run "
       + "-ex continue " * 12 + "--args /in/transparency 12 watching")


@pytest.fixture(scope="module")
def guest(shared_guest):
    """perf's throttling stays at its default."""
    shared_guest.sh("echo 2 >/proc/sys/kernel/kptr_restrict")
    return shared_guest


def test_qemu_maps_no_hvpmu_library_that_needs_libelf_or_zlib(lab, guest):
    maps = lab.sh(f"cat /proc/{guest.get_pid()}/maps")
    libraries = set(re.findall(r" (/\S*hvpmu\S*[.]so\S*)$", maps, re.M))
    assert any(library.endswith("/preload.so") for library in libraries), maps
    dependencies = lab.sh(f"ldd {' '.join(libraries)}")
    assert "libc.so" in dependencies
    assert not re.search(r"libelf|libz[.]so", dependencies), dependencies


@requires(has_lbr=False)
def test_idle_vpmu_adds_no_timer_or_exit(guest):
    guest.sh(f"{PERF_RECORD} -b {guest.fixed_period} -o perf.data /in/branches ratio -s 1")
    initial_stats = guest.get_stats()
    assert initial_stats["timers_started"]
    guest.spawn("/in/branches kernel -s 2")
    assert "hvpmu" not in guest.lab.sh("cat /proc/timer_list")
    guest.sh("/in/branches syscalls -s 2")
    assert set(guest.get_stats() - initial_stats) == {"switches"}


@soak
def test_system_wide_records_are_valid_under_load(guest, code):
    initial_stats = guest.get_stats()
    samples = guest.run_perf("-a -b", "sh -c '/in/branches kernel -s 6 &"
                             "/in/branches mixed -s 6; wait'")
    # The oracle has no code for the shell, perf or the vDSO.
    checked_samples = [sample for sample in samples if sample.stack and all(
        oracle.is_kernel(address) or address in code.instructions
        for record in sample.stack for address in record[:2])]
    stack_count = sum(bool(sample.stack) for sample in samples)
    print(f"{len(checked_samples)} of {stack_count} stacks are checked")
    assert len(checked_samples) >= max(20, stack_count / 2)
    assert (code | guest.read_kernel_code()).validate(checked_samples) == []
    delta = guest.get_stats() - initial_stats
    limited_count = delta["drop_budget" if guest.get_vcpu()["counters"] == "kvm" else "stretched"]
    assert bool(limited_count) != guest.used_passthrough()


def test_signal_and_debug_programs_are_unaffected(guest):
    baseline_result = guest.sh("/in/transparency 400")
    initial_stats = guest.get_stats()
    assert guest.sh(f"{PERF_RECORD} -b -o perf.data /in/transparency 400") == baseline_result
    assert (guest.get_stats() - initial_stats)["records"]


@soak
def test_hardware_watchpoints(guest):
    def parse_hits(output):
        assert "Hardware watchpoint" in output
        return re.findall(r"New value = \d+|^watching \w+|exited normally",
                          output, re.MULTILINE)

    baseline_result = parse_hits(guest.sh(GDB))
    assert len(baseline_result) == 14
    assert parse_hits(guest.sh(f"{PERF_RECORD} -a -b -o perf.data -- {GDB}")) == baseline_result


@soak
@requires(has_lbr=False)
def test_qemu_gdb_stub_keeps_its_breakpoints(guest, code):
    address = code.symbols["path_call"]
    with profile_continuously(guest, code):
        guest.lab.sh(f"virsh qemu-monitor-command --hmp {guest.name}"
                     " gdbserver unix:/tmp/stub,server=on,wait=off")
        output = guest.lab.sh(
            f"gdb -q -nx -batch -ex 'target remote /tmp/stub' -ex 'hbreak *{address}'"
            + " -ex continue -ex 'p/x $pc'" * 5 + " -ex delete -ex detach")
    assert re.findall(r"\$\d = (\w+)", output) == [hex(address)] * 5


@requires(has_lbr=False)
def test_unsupported_events_count_zero_and_are_logged(guest):
    counts = guest.run("perf stat -x, -e cycles,r00c0 /in/branches ratio -n 9")
    cycles, instructions = (line.split(",")[0]
                            for line in counts.err.splitlines())
    assert int(cycles) > 0 == int(instructions)
    assert "event 0x00c0, which counts nothing" in guest.read_log()
