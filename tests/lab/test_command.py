# SPDX-License-Identifier: GPL-2.0
"""hvpmu doctor, selftest, list, disable --all, off and on."""

import json
import re

import pytest

import oracle
from fault_injection import inject_fault
from guest_checks import profile_continuously
from host_kernel import unload_module
from machines import AMD, ARCH_LBR, ARCH_LBR_DEBUG, PLAIN, PLAIN_6_1
from matrix import needs_guest, runs_on, soak
from polling import wait_until
from shell import TRACING

pytestmark = runs_on(PLAIN)


def run_json(lab, command, status=0):
    result = lab.run(f"hvpmu --json {command}")
    assert result.status == status, result
    return json.loads(result.out)


def get_checks(doctor):
    return {check["name"]: check for check in doctor["checks"]}


@runs_on(PLAIN, PLAIN_6_1, AMD, ARCH_LBR, soak=[ARCH_LBR_DEBUG])
def test_selftest_passes(lab):
    trials = run_json(lab, "selftest")["trials"]
    assert {trial["recorder"] for trial in trials} == (
        {"software", "hardware"} if lab.machine.has_lbr else {"software"})
    assert all(trial["judged_records"] >= 500 for trial in trials)


@soak
@runs_on(ARCH_LBR.derive("corrupt"), AMD.derive("corrupt"))
def test_selftest_fails_on_corrupt_records(lab):
    for trial in run_json(lab, "selftest", status=1)["trials"]:
        assert trial["passed"] == (trial["recorder"] == "software")
    assert "is not the branch that ran" in lab.run("hvpmu selftest").out


@runs_on(PLAIN, AMD, ARCH_LBR)
def test_doctor_names_recorder_and_counters(lab):
    doctor = run_json(lab, "doctor")
    assert doctor["fit"] and doctor["rate_hz"] > 0
    assert doctor["recorder"] == (lab.machine.lbr or "software")
    assert doctor["counters"] == ("kvm" if lab.machine.has_kvm_counters else "clock")
    assert get_checks(doctor)["counters"]["fix"] == (
        None if lab.machine.has_kvm_counters else "hvpmu enable DOMAIN counters=auto")
    assert "never on silicon" in get_checks(doctor)["untested"]["detail"]
    assert "free counters" not in get_checks(doctor)


@soak
@runs_on(AMD)
def test_doctor_detects_that_no_counter_is_free(lab):
    events = ",".join(["instructions:D"] * 6)
    with lab.run_background(f"perf stat -a -e {events}"):
        wait_until(lambda: "free counters" in lab.run("hvpmu doctor").out, "warning")
        assert run_json(lab, "doctor")["counters"] == "clock"


@runs_on(ARCH_LBR, soak=[PLAIN, AMD])
def test_enable_and_doctor_report_the_hosts_features(lab):
    def get_commands():
        return [line["command"] for line in run_json(lab, "doctor subject")["lines"]]

    guest = lab.define_guest("subject", cpu="intel", flag="off")
    try:
        assert "no flag; run hvpmu enable" in lab.run("hvpmu doctor subject").out
        output = lab.sh("hvpmu enable subject counters=auto")
        assert ("could add call stacks" in output) == ("migrated or restored only" in output) == (
            lab.machine.lbr == "arch-lbr")
        assert "could add" not in lab.sh("hvpmu enable subject features=hardware")
        commands = get_commands()
        assert "perf record -b -e r20c4:u -c 200003 -- PROGRAM" in commands
        assert ("perf record --call-graph lbr -- PROGRAM"
                in commands) == (lab.machine.lbr == "arch-lbr")
    finally:
        guest.remove()


@runs_on(AMD, soak=[PLAIN])
@pytest.mark.parametrize("cpu", ["host", "intel"])
def test_guest_without_kvm_counters_gets_the_exact_command(lab, cpu):
    guest = lab.define_guest("bare", cpu=cpu, flag="off", memory=128)
    try:
        outputs = [lab.sh("hvpmu enable bare"), lab.sh("hvpmu set bare budget=5")]
        lab.sh("virsh start --paused bare")
        outputs += [lab.run(f"hvpmu {command} bare").out for command in ("status", "doctor")]
        commands = [re.findall(r"run (hvpmu .*counters=.*)", output) for output in outputs]
        has_counters = (lab.machine.processor, cpu) == ("amd-lbr", "host")
        assert bool(guest.get_status()["vcpus"]) == has_counters
        expected = [] if has_counters else ["hvpmu enable bare counters=auto"]
        assert commands == [expected] * 4, outputs
        if not has_counters:
            assert "records are on" in lab.sh(commands[0][0])
            lab.sh("virsh destroy bare; virsh start --paused bare")
            assert guest.get_vcpu()["counters"] == "clock" and guest.get_diagnostics() == {}
    finally:
        guest.remove()


def test_doctor_without_the_module(lab):
    unload_module(lab)
    try:
        module = get_checks(run_json(lab, "doctor", status=1))["module"]
        assert run_json(lab, "selftest", status=1)["problem"] == module["detail"]
    finally:
        lab.sh("lab-module load")
    assert module["result"] == "fail" and "modprobe hvpmu" in module["fix"]


@soak
def test_list_and_disable_all(lab):
    names = ["a 'b' \"c\" <é>", "plain", "z..z &amp;"]
    guests = [lab.define_guest(name, flag="off" if name == "plain" else "on")
              for name in names]
    try:
        lab.sh(f"virsh start --paused {guests[0].quoted_name}")
        assert [(d["domain"], d["flag"]["state"], len(d["vcpus"]))
                for d in run_json(lab, "list")["domains"]] == [
            (names[0], "on", 1), (names[1], "off", 0), (names[2], "on", 0)]
        assert names[0] in lab.sh("hvpmu list")
        assert [(d["domain"], d["needs_restart"])
                for d in run_json(lab, "disable --all")["domains"]] == [
            (names[0], True), (names[2], False)]
        assert run_json(lab, "disable --all")["domains"] == []
    finally:
        for guest in guests:
            guest.remove()


def get_redirected_functions(lab):
    """The functions on which ftrace has a hook that excludes a livepatch."""
    get_commands = lab.sh(f"cat {TRACING}/enabled_functions").splitlines()
    return {words[0] for words in map(str.split, get_commands)
            if "I" in words and "[hvpmu]" not in words}


@soak
@runs_on((PLAIN, "intel"), (AMD, "amd"))
@needs_guest(budget="off")
def test_off_and_on_during_a_profile(lab, guest, code):
    is_timer_based = guest.get_vcpu()["counters"] == "clock"
    try:
        with profile_continuously(guest, code):
            assert get_redirected_functions(lab) - {"kvm_pmi_trigger_fn"} == {
                "kvm_pmu_rdpmc", "kvm_pmu_deliver_pmi"}
            assert run_json(lab, "off")["rdpmc_hook_stays"] == is_timer_based
            assert get_redirected_functions(lab) == ({"kvm_pmu_rdpmc"} if is_timer_based else set())
            initial_stats = guest.get_stats()
            samples_while_off = guest.run_perf(f"{guest.format_period()} -b",
                                               "/in/branches ratio -n 10")
            assert samples_while_off and oracle.get_records(samples_while_off) == []
            assert "stacks" not in guest.get_stats() - initial_stats
            assert "switched off" in guest.get_status()["problem"]
            assert "switched off" in lab.run("hvpmu selftest").out
            lab.sh("hvpmu on")
    finally:
        lab.sh("hvpmu on")


@soak
@pytest.mark.parametrize("injected", ["OLDER_ABI", "NEWER_ABI"])
def test_module_with_another_abi_version(lab, injected):
    with inject_fault(lab, injected), lab.define_guest(injected) as guest:
        assert bool(guest.get_status()["vcpus"]) == (injected == "NEWER_ABI")
        assert ("no branch records: the hvpmu module has ABI version 2"
                in guest.read_log()) == (injected == "OLDER_ABI")
        assert ("rmmod hvpmu" in lab.run("hvpmu doctor").out) == (injected == "OLDER_ABI")
