# SPDX-License-Identifier: GPL-2.0
"""Samples from each hardware recorder, on each vPMU model, without LBR passthrough."""

import pytest

import chains
import oracle
from guest_checks import assert_exact_chains, assert_full_under_preemption
from guests import VPMUS
from host_kernel import preempt_cpu_1, read_access_counts
from machines import AMD, ARCH_LBR
from matrix import also_runs_on, needs_guest, requires, runs_on, soak
from polling import wait_until
from shell import PERF_RECORD

pytestmark = [
    soak,
    runs_on((AMD, "amd"), (ARCH_LBR, "intel")),
    needs_guest(budget="off", vcpus=2, pinned_cpu=1,
                attributes='features="hardware" access="emulated"')]
OTHER_VENDOR = also_runs_on((AMD, "intel"), (ARCH_LBR, "amd"))


@pytest.fixture
def kvm_counters_guest(guest):
    assert guest.get_vcpu()["counters"] == "kvm"
    return guest


@OTHER_VENDOR
def test_kvm_counters_are_used_where_supported(guest, vpmu):
    is_supported = (guest.machine.processor, vpmu.name) == ("amd-lbr", "amd-lbr-v2")
    assert guest.get_vcpu()["counters"] == ("kvm" if is_supported else "clock")


@OTHER_VENDOR
def test_user_records_are_valid_without_debug_exits(guest, vpmu, code):
    initial_stats = guest.get_stats()
    options = f"{guest.format_period()} -j any,u"
    samples = (guest.collect_samples(options, "mixed -t 3", 6000) +
               guest.collect_samples(options, "forms -t 3", 4000))
    delta = guest.get_stats() - initial_stats
    assert code.validate(samples) == []
    assert {"cond", "jump", "ind_jump", "call", "ind_call", "return"} <= set(
        map(code.get_kind, oracle.get_records(samples)))
    assert delta["debug_stops"] == delta["bursts"] == 0 < delta["restores"]
    assert max(len(sample.stack) for sample in samples) == guest.get_stack_depth()


def test_stacks_match_the_executed_path(guest, code):
    samples = guest.collect_samples(f"{guest.format_period()} -j any,u", "path -t 3", 1500)
    violations, checked_count = oracle.validate_path(code, samples)
    assert violations == []
    assert checked_count >= 40


def test_privilege_level_selects_the_recorder(guest, code):
    initial_stats = guest.get_stats()
    samples = guest.run_perf(f"{guest.format_period()} -b", "/in/branches syscalls -s 3")
    delta = guest.get_stats() - initial_stats
    assert (code | guest.read_kernel_code()).validate(samples) == []
    assert delta["hardware_stacks"] and delta["bursts"]
    assert {True, False} == {oracle.is_kernel(record.source)
                             for record in oracle.get_records(samples)}


@pytest.mark.parametrize("name, kinds", [
    ("cond", {"cond"}),
    ("any_call", {"call", "ind_call", "far"}),
    ("ind_call", {"ind_call"}),
])
def test_type_filters(guest, code, name, kinds):
    """With any_call few stacks are full, so it samples until one is."""
    samples, options, depth = [], f"{guest.format_period()} -j {name},u", guest.get_stack_depth()

    def sample_max_depth():
        samples.extend(guest.collect_samples(options, "forms", 300))
        return max(len(sample.stack) for sample in samples)

    wait_until(lambda: sample_max_depth() == depth, "full stack")
    assert code.validate(samples, filtered=True) == []
    assert kinds - {"far"} <= set(map(code.get_kind,
                                      oracle.get_records(samples))) <= kinds


@OTHER_VENDOR
def test_features_are_common_to_host_lbr_and_vpmu(guest, vpmu, code):
    both_intel = (guest.machine.processor, vpmu.name) == ("arch-lbr", "arch-lbr")
    records = oracle.get_records(
        guest.collect_samples(f"{guest.format_period()} -j any,u", "ratio", 1000))
    mispredicted_records = [record for record in records if record.mispredicted]
    assert mispredicted_records and len(mispredicted_records) < len(records) / 4
    assert "cond" in set(map(code.get_kind, mispredicted_records))
    assert not {"call", "jump"} & set(map(code.get_kind, mispredicted_records))
    assert any(record.cycles for record in records) == both_intel
    assert guest.get_vcpu()["call_stack"] == both_intel
    assert ("lacks here: call-stack cycles" in guest.read_log()) == (
        (guest.machine.processor, vpmu.name) == ("amd-lbr", "arch-lbr"))


def test_stacks_are_full_under_preemption(guest, code):
    assert_full_under_preemption(guest, code)


@requires(lbr="arch-lbr")
def test_call_chains_are_exact(guest):
    initial_stats = guest.get_stats()
    assert_exact_chains(guest)
    delta = guest.get_stats() - initial_stats
    assert delta["restores"] > 200 and delta["debug_stops"] == 0


@requires(lbr="arch-lbr")
def test_no_stale_frame_after_hvpmu_off(guest):
    with guest.run_background(
            f"{PERF_RECORD} {guest.format_period()} --call-graph lbr -o /tmp/perf.data "
            "taskset 1 /in/chains 99999 3"):
        for _ in range(3):
            guest.wait_for_stat("hardware_stacks", 100)
            guest.lab.sh("hvpmu off; sleep 1; hvpmu on")
        guest.wait_for_stat("hardware_stacks", 100)
    assert chains.find_stale_frames(guest.read_samples()) == []


@requires(lbr="arch-lbr")
def test_legacy_vpmu(lab, code):
    with lab.define_guest("legacy", cpu=VPMUS["legacy"].cpu, pin=1,
                          flag='budget="off" features="hardware"') as guest:
        guest.unthrottle_perf()
        samples = guest.collect_samples(f"{guest.format_period()} -j any,u", "path -t 3", 1500)
        assert code.validate(samples) == oracle.validate_path(code, samples)[0] == []
        assert guest.get_stats()["debug_stops"] == 0
        assert_exact_chains(guest)


@requires(has_kvm_counters=True)
def test_perf_stat_on_kvm_counters(kvm_counters_guest):
    """The loop has 9 instructions, and in one step of ten a tenth."""
    counts = kvm_counters_guest.run(
        "perf stat -x, -e instructions:u,branch-misses:u"
        " /in/branches ratio -n 10").err.splitlines()
    assert [int(line.split(",")[0]) for line in counts] == pytest.approx(
        [9.1e6, 0.18e6], rel=0.03)


@requires(has_kvm_counters=True)
@pytest.mark.parametrize("event, per_step", [("instructions", 9.1), ("rc4", 4)])
def test_records_end_at_the_sample(kvm_counters_guest, code, event, per_step):
    samples = [sample for sample in kvm_counters_guest.run_perf(
        f"-e {event}:u -c 100003 -b", "/in/branches ratio -n 30")
        if code.symbols["ratio_often"] <= sample.ip < code.symbols["path"]]
    assert len(samples) == pytest.approx(30 * per_step, rel=0.05)
    assert code.validate(samples) == []
    # The emulator's interrupt follows a branch, which need not be taken.
    last_targets = [sample.stack[-1].target for sample in samples]
    assert not any(code.validate_gap(end, sample.ip, (None, "cond"))
                   for end, sample in zip(last_targets, samples))
    assert event != "rc4" or last_targets == [sample.ip for sample in samples]


def test_idle_vpmu_does_not_access_the_host_lbr(lab, guest):
    def get_area_sizes():
        guest.sh("taskset 1 true; taskset 2 true")
        return [vcpu["area_bytes"] for vcpu in guest.get_status()["vcpus"]]

    with guest.run_background(f"{PERF_RECORD} -a -j any,u -c 2000000000 -o /dev/null"):
        wait_until(lambda: all(get_area_sizes()), "save areas")
        assert guest.get_vcpu()["state_bytes"] <= 8192
    wait_until(lambda: not any(get_area_sizes()), "end of the save areas")
    access_counts, stats = read_access_counts(lab), guest.get_stats()
    with preempt_cpu_1(lab, 2000):
        guest.sh(f"{PERF_RECORD} {guest.format_period()} -o /dev/null"
                 f" /in/branches ratio -s {lab.machine.slowdown}")
    assert (guest.get_stats() - stats)["switches"] > 100
    assert set(read_access_counts(lab) - access_counts) == {"exits"}
    assert not any(get_area_sizes())
