# SPDX-License-Identifier: GPL-2.0
"""Stock Linux, without hvpmu, validates the lab's emulated processors."""

from collections import namedtuple

import pytest

import chains
import oracle
from host_kernel import build_test_module, read_access_counts
from machines import Machine
from matrix import runs_on, soak
from oracle import split_at_kernel
from workspace import PROGRAMS, TOP, fetch_component, run_command

pytestmark = soak


# The events are the raw codes of instructions, branches and taken branches.
Pmu = namedtuple("Pmu", "driver depth events newest_source")
INTEL_PMU = Pmu("Architectural LBR", 32, ("c0", "c4", "20c4"), 0x1500)
LEGACY_PMU = Pmu("Intel PMU driver", 32, INTEL_PMU.events, 0x680)
AMD_PMU = Pmu("AMD PMU driver", 16, ("c0", "c2", "c4"), 0xc0010300)
MSR_DEBUGCTL = 0x1d9
MSR_XSS = 0xda0
MSR_LBR_CTL = 0x14ce
MSR_LBR_TO = 0x1600
LBR_COMPONENT = 1 << 15

PERIOD = "-e cycles:u -c 100003"
RATIO_WORKLOAD = "/in/branches ratio -n 10"
RATIO_STEPS = 1000000  # of 9 instructions, and one in ten of 10


def runs_without_module(processor, *switches, lbr_depth=None):
    return runs_on(Machine(processor, switches, lbr_depth, has_module=False))


def get_pmu(lab):
    return {"amd-lbr-v2": AMD_PMU, "legacy-lbr": LEGACY_PMU, "arch-lbr": INTEL_PMU}[lab.machine.lbr]


def get_lbr_depth(lab):
    return lab.machine.lbr_depth or get_pmu(lab).depth


def has_xsaves(lab):
    return lab.machine.lbr == "arch-lbr" and "no-xsaves" not in lab.machine.switches


@pytest.fixture(scope="module")
def host(lab):
    lab.unthrottle_perf()
    return lab


@pytest.fixture(scope="class")
def guest(host):
    with host.define_guest("guest", flag="off") as shell:
        shell.unthrottle_perf()
        yield shell


def assert_full(host, samples):
    """Linux filters once more, so a lax hardware filter gives short stacks."""
    lengths = sorted(len(sample.stack) for sample in samples)
    assert len(lengths) >= 50
    assert lengths[len(lengths) // 2] == lengths[-1] == get_lbr_depth(host)


def run_perf_stat(shell, events, command, options=""):
    """The counts of a group of events, which start and stop together."""
    lines = shell.sh(f"perf stat -x, {options} -e '{{{events}}}' -- {command}"
                     " 2>&1 >/dev/null").splitlines()
    return [int(line.split(",")[0]) for line in lines]


def assert_rdpmc_is_exact(shell, pmu):
    counts = [int(word) for word in shell.sh(
        f"for event in {' '.join(pmu.events)}; do"
        " /in/counted $event 2; /in/counted $event 2002; done").split()]
    assert [long - short for short, long in zip(counts[::2], counts[1::2])
            ] == [13000, 6000, 5000]


def assert_stat_is_exact(shell, emulated=0):
    cycles, instructions, misses = run_perf_stat(
        shell, "cycles:u,instructions:u,branch-misses:u", RATIO_WORKLOAD)
    assert 0 <= instructions + 10 * misses - cycles <= emulated
    # The C library's start and end add a little.
    assert instructions == pytest.approx(9.1 * RATIO_STEPS, rel=0.01)
    # A misprediction occurs when the 90:10 branch changes direction: 2 * 0.9 * 0.1.
    assert misses == pytest.approx(0.18 * RATIO_STEPS, rel=0.03)


def assert_overflows_interrupt(shell, code):
    samples = shell.run_perf("-e instructions:u -c 100003", RATIO_WORKLOAD)
    selected_samples = [sample for sample in samples if
                        code.symbols["ratio_often"] <= sample.ip < code.symbols["path"]]
    assert len(selected_samples) == pytest.approx(9.1 * RATIO_STEPS / 100003, abs=2)


def is_retained_in_idle(host):
    host.write_msr(get_pmu(host).newest_source, 0x1234)
    host.sh("sleep 0.3")
    return {0x1234: True, 0: False}[host.read_msr(get_pmu(host).newest_source)]


class Records:
    """Tests that pass with any processor switch except corrupt."""

    def test_driver_detects_the_lbr(self, host):
        log = host.sh("dmesg | grep -E 'Performance Events|LBR'")
        assert get_pmu(host).driver in log
        assert f" {get_lbr_depth(host)}-deep LBR" in log
        assert ("XSAVE Architectural LBR" in log) == has_xsaves(host)

    def test_records_are_valid_and_full(self, host, code):
        samples = host.run_perf(f"{PERIOD} -j any,u", "/in/branches mixed -n 100")
        assert not code.validate_native(samples)
        assert_full(host, samples)

    def test_records_follow_a_known_path(self, host, code):
        samples = host.run_perf(f"{PERIOD} -j any,u", "/in/branches path -n 5")
        violations, checked_count = oracle.validate_path(code, samples)
        assert not violations
        assert checked_count >= 50

    def test_idle_clears_only_with_the_switch(self, host):
        assert is_retained_in_idle(host) == ("idle-clears" not in host.machine.switches)


class Counters:
    def test_rdpmc_is_exact(self, host):
        assert_rdpmc_is_exact(host, get_pmu(host))

    def test_stat_is_exact(self, host):
        assert_stat_is_exact(host)

    def test_overflows_interrupt(self, host, code):
        assert_overflows_interrupt(host, code)

    def test_records_freeze_at_the_overflow(self, host):
        samples = host.run_perf(
            f"-e r{get_pmu(host).events[2]}:u -c 50021 -j any,u,k", RATIO_WORKLOAD)
        assert_full(host, samples)
        assert all(sample.stack[-1].target == sample.ip for sample in samples)


class Filters:
    @pytest.mark.parametrize("name, kinds", [
        ("cond", {"cond"}),
        ("any_call", {"call", "ind_call"}),
        ("any_ret", {"return"}),
        ("ind_call", {"ind_call"}),
        ("ind_jmp", {"ind_jump"}),
        ("call", {"call"})])
    def test_type_filter(self, host, code, name, kinds):
        samples = host.run_perf(f"{PERIOD} -j {name},u", "/in/branches mixed -n 100")
        selected_samples = split_at_kernel(samples)
        assert not code.validate(selected_samples, filtered=True)
        assert set(map(code.get_kind, oracle.get_records(selected_samples))) == kinds
        assert_full(host, samples)

    def test_kernel_filter(self, host):
        samples = host.run_perf("-e cycles:k -c 100003 -j any,k", "/in/branches kernel -n 300")
        assert_full(host, samples)
        assert all(oracle.is_kernel(record.target)
                   for record in oracle.get_records(samples))


class CallStacks:
    def test_call_chains_are_exact(self, host):
        """Three threads share a CPU, and Linux switches their LBR call stacks."""
        initial_counts = read_access_counts(host)
        samples = host.run_perf(f"{PERIOD} --call-graph lbr", "taskset 1 /in/chains 10 3")
        count_deltas = read_access_counts(host) - initial_counts
        violations, leaf_counts = chains.validate(samples, with_roots="no-xsaves"
                                                  not in host.machine.switches)
        assert not violations
        assert all(leaf_counts[leaf] >= 20 for leaf in chains.EXPECTED_CALL_CHAINS)
        if not has_xsaves(host):
            assert count_deltas["xsaves"] == count_deltas["xrstors"] == 0
            assert count_deltas["reads"] > len(samples) and count_deltas["writes"] > 100
        else:
            assert count_deltas["xsaves"] > len(samples) and count_deltas["xrstors"] > 100
            # Linux reads one register at a switch, to see if records were lost.
            assert count_deltas["reads"] < count_deltas["xsaves"] and count_deltas["writes"] == 0


class MsrValidation:
    def test_unknown_register_faults(self, host):
        for access in (host.read_msr, lambda number: host.write_msr(number, 0)):
            with pytest.raises(AssertionError, match="Input/output error"):
                access(0x1234)

    def test_reserved_bit_faults(self, host):
        original_debugctl = host.read_msr(MSR_DEBUGCTL)
        host.write_msr(MSR_DEBUGCTL, original_debugctl)
        with pytest.raises(AssertionError, match="Input/output error"):
            host.write_msr(MSR_DEBUGCTL, original_debugctl | 1 << 40)


class CplChanges:
    """Through the registers, since Linux would filter the records again."""

    def test_only_branches_into_an_enabled_cpl_are_recorded(self, host):
        with host.run_background("taskset -c 1 /in/branches syscalls"):
            host.write_msr(MSR_LBR_CTL, 0x400005, cpu=1)  # far branches, in user mode
            host.sh("sleep 0.3")
            host.write_msr(MSR_LBR_CTL, 0, cpu=1)
        for i in range(8):
            assert host.read_msr(INTEL_PMU.newest_source + i, cpu=1) == 2 ** 64 - 1
            assert 0 < host.read_msr(MSR_LBR_TO + i, cpu=1) < 2 ** 63


class Corrupt:
    def test_oracle_detects_corrupt_records(self, host, code):
        samples = split_at_kernel(host.run_perf(f"{PERIOD} -j any,u", "/in/branches path -n 5"))
        assert len(code.validate(samples)) >= len(oracle.get_records(samples)) / 8 > 50
        assert oracle.validate_path(code, samples)[0]

    def test_idle_clears(self, host):
        assert not is_retained_in_idle(host)


@runs_without_module("amd-lbr")
class TestAmd(Records, Counters, Filters, MsrValidation):
    def test_guest_rdpmc_is_exact(self, guest):
        assert_rdpmc_is_exact(guest, AMD_PMU)

    def test_guest_stat_is_exact(self, guest):
        """KVM counts the C library's CPUIDs as instructions, with no cycles."""
        assert_stat_is_exact(guest, emulated=100)

    def test_guest_overflows_interrupt(self, guest, code):
        assert_overflows_interrupt(guest, code)

    def test_guest_only_and_host_only(self, host, guest):
        events = "instructions:uG,instructions:uH,instructions:uGH"
        guest_count, host_count, total_count = run_perf_stat(
            host, events, guest.wrap_script("/in/branches ratio -n 100"), "-a")
        assert guest_count + host_count == total_count
        assert guest_count > 91 * RATIO_STEPS > host_count > 0
        guest_count, host_count, total_count = run_perf_stat(host, events, RATIO_WORKLOAD)
        assert guest_count == 0 < host_count == total_count


@runs_without_module("intel-lbr")
class TestIntel(Records, Counters, Filters, CallStacks, MsrValidation, CplChanges):
    """Arch LBR with its native driver, on QEMU."""


@runs_without_module("vmx-arch-lbr")
class TestVmxArch(Records, Counters, CallStacks, MsrValidation, CplChanges):
    def test_vmcs_can_switch_the_lbr(self, host):
        """The guest is the firmware, which has 32-bit addresses."""
        host.sh(f"insmod {build_test_module(host, 'guest-lbr')} control=0x7f0007;"
                "timeout 3 taskset -c 1 qemu-system-x86_64 -accel kvm -nodefaults"
                " -display none -m 32 ||:; rmmod guest_lbr")
        assert host.read_msr(MSR_LBR_CTL, cpu=1) == 0
        assert all(0 < host.read_msr(MSR_LBR_TO + i, cpu=1) < 2 ** 32 for i in range(8))


@runs_without_module("vmx-legacy-lbr")
class TestVmxLegacy(Records, Filters, CallStacks):
    def test_kvm_passes_the_lbr_through_to_an_unmigratable_guest(self, host, code):
        migratable_guest, unmigratable_guest = (
            host.define_guest(name, cpu="host-passthrough", flag="off",
                              memory=512)
            for name in ("migratable", "unmigratable"))
        with host.start_guests(
                migratable_guest,
                unmigratable_guest.edit_xml({"migratable='on'": "migratable='off'"})):
            assert "LBR" not in migratable_guest.sh("dmesg")
            unmigratable_guest.unthrottle_perf()
            samples = unmigratable_guest.run_perf(f"{PERIOD} -j any,u", "/in/branches path -n 5")
        violations, checked_count = oracle.validate_path(code, samples)
        assert not violations and checked_count >= 50


@runs_without_module("vmx-legacy-lbr", lbr_depth=16)
class TestVmxHaswell(Records, CallStacks):
    """A legacy LBR with 16 entries."""


@runs_without_module("arch-lbr")
class TestArch(MsrValidation, CplChanges):
    def test_guest_runs_while_host_lbr_is_enabled(self, host, guest):
        """KVM swaps XSS at every entry, and Linux's FPU state needs XSAVES."""
        initial_counts = read_access_counts(host)
        assert "hypervisor" in guest.sh("/in/branches mixed -n 10;"
                                        "grep flags /proc/cpuinfo")
        count_deltas = read_access_counts(host) - initial_counts
        assert count_deltas.keys() == {"exits"}
        flags = host.sh("grep -m 1 flags /proc/cpuinfo").split()
        assert {"svm", "npt", "arch_lbr", "xsaves"} <= set(flags)
        assert host.read_msr(MSR_XSS) == LBR_COMPONENT


@runs_without_module("amd-lbr", "corrupt", "idle-clears")
class TestAmdCorrupt(Corrupt):
    """LbrExtV2 that corrupts records."""


@runs_without_module("intel-lbr", "corrupt", "idle-clears")
class TestIntelCorrupt(Corrupt):
    """Arch LBR that corrupts records."""


@runs_without_module("amd-lbr", "idle-clears", lbr_depth=8)
class TestAmdShallow(Records):
    """LbrExtV2 with 8 entries."""


@runs_without_module("intel-lbr", "no-xsaves", lbr_depth=24)
class TestIntelWithoutXsaves(Records, CallStacks):
    """Arch LBR that Linux saves by MSR accesses."""


@runs_without_module("intel-lbr", "xsaves-skips-init", "idle-clears", lbr_depth=16)
class TestIntelClearedInIdle(Records, CallStacks):
    """Arch LBR that loses its records in idle states."""


class TestXsaves:
    """With no kernel: see tests/programs/bare/xsaves.c."""

    UD, GP = 6, 13
    EXPECTED = {
        "fault_xss": 0,
        "fault_xsaves": 0,
        "saved_components": LBR_COMPONENT,
        "saved_format": 1 << 63 | LBR_COMPONENT,
        "saved_depth": 32,
        "saved_record": 0x1234,
        "record_after_depth_write": 0,
        "restored_control": 0x7f0005,
        "restored_record": 0x1234,
        "record_from_other_depth": 0,
        "depth_from_other_depth": 32,
        "initial_control": 0,
        "initial_components": LBR_COMPONENT,
        "initial_record": 0,
        "fault_misaligned": GP,
        "fault_depth": GP,
        "fault_control": GP,
        "fault_index": GP,
        "fault_control_in_area": GP,
        "fault_without_xss": GP,
        "components_without_xss": 0,
        "fault_not_compacted": GP,
    }

    @pytest.mark.parametrize("processor, expected", [
        ("arch-lbr", EXPECTED),
        ("arch-lbr,xsaves-skips-init",
         EXPECTED | {"initial_components": 0, "initial_record": 0x1234}),
        ("arch-lbr,no-xsaves", {"fault_xss": GP, "fault_xsaves": UD})])
    def test_instructions(self, processor, expected):
        cpu = run_command("bash", "-ec", '. "$0"; get_x86_64_cpu_model "$1"',
                          TOP / "tools/lab/lib/processor.sh", processor)
        output = run_command(
            "env", f"LAB_PROCESSOR={processor}",
            "timeout", 60, fetch_component("emulator"),
            "-nodefaults", "-no-reboot", "-display", "none", "-cpu", cpu.strip(),
            "-L", "/usr/share/seabios", "-L", "/usr/share/qemu",
            "-debugcon", "file:/dev/stdout", "-kernel", PROGRAMS / "bare-xsaves")
        assert {name: int(value, 16) for name, value in
                map(str.split, output.splitlines())} == expected
