# SPDX-License-Identifier: GPL-2.0
"""hvpmu record on the Intel hosts, and on arm64."""

import oracle
from lab import Lab
from machines import BRBE_64, VMX_ARCH_LBR, VMX_PLAIN_6_1
from matrix import needs_guest, runs_on, soak
from recording import (assert_forked_child_is_identified, assert_kernel_is_identified,
                       assert_kernel_records_are_valid, measure_build_id_accuracy, read_build_id,
                       record_from_host, run_workloads)
from workspace import ARM64_PROGRAMS, PROGRAMS, build_arm64_programs

pytestmark = soak


def assert_user_mode(guest, program, code, options):
    """The second program is position-independent, and runs mostly in its C library."""
    with run_workloads(guest, "/in/branches path",
                       "bash -c 'while :; do x=$((x + 1)); done'") as pids:
        recording = record_from_host(guest, options, 150)
        assert measure_build_id_accuracy(guest, pids, recording.data) >= 0.95
    violations, checked_count = oracle.validate_path(code, oracle.read_samples(recording.data))
    assert violations == [] and checked_count >= 20
    assert recording.count_samples_in(read_build_id(program))
    assert {"bash", "libc.so.6"} <= {binary["name"] for binary in recording.summary["binaries"]}
    assert_forked_child_is_identified(guest, options)
    return recording.summary


def assert_kernel_mode(guest, options):
    with run_workloads(guest, "/in/branches syscalls"):
        recording = record_from_host(guest, f"{options} -j any", 100)
    assert recording.summary["unknown_user"] <= 0.05 * recording.summary["user_samples"]
    assert any(oracle.is_kernel(record.source)
               for record in oracle.get_records(oracle.read_samples(recording.data)))
    return assert_kernel_is_identified(guest, recording), recording


@runs_on(VMX_ARCH_LBR, VMX_PLAIN_6_1)
@needs_guest(budget="off")
def test_intel_host(shared_guest, code):
    summary = assert_user_mode(shared_guest, PROGRAMS / "branches", code, "-F 500")
    assert bool(summary["hardware_stacks"]) == shared_guest.machine.has_lbr
    assert_kernel_records_are_valid(shared_guest, assert_kernel_mode(shared_guest, "-F 500")[1])


@runs_on(BRBE_64)
def test_arm64_host(machine):
    build_arm64_programs()
    lab, program = Lab.get_shared(machine), ARM64_PROGRAMS / "branches"
    with lab.define_guest("recorded", flag='budget="off"', memory=512).edit_xml({" nokaslr":
                                                                                 ""}) as guest:
        code = oracle.disassemble_program(program, oracle.Arm64Code)
        summary = assert_user_mode(guest, program, code, "-F 100")
        assert summary["hardware_stacks"] >= 0.9 * summary["user_samples"]
        start, recording = assert_kernel_mode(guest, "-F 100")
        assert start != 0xffff800080010000, "no KASLR"
    # Its perf is newer than the one outside.
    assert "[kernel.kallsyms]" in lab.sh(f"perf report -i {recording.path} --stdio --sort dso_from")
    with lab.define_guest("fixed", flag='budget="off"', memory=512) as guest:
        assert_kernel_records_are_valid(guest,
                                        assert_kernel_mode(guest, "-F 100")[1], oracle.Arm64Code)
