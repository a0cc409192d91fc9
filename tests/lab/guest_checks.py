# SPDX-License-Identifier: GPL-2.0
"""Profiles that several test files take in a guest, with their assertions."""

import contextlib
from collections import Counter
from collections.abc import Iterator

import chains
import oracle
from guests import Guest
from host_kernel import preempt_cpu_1
from shell import PERF_RECORD
from workspace import PROGRAMS


def validate_user_stacks(guest: Guest, code: oracle.Code,
                         samples: list[oracle.Sample]) -> list[str]:
    """With LBR passthrough a guest's stacks have the gaps of native ones."""
    return code.validate_native(samples) if guest.used_passthrough() else code.validate(samples)


@contextlib.contextmanager
def profile_continuously(guest: Guest, code: oracle.Code) -> Iterator[None]:
    """One perf record, whose stacks must be valid before, during and after the body."""
    guest.unthrottle_perf()
    with guest.run_background(f"taskset 1 {PERF_RECORD} -e cycles:u -j any,u -o /tmp/long.data "
                              f"{guest.format_period(12000017, 3000017)} /in/branches path"):
        guest.wait_for_stat("full_stacks", 20)
        used_passthrough = guest.used_passthrough()
        yield
        guest.wait_for_stat("full_stacks", 20)
    samples = guest.read_samples("/tmp/long.data")
    violations, checked_count = oracle.validate_path(code, samples)
    assert violations == []
    assert (code.validate_native(samples) if used_passthrough else
            validate_user_stacks(guest, code, samples)) == []
    assert checked_count >= 30


def measure_full_ratio(guest: Guest, code: oracle.Code) -> float:
    """The share of full stacks, while the host preempts CPU 1, to which the guest is pinned.

    The program has real-time priority, since the guest's own task switches clear a stack.
    """
    period = guest.format_period(timer=120000007, kvm=5003)
    initial_counts, depth = guest.get_stats(), guest.get_stack_depth()
    samples: list[oracle.Sample] = []
    with preempt_cpu_1(guest.lab, 300):
        while len(samples) < 100:
            samples += [sample for sample in guest.run_perf(
                f"-e cycles:u {period} -j any,u", "taskset 1 chrt -f 1 /in/branches slow -s 6")
                if 0 <= sample.ip - code.symbols["slow_leaves"] < 512]
    delta = guest.get_stats() - initial_counts
    assert code.validate(samples) == []
    assert oracle.validate_path(code, samples, "slow")[0] == []
    assert delta["debug_stops"] == 0
    share = sum(len(sample.stack) == depth for sample in samples) / len(samples)
    print(f"{share:.1%} of {len(samples)} stacks are full",
          {name: count for name, count in delta.items() if "drop_" in name})
    return share


def assert_full_under_preemption(guest: Guest, code: oracle.Code) -> None:
    """With slow exits a stack spans more of the guest's ticks, each of which may truncate it."""
    assert measure_full_ratio(guest, code) >= (0.95 if guest.machine.slowdown == 1 else 0.8)


def assert_exact_chains(guest: Guest, thread_count: int = 3) -> None:
    """For a guest pinned to CPU 1. Its threads are preempted, and so is its vCPU."""
    leaf_counts: Counter[str] = Counter()
    # On the debug kernel the period is longer by this factor, so it may need as many runs.
    for _ in range(guest.machine.slowdown):
        with preempt_cpu_1(guest.lab, 2000):
            violations, counts = chains.validate(guest.run_perf(
                f"{guest.format_period()} --call-graph lbr",
                f"taskset 1 /in/chains 30 {thread_count}"))
        assert violations == [], (violations[:5], +guest.get_stats())
        leaf_counts += counts
        if all(leaf_counts[leaf] >= 5 for leaf in chains.EXPECTED_CALL_CHAINS):
            return
    raise AssertionError(f"fewer than 5 samples in a leaf: {leaf_counts}")


def assert_32_bit_stacks(guest: Guest) -> None:
    code = oracle.disassemble_program(PROGRAMS / "narrow")
    samples = [sample for sample in guest.run_perf(
        f"-e cycles:u {guest.format_period()} -j any,u",
        f"/in/narrow {1500 * guest.machine.slowdown}") if sample.ip in code.instructions]
    # The oracle has no code for the vDSO, or for the program before the exec.
    checked_samples = [sample for sample in samples if all(
        address >> 28 == 0 for record in sample.stack for address in record[:2])]
    assert validate_user_stacks(guest, code, checked_samples) == []
    full_count = [len(sample.stack) for sample in checked_samples].count(guest.get_stack_depth())
    assert full_count > 0.8 * len(samples) > 20, (full_count, len(samples))


def measure_exits_per_sample(guest: Guest, options: str, event: str = "instructions:u") -> float:
    """Compares runs of equal duration at two periods, since timer ticks cause exits too.

    The buffer holds all the samples, so that perf is not woken to write them out.
    """
    def count_exits_and_samples(period: int) -> tuple[int, int]:
        initial_counts = guest.count_exits()
        guest.sh(f"{PERF_RECORD} -m 8M -e {event} -c {period} {options} -o /tmp/perf.data"
                 " /in/branches ratio -s 2")
        return guest.count_exits() - initial_counts, len(guest.read_samples())

    _, (base_exits, base_samples), (exits, samples) = map(
        count_exits_and_samples, (20000003, 20000003, 100003))
    return (exits - base_exits) / (samples - base_samples)


def count_race_violations(guest: Guest) -> int:
    """With the debug kernel's long period, a run has few samples and may have no stack."""
    code = oracle.disassemble_program(PROGRAMS / "race")
    violation_total = step_total = empty_run_count = 0
    while step_total < 300:
        samples = guest.run_perf(f"{guest.format_period(6000011)} -j any,u", "/in/race >/tmp/log")
        violation_count, step_count = oracle.validate_race(
            code, samples, guest.fetch_file("/tmp/log").read_bytes())
        empty_run_count = 0 if step_count else empty_run_count + 1
        assert empty_run_count < guest.machine.slowdown, guest.get_stats()
        violation_total += violation_count
        step_total += step_count
    return violation_total
