# SPDX-License-Identifier: GPL-2.0
"""hvpmu record: the accuracy of its profiles, and long or interrupted recordings."""

import contextlib
import random
import re
import shlex
import shutil
import subprocess
import sys
import time
from collections import Counter

import pytest

import oracle
from lab import Lab
from machines import AMD, AMD_TO_PLAIN, PLAIN
from matrix import needs_guest, runs_on, soak
from polling import wait_until
from recording import (RECORDINGS, Recording, assert_kernel_is_identified,
                       measure_build_id_accuracy, read_build_id, read_kernel_symbols,
                       read_stacks_in, record_from_host, run_perf_script, run_workloads)
from shell import PERF_RECORD
from workspace import PROGRAMS, TOP, fetch_component, run_command

sys.path.append(str(TOP / "tests/pgo"))
import edges  # noqa: E402
import optimisers  # noqa: E402

pytestmark = [soak, runs_on(PLAIN)]


PATH_WORKLOAD = "/in/branches path"
HIGH_RATE = "-F 300"
# At a higher rate, a lab guest with its own perf would do little but take samples.
LOW_RATE = "-F 100"
ROUNDS = 10
LUA_WORKLOAD = "arg = {{'{0}/train.txt'}} for i = 1, {1} do dofile('{0}/work.lua') end"


@pytest.fixture(scope="module")
def lua(tmp_path_factory):
    """A position-independent Lua, in a directory with its workload and the second program."""
    subprocess.run([TOP / "tools/deps", "pgo"], check=True)
    directory, program = tmp_path_factory.mktemp("in"), optimisers.prepare_programs()[0]
    for file in (optimisers.IN / "work.lua", optimisers.IN / "train.txt", PROGRAMS / "branches"):
        shutil.copy(file, directory)
    directory.chmod(0o755)
    return program.compile(directory / "lua", *(
        word for word in optimisers.GCC if not word.endswith("no-pie")), "-fpie", "-pie")


def compute_overlaps(lua, *profiles):
    """Each profile's overlap with the exact one, from equal sample counts."""
    code = edges.disassemble_text(lua)
    exact_edges = edges.get_exact_edges(
        code, lua, edges.count_with_callgrind([lua, "-e", LUA_WORKLOAD.format(lua.parent, 3)]))
    count = min(map(len, profiles))
    overlaps = [edges.compute_overlap(exact_edges, edges.get_sampled_edges(
        code, sum(random.Random(1).sample(samples, count), []))) for samples in profiles]
    print(f"overlaps of {count} samples each: {overlaps}")
    return overlaps


def assert_optimisers_accept(lua, data):
    """BOLT gets a copy under another name, which it can match only by its build-id."""
    copy, optimised_binary, profile = (lua.with_name(name)
                                       for name in ("copy", "faster", "profile"))
    shutil.copy(lua, copy)
    output = optimisers.run_tool(optimisers.LLVM / "perf2bolt", copy, "-p", data, "-o", profile)
    print(*re.findall(r".*(?:mismatching|LBR entries).*", output), sep="\n")
    assert re.search(r"traces mismatching.*: 0\b", output), output
    # With any profile or none, BOLT cannot move the computed gotos of such a program.
    optimisers.run_tool(optimisers.LLVM / "llvm-bolt", copy, f"-data={profile}",
                        "-o", optimised_binary,
                        *optimisers.BOLT, "-skip-funcs=luaV_execute/1")
    workload = ["-e", LUA_WORKLOAD.format(lua.parent, 1)]
    assert run_command(optimised_binary, *workload) == run_command(lua, *workload)
    branches_before, branches_after = (
        sum(edges.count_with_callgrind([binary, *workload]).edges.values())
        for binary in (lua, optimised_binary))
    print(f"BOLT leaves {branches_after} of {branches_before} taken branches")
    assert branches_after < 0.95 * branches_before
    optimisers.run_tool("llvm-profgen-22", f"--binary={lua}", f"--perfdata={data}", "--format=text",
                        f"--output={profile}")
    assert re.search(r"^luaV_execute:[1-9]", profile.read_text(), re.M)


@runs_on((PLAIN, "intel"))
def test_lua_with_a_concurrent_program(machine, vpmu, lua):
    """The guest's profile is timer-based too, and its vPMU has the recorder's depth.

    The workload has phases, so each profile covers whole rounds of it. Then Lua blocks, so that
    its maps can be read.
    """
    workload = LUA_WORKLOAD.format("/in", ROUNDS)
    epilogue = "io.open('/tmp/done', 'w') io.open('/tmp/fifo')"
    lab = Lab.get_shared(machine.derive(input_directory=lua.parent))
    with lab.define_guest("lua", cpu=vpmu.cpu, flag='budget="off" counters="clock"') as guest:
        guest.unthrottle_perf()
        guest.sh("mkfifo /tmp/fifo")
        with run_workloads(guest,
                           f"nice -n 5 {PATH_WORKLOAD}") as other, contextlib.ExitStack() as stack:
            with Recording(guest, LOW_RATE) as recording:
                pids = stack.enter_context(
                    run_workloads(guest, f'/in/lua -e "{workload} {epilogue}"'))
                guest.sh("until [ -e /tmp/done ]; do sleep 2; done")
            assert measure_build_id_accuracy(guest, pids + other, recording.data) >= 0.95
            guest.sh(
                f'{PERF_RECORD} -e cycles:u -j any,u {LOW_RATE} -o /tmp/perf.data'
                f' /in/lua -e "{workload}" >/dev/null')
        host_stacks = read_stacks_in(recording.data, "lua")
        guest_stacks = read_stacks_in(guest.fetch_file("/tmp/perf.data"), "lua")
    assert recording.count_samples_in(read_build_id(lua)) >= 1000
    assert oracle.disassemble_program(lua).validate(sum(host_stacks, [])) == []
    host_overlap, guest_overlap = compute_overlaps(lua, host_stacks, guest_stacks)
    assert host_overlap == pytest.approx(guest_overlap, abs=0.03)
    assert_optimisers_accept(lua, recording.data)


def resolve_kernel_samples(data):
    """The address and symbol of each kernel sample, with Debian's vmlinux in perf's cache."""
    vmlinux = fetch_component("vmlinux")
    cache = ["perf", "--buildid-dir", RECORDINGS / "cache"]
    run_command(*cache, "buildid-cache", "-a", vmlinux)
    lines = run_command(*cache, "script", "-f", "-F", "ip,sym,symoff", "-i", data).splitlines()
    shutil.rmtree(RECORDINGS / "cache")
    return [(int(address, 16), name) for address, name in map(str.split, lines)
            if oracle.is_kernel(int(address, 16))]


def test_kernel_with_pti_resolves_against_debian_symbols(lab):
    with lab.define_guest("kernel", flag='budget="off"', append="pti=on", memory=512) as guest:
        with run_workloads(guest, "/in/branches syscalls"):
            recording = record_from_host(guest, f"{HIGH_RATE} -j any", 400)
        assert assert_kernel_is_identified(guest, recording) != 0xffffffff81000000, "no KASLR"
        assert "pti" in guest.sh("cat /proc/cpuinfo").split()
        symbols = {(name, int(address, 16)) for address, _, name, *_ in map(
            str.split, guest.fetch_file("/proc/kallsyms").read_text().splitlines())}
    samples = resolve_kernel_samples(recording.data)
    correct_count = sum((name, address - int(offset or "0", 16)) in symbols
                        for address, symbol in samples
                        for name, _, offset in [symbol.partition("+")])
    print(f"{correct_count} of {len(samples)} kernel samples have the guest's own symbol")
    assert correct_count >= 0.95 * len(samples) >= 100
    assert recording.summary["unknown_user"] <= 0.05 * recording.summary["user_samples"]


def test_recording_across_a_reboot(lab):
    """The second boot's kernel is at another address, and must get the same symbols."""
    workload = "/in/branches syscalls"
    with lab.define_guest("rebooted", flag='budget="off"', memory=512) as guest:
        initial_symbols = read_kernel_symbols(guest, "_stext")
        guest.spawn(workload)
        with Recording(guest, "-F 50 -j any") as recording:
            recording.wait_for_samples(150)
            with guest.expect_reboot():
                guest.spawn("sleep 1; echo b >/proc/sysrq-trigger")
            assert read_kernel_symbols(guest, "_stext") != initial_symbols
            with run_workloads(guest, workload):
                recording.wait_for_samples(300)
    recording.assert_readable(450)
    names = [symbol.partition("+")[0] for _, symbol in resolve_kernel_samples(recording.data)]
    early_name_counts, late_name_counts = Counter(names[:80]), Counter(names[-80:])
    print(early_name_counts.most_common(5), late_name_counts.most_common(5))
    assert late_name_counts["[unknown]"] < 8 and edges.compute_overlap(
        early_name_counts, late_name_counts) >= 0.5
    assert any(line.strip() == "branches"
               for line in run_perf_script(recording.data, "comm")[-100:])


def test_four_concurrent_recordings(lab):
    guests = [lab.define_guest(f"four-{count}", memory=384) for count in range(1, 5)]
    programs = [PROGRAMS / f"branches-{count}" for count in range(1, 5)]
    with lab.start_guests(*guests), contextlib.ExitStack() as stack:
        for guest, program in zip(guests, programs):
            guest.spawn(f"/in/{program.name} path")
        recordings = [stack.enter_context(Recording(guest)) for guest in guests]
        for recording in recordings:
            recording.wait_for_samples(60)
    for recording, program in zip(recordings, programs):
        recording.assert_readable(60)
        assert recording.count_samples_in(
            read_build_id(program)) >= 0.9 * recording.summary["user_samples"]
        samples = oracle.read_samples(recording.data)
        assert oracle.validate_path(oracle.disassemble_program(program), samples)[0] == []


@runs_on(AMD)
@needs_guest(budget="off")
def test_memory_does_not_grow(lab, guest):
    """Compares the sizes after 10 s and 100 s, in a guest that keeps starting processes."""
    def measure_sizes(elapsed_seconds):
        time.sleep(max(0, start_time + elapsed_seconds - time.monotonic()))
        status = lab.sh(f"cat /proc/{recording.pid}/status /proc/meminfo")
        return [*(int(re.search(rf"{name}:\s*(\d+)", status)[1])
                  for name in ("RssAnon", "VmallocUsed")), recording.get_size() // 1024]

    loop = f"while :; do {PATH_WORKLOAD} -n 3; perl -e '$i++ for 1..9999'; done"
    with guest.run_background(f"sh -c {shlex.quote(loop)}"), Recording(guest,
                                                                       "-F 1000") as recording:
        start_time = time.monotonic()
        initial_sizes, final_sizes = measure_sizes(10), measure_sizes(100)
    print("KiB of the command, of vmalloc and of the file:", initial_sizes, final_sizes)
    assert final_sizes[2] >= 7 * initial_sizes[2] and final_sizes[2] >= 4096
    # The fixed tables take up memory only as their pages are first used.
    assert final_sizes[0] - initial_sizes[0] <= 512 and final_sizes[1] - initial_sizes[1] <= 512


@runs_on(AMD_TO_PLAIN)
def test_recording_across_a_migration(lab, code):
    with lab.define_guest("mover", cpu="EPYC", flag='budget="off"', memory=512) as guest:
        expected = guest.sh("/in/transparency 10")
        guest.spawn(PATH_WORKLOAD)
        source_recording = Recording(guest, HIGH_RATE)
        source_recording.wait_for_samples(30)
        lab.sh("virsh migrate --live --unsafe mover qemu+tcp://second/system; virsh undefine mover")
        assert source_recording.wait() == 0 and source_recording.summary["end"] == "gone"
        guest.set_host(lab.second)
        destination_recording = record_from_host(guest, HIGH_RATE, 30)
        assert guest.sh("/in/transparency 10") == expected
    wait_until(lambda: lab.sh("cat /sys/module/hvpmu/refcnt") == "0\n", "release of the module")
    for recording in (source_recording, destination_recording):
        recording.assert_readable(30)
        violations, checked_count = oracle.validate_path(code, oracle.read_samples(recording.data))
        assert violations == [] and checked_count >= 20
