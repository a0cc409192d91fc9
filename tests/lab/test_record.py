# SPDX-License-Identifier: GPL-2.0
"""hvpmu record: a guest that runs no perf is profiled from the host."""

import json
import re
import shutil
import subprocess

import pytest

import oracle
from machines import AMD, PLAIN, PLAIN_DEBUG
from matrix import also_runs_on, needs_guest, runs_on, soak
from polling import wait_until
from recording import (Recording, assert_forked_child_is_identified, assert_kernel_is_identified,
                       assert_kernel_records_are_valid, measure_build_id_accuracy, read_build_id,
                       read_build_ids, read_locations, read_stacks_in, record_from_host,
                       run_workloads)
from shell import PERF_RECORD
from workspace import PROGRAMS, TOP

pytestmark = [runs_on(PLAIN), needs_guest(budget="off")]


NOBODY = "setpriv --reuid 65534 --regid 65534 --clear-groups"
PERL = "perl -e '$sum += length sprintf q(%g), sin ++$i while 1'"
PATH_WORKLOAD = "/in/branches path"
HIGH_RATE = "-F 300"


@pytest.fixture(scope="module")
def two_programs(guest):
    """One at a fixed address, and one that is position-independent and has libraries.

    On a loaded machine, task switches truncate most of Perl's stacks.
    """
    with run_workloads(guest, PATH_WORKLOAD, PERL) as pids:
        recording = record_from_host(guest, HIGH_RATE, 400)
        recording.share = measure_build_id_accuracy(guest, pids, recording.data)
    return recording


@also_runs_on(AMD, PLAIN_DEBUG)
def test_samples_get_the_correct_build_id(two_programs):
    assert two_programs.share >= 0.95
    two_programs.assert_readable(200)
    assert {"branches", "perl", "libc.so.6"} <= {
        binary["name"] for binary in two_programs.summary["binaries"]}
    assert {"branches", "perl"} <= {location.comm for location in read_locations(two_programs.data)}


@also_runs_on(AMD)
def test_records_are_valid(two_programs, guest, code):
    summary = two_programs.summary
    violations, checked_count = oracle.validate_path(code, oracle.read_samples(two_programs.data))
    assert violations == [] and checked_count >= 30
    perl = oracle.Code()
    perl.disassemble("-d", guest.fetch_file("/usr/bin/perl"))
    fragments = sum(read_stacks_in(two_programs.data, "perl"), [])
    assert perl.validate(fragments) == [] and len(oracle.get_records(fragments)) >= 200
    # A task switch truncates a software trace, at a rate that depends on the lab's speed.
    assert summary["full_stacks"] + summary["drops"]["switch"] >= 0.9 * summary["user_samples"]
    assert bool(summary["hardware_stacks"]) == guest.machine.has_lbr


@also_runs_on(AMD)
def test_single_program_gets_full_stacks(guest):
    with run_workloads(guest, PATH_WORKLOAD):
        summary = record_from_host(guest, HIGH_RATE, 100).summary
    assert summary["full_stacks"] >= 0.8 * summary["user_samples"]


def test_documented_flame_graph(two_programs, tmp_path):
    """The symbols come from perf's cache, by build-id."""
    command = re.search(r"^hvpmu record [^\n]* &&\n(.*?)\n```",
                        (TOP / "docs/recording.md").read_text(), re.M | re.S)[1]
    shutil.copy(two_programs.data, tmp_path / "perf.data")
    subprocess.run(f"perf buildid-cache -a {PROGRAMS}/branches && {command}", shell=True,
                   check=True, cwd=tmp_path, env={"HOME": tmp_path, "PATH": "/usr/bin"})
    svg = next(tmp_path.glob("*.svg")).read_text()
    assert "<title>perl (" in svg and re.search(r"<title>\[\.\] path_leaves \(\d", svg)


@soak
def test_kernel_is_identified(guest):
    with run_workloads(guest, "/in/branches kernel"):
        recording = record_from_host(guest, f"{HIGH_RATE} --all-kernel", 60)
    assert_kernel_is_identified(guest, recording)
    assert_kernel_records_are_valid(guest, recording)
    assert recording.summary["user_samples"] == 0
    assert all(map(oracle.stays_in_kernel, oracle.read_samples(recording.data)))


@soak
def test_short_lived_processes_are_distinguished(guest):
    """They reuse each other's page-table roots, and two of them are at the same address."""
    guest.sh("cp /in/branches /tmp/same; mkdir -p /tmp/other; cp /in/chains /tmp/other/same")
    with run_workloads(guest, "sh -c 'while :; do /tmp/same path -n 1; /tmp/other/same 1; done'"):
        recording = record_from_host(guest, HIGH_RATE, 600)
    ids = read_build_ids(recording.data)
    assert recording.summary["unknown_user"] <= 0.05 * recording.summary["user_samples"]
    for name in ("branches", "chains"):
        code, build_id = oracle.disassemble_program(PROGRAMS / name), read_build_id(PROGRAMS / name)
        samples = [sample for sample, location in zip(
            oracle.read_samples(recording.data), read_locations(recording.data))
            if ids.get(location.path) == build_id]
        assert samples and all(sample.ip in code.instructions for sample in samples)


@soak
def test_forked_child_is_identified(guest):
    assert_forked_child_is_identified(guest, HIGH_RATE)


@soak
@also_runs_on(AMD)
def test_recording_is_transparent_to_the_guest(guest):
    def read_pmi_counts():
        return guest.sh("echo 0 >/proc/sys/kernel/nmi_watchdog ||:;"
                        "grep -E 'NMI|PMI' /proc/interrupts")

    initial_counts, expected = read_pmi_counts(), guest.sh("/in/transparency 200")
    with Recording(guest, f"{HIGH_RATE} -j any") as recording:
        assert guest.sh("/in/transparency 200") == expected
    assert read_pmi_counts() == initial_counts
    assert recording.summary["user_samples"] and recording.summary["kernel_samples"]


@soak
@also_runs_on(AMD)
def test_guest_perf_has_priority(guest, code):
    def profile_in_guest():
        initial_counts = guest.get_stats()
        samples = guest.run_perf(f"-e cycles:u {guest.format_period()} -j any,u",
                                 f"{PATH_WORKLOAD} -s 2", PERF_RECORD)
        delta = guest.get_stats() - initial_counts
        assert oracle.validate_path(code, samples)[0] == []
        print(len(samples), "samples of its own:", dict(delta))
        assert len(samples) == delta["samples"] == delta["stacks"] and not delta["stretched"]
        return len(samples), delta["full_stacks"] / delta["samples"]

    baseline, baseline_ratio = profile_in_guest()
    with Recording(guest, HIGH_RATE) as recording:
        concurrent_result, concurrent_ratio = profile_in_guest()
        with run_workloads(guest, PATH_WORKLOAD):
            recording.wait_for_samples(20)
    # The lab's speed, and so the number of samples in two seconds, varies with its own host's load.
    assert concurrent_result >= 0.6 * baseline and concurrent_ratio >= baseline_ratio - 0.05
    assert recording.summary["yielded"]
    assert any("recording for itself" in note for note in recording.summary["notes"])


def test_full_disk_leaves_a_readable_file(guest):
    guest.lab.sh("mkdir -p /tmp/small; busybox mount -t tmpfs -o size=200k small /tmp/small")
    with run_workloads(guest, PATH_WORKLOAD):
        recording = Recording(guest, HIGH_RATE, "/tmp/small")
        assert recording.wait() == 1
    guest.lab.sh("busybox umount /tmp/small")
    assert "No space left on device" in recording.stderr
    recording.assert_readable()
    assert recording.summary["written"] < recording.summary["samples"]


@soak
def test_sigkill_leaves_the_guest_unaffected(guest):
    with run_workloads(guest, PATH_WORKLOAD):
        killed_recording = Recording(guest, HIGH_RATE)
        killed_recording.wait_for_samples(10)
        guest.lab.sh(f"kill -KILL {killed_recording.pid}")
        assert killed_recording.wait() == 128 + 9
        sw_trace_count = guest.get_stats()["bursts"]
        guest.sh("sleep 0.5")
        assert guest.get_stats()["bursts"] == sw_trace_count
        record_from_host(guest, HIGH_RATE, 10).assert_readable()
    assert len(oracle.read_samples(killed_recording.data)) >= 10


def test_summary_progress_line_and_file_mode(guest):
    with run_workloads(guest, PATH_WORKLOAD):
        output = guest.lab.sh(
            f"cd /tmp; umask 0; script -qec 'hvpmu record {guest.name} --duration 1.5'"
            " /dev/null; stat -c %a perf.data")
    assert re.search(r"1 s: \d+ samples, \d+ full stacks", output)
    assert re.search(r"perf.data: [1-9]\d* samples.*stacks.*drops.*cost", output, re.S)
    assert re.search(f"{read_build_id(PROGRAMS / 'branches')} +branches", output)
    assert output.split()[-1] == "600"


def test_errors_give_the_cause_and_keep_the_old_file(guest):
    lab = guest.lab
    lab.sh("mkdir -pm 777 /tmp/refused; cd /tmp/refused;"
           "echo old >perf.data; ln -sf perf.data link")

    def assert_refused(arguments, cause, status=1, prefix=""):
        result = lab.run(f"cd /tmp/refused; {prefix} hvpmu record --duration 0.1 {arguments}")
        assert (result.status, cause in result.err) == (status, True), result

    # The lab's libvirt accepts only root.
    assert_refused(f"pid/{guest.get_pid()}", "CAP_PERFMON",
                   prefix=NOBODY.replace("clear-groups", "groups kvm"))
    assert_refused("pid/1", "pid 1 has no vCPU attached to hvpmu")
    assert_refused(f"{guest.name} -o link", "name a regular file")
    assert_refused(f"{guest.name} -o no/such", "No such file")
    assert_refused(f"{guest.name} -j cond,u", "any,u or any,k or any", 2)
    assert_refused(f"{guest.name} -j any,k --all-user", "a mode that gets no samples", 2)
    assert_refused(f"{guest.name} --all-kernel --all-user", "exclude each other", 2)
    assert_refused(f"{guest.name} -F 0", "from 1 to 10000", 2)
    assert_refused("", "needs a domain", 2)
    with Recording(guest):
        assert_refused(guest.name, "being recorded already")
    idle = lab.define_guest("forbidden", flag='host-profile="no"', memory=128)
    assert_refused("forbidden", "is not running")
    try:
        lab.sh("virsh start --paused forbidden")
        assert_refused("forbidden", 'host-profile="no"')
    finally:
        idle.remove()
    assert lab.sh("cd /tmp/refused; ls; cat perf.data").split() == ["link", "perf.data", "old"]
    lab.sh(f"{NOBODY} --inh-caps +perfmon,+sys_ptrace --ambient-caps +perfmon,+sys_ptrace"
           f" hvpmu record pid/{guest.get_pid()} --duration 0.1 -o /tmp/refused/allowed")


@soak
def test_budget_is_enforced_and_reported(guest):
    guest.lab.sh(f"hvpmu set {guest.name} budget=5 --live")
    try:
        with run_workloads(guest, PATH_WORKLOAD):
            summary = json.loads(guest.lab.sh(
                f"hvpmu record {guest.name} -F 10000 --duration 6 --json -o /tmp/budget.data"))
    finally:
        guest.lab.sh(f"hvpmu set {guest.name} budget=off --live")
    print(summary["cost_ns"] / summary["run_ns"], summary["samples"])
    assert 0 < summary["cost_ns"] <= 0.06 * summary["run_ns"]
    assert 0 < summary["stretched"] <= summary["samples"]
    assert any("budget" in note for note in summary["notes"])


@also_runs_on(PLAIN_DEBUG)
def test_stopped_domain_leaves_a_readable_file(guest):
    """It must be the last test of this file, since it destroys the guest."""
    guest.spawn(PATH_WORKLOAD)
    recording = Recording(guest, HIGH_RATE)
    recording.wait_for_samples(10)
    guest.lab.sh(f"virsh destroy {guest.name}")
    assert recording.wait() == 0 and recording.summary["end"] == "gone"
    recording.assert_readable(10)
    wait_until(lambda: guest.lab.sh("cat /sys/module/hvpmu/refcnt") == "0\n",
               "release of the module")
