# SPDX-License-Identifier: GPL-2.0
"""Runs hvpmu record on the lab host, and reads its files with stock perf."""

from __future__ import annotations

import base64
import contextlib
import itertools
import json
import re
import shutil
from collections import namedtuple
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import oracle
from guests import Guest
from polling import wait_until
from workspace import TOP, run_command

# The files are kept here, for inspection after a failure.
RECORDINGS = TOP / "build/tests/recordings"
# The size of a sample with 32 records.
SAMPLE_BYTES = 824
BRANCH = re.compile(r"0x(\w+) ?\((\S+?)\)/0x(\w+) ?\((\S+?)\)/")

Location = namedtuple("Location", "pid comm address path")
Segment = namedtuple("Segment", "addresses path")


class Recording:
    """One hvpmu record in the background. Leaving the context interrupts it."""

    ids = itertools.count(1)

    def __init__(self, guest: Guest, options: str = "", directory: str = "/tmp") -> None:
        self.lab, self.name = guest.lab, f"{guest.name}-{next(self.ids)}"
        self.stem, self.path = f"/tmp/{self.name}", f"{directory}/{self.name}.data"
        self.lab.sh(
            f"(set +e; sh -c 'echo $$ >{self.stem}.pid; exec hvpmu record {guest.quoted_name}"
            f" --json -o {self.path} {options}'; echo $? >{self.stem}.status)"
            f" </dev/null >{self.stem}.json 2>{self.stem}.err &\n"
            f"until [ -e {self.path} ] || [ -s {self.stem}.status ]; do sleep 0.1; done")
        self.pid = int(self.lab.sh(f"cat {self.stem}.pid"))

    def __enter__(self) -> Recording:
        return self

    def __exit__(self, kind: type | None, *_: object) -> None:
        self.lab.run(f"kill -INT {self.pid}")
        assert self.wait() == 0 or kind, self.stderr

    def get_size(self) -> int:
        return int(self.lab.sh(f"if [ -s {self.stem}.status ]; then cat {self.stem}.*; false; fi;"
                               f"stat -c %s {self.path}"))

    def wait_for_samples(self, count: int) -> None:
        """Wait for at least count more samples."""
        target_count = self.get_size() + count * SAMPLE_BYTES
        wait_until(lambda: self.get_size() >= target_count, f"{count} samples", interval=1)

    def wait(self) -> int:
        """Wait until the command exits. Returns its exit status."""
        wait_until(lambda: not self.lab.run(f"test -s {self.stem}.status").status,
                   "end of recording")
        self.stderr = self.lab.sh(f"cat {self.stem}.err")
        self.summary = json.loads(self.lab.sh(f"cat {self.stem}.json") or "null")
        RECORDINGS.mkdir(exist_ok=True)
        self.data = RECORDINGS / f"{self.lab.machine.processor}-{self.name}.data"
        shutil.copy(self.lab.fetch_file(self.path), self.data)
        print(abbreviate_summary(self.summary), self.stderr)
        return int(self.lab.sh(f"cat {self.stem}.status"))

    def assert_readable(self, minimum: int = 1) -> None:
        assert len(oracle.read_samples(self.data)) == self.summary["written"] >= minimum
        assert run_command("perf", "buildid-list", "-f", "-i", self.data)

    def count_samples_in(self, build_id: str) -> int:
        return sum(binary["samples"] for binary in self.summary["binaries"]
                   if binary["build_id"] == build_id)


def abbreviate_summary(summary: dict[str, Any] | None) -> dict[str, Any]:
    if not summary:
        return {}
    return {key: value for key, value in summary.items() if value} | {
        "drops": {cause: count for cause, count in summary["drops"].items() if count},
        "binaries": {binary["name"]: binary["samples"] for binary in summary["binaries"][:8]}}


def record_from_host(guest: Guest, options: str, sample_count: int) -> Recording:
    with Recording(guest, options) as recording:
        recording.wait_for_samples(sample_count)
    return recording


@contextlib.contextmanager
def run_workloads(guest: Guest, *commands: str) -> Iterator[list[int]]:
    """Run the commands in the background. Yields their pids."""
    with contextlib.ExitStack() as stack:
        yield [stack.enter_context(guest.run_background(command)) for command in commands]


def run_perf_script(data: Path, fields: str) -> list[str]:
    """perf prints offsets only where it has no symbols, so --symfs hides this machine's."""
    return run_command("perf", "script", "-f", "--symfs", RECORDINGS, "-F", fields, "-i",
                       data).splitlines()


def read_locations(data: Path) -> list[Location]:
    """The process and binary to which perf attributes each sample."""
    return [
        Location(int(pid), comm, int(address, 16), path.strip("()"))
        for comm, pid, address, path in map(str.split, run_perf_script(data, "comm,pid,ip,dso"))]


def read_build_ids(data: Path) -> dict[str, str]:
    """By path."""
    entries = run_command("perf", "buildid-list", "-f", "-i", data).splitlines()
    return {path: build_id for build_id, path in map(str.split, entries)}


def read_build_id(binary: Path) -> str:
    return re.findall(r"Build ID: (\w+)", run_command("readelf", "-n", binary))[0]


def read_segments(guest: Guest, pid: int) -> list[Segment]:
    """The process's executable file mappings, from the guest's /proc."""
    lines = guest.sh(f"grep ' r-xp .* /' /proc/{pid}/maps").splitlines()
    return [Segment(range(*(int(end, 16) for end in words[0].split("-"))), words[-1])
            for words in map(str.split, lines)]


def measure_build_id_accuracy(guest: Guest, pids: list[int], data: Path) -> float:
    """The share of user samples whose build-id matches the guest's maps of those pids."""
    mapped_segments = [segment for pid in pids for segment in read_segments(guest, pid)]
    expected_ids = {
        path: read_build_id(guest.fetch_file(path)) for path in {s.path for s in mapped_segments}}
    ids, samples = read_build_ids(data), [
        p for p in read_locations(data) if not oracle.is_kernel(p.address)]
    correct_count = sum(
        any(p.address in s.addresses and ids.get(p.path) == expected_ids[s.path]
            for s in mapped_segments)
        for p in samples)
    print(f"{correct_count} of {len(samples)} user samples have the correct build-id")
    return correct_count / len(samples)


def assert_forked_child_is_identified(guest: Guest, options: str) -> None:
    """Like a server's worker, whose parent sleeps, the child has no ELF header mapped in."""
    with run_workloads(
            guest, "bash -c '(while :; do x=$((x + 1)); done) & echo $! >/tmp/child;"
            " trap \"kill $!\" TERM; wait'"):
        child = int(guest.sh("until cat /tmp/child; do sleep 0.1; done; rm /tmp/child"))
        recording = record_from_host(guest, options, 50)
        assert measure_build_id_accuracy(guest, [child], recording.data) >= 0.95
    assert {"bash", "libc.so.6"} <= {binary["name"] for binary in recording.summary["binaries"]}


def read_stacks_in(data: Path, name: str) -> list[list[oracle.Sample]]:
    """The fragments of each stack that lie in the named binary, as file offsets.

    Returns one list for each sample that has any.
    """
    stacks = []
    for line in run_perf_script(data, "ip,dso,brstackoff"):
        fragments = [
            oracle.Sample(0, 0,
                          [oracle.Record(int(r[0], 16), int(r[2], 16), False, 0) for r in run])
            for inside, run in itertools.groupby(
                reversed(BRANCH.findall(line)),
                lambda r: r[1] == r[3] and r[1].endswith(f"/{name}")) if inside]
        if fragments:
            stacks.append(fragments)
    return stacks


def read_kernel_symbols(guest: Guest, *names: str) -> dict[str, int]:
    """Returns their addresses. It mounts its own /proc, since /proc/kallsyms may be hidden."""
    lines = guest.sh(
        "mkdir -p /tmp/proc; cd /tmp; busybox mount -t proc proc proc;"
        "old=$(cat proc/sys/kernel/kptr_restrict); echo 1 >proc/sys/kernel/kptr_restrict;"
        f"grep -m {len(names)} -E ' ({'|'.join(names)})$' proc/kallsyms;"
        "echo $old >proc/sys/kernel/kptr_restrict; busybox umount proc").splitlines()
    return {name: int(address, 16) for address, _, name in map(str.split, lines)}


def assert_kernel_is_identified(guest: Guest, recording: Recording) -> int:
    """Compares the build-id and _stext with the guest's own. Returns the address of _stext."""
    notes = guest.fetch_file("/sys/kernel/notes").read_bytes()
    build_id = notes.split(b"\3\0\0\0GNU\0")[1][:20].hex()
    start = read_kernel_symbols(guest, "_stext")["_stext"]
    assert read_build_ids(recording.data)["[kernel.kallsyms]"] == build_id
    assert re.search(rf"\[{start:#x}\(.*\[kernel.kallsyms\]_stext", run_command(
        "perf", "script", "-f", "--show-mmap-events", "-F", "pid", "-i", recording.data))
    assert recording.count_samples_in(build_id) >= 0.9 * recording.summary["kernel_samples"] > 0
    return start


def assert_kernel_records_are_valid(guest: Guest, recording: Recording,
                                    kind: type[oracle.Code] = oracle.Code) -> None:
    """Validates the kernel-only stacks against the kernel's text. On arm64 it needs nokaslr."""
    samples = list(filter(oracle.stays_in_kernel, oracle.read_samples(recording.data)))
    records = oracle.get_records(samples)
    assert len(records) >= 200
    pages = {address & -oracle.PAGE_SIZE for r in records for address in r[:2]}
    entries = base64.b64encode(b"".join(page.to_bytes(8, "little") for page in pages)).decode()
    guest.sh(f"echo {entries} | base64 -d >/tmp/pages; /in/kcore-pages /tmp/pages >/tmp/text")
    print(f"{len(records)} kernel records to check")
    assert oracle.disassemble_kernel(guest.fetch_file("/tmp/text").read_bytes(),
                                     kind).validate(samples) == []
