# SPDX-License-Identifier: GPL-2.0
"""What perf gets in a guest from the software recorder, on two vCPUs."""

import re

import pytest

import oracle
from guest_checks import count_race_violations
from machines import PLAIN, PLAIN_6_1
from matrix import also_runs_on, needs_guest, runs_on, soak
from shell import PERF_RECORD

pytestmark = [runs_on((PLAIN, "intel")), needs_guest(budget="off", vcpus=2)]


@pytest.fixture(scope="module")
def mixed_samples(guest):
    def count_records():
        return [vcpu["stats"]["records"] for vcpu in guest.get_status()["vcpus"]]

    initial_counts = count_records()
    samples = (guest.collect_samples(f"{guest.fixed_period} -j any,u", "mixed -t 3", 6000) +
               guest.collect_samples(f"{guest.fixed_period} -j any,u", "forms -t 3", 4000))
    assert all(new > old
               for old, new in zip(initial_counts, count_records())), "a vCPU has no records"
    return samples


@also_runs_on((PLAIN_6_1, "amd"))
def test_driver_detects_the_lbr(guest, vpmu):
    log = guest.sh("dmesg")
    assert re.search(f"Performance Events:.* {vpmu.depth}-deep LBR", log)
    assert ("Architectural LBR" in log) == (vpmu.name == "arch-lbr")
    assert [vcpu["face"] for vcpu in guest.get_status()["vcpus"]] == [vpmu.name] * 2


def test_state_is_small(guest):
    assert 0 < guest.get_status()["vcpus"][0]["state_bytes"] <= 8192


@also_runs_on((PLAIN_6_1, "amd"))
def test_user_records_are_valid(mixed_samples, code):
    assert len({sample.tid for sample in mixed_samples if sample.stack}) >= 6
    assert code.validate(mixed_samples) == []
    assert {code.get_kind(record) for record in oracle.get_records(mixed_samples)} == {
        "cond", "jump", "ind_jump", "call", "ind_call", "return", "far"}


@pytest.mark.parametrize("corruption", ["source", "target", "lost", "order"])
def test_oracle_detects_corrupt_records(mixed_samples, code, corruption):
    for sample in mixed_samples:
        stack = list(sample.stack)
        calls = [i for i, record in enumerate(stack[:-1])
                 if i and code.get_kind(record) == "call"]
        if calls:
            break
    i = calls[0]
    if corruption == "lost":
        del stack[i]
    elif corruption == "order":
        stack.reverse()
    else:
        stack[i] = stack[i]._replace(**{corruption: getattr(stack[i], corruption) + 1})
    assert code.validate([sample._replace(stack=stack)])


@soak
def test_kernel_records_are_valid(guest):
    total = 0
    for seconds in (4, 8, 16, 32, 64):
        samples = guest.run_perf(f"{guest.fixed_period} -j any,k",
                                 f"/in/branches kernel -t 2 -s {seconds}")
        records = oracle.get_records(samples)
        assert all(oracle.is_kernel(record.source) and
                   oracle.is_kernel(record.target) for record in records)
        assert guest.read_kernel_code().validate(samples) == []
        total += len(records)
        if total >= 10000:
            return
    pytest.fail(f"too few records: {guest.get_stats()}")


@also_runs_on((PLAIN_6_1, "amd"))
def test_user_and_kernel_records_are_valid(guest, code):
    samples = guest.run_perf(f"{guest.fixed_period} -b", "/in/branches syscalls -t 2 -s 4")
    assert (code | guest.read_kernel_code()).validate(samples) == []
    privilege_levels = {
        tuple(map(oracle.is_kernel, record[:2])) for record in oracle.get_records(samples)}
    assert {(False, False), (True, True)} <= privilege_levels


def test_stacks_match_the_executed_path(guest, code):
    samples = guest.collect_samples(f"{guest.fixed_period} -j any,u", "path -t 3", 2000)
    violations, checked_count = oracle.validate_path(code, samples)
    assert violations == []
    assert checked_count >= 50
    complete_sample = next(sample for sample in samples
                           if len(sample.stack) > 12 and oracle.validate_path(code, [sample])[1])
    sample_with_gap = complete_sample._replace(
        stack=complete_sample.stack[:4] + complete_sample.stack[8:])
    assert oracle.validate_path(code, [sample_with_gap])[0]


@soak
def test_branch_ratio_full_stacks_and_debug_exits(guest, vpmu, code):
    initial_counts = guest.get_stats()
    samples = guest.collect_samples(f"{guest.fixed_period} -j any,u", "ratio -t 2", 6000)
    delta = guest.get_stats() - initial_counts
    targets = [record.target for record in oracle.get_records(samples)]
    likely_count, unlikely_count = (targets.count(code.symbols[f"ratio_{name}"])
                                    for name in ("often", "seldom"))
    assert likely_count / (likely_count + unlikely_count) == pytest.approx(0.9, abs=0.03)
    full_count = sum(len(sample.stack) == vpmu.depth for sample in samples)
    assert full_count >= 0.9 * len(samples), delta
    assert 0 < delta["debug_stops"] * 32 <= delta["records"] * 16


@soak
def test_compiled_code_takes_few_debug_exits(guest):
    initial_counts = guest.get_stats()
    guest.collect_samples(f"{guest.fixed_period} -j any,u", "mixed", 3000)
    delta = guest.get_stats() - initial_counts
    print(f"{32 * delta['debug_stops'] / delta['records']:.1f} stops, {delta}")
    assert delta["debug_stops"] * 32 <= delta["records"] * 16
    assert delta["full_stacks"] >= 0.9 * delta["stacks"]


@soak
def test_racing_threads_get_their_executed_path(guest):
    assert count_race_violations(guest) == 0


@soak
@pytest.mark.parametrize("name, kinds", [
    ("any_call", {"call", "ind_call", "far"}),
    ("cond", {"cond"}),
    ("ind_call", {"ind_call"}),
])
def test_type_filters(guest, code, name, kinds):
    samples = guest.collect_samples(f"{guest.fixed_period} -j {name},u", "forms -t 2", 100)
    assert code.validate(samples, filtered=True) == []
    observed_kinds = {code.get_kind(record) for record in oracle.get_records(samples)}
    assert kinds - {"far"} <= observed_kinds <= kinds


def test_perf_report_names_the_branches(guest):
    report = guest.sh(
        f"{PERF_RECORD} -j any,u {guest.fixed_period} -o perf.data /in/branches ratio -s 1;"
        "perf report -i perf.data --stdio -q --sort symbol_from,symbol_to")
    # The label lies inside the function, and which of the two perf finds depends on the link.
    assert re.search(r"\[\.\] ratio(_branch)? +\[\.\] ratio_often", report)


@soak
def test_signal_and_debug_programs_are_unaffected(guest):
    initial_counts, program = guest.get_stats(), f"/in/transparency {100 * guest.machine.slowdown}"
    assert (guest.sh(f"{PERF_RECORD} -b {guest.fixed_period} -o perf.data {program}")
            == guest.sh(program))
    assert (guest.get_stats() - initial_counts)["bursts"] >= 20
