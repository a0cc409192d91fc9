# SPDX-License-Identifier: GPL-2.0
"""With the default flag, a guest's perf gives correct results or none."""

import base64
import contextlib
import re
import shlex
from collections import Counter

import pytest

import oracle
from bare_guest import format_bare_guest
from host_kernel import enable_mediated_pmu
from machines import AMD, AMD_7, ARCH_LBR, PLAIN, VMX_ARCH_LBR_7
from matrix import needs_guest, runs_on, soak
from polling import wait_until
from recording import Recording
from shell import PERF_RECORD
from workspace import PROGRAMS, run_command

JIT_JUMP, JIT_FIRST_TARGET, JIT_SECOND_TARGET = 0x20000000, 0x20000002, 0x20000010
BRSTACK_TEST = "/usr/lib/perf-core/tests/shell/test_brstack.sh"
# The lab's root disk has no compiler. This one saves its input and fails, unless the lab
# has supplied the program for exactly that input.
COMPILER = """#!/bin/sh -e
echo "$1 $2" >/tmp/cc/options
cmp -s "$3" /tmp/cc/program.c || { cp "$3" /tmp/cc/program.c; exit 1; }
cp /tmp/cc/program "$5"
"""
# The script splits words with "xargs -n1", whose process for each record takes the lab minutes.
XARGS = """#!/bin/sh
tr -s ' ' '\\n' | grep .
"""


def write_executable(guest, path, content):
    guest.sh(f"echo {base64.b64encode(content).decode()} | base64 -d >{path}; chmod +x {path}")


def record_stacks(guest, event):
    samples = guest.run_perf(f"-b -e {event}", "/in/branches path -s 3")
    return [sample for sample in samples if sample.stack]


def run_brstack_test(guest, directory):
    command = f"PATH=/tmp/cc:$PATH {BRSTACK_TEST}"
    # It runs perf 17 times, which is slow unless the guest's kernel symbols are hidden.
    guest.unthrottle_perf(200)
    guest.sh("mkdir /tmp/cc; busybox mount --bind /dev/null /proc/kallsyms")
    write_executable(guest, "/tmp/cc/cc", COMPILER.encode())
    write_executable(guest, "/tmp/cc/xargs", XARGS.encode())
    assert guest.run(command).status == 1
    (directory / "program.c").write_text(guest.sh("cat /tmp/cc/program.c"))
    run_command("cc", *shlex.split(guest.sh("cat /tmp/cc/options")), directory / "program.c", "-o",
                directory / "program")
    write_executable(guest, "/tmp/cc/program", (directory / "program").read_bytes())
    initial_stats = guest.get_stats()
    result = guest.run(command)
    print(dict(guest.get_stats() - initial_stats))
    assert result.status == 0, result.out + result.err
    assert result.out.count("Testing") == 8


@soak
@runs_on((AMD, "amd"), (ARCH_LBR, "intel"))
def test_perf_branch_stack_test_passes(guest, tmp_path):
    run_brstack_test(guest, tmp_path)


@runs_on(PLAIN)
def test_pci_bar_is_refused_as_ds_area(lab):
    """The lab host has no driver for its emulated AHCI controller."""
    command = format_bare_guest(lab, "budget=off", "debug-store", vpmu="arch-lbr")
    lines = lab.sh(f"{command} /sys/bus/pci/devices/0000:00:1f.2/resource5").splitlines()
    assert "ok a buffer in a BAR" in lines
    assert [line for line in lines if not line.startswith("ok ")] == []


@soak
@runs_on(AMD_7, VMX_ARCH_LBR_7)
def test_linux_7_statistics_match_the_samples_after_cpu_hotplug(lab, code):
    """On VMX the guest has the mediated PMU. A stack that perf cannot get must count as a drop."""
    has_vmx = lab.machine.has_vmx
    with enable_mediated_pmu(lab) if has_vmx else contextlib.nullcontext(), lab.define_guest(
            "hotplug", cpu="host" if has_vmx else "intel", vcpus=2, memory=512,
            flag='budget="off"') as guest:
        guest.unthrottle_perf()
        guest.sh("cd /sys/devices/system/cpu/cpu1; echo 0 >online; echo 1 >online")
        initial_stats = guest.get_stats()
        samples = guest.run_perf("-b -c 3000017", "/in/branches path -s 1",
                                 record=f"taskset 2 {PERF_RECORD}")
        delta = guest.get_stats() - initial_stats
    stack_count = sum(bool(sample.stack) for sample in samples)
    assert samples and oracle.validate_path(code, samples)[0] == []
    assert delta["full_stacks"] <= stack_count
    assert stack_count or delta["drop_debug_store"] >= len(samples), delta


@runs_on((PLAIN, "intel"))
@needs_guest(vcpus=2)
class TestIntelModel:
    def validate_one_run(self, guest, code, period, cpu_mask):
        """Returns the count of stacks that lie in the known path."""
        initial_stats = guest.get_stats()
        samples = guest.run_perf(f"-b {period}", "/in/branches path -s 1",
                                 record=f"taskset {cpu_mask} {PERF_RECORD}")
        delta = guest.get_stats() - initial_stats
        violations, checked_count = oracle.validate_path(code, samples)
        print(cpu_mask, len(samples), checked_count, dict(delta))
        assert violations == []
        assert delta["precise_samples"] == pytest.approx(len(samples), abs=1)
        assert delta["full_stacks"] <= sum(bool(sample.stack) for sample in samples)
        return checked_count

    def assert_records(self, guest, code, period, cpu_masks=(2,)):
        for mask in cpu_masks:
            # On a loaded machine a run may have samples only in its start-up code.
            assert any(self.validate_one_run(guest, code, period, mask) for _ in range(5))
        assert not re.search("WARNING|PEBS record size", guest.sh("dmesg"))

    @pytest.mark.parametrize("period", ["", pytest.param("-c 6000011", marks=soak)])
    def test_cpu_has_records_after_offline_and_online(self, guest, code, period):
        self.assert_records(guest, code, period)
        guest.sh("cd /sys/devices/system/cpu/cpu1; echo 0 >online; echo 1 >online")
        self.assert_records(guest, code, period)

    def test_no_watchpoint_hit_is_missed_during_a_host_recording(self, guest):
        with guest.run_background("taskset 1 /in/branches mixed"), Recording(guest) as recording:
            recording.wait_for_samples(5)
            initial_stats = guest.get_stats()
            write_count, hit_count = guest.sh("taskset 1 /in/watchpoint 700").split()
            delta = guest.get_stats() - initial_stats
        print(write_count, hit_count, dict(delta))
        assert hit_count == write_count and delta["bursts"] > 5

    @pytest.fixture(scope="class")
    def cycles_stack_count(self, guest):
        return len(record_stacks(guest, "cycles:u"))

    @pytest.mark.parametrize("event", [
        "event=0xc4,umask=0x20/pu", pytest.param("event=0xc4,umask=0xfe/pu", marks=soak),
        pytest.param("event=0x88,umask=0x40/pu", marks=soak)])
    def test_gcc_auto_profiles_events_use_the_budget(self, guest, code, cycles_stack_count, event):
        initial_stats = guest.get_stats()
        stacks = record_stacks(guest, f"cpu/{event}")
        print(len(stacks), cycles_stack_count, dict(guest.get_stats() - initial_stats))
        assert oracle.validate_path(code, stacks)[0] == []
        assert len(stacks) > cycles_stack_count / 4 > 2

    @soak
    def test_each_cpu_has_records_after_a_suspend(self, guest, code):
        self.assert_records(guest, code, "", (1, 2))
        guest.spawn("sleep 1; echo mem >/sys/power/state")
        wait_until(lambda: "pmsuspended" in guest.lab.sh(f"virsh domstate {guest.name}"), "suspend")
        guest.lab.sh(f"virsh dompmwakeup {guest.name}")
        self.assert_records(guest, code, "", (1, 2))

    @pytest.fixture
    def no_budget(self, guest):
        """Within the default budget, the lab gives these programs only a few stacks."""
        guest.lab.sh(f"hvpmu set {guest.name} budget=off")
        yield
        guest.lab.sh(f"hvpmu set {guest.name} budget=10")

    @pytest.mark.parametrize("mode", ["store", pytest.param("string", marks=soak), "data"])
    def test_write_through_an_alias_gives_no_invalid_path(self, no_budget, guest, mode):
        code = oracle.disassemble_program(PROGRAMS / "jit")
        initial_stats = guest.get_stats()
        samples = guest.run_perf(f"-e cycles:u {guest.fixed_period} -j any,u", f"/in/jit {mode}")
        targets = Counter(record.target for record in oracle.get_records(samples))
        delta = guest.get_stats() - initial_stats
        print(len(samples), targets[JIT_SECOND_TARGET], dict(delta))
        assert targets[JIT_FIRST_TARGET] == targets[code.symbols["jit_never"]] == 0
        if mode == "string":
            # A store to an unknown address cannot be predicted, so its patch ends the trace.
            assert delta["drop_diverged"] > 10
        else:
            assert targets.total() > 50 and (mode != "store" or targets[JIT_SECOND_TARGET] > 10)

    def test_patch_by_another_vcpu_gives_no_invalid_path(self, no_budget, guest):
        steps = oracle.disassemble_program(PROGRAMS / "jit").symbols["jit_steps"]
        initial_stats, false_count = guest.get_stats(), 0
        samples = guest.run_perf(f"-e cycles:u {guest.fixed_period} -j any,u",
                                 "/in/jit thread >/tmp/log")
        log = guest.fetch_file("/tmp/log").read_bytes()
        for sample in samples:
            step, is_false = None, False
            for record in sample.stack:
                if 0 <= record.target - steps < len(log):
                    step = record.target - steps
                elif record.source == JIT_JUMP and step is not None:
                    is_false |= log[step] != (record.target == JIT_SECOND_TARGET)
            false_count += is_false
        print(len(samples), Counter(log), dict(guest.get_stats() - initial_stats))
        assert set(log) == {0, 1} and len(samples) > 10
        assert false_count == 0

    @soak
    def test_perf_branch_stack_test_passes(self, guest, tmp_path):
        """With timer-based counters, the default budget gives its program only 1 or 2 stacks."""
        guest.lab.sh(f"hvpmu set {guest.name} budget=50")
        run_brstack_test(guest, tmp_path)
