# SPDX-License-Identifier: GPL-2.0
"""Guests and host tasks that contend for one LBR. Addresses identify each record's owner."""

import contextlib
from collections.abc import Sequence

import oracle
from guests import VPMUS, Guest, format_set_affinity
from host_kernel import preempt_cpu_1, shorten_time_slices
from lab import Lab
from shell import PERF_RECORD
from workspace import PROGRAMS

HOST_OWNER = 5
EMULATED_HARDWARE = 'budget="off" recorder="hardware" access="emulated"'


def load_owner_code(number: int) -> oracle.Code:
    return oracle.disassemble_program(PROGRAMS / f"branches-{number}")


def run_contending_guests(lab: Lab, guest_count: int,
                          switch_count: int) -> list[list[oracle.Sample]]:
    """Guests and a host process share a CPU. Returns each guest's samples.

    The period is too short for a stack to fill, so stale records would be visible. A type filter
    keeps the module from truncating the stack, and -m keeps the guest's driver from dropping
    records that it cannot decode.
    """
    def format_perf_command(number: int, guest: Guest) -> str:
        options = "-j any,u,k" if number > 2 else "-j cond,u"
        period = guest.format_period(timer=4000037, kvm=211)
        return (f"{PERF_RECORD} -e cycles:u {options} {period} -o /tmp/perf.data "
                f"/in/branches-{number} slow -m")

    host_workload = f"/in/branches-{HOST_OWNER} mixed"
    if lab.machine.processor != "arch-lbr":  # which has no driver
        host_workload = f"{PERF_RECORD} -b -c 10000019 -o /dev/null {host_workload}"
    with lab.start_guests(
            *(lab.define_guest(f"guest{i}", cpu=VPMUS[("amd",
                                                       "intel")[i % 2]].cpu, flag=EMULATED_HARDWARE)
              for i in range(guest_count))) as guests:
        with contextlib.ExitStack() as running:
            for number, guest in enumerate(guests, 1):
                guest.unthrottle_perf()
                running.enter_context(guest.run_background(format_perf_command(number, guest)))
                guest.wait_for_stat("hardware_stacks")
            running.enter_context(lab.run_background(f"taskset -c 1 {host_workload}"))
            running.enter_context(preempt_cpu_1(lab, 300))
            running.enter_context(shorten_time_slices(lab))
            pids, initial_save_count = [guest.get_pid() for guest in guests], count_saves(guests)
            while count_saves(guests) - initial_save_count < switch_count:
                lab.sh("".join(f"{format_set_affinity(pid, '0')}; sleep 0.2;"
                               f"{format_set_affinity(pid, '1')};" for pid in pids) + "sleep 2")
        return [guest.read_samples() for guest in guests]


def count_saves(guests: Sequence[Guest]) -> int:
    return sum(guest.get_stats()["saves"] for guest in guests)


def find_foreign_records(all_samples: list[list[oracle.Sample]]) -> list[tuple[int, str, str]]:
    return [(number, hex(record.source), hex(record.target))
            for number, samples in enumerate(all_samples, 1)
            for record in oracle.get_records(samples)
            if {record.source >> 28, record.target >> 28} != {number}]


def profile_host(lab: Lab, rounds: int) -> dict[str, float]:
    """Alternates per-task and system-wide profiles. Returns the record count of each kind."""
    code = load_owner_code(HOST_OWNER)
    record_counts = {"": 0.0, "-a": 0.0}
    for scope in ["", "-a"] * (rounds // 2):
        samples = [sample for sample in lab.run_perf(
            f"{scope} -e instructions:u -c 100003 -j any,u",
            f"taskset -c 1 /in/branches-{HOST_OWNER} path -n 10")
            if sample.ip >> 28 == HOST_OWNER]
        violations = code.validate_native(samples) + oracle.validate_path(
            code, oracle.split_at_kernel(samples))[0]
        assert violations == [], violations[:5]
        record_counts[scope] += len(oracle.get_records(samples)) / rounds
    return record_counts
