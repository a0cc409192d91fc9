# SPDX-License-Identifier: GPL-2.0
"""Precise samples on Intel's vPMU models, and the timer-based taken-branch event."""

import json
import re
from collections import Counter

import pytest

import guides
import oracle
from bare_guest import format_bare_guest
from guest_checks import assert_32_bit_stacks, validate_user_stacks
from guests import UNMIGRATABLE
from host_kernel import add_kprobes, enable_mediated_pmu, remove_kprobes
from machines import AMD, PLAIN, PLAIN_DEBUG, VMX_ARCH_LBR, VMX_ARCH_LBR_7, VMX_LEGACY_LBR
from matrix import also_runs_on, needs_guest, requires, runs_on, soak
from shell import PERF_RECORD
from workspace import run_command


def format_taken_branches(guest, precision="upp"):
    return f"-e r20c4:{precision} -c {20011 if guest.machine.has_vmx else 500009}"


def find_inconsistent_states(shell, code, options, with_xmm=True):
    """The samples of "branches state" whose registers are not those of their address."""
    def parse_register(name, line):
        return int(re.search(f" {name}:(\\w+)", line)[1], 16)

    shell.sh(f"{PERF_RECORD} {options} --intr-regs=r8{',xmm0' * with_xmm} -o /tmp/perf.data"
             " /in/branches state -s 1")
    text = run_command("perf", "script", "-f", "-F", "ip,iregs", "-i",
                       shell.fetch_file("/tmp/perf.data"))
    violations, offsets = [], Counter()
    for line in text.splitlines():
        block, offset = divmod(int(line.split()[0], 16) - code.symbols["known_blocks"], 32)
        if 0 <= block < 16:
            offsets[offset] += 1
            r8, expected_offset = parse_register("R8", line), offset // 3 if offset <= 6 else 0
            if r8 % 32 != (2 * block + min(offset // 3, 2)) % 32 or (
                    with_xmm and r8 - parse_register("XMM0", line) != expected_offset):
                violations.append(line)
    assert offsets.total() > 20
    return violations, offsets


def assert_consistent_registers(guest, code, with_xmm):
    violations, offsets = find_inconsistent_states(guest, code,
                                                   f"{format_taken_branches(guest)} -b", with_xmm)
    assert violations == [] and offsets[11] + offsets[14] > 0.9 * offsets.total()
    assert find_inconsistent_states(guest, code, f"-e cycles:P {guest.format_period()}",
                                    with_xmm)[0] == []


@soak
@runs_on(PLAIN)
@needs_guest(budget="off", cpu="Haswell-noTSX")
def test_haswell_address_and_registers_are_consistent(guest, code):
    """perf probes for the XMM registers with a period of 1, which Linux refuses on Haswell."""
    assert_consistent_registers(guest, code, with_xmm=False)


@runs_on(PLAIN, soak=[PLAIN_DEBUG, AMD, VMX_ARCH_LBR])
def test_invalid_ds_area_gives_no_record(lab):
    lines = lab.sh(format_bare_guest(lab, "budget=off", "debug-store",
                                     vpmu="arch-lbr")).splitlines()
    assert [line for line in lines if not line.startswith("ok ")] == [] and len(lines) == 12


@runs_on((PLAIN, "intel"), soak=[(PLAIN, "legacy"), VMX_ARCH_LBR])
@needs_guest(budget="off")
class TestEmulated:
    @pytest.fixture(scope="class")
    def guest(self, shared_guest):
        shared_guest.unthrottle_perf(400)
        assert shared_guest.get_vcpu()["precise"] == "emulated"
        return shared_guest

    @also_runs_on(VMX_LEGACY_LBR)
    def test_address_is_the_newest_branch(self, guest, code):
        initial_stats = guest.get_stats()
        guest.unthrottle_perf()
        samples = guest.run_perf(f"{format_taken_branches(guest)} -b", "/in/branches mixed -s 4")
        delta = guest.get_stats() - initial_stats
        print(len(samples), dict(delta))
        assert validate_user_stacks(guest, code, samples) == []
        assert delta["precise_samples"] == pytest.approx(len(samples), rel=0.03)
        assert len(samples) > 30
        exact_count = sum(bool(s.stack) and s.ip == s.stack[-1].source for s in samples)
        assert exact_count > 0.95 * delta["full_stacks"] > 0.5 * len(samples)
        # The handler reads its status and controls. Each record would take three reads more.
        assert delta["msr_reads"] < 8 * len(samples)

    def test_address_and_registers_are_consistent(self, guest, code):
        assert_consistent_registers(guest, code, with_xmm=True)

    @soak
    @runs_on((PLAIN, "intel"))
    @pytest.mark.parametrize("unwinder", ["fp", "dwarf"])
    def test_default_event_has_valid_call_chains(self, guest, unwinder):
        """The C library has no frame pointers, so with fp only the first entry is checked."""
        initial_stats = guest.get_stats()
        guest.sh(f"{PERF_RECORD} -F 200 --call-graph {unwinder} -o /tmp/perf.data"
                 " /in/branches mixed -s 1")
        assert (guest.get_stats() - initial_stats)["precise_samples"] > 20
        call_chains = [chain.split() for chain in guest.sh(
            "perf script -F ip,sym -i /tmp/perf.data").split("\n\n")]
        libc_chains = [
            chain for chain in call_chains
            if chain[1:2] and re.search("printf|itoa|msort", chain[1])]
        assert len(libc_chains) > 0.2 * len(call_chains)
        if unwinder == "dwarf":
            assert [chain for chain in libc_chains if "main" not in chain] == []

    @soak
    @runs_on((PLAIN, "legacy"), VMX_ARCH_LBR)
    def test_documented_commands_give_records(self, guest):
        guest.unthrottle_perf(400)
        for line in guides.get_unique_options("Intel"):
            workload = "kernel" if " -a " in line else "mixed"
            line = line.replace("500009", "50021") if guest.machine.has_vmx else line
            samples = guest.run_perf(line, f"/in/branches {workload} -s 1", record=PERF_RECORD)
            assert len(oracle.get_records(samples)) > 100, line
        guest.unthrottle_perf()

    @soak
    @runs_on((PLAIN, "intel"))
    def test_doctor_commands_give_records(self, guest):
        lines = json.loads(guest.lab.run(f"hvpmu doctor --json {guest.name}").out)["lines"]
        guest.unthrottle_perf(400)
        for line in lines:
            options = line["command"].removeprefix("perf record").removesuffix("-- PROGRAM")
            workload = "kernel" if " -a " in options else "mixed"
            assert oracle.get_records(guest.run_perf(options,
                                                     f"/in/branches {workload} -s 1")), line
        guest.unthrottle_perf()
        assert len(lines) == 4

    @soak
    @requires(has_vmx=True)
    def test_pmi_is_one_sample_while_a_precise_one_is_deferred(self, guest):
        """Both counters overflow at once. If that is at a system call, the precise one must wait.

        KVM raises a few more PMIs than the guest takes: its handler runs with LVTPC masked.
        """
        def count_pmis():
            return int(guest.sh("grep PMI: /proc/interrupts").split()[1])

        guest.unthrottle_perf()
        add_kprobes(guest.lab, "kvm_pmu_deliver_pmi")
        try:
            initial_stats, initial_pmi_count = guest.get_stats(), count_pmis()
            guest.sh(f"{PERF_RECORD} -e '{{r00c4:upp,r00c4:u}}' -c 211 -b -o /tmp/perf.data"
                     " dd if=/dev/zero of=/dev/null bs=1 count=5000")
            delta, pmi_count = guest.get_stats() - initial_stats, count_pmis() - initial_pmi_count
        finally:
            raised_count, = remove_kprobes(guest.lab)
        print(pmi_count, raised_count, dict(delta))
        assert delta["precise_samples"] > 20 and pmi_count <= delta["samples"] <= raised_count

    @runs_on(VMX_ARCH_LBR)
    def test_branch_misses_get_no_sample_and_a_drop_cause(self, guest):
        initial_stats = guest.get_stats()
        samples = guest.run_perf("-e branch-misses:uppp -c 1009", "/in/branches path -s 1")
        assert samples == [] and (guest.get_stats() - initial_stats)["drop_event_address"]

    @soak
    @runs_on((PLAIN, "legacy"), VMX_ARCH_LBR)
    def test_32_bit_programs(self, guest):
        assert_32_bit_stacks(guest)

    @soak
    @runs_on((PLAIN, "legacy"))
    def test_sampling_continues_after_a_restore(self, guest, code):
        with guest.run_background(f"{PERF_RECORD} {format_taken_branches(guest)} -b"
                                  " -o /tmp/perf.data /in/branches path"):
            guest.wait_for_stat("precise_samples", 20)
            guest.lab.sh(f"virsh managedsave {guest.name}; virsh start {guest.name}")
            guest.wait_for_stat("precise_samples", 40)
        violations, checked_count = oracle.validate_path(code, guest.read_samples())
        assert violations == [] and checked_count > 40

    @requires(has_kvm_counters=False)
    def test_taken_branches_are_sampled_but_not_counted(self, guest):
        output = guest.sh("perf stat -x, -e r20c4:u /in/branches ratio -n 20 2>&1 >/dev/null")
        assert output.startswith("0,") and "0x20c4, which counts nothing" in guest.read_log()


@soak
@runs_on(VMX_ARCH_LBR_7)
def test_mediated_pmu_has_precise_samples_across_a_restore(lab, code):
    with enable_mediated_pmu(lab), lab.define_guest("mediated", cpu="host-passthrough",
                                                    memory=384) as guest:
        guest.unthrottle_perf()
        with guest.run_background(f"{PERF_RECORD} {format_taken_branches(guest)} -b"
                                  " -o /tmp/perf.data /in/branches path"):
            guest.wait_for_stat("precise_samples", 20)
            lab.sh("virsh managedsave mediated; virsh start mediated")
            guest.wait_for_stat("precise_samples", 200)
        violations, checked_count = oracle.validate_path(code, guest.read_samples())
    assert violations == [] and checked_count > 200


@runs_on(VMX_ARCH_LBR)
class TestHardware:
    @soak
    def test_stock_linux_detects_pebs(self, lab, code):
        assert "PEBS fmt4+-baseline" in lab.sh("dmesg")
        lab.unthrottle_perf()
        samples = lab.run_perf("-e r20c4:upp -c 20011 -b", "/in/branches path -n 5")
        assert code.validate_native(samples) == [] and len(samples) > 50
        assert sum(s.ip == s.stack[-1].source for s in samples) > 0.95 * len(samples)
        assert find_inconsistent_states(lab, code, "-e r20c4:upp -c 100003")[0] == []

    @soak
    def test_guest_has_kvm_pebs(self, lab, code):
        """KVM's is not adaptive, so Linux takes it only for some events."""
        with lab.define_guest("kvms", cpu="host-passthrough",
                              memory=384).edit_xml(UNMIGRATABLE) as guest:
            guest.unthrottle_perf()
            assert "PEBS fmt4+, " in guest.sh("dmesg")
            assert guest.get_vcpu()["precise"] == "kvm"
            lab.sh("virsh managedsave kvms; virsh start kvms")
            samples = guest.run_perf("-b -c 300007", "/in/branches path -n 10")
            violations, checked_count = oracle.validate_path(code, samples)
            assert violations == [] and checked_count > 20
            guest.sh(
                f"{PERF_RECORD} -e r00c0:upp -c 100003 -o /tmp/perf.data /in/branches path -n 5")
            addresses = [
                int(word, 16) for word in run_command("perf", "script", "-f", "-F", "ip", "-i",
                                                      guest.fetch_file("/tmp/perf.data")).split()]
        # The lab's PEBS is always of a branch, and an ordinary sample of its target.
        assert len(addresses) > 50 and all(code.instructions[address].kind for address in addresses)
