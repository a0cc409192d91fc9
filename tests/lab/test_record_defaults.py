# SPDX-License-Identifier: GPL-2.0
"""hvpmu record with its default options, on a guest with the default budget."""

import contextlib
import re
import shutil
import subprocess
from collections import namedtuple

import pytest

import oracle
from machines import AMD, PLAIN
from matrix import also_runs_on, runs_on
from profile_counts import OPTIMISERS, count_with_llvm_profgen, count_with_perf
from recording import Recording, read_build_id, run_perf_script, run_workloads
from workspace import PROGRAMS, run_command

pytestmark = runs_on(PLAIN)


HOTSPOT = PROGRAMS / "hotspot"
CALLEE = "increment_counter"

TimedSample = namedtuple("TimedSample", "time period address")


@pytest.fixture(scope="module")
def guest(shared_guest):
    """In the lab a software trace takes about one time slice, and a task switch truncates it."""
    shared_guest.sh("for path in $(ls /sys/kernel/debug/sched/base_slice_ns"
                    " /sys/kernel/debug/sched/min_granularity_ns); do echo 20000000 >$path; done")
    return shared_guest


def record_for_seconds(guest, seconds, options=""):
    recording = Recording(guest, f"--duration {seconds} {options}")
    assert recording.wait() == 0, recording.stderr
    return recording


def read_timed_samples(data):
    return [TimedSample(float(time.rstrip(":")), int(period), int(address, 16))
            for time, period, address in map(str.split, run_perf_script(data, "time,period,ip"))]


def get_time_fraction(samples, is_selected):
    return sum(sample.period for sample in samples if is_selected(sample.address)) / sum(
        sample.period for sample in samples)


def read_vcpu_times(guest):
    """The seconds of CPU time of the guest's vCPU threads, and of the host's uptime."""
    words = guest.lab.sh(f"cd /proc/{guest.get_pid()}/task; for task in $(grep -l ^CPU */comm); do"
                         " cut -d' ' -f1 ${task%/*}/schedstat; done; cat /proc/uptime").split()
    return sum(map(int, words[:-2])) / 1e9, float(words[-2])


def find_binary(recording, binary):
    return next(entry for entry in recording.summary["binaries"]
                if entry["build_id"] == read_build_id(binary))


@pytest.fixture(scope="module")
def three_processes(guest):
    """Of one position-independent program, each at its own address."""
    expected_ratio = float(guest.sh("/in/hotspot 5000"))
    with run_workloads(guest, *["/in/hotspot"] * 3) as pids:
        starts = [int(guest.sh(f"until grep -q hotspot /proc/{pid}/maps; do sleep 0.1; done;"
                               f"head -n 1 /proc/{pid}/maps").split("-")[0], 16) for pid in pids]
        initial_times = read_vcpu_times(guest)
        recording = record_for_seconds(guest, 8)
        cpu_seconds, seconds = (end - start
                                for start, end in zip(initial_times, read_vcpu_times(guest)))
    assert len(set(starts)) == 3
    recording.expected_ratio, recording.starts = expected_ratio, starts
    recording.utilisation = cpu_seconds / seconds
    return recording


def test_sample_has_the_address_at_which_its_timer_fired(three_processes):
    """On amd-lbr the emulator slows every branch while it records, which changes the shares."""
    start, size = (int(number, 16) for number in re.search(
        r"(\w+) (\w+) t run_divisions", run_command("nm", "-S", HOTSPOT)).groups())
    samples = [sample for sample in read_timed_samples(three_processes.data)
               if not oracle.is_kernel(sample.address)]
    share = get_time_fraction(samples, lambda address: any(
        0 <= address - base - start < size for base in three_processes.starts))
    print(f"run_divisions has {share:.1%}, and by the TSC {three_processes.expected_ratio:.1%}")
    assert three_processes.expected_ratio > 0.4
    assert share == pytest.approx(three_processes.expected_ratio, abs=0.15)


@also_runs_on(AMD)
def test_periods_sum_to_the_run_time(three_processes):
    """By the summary; and by the host's scheduler, between the first sample and the last."""
    samples = read_timed_samples(three_processes.data)
    total = sum(sample.period for sample in samples) / 1e9
    scheduled_time = three_processes.utilisation * (samples[-1].time - samples[0].time)
    print(f"periods: {total:.2f} s; summary: {three_processes.summary['run_ns'] / 1e9:.2f} s;"
          f" scheduler: {scheduled_time:.2f} s")
    assert total == pytest.approx(three_processes.summary["run_ns"] / 1e9, rel=0.05)
    assert total == pytest.approx(scheduled_time, rel=0.05)


@pytest.mark.parametrize("optimiser", OPTIMISERS)
def test_optimiser_counts_what_perf_script_counts(three_processes, optimiser, tmp_path):
    data = three_processes.data
    expected = count_with_perf(HOTSPOT, data, CALLEE, find_binary(three_processes, HOTSPOT)["path"])
    count = OPTIMISERS[optimiser](HOTSPOT, data, CALLEE, tmp_path / "profile")
    print(f"{optimiser} counts {count} of {expected} calls")
    assert count == expected >= 100


@also_runs_on(AMD)
def test_only_hardware_records_are_marked_predicted(three_processes, lab):
    prediction_flags = set(
        re.findall(r"0x\w+/0x\w+/(.)/", "".join(run_perf_script(three_processes.data, "brstack"))))
    assert prediction_flags - {"M"} == ({"P"} if lab.machine.has_lbr else {"-"})


def test_two_builds_with_one_name_are_distinguished(guest, tmp_path):
    """The second has another build-id. No build may be found by the name that both have."""
    build_id = bytes.fromhex(read_build_id(HOTSPOT))
    rebuilt_binary = tmp_path / "hotspot"
    rebuilt_binary.write_bytes(HOTSPOT.read_bytes().replace(build_id, build_id[::-1]))
    guest.sh(f"perl -0777 -pe '$id = pack q(H*), q({build_id.hex()}); s/\\Q$id/reverse $id/e'"
             " /in/hotspot >/tmp/hotspot; chmod +x /tmp/hotspot")
    with run_workloads(guest, "/in/hotspot", "/tmp/hotspot"):
        recording = record_for_seconds(guest, 3)
    with pytest.raises(subprocess.CalledProcessError):
        count_with_llvm_profgen(rebuilt_binary, recording.data, CALLEE, tmp_path / "profile")
    for binary in (HOTSPOT, rebuilt_binary):
        entry = find_binary(recording, binary)
        copy = shutil.copy(binary, tmp_path / entry["name"])
        expected = count_with_perf(copy, recording.data, CALLEE, entry["path"])
        assert expected and {name: count(copy, recording.data, CALLEE, tmp_path / "profile")
                             for name, count in OPTIMISERS.items()} == dict.fromkeys(
            OPTIMISERS, expected)


def test_kernel_time_is_sampled_without_its_branches(guest):
    with run_workloads(guest, "/in/branches kernel") as (pid,):
        recording = record_for_seconds(guest, 6)
        user_ticks, kernel_ticks = map(int, guest.sh(f"cat /proc/{pid}/stat").split()[13:15])
    share = get_time_fraction(read_timed_samples(recording.data), oracle.is_kernel)
    expected = kernel_ticks / (user_ticks + kernel_ticks)
    print(f"the kernel has {share:.1%}, and by the guest's ticks {expected:.1%}")
    assert expected > 0.5 and share == pytest.approx(expected, abs=0.15)
    assert not any(oracle.is_kernel(branch.source)
                   for branch in oracle.get_records(oracle.read_samples(recording.data)))


def test_all_user_leaves_out_kernel_samples(guest):
    with run_workloads(guest, "/in/branches kernel", "/in/branches ratio"):
        summary = record_for_seconds(guest, 2, "--all-user").summary
    assert summary["user_samples"] and not summary["kernel_samples"]


def test_summary_is_consistent_under_overload(guest):
    guest.lab.sh(f"hvpmu set {guest.name} budget=off --live")
    try:
        with run_workloads(guest, "/in/hotspot"):
            recording = record_for_seconds(guest, 2, "-F 10000")
    finally:
        guest.lab.sh(f"hvpmu set {guest.name} budget=10 --live")
    summary, samples = recording.summary, oracle.read_samples(recording.data)
    assert summary["run_ns"] / 2 < summary["cost_ns"] <= summary["run_ns"]
    assert (summary["samples"], summary["full_stacks"], summary["records"]) == (
        len(samples), sum(len(sample.stack) == 32 for sample in samples),
        len(oracle.get_records(samples)))


def test_earlier_file_is_kept(guest):
    assert guest.lab.sh(
        "mkdir -p /tmp/earlier; cd /tmp/earlier; echo first >perf.data;"
        f"hvpmu record {guest.name} --duration 0.1 >/dev/null; cat perf.data.old") == "first\n"


def test_dropped_samples_get_a_note(guest):
    """The firmware of a guest with no kernel never enters long mode."""
    lab = guest.lab
    with contextlib.ExitStack() as stack:
        firmware = lab.define_guest("firmware", memory=128)
        stack.callback(firmware.remove)
        xml = re.sub(r"<(kernel|initrd|cmdline)>.*</\1>", "", lab.sh("virsh dumpxml firmware"))
        lab.sh(f"virsh define /dev/stdin <<'EOF'\n{xml}\nEOF\nvirsh start --paused firmware")
        with Recording(firmware) as recording:
            lab.sh("virsh resume firmware; sleep 1")
    summary = recording.summary
    assert summary["drops"]["mode"] and not summary["samples"]
    assert len(summary["notes"]) == 1 and re.search(r"\(mode\): .+; .+", summary["notes"][0])
