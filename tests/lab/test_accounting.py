# SPDX-License-Identifier: GPL-2.0
"""Host counters, accounting scopes and the perf PMU, on VMs whose vCPUs only load and put."""

import errno
import json
import re

import pytest

from accounting import (COUNTERS_PARAMETER, Session, get_hooked_functions, read_gauges,
                        start_switcher)
from fault_injection import fail_each_allocation
from machines import AMD, AMD_DEBUG, PLAIN, PLAIN_6_1, PLAIN_DEBUG
from matrix import also_runs_on, runs_on, soak
from polling import wait_until
from shell import PERF_RECORD, TRACING

pytestmark = runs_on(PLAIN)
NOBODY = "setpriv --reuid 65534 --regid 65534 --clear-groups"
WITH_PERFMON = f"{NOBODY} --inh-caps +perfmon --ambient-caps +perfmon"


def assert_idle(lab):
    wait_until(lambda: not get_hooked_functions(lab), "removal of the hooks")
    wait_until(lambda: not read_gauges(lab)["host_counters"], "end of the counters")
    assert read_gauges(lab)["monitors"] == read_gauges(lab)["watchers"] == 0


def get_vcpus(session, pid):
    return next(domain["vcpus"] for domain in session.parse_json()[-1]["domains"]
                if domain["domain"] == f"pid/{pid}")


@pytest.mark.parametrize("command", [
    pytest.param("hvpmu stat", id="command"),
    pytest.param("perf stat -a -e hvpmu/switches/", id="pmu", marks=soak),
    pytest.param("perf stat -a -e hvpmu:hvpmu_vcpu_put", id="perf", marks=soak),
    pytest.param(f"bash -c 'cd {TRACING}/events/hvpmu/hvpmu_vcpu_counters;"
                 " trap \"echo 0 >enable; exit\" INT; echo 1 >enable; while sleep 0.2; do :; done'",
                 id="tracefs", marks=soak)])
def test_hooks_are_installed_only_during_a_session(lab, command):
    assert_idle(lab)
    with Session(lab, command):
        assert get_hooked_functions(lab) == {
            f"kvm_arch_vcpu_{name}" for name in ("load", "put", "destroy")}
        assert lab.run("rmmod hvpmu").status
    assert_idle(lab)


@also_runs_on(PLAIN_6_1, PLAIN_DEBUG)
def test_pmu_counts_host_vm_and_vcpu(lab):
    assert "hvpmu/debug_stops/" in lab.sh("perf list pmu")
    with start_switcher(lab, 3) as (pid, switch), start_switcher(lab, 1) as (other, switch_other):
        events = " ".join(f"-e hvpmu/switches{terms}/" for terms in (
            "", f",vm={pid}", f",vm={pid}", f",vcpu=0,of={pid}", f",vm={other}"))
        with Session(lab, f"perf stat -x';' -a {events}", 5) as perf:
            assert read_gauges(lab)["monitors"] == 4
            switch(1000)
            switch_other(500)
            lab.sh(f"kill {other}; sleep 1")
        assert "not supported" in lab.run(
            f"perf stat -a -e hvpmu/switches,vm={pid},vcpu=1/ true").err
    host, vm, vm_duplicate, vcpu, exited_vm = perf.parse_counts()
    # A preempted switch counts twice.
    assert [vm, vcpu, exited_vm] == pytest.approx([3000, 1000, 500], rel=0.05)
    assert vm_duplicate == vm and host == vm + exited_vm


@soak
def test_software_events_survive_cpu_hotplug(lab):
    with start_switcher(lab, 200) as (pid, switch):
        lab.sh("lab-cpu off")
        with Session(lab, "hvpmu stat --json") as stat:
            lab.sh("lab-cpu on; sleep 1; lab-cpu off; lab-cpu on; sleep 1")
            switch(20)
            switch(20)
            lab.sh(f"sleep 2; kill {pid}; sleep 2")
    vcpus = get_vcpus(stat, pid)
    assert [(vcpu["id"], vcpu["cpu"]) for vcpu in vcpus] == [
        (i, 1) for i in range(200)]
    assert all(0 < vcpu["counters"]["cpu-clock"] <= vcpu["run_ns"]
               for vcpu in vcpus)


def test_no_event_when_no_counter_changed(lab):
    lab.sh(f"echo major-faults >{COUNTERS_PARAMETER}")
    with start_switcher(lab, 1) as (pid, switch), Session(
            lab, "hvpmu trace --json", 3) as trace:
        switch(10)
    lab.sh(f"echo >{COUNTERS_PARAMETER}")
    assert {event["event"] for event in trace.parse_json()} == {
        "vcpu_load", "vcpu_put"}


@soak
@runs_on(AMD)
def test_counter_activation_is_atomic(lab):

    def get_error(events):
        result = lab.run(f"hvpmu stat -t 1 -e {events}")
        assert result.status == 1 and "branch-misses, ref-cycles" in result.err
        assert_idle(lab)
        return result.err

    assert "unknown or excess event 'cylces'" in get_error("branches,cylces")
    assert re.search("count rc4: it exceeds the limit.*: 4 of hardware",
                     get_error("cycles,cycles,instructions,rc2,rc3,cpu-clock,rc4"))
    with lab.run_background("perf stat -a -e " + ",".join(["rc0:D"] * 5)):
        wait_until(lambda: lab.run("hvpmu stat -t 1 -e rc2,rc3").status, "refusal")
        assert "count rc3: the host's pinned events use all counters" in get_error(
            "rc2,rc3")
    assert lab.sh("hvpmu stat -t 1 --csv").splitlines()[0].endswith(",cycles")


@soak
def test_counters_module_parameter(lab):
    def read_parameter():
        return lab.sh(f"cat {COUNTERS_PARAMETER}").strip()

    lab.sh("rmmod hvpmu")
    assert lab.run("lab-module load counters=cpu-clock,cycles").status
    assert "cannot count cycles: this host has no such" in lab.sh("dmesg | tail")
    lab.sh("lab-module load counters=cpu-clock,page-faults,cpu-clock")
    try:
        assert read_parameter() == "cpu-clock,page-faults"
        for invalid in ("minor-faults,cycles", "nothing"):
            assert lab.run(f"echo {invalid} >{COUNTERS_PARAMETER}").status
            assert read_parameter() == "cpu-clock,page-faults"
        with start_switcher(lab, 1) as (pid, switch):
            switch(100)
            assert re.search(
                rf'host_events_total{{domain="pid/{pid}",vcpu="0",'
                r'event="cpu-clock"} [1-9]', lab.sh("hvpmu metrics"))
    finally:
        lab.sh("rmmod hvpmu; lab-module load")
    assert_idle(lab)


def test_only_perfmon_sees_other_vms(lab):
    paranoid = "/proc/sys/kernel/perf_event_paranoid"
    original_value = lab.sh(f"cat {paranoid}; echo -1 >{paranoid};"
                            f"chmod -R a+rX {TRACING}/events/hvpmu;"
                            f"chmod a+rx {TRACING}{{,/events}}")
    try:
        for command in ("hvpmu stat -t 1", "perf stat -a -e hvpmu/samples/ true",
                        "perf stat -a -e hvpmu:hvpmu_vcpu_put true"):
            assert lab.run(f"{NOBODY} {command}").status
            lab.sh(f"{WITH_PERFMON} {command}")
    finally:
        lab.sh(f"echo {int(original_value)} >{paranoid}; chmod 700 {TRACING}")


def test_no_tracepoint_has_an_address(lab):
    fields = re.findall(r"field:(.*?);", lab.sh(
        f"grep -hv common_ {TRACING}/events/hvpmu/*/format"))
    assert set(fields) == {
        "int vm", "int vcpu", "u32 face", "u32 depth", "u32 budget",
        "u64 run_ns", "u32 words", "__data_loc u64[] pairs", "u32 records",
        "char recorder[12]", "u64 cost_ns", "char cause[16]", "u64 debt_ns"}


@soak
def test_kprobe_can_read_the_pmu_during_a_switch(lab):
    probes = f"{TRACING}/kprobe_events"
    with start_switcher(lab, 1) as (_, switch):
        lab.sh(f"echo 'p:clock ktime_get' >{probes}")
        with Session(lab,
                     f"{PERF_RECORD} -C 1 -e '{{kprobes:clock,hvpmu/run_ns/}}:S' -o /tmp/probed"):
            switch(100)
        read_events = lab.sh("perf script -i /tmp/probed -F event")
        lab.sh(f"echo >{probes}")
    assert read_events.count("kprobes:clock") >= 200 and "hvpmu/run_ns/" in read_events


@soak
@runs_on(AMD_DEBUG)
def test_session_survives_each_allocation_failure(lab):
    """kmemleak checks for leaks when this lab host powers off."""
    errors = fail_each_allocation(lab)
    assert len(errors) > 70
    assert set(errors) == {f"{errno.ENOMEM} 0 0"}
    assert_idle(lab)
    assert json.loads(lab.sh("hvpmu stat --json -t 1"))["domains"] == []
