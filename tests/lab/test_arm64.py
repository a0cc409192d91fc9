# SPDX-License-Identifier: GPL-2.0
"""BRBE: Linux's own driver validates the emulator, and then guests validate hvpmu."""

import contextlib
import json
import re
import struct

import pytest

import oracle
from accounting import Session
from fault_injection import inject_fault
from host_kernel import preempt_cpu_1, unload_module
from lab import Lab
from machines import ARM64_PLAIN, BRBE_32, BRBE_64
from matrix import runs_on, soak
from polling import wait_until
from qemu_process import (QemuProcess, assert_migration_is_refused, assert_migration_succeeds,
                          disable_hvpmu, prefix_config, restore_guest, start_incoming)
from shell import PERF_RECORD
from workspace import ARM64_PROGRAMS, build_arm64_programs

pytestmark = runs_on(BRBE_64)
# The emulator's cycles are nanoseconds.
USER_OPTIONS = "-e cycles:u -c 20000003 -j any,u"
USER_AND_KERNEL = "-e cycles -c 20000003 -j any,u,k,save_type"


@pytest.fixture(scope="module", autouse=True)
def programs():
    build_arm64_programs()


@pytest.fixture(scope="module")
def code():
    return oracle.disassemble_program(ARM64_PROGRAMS / "branches", oracle.Arm64Code)


@pytest.fixture(scope="module")
def lab(machine):
    host_lab = Lab.get_shared(machine)
    host_lab.unthrottle_perf()
    return host_lab


@pytest.fixture(scope="module")
def guest(lab):
    with lab.define_guest("arm", flag='budget="off"', memory=512) as guest:
        guest.unthrottle_perf()
        yield guest


def assert_known_path(code, samples, minimum=10):
    violations, checked_count = oracle.validate_path(code, samples)
    assert violations == [] and checked_count >= minimum


def assert_valid_user_stacks(shell, code, depth):
    samples = []
    for seconds in (1, 2, 4):  # more if the lab is slow
        workload = f"sh -c '/in/branches path -s {seconds}; /in/branches mixed -s 1'"
        samples += [
            sample for sample in shell.run_perf(USER_OPTIONS, workload)
            if sample.ip in code.instructions]
        if oracle.validate_path(code, samples)[1] >= 10:
            break
    assert code.validate(samples) == []
    assert_known_path(code, samples)
    assert max(len(sample.stack) for sample in samples) == depth
    return samples


def assert_valid_across_exceptions(shell, code):
    """QEMU notices most overflows just before an exception or its return, which then goes
    unrecorded. Only about one stack in 150 holds a SYSCALL at depth 32, so this may take long.
    """
    samples, missing_types = [], {"SYSCALL", "ERET"}
    for seconds in (3, 6, 12, 24):
        samples += shell.run_perf(USER_AND_KERNEL, f"/in/branches syscalls -s {seconds}")
        missing_types -= {record.type for record in oracle.get_records(samples)}
        if not missing_types:
            break
    assert (code | shell.read_kernel_code(kind=oracle.Arm64Code)).validate(samples) == []
    assert not missing_types


@soak
@runs_on(BRBE_32)
def test_native_driver_gets_valid_records(lab, code):
    unload_module(lab)
    try:
        assert_valid_user_stacks(lab, code, lab.machine.lbr_depth)
        assert_valid_across_exceptions(lab, code)
        calls = lab.run_perf(USER_OPTIONS.replace("any", "ind_call"), "/in/branches path -s 1")
    finally:
        lab.sh("lab-module load")
    assert {code.get_kind(record) for record in oracle.get_records(calls)} == {"ind_call"}


def test_user_records_are_valid(lab, guest, code):
    assert_valid_user_stacks(guest, code, lab.machine.lbr_depth)


@soak
def test_all_counters_pinned_is_diagnosed(lab, guest):
    assert "counters" not in guest.get_diagnostics()
    with lab.run_background("perf stat -a -e " + ",".join(["cycles:D"] * 8)), guest.run_background(
            f"sh -c 'while :; do {PERF_RECORD} {USER_OPTIONS}"
            " -o /dev/null /in/branches path -s 1; done'"):
        wait_until(lambda: "counters" in guest.get_diagnostics(), "diagnostic", timeout_factor=0.3)
    assert guest.get_diagnostics()["counters"].endswith("; stop those events")


@soak
def test_kernel_records_are_valid(lab, guest, code):
    assert_valid_across_exceptions(guest, code)
    symbols = guest.sh("insmod /in/loops.ko; echo 0 >/proc/sys/kernel/kptr_restrict;"
                       "grep -F '[loops]' /proc/kallsyms; echo 2 >/proc/sys/kernel/kptr_restrict")
    samples = guest.run_perf(USER_AND_KERNEL, "sh -c 'echo 2 >/sys/module/loops/parameters/run'")
    kernel = guest.read_kernel_code(kind=oracle.Arm64Code)
    kernel.symbols = {name: int(address, 16)
                      for address, _, name, _ in map(str.split, symbols.splitlines())}
    samples = list(filter(oracle.stays_in_kernel, samples))
    assert kernel.validate(samples) == []
    assert_known_path(kernel, samples)


@soak
def test_host_counts_the_guests_samples(lab, guest):
    with Session(lab, "hvpmu stat --json arm") as stat, Session(
            lab, "perf stat -x';' -a -e hvpmu/samples/") as perf:
        samples = guest.run_perf(USER_OPTIONS, "/in/branches ratio -s 3")
    domain, = stat.parse_json()[-1]["domains"]
    assert len(samples) > 20 and domain["vcpus"][0]["counters"]["cycles"]
    assert [domain["samples"], *perf.parse_counts()] == pytest.approx([len(samples)] * 2, rel=0.05)


def measure_full_ratio(guest, code, depth):
    lab, initial_stats = guest.lab, guest.get_stats()
    guest.set_affinity("1")
    with preempt_cpu_1(lab, 1000):
        samples = guest.run_perf("-e cycles:u -c 30000001 -j any,u",
                                 "chrt -f 1 /in/branches slow -s 20")
    guest.set_affinity("0,1")
    samples = [s for s in samples if code.symbols["slow_leaves"] <= s.ip < code.symbols["forms"]]
    assert code.validate(samples) == oracle.validate_path(code, samples, "slow")[0] == []
    share = sum(len(sample.stack) == depth for sample in samples) / len(samples)
    print(f"{share:.1%} of {len(samples)} stacks are full", guest.get_stats() - initial_stats)
    assert len(samples) >= 60
    return share


@soak
def test_stacks_are_full_under_preemption(lab, guest, code):
    assert measure_full_ratio(guest, code, lab.machine.lbr_depth) >= 0.95


@soak
def test_save_and_disable_during_a_profile(lab, guest, code):
    with guest.run_background(
            f"{PERF_RECORD} {USER_OPTIONS} -o /tmp/perf.data /in/branches path"):
        for action in ("virsh save arm /tmp/saved; virsh restore /tmp/saved",
                       "hvpmu off; sleep 1; hvpmu on"):
            guest.wait_for_stat("full_stacks", 10)
            lab.sh(action)
        guest.wait_for_stat("full_stacks", 10)
    samples = guest.read_samples()
    assert code.validate(samples) == []
    assert_known_path(code, samples, 25)


@soak
def test_two_guests_and_host_perf_are_isolated(lab, guest):
    def format_perf_command(number, options):
        return f"{PERF_RECORD} {options} -o /tmp/perf.data /in/branches-{number} slow"

    # Too short for a stack to fill, so that stale records would be visible.
    short_period = "-e cycles:u -c 1000003 -j any,u"
    with lab.define_guest("other", flag='budget="off"', memory=512) as other:
        guests = [guest, other]
        other.unthrottle_perf()
        with contextlib.ExitStack() as running:
            for number, participant in enumerate(guests, 1):
                running.enter_context(
                    participant.run_background(format_perf_command(number, short_period)))
                participant.wait_for_stat("hardware_stacks")
                participant.set_affinity("1")
            running.enter_context(
                lab.run_background(f"taskset -c 1 {format_perf_command(3, short_period)}"))
            running.enter_context(preempt_cpu_1(lab, 3000))
            guest.wait_for_stat("saves", 2000)
            with lab.run_background(f"{PERF_RECORD} -C 1 -j any,u -c 20000003 -o /tmp/wide.data"):
                for participant in guests:
                    participant.wait_for_stat("drop_host", 5)
            guest.wait_for_stat("hardware_stacks", 5)
        guest.set_affinity("0,1")
        all_samples = [participant.read_samples() for participant in (*guests, lab)]
    for number, samples in enumerate(all_samples, 1):
        records = oracle.get_records(samples)
        print(len(records), "records of owner", number)
        assert len(records) > 200
        assert {address >> 28 for record in records for address in record[:2]} == {number}
        assert oracle.disassemble_program(ARM64_PROGRAMS / f"branches-{number}",
                                          oracle.Arm64Code).validate(samples) == []
    cpu_wide_records = oracle.get_records(lab.read_samples("/tmp/wide.data"))
    assert cpu_wide_records and not {1, 2} & {
        address >> 28 for record in cpu_wide_records for address in record[:2]}


@soak
def test_samples_over_the_budget_have_no_records(lab, code):
    with lab.define_guest("limited", memory=512) as guest:
        guest.unthrottle_perf()
        samples = guest.run_perf(USER_OPTIONS, "/in/branches path -s 10")
        stats = guest.get_stats()
    print(len(samples), "samples", stats)
    assert code.validate(samples) == [] and stats["drop_budget"]
    assert_known_path(code, samples)
    assert sum(not sample.stack for sample in samples) == pytest.approx(
        stats["drop_budget"], rel=0.1)


@soak
def test_stacks_are_short_when_save_is_removed(lab, guest, code):
    lab.sh("virsh destroy arm")
    with inject_fault(lab, "NO_SAVE"):
        guest.start()
        guest.unthrottle_perf()
        share = measure_full_ratio(guest, code, lab.machine.lbr_depth)
        lab.sh("virsh destroy arm")
    assert share < 0.3


def test_doctor_names_the_recorder(lab):
    doctor = json.loads(lab.sh("/usr/libexec/hvpmu/setup install; hvpmu doctor --json"))
    assert (doctor["recorder"], doctor["counters"], doctor["host"]["unit_depth"]) == (
        "brbe", "kvm", lab.machine.lbr_depth)
    assert lab.sh("hvpmu selftest").endswith("passed\n")


STATE_PATTERN = re.compile(rb"\x00\x04\x00umpvh.{248}", re.DOTALL)


def extract_states(stream: bytes) -> bytes:
    """Returns each vCPU's format 4 state in a stream, in its own byte order."""
    return b"".join(struct.pack("<32Q", *struct.unpack(">32Q", state))
                    for state in STATE_PATTERN.findall(stream))


def convert_to_format_1(stream: bytes) -> bytes:
    """Returns the stream as releases 0.1 and 0.2 wrote it: in format 1, without a header."""
    words = [0x000100756d707668, 0x0000004000004005, *5 * [0], 0xc0013b, 0x7e0080, *23 * [0]]
    stream, header_count = re.subn(rb"(?s)\x05\x13configuration/hvpmu.{52}", b"", stream)
    stream, state_count = STATE_PATTERN.subn(lambda _: struct.pack(">32Q", *words), stream)
    assert (header_count, state_count) == (1, 2)
    return stream


@soak
def test_migration_stream_determines_the_requirements(lab):
    """The guest's firmware sets VBAR_EL1, as any kernel does, and then waits."""
    stock_qemu, launcher = "/usr/bin/qemu-system-aarch64", "/usr/libexec/hvpmu/qemu-system-aarch64"
    # mov x0, #0x800; msr vbar_el1, x0; 1: wfi; b 1b
    firmware = b"".join(word.to_bytes(4, "little")
                        for word in (0xd2810000, 0xd518c000, 0xd503207f, 0x17ffffff))
    (lab.output_directory / "firmware").write_bytes(firmware)
    qemu_options = {"cpu": "host", "board": (
        "-accel kvm -M virt,gic-version=3 -nodefaults -display none -m 32 -smp 2"
        " -bios /out/firmware -device loader,file=/tmp/qemu/data,addr=0x41000000,force-raw=on")}

    def count_handles(qemu):
        return lab.sh(f"ls -l /proc/{qemu.pid}/fd").count("hvpmu-vcpu")

    with QemuProcess(lab, prefix_config("", launcher), **qemu_options) as source:
        with start_incoming(lab, stock_qemu, **qemu_options) as destination:
            assert_migration_is_refused(source, destination, "load of migration failed")
        with disable_hvpmu(lab), start_incoming(lab, launcher, **qemu_options) as destination:
            assert_migration_succeeds(source, destination)
            assert count_handles(destination) == count_handles(source) == 2
            destination.save("/tmp/qemu/saved")
    lab.sh("cp /tmp/qemu/saved /out/saved")
    stream = (lab.output_directory / "saved").read_bytes()
    (lab.output_directory / "format-1").write_bytes(convert_to_format_1(stream))
    with restore_guest(lab, launcher, "/out/format-1", **qemu_options) as restored:
        assert restored.get_run_state() == "running", restored.read_log()
        restored.save("/tmp/qemu/saved")
    lab.sh("cp /tmp/qemu/saved /out/saved-again")
    # Format 4's tag 16, with the example's BRBCR_EL1.
    assert extract_states((lab.output_directory / "saved-again").read_bytes()).count(
        b"\x10\0\3\0\x3b\x01\xc0") == 2
    with QemuProcess(lab, stock_qemu, **qemu_options) as source, \
            start_incoming(lab, prefix_config("", launcher), **qemu_options) as second:
        assert_migration_succeeds(source, second)
        assert count_handles(second) == 0
        with start_incoming(lab, stock_qemu, **qemu_options) as third:
            assert_migration_succeeds(second, third)


@soak
@runs_on(BRBE_32.derive(second_host=BRBE_64))
def test_live_migration_needs_the_module(lab, code):
    migrate = "virsh migrate --live --unsafe --undefinesource mover qemu+tcp://second/system"
    with lab.define_guest("mover", flag='budget="off"', vcpus=2, memory=512) as guest:
        guest.unthrottle_perf()
        with guest.run_background(
                f"taskset 2 {PERF_RECORD} {USER_OPTIONS} -o /tmp/perf.data /in/branches path"):
            guest.wait_for_stat("full_stacks", 10)
            unload_module(lab.second)
            assert lab.run(migrate).status
            guest.wait_for_stat("full_stacks", 10)
            lab.second.sh("lab-module load")
            lab.sh(migrate)
            guest.set_host(lab.second)
            guest.wait_for_stat("full_stacks", 10)
        samples, log = guest.read_samples(), guest.read_log()
    assert code.validate(samples) == []
    assert_known_path(code, samples, 25)
    assert max(len(sample.stack) for sample in samples) == 32
    assert "the hvpmu module is not loaded" in log


@soak
@runs_on(BRBE_32.derive("corrupt"))
def test_selftest_fails_on_corrupt_records(lab):
    assert "is not the branch that ran" in lab.run("hvpmu selftest").out


@soak
@runs_on(ARM64_PLAIN, *(BRBE_32.derive(kvm_arm_mode=mode) for mode in ("nvhe", "protected")))
def test_unsupported_host_gives_the_cause_and_still_traces(lab):
    cause = {None: "has no BRBE", "nvhe": "VHE",
             "protected": "KVM is protected"}[lab.machine.kvm_arm_mode]
    doctor = lab.run("hvpmu doctor")
    assert doctor.status == 1 and cause in doctor.out
    guest = lab.define_guest("unsupported", memory=128)
    with Session(lab, "perf stat -x';' -a -e hvpmu/switches/") as perf:
        lab.sh("virsh start unsupported; sleep 2; virsh destroy unsupported")
    assert perf.parse_counts()[0] and cause in guest.read_log()
