# SPDX-License-Identifier: GPL-2.0
"""What a guest gets from a flag with no attributes."""

import re

import pytest

import oracle
from guest_checks import assert_exact_chains
from machines import AMD, AMD_6_1, ARCH_LBR, PLAIN
from matrix import needs_guest, requires, runs_on, soak


@runs_on((PLAIN, "amd"))
def test_perf_stat_shows_no_false_zero_on_a_host_without_a_pmu(lab, vpmu):
    with lab.define_guest("default", cpu=vpmu.cpu, flag="default") as guest:
        output = guest.sh("perf stat -e instructions /in/branches mixed -n 3 2>&1")
        assert re.search(r"<not supported> +instructions", output), output
        assert "counters=auto" in lab.run("hvpmu status default").out


@runs_on((ARCH_LBR, "intel"))
def test_arch_lbr_model_has_mispredicts_and_cycles(guest):
    records = oracle.get_records(
        guest.collect_samples(f"{guest.format_period()} -j any,u", "ratio", 1000))
    assert 0 < sum(record.mispredicted for record in records) < len(records) / 4
    assert sum(record.cycles > 0 for record in records) > len(records) / 2


@runs_on((ARCH_LBR, "legacy"))
@needs_guest(budget="off", pinned_cpu=1)
@soak
def test_skylake_model_has_call_chains(guest):
    assert_exact_chains(guest)


@runs_on(AMD, soak=[AMD_6_1])
@pytest.mark.parametrize("recorder", ["auto", pytest.param(
    "software", marks=[soak, requires(kernel="6.12")])])
def test_no_pmi_bypasses_the_sampler(lab, recorder):
    """KVM counts an emulated instruction itself, and Linux 6.1 delivers some PMIs by irq_work."""
    flag = f'access="emulated" budget="off" recorder="{recorder}"'
    with lab.define_guest("exits", flag=flag) as guest:
        guest.unthrottle_perf()
        for event in ("cycles:u", "instructions:u"):
            initial_stats = guest.get_stats()
            samples = guest.run_perf(f"-e {event} -c 2003 -j any,u", "/in/cpuid-loop 60000")
            stats = guest.get_stats() - initial_stats
            empty_count = sum(not sample.stack for sample in samples)
            drop_count = sum(count for name, count in stats.items() if name.startswith("drop_"))
            print(f"{event}: {empty_count} of {len(samples)} stacks are empty;", dict(stats))
            assert 100 < len(samples) <= stats["stacks"]
            assert empty_count <= min(drop_count + 2, len(samples) / 20)
