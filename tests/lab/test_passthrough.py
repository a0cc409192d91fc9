# SPDX-License-Identifier: GPL-2.0
"""LBR passthrough, in which a guest reads the LBR itself: docs/dev/passthrough.md."""

import contextlib
import json

import pytest

import oracle
from bare_guest import format_bare_guest
from contention import HOST_OWNER
from fault_injection import inject_fault
from guest_checks import measure_exits_per_sample
from host_kernel import enable_mediated_pmu, shorten_time_slices
from machines import AMD, AMD_6_1, AMD_7, AMD_DEBUG, VMX_ARCH_LBR, VMX_ARCH_LBR_6_1, VMX_ARCH_LBR_7
from matrix import also_runs_on, requires, runs_on, soak
from polling import wait_until
from shell import PERF_RECORD, TRACING

pytestmark = runs_on(AMD, soak=[VMX_ARCH_LBR])
HOST_PERF = f"{PERF_RECORD} -a -b -c 2000000000 -o /dev/null"


def get_failures(output):
    assert output.endswith("ok the end\n")
    return [line for line in output.splitlines() if not line.startswith("ok ")]


@requires(has_vmx=False)
def test_stock_kvm_detects_lbr_virtualization(lab):
    assert "LBR virtualization supported" in lab.sh("dmesg")
    assert get_failures(lab.sh(format_bare_guest(lab, "state=off", "last-branch"))) == []


@runs_on(AMD, VMX_ARCH_LBR, soak=[AMD_6_1, AMD_7, AMD_DEBUG, VMX_ARCH_LBR_6_1, VMX_ARCH_LBR_7])
@pytest.mark.parametrize("attributes, task", [
    ("", "direct"), ("features=hardware", "unsampled"),
    pytest.param("features=hardware", "direct", marks=requires(kernel="6.12")),
    pytest.param("", "unsampled", marks=requires(kernel="6.12"))])
def test_bare_guest_reads_the_lbr(lab, attributes, task):
    assert get_failures(lab.sh(format_bare_guest(lab, attributes, task))) == []


@soak
@also_runs_on(AMD_6_1, AMD_7)
def test_selftest_and_doctor_report_passthrough(lab):
    report = json.loads(lab.run("hvpmu selftest --json").out)
    passthrough_trials = [trial for trial in report["trials"] if trial["direct_trial"]]
    assert [trial["problem"] for trial in report["trials"] if not trial["passed"]] == []
    assert len(passthrough_trials) == 2 and all(trial["judged_records"] > 600
                                                for trial in passthrough_trials)
    assert "direct: the guest reads" in lab.sh("hvpmu doctor")


@soak
def test_entry_hooks_are_removed_when_no_guest_records(lab):
    def has_entry_hooks():
        return "_handle_exit_irqoff" in lab.sh(f"cat {TRACING}/enabled_functions")

    with lab.run_background(format_bare_guest(lab, "access=emulated", "worst")):
        wait_until(lambda: not has_entry_hooks(), "removal of the hooks")
        with lab.run_background(format_bare_guest(lab, "", "spy 1 999999999")):
            wait_until(has_entry_hooks, "hooks")
        wait_until(lambda: not has_entry_hooks(), "removal of the hooks")


def run_leak_probes(lab, switch_count):
    """Two guests share a CPU with a task that host perf profiles. Returns their failures.

    For part of the time, a CPU-wide host event owns that CPU's LBR.
    """
    lab.unthrottle_perf()
    profiled_command = f"{PERF_RECORD} -b -c 10000019 -o /dev/null taskset -c 1 /in/preemptor 300"
    with lab.run_background(profiled_command), shorten_time_slices(lab):
        lab.sh("".join(
            f"taskset -c 1 {format_bare_guest(lab, '', f'spy {owner} {switch_count // 2}')}"
            f" >/tmp/spy{owner} 2>&1 </dev/null &" for owner in (1, 2)))
        wait_until(
            lambda: lab.run(f"{HOST_PERF} taskset -c 1 /in/branches-{HOST_OWNER} mixed -n 3;"
                            "sleep 1; pgrep -x pmu-vmm").status, "exit of pmu-vmm",
            timeout_factor=10)
    return [line for owner in (1, 2) for line in get_failures(lab.sh(f"cat /tmp/spy{owner}"))]


@pytest.mark.parametrize("switch_count", [8000, pytest.param(
    30000, marks=[soak, requires(has_vmx=False)])])
def test_no_guest_sees_a_foreign_address(lab, switch_count):
    assert run_leak_probes(lab, switch_count) == []


@soak
@pytest.mark.parametrize("injected", [
    "NO_MSR_INTERCEPT",
    # On AMD each vCPU's records are in its own VMCB, whatever the host LBR contains.
    pytest.param("NO_PASSTHROUGH_LOAD", marks=requires(has_vmx=True)),
    pytest.param("NO_PASSTHROUGH_PUT", marks=requires(has_vmx=True))])
def test_leak_is_detected_when_a_safeguard_is_removed(lab, injected):
    with inject_fault(lab, injected):
        assert any("no foreign address" in line for line in run_leak_probes(lab, 8000))


@soak
@requires(has_vmx=False)
def test_unknown_vcpu_svm_layout_stays_emulated(lab):
    with inject_fault(lab, "SVM_LAYOUT"):
        report = json.loads(lab.sh("hvpmu doctor --json"))
    assert (report["access"], report["why_emulated"], report["fit"]) == ("emulated", "kernel", True)


@soak
@runs_on(AMD.derive("no-v-lbr"), AMD.derive("v-lbr-skips-stack"), AMD.derive("leaky"),
         VMX_ARCH_LBR.derive("leaky"))
def test_unsupported_processor_stays_emulated(lab):
    cause = "processor" if "no-v-lbr" in lab.machine.switches else "failed-check"
    report = json.loads(lab.run("hvpmu doctor --json").out)
    assert (report["access"], report["why_emulated"]) == ("emulated", cause)
    assert ("FAIL      LBR passthrough"
            in lab.run("hvpmu selftest").out) == (cause == "failed-check")
    assert "not ok read with no trap" in lab.sh(format_bare_guest(lab, "", "direct"))
    if cause == "processor":
        assert len(get_failures(lab.sh(format_bare_guest(lab, "state=off", "last-branch")))) == 2


@contextlib.contextmanager
def start_linux(lab, name="direct", flag="on"):
    with lab.define_guest(name, cpu="host-passthrough", flag=flag, memory=768) as guest:
        guest.unthrottle_perf()
        yield guest


def validate_mixed_stacks(guest, code, samples):
    """Validates the stacks that have only the program's addresses and the kernel's."""
    checked_samples = [sample for sample in samples if all(
        oracle.is_kernel(address) or address < 1 << 28
        for record in sample.stack for address in record[:2])]
    assert len(checked_samples) > len(samples) / 3
    return (code | guest.read_kernel_code()).validate(checked_samples)


def check_user_and_kernel(guest, code):
    initial_stats = guest.get_stats()
    guest.sh(f"{PERF_RECORD} -a -b -c 100003 -o /tmp/perf.data sh -c 'echo $$ >/tmp/pid;"
             " exec /in/branches syscalls -s 2'")
    delta, samples = guest.get_stats() - initial_stats, guest.read_samples()
    pid = int(guest.sh("cat /tmp/pid"))
    task_samples = [sample for sample in samples if sample.tid == pid]
    task_samples = task_samples[next(i for i, sample in enumerate(task_samples)
                                     if sample.ip in code.instructions):]
    full_ratio = ([len(sample.stack) for sample in samples].count(guest.get_stack_depth())
                  / len(samples))
    print(f"{full_ratio:.2%} of {len(samples)} stacks are full;", dict(delta))
    assert validate_mixed_stacks(guest, code, task_samples) == []
    assert {(False, False), (False, True), (True, True), (True, False)} == {
        tuple(map(oracle.is_kernel, record[:2])) for record in oracle.get_records(task_samples)}
    assert full_ratio >= 0.99 and len(samples) > 200
    assert delta["direct_stacks"] == delta["stacks"] == pytest.approx(len(samples), rel=0.05)
    assert delta["debug_stops"] == delta["stretched"] == delta["drop_budget"] == 0
    assert delta["cost_ns"] == 0


def check_host_perf(guest, code):
    with guest.run_background(
            f"{PERF_RECORD} -e cycles:u -c 1000003 -b -o /tmp/perf.data /in/branches path"):
        for _ in range(2):
            guest.wait_for_stat("direct_stacks", 10)
            assert guest.get_vcpu()["access"] == "direct"
            with guest.lab.run_background(HOST_PERF):
                guest.wait_for_stat("bursts", 2)
                assert "perf on the host has" in guest.lab.sh(f"hvpmu status {guest.name}")
        guest.wait_for_stat("direct_stacks", 10)
    samples = oracle.split_at_kernel(guest.read_samples())
    violations, checked_count = oracle.validate_path(code, samples)
    assert code.validate_native(samples) == violations == [] and checked_count > 20


class TestLinux:
    @runs_on(AMD, VMX_ARCH_LBR, soak=[AMD_6_1])
    def test_user_and_kernel_records_come_from_the_hardware(self, guest, code):
        check_user_and_kernel(guest, code)

    def test_no_read_of_a_record_traps(self, guest):
        initial_stats = guest.get_stats()
        guest.sh(f"{PERF_RECORD} -b -c 20011 -o /dev/null /in/branches ratio -n 30")
        delta = guest.get_stats() - initial_stats
        assert delta["msr_reads"] < 4 * delta["direct_stacks"]

    @also_runs_on(AMD_6_1)
    def test_bpf_snapshots_have_records(self, guest):
        """Linux has the helper on AMD from 6.10 on."""
        refused_count, filled_count = map(int, guest.sh("/in/snapshot").split())
        has_helper = guest.machine.has_vmx or guest.machine.kernel != "6.1"
        assert (refused_count, filled_count) == ((0, 300) if has_helper else (300, 0))

    @requires(has_vmx=True)
    def test_debug_exception_clears_the_stack(self, guest):
        guest.raise_first_debug_exceptions()
        initial_stats = guest.get_stats()
        assert guest.sh(f"{PERF_RECORD} -b -c 100003 -o /dev/null /in/transparency 20 int1"
                        ) == guest.sh("/in/transparency 20 int1")
        assert (guest.get_stats() - initial_stats)["drop_debug"] >= 20

    @soak
    def test_host_perf_takes_and_releases_the_lbr(self, guest, code):
        guest.lab.unthrottle_perf()
        check_host_perf(guest, code)

    @soak
    def test_nested_vm_runs_and_is_not_recorded(self, guest, code):
        """That VM runs its firmware, which lies below the program."""
        initial_stats = guest.get_stats()
        with guest.run_nested_vm() as assert_running:
            samples = guest.run_perf("-a -c 100003 -b", "/in/branches path -s 1")
            assert_running()
        violations, checked = oracle.validate_path(code, samples)
        assert violations == [] and checked >= 25
        assert min(record.source for record in oracle.get_records(samples)) >= 1 << 20
        delta = guest.get_stats() - initial_stats
        assert delta["direct_stacks"] >= checked and not delta["debug_stops"]

    @soak
    def test_save_and_restore_during_a_profile(self, guest, code):
        with guest.run_background(
                f"{PERF_RECORD} -e cycles:u -c 50021 -b -o /tmp/perf.data /in/branches path"):
            guest.wait_for_stat("direct_stacks", 20)
            guest.lab.sh(f"virsh managedsave {guest.name}; virsh start {guest.name}")
            guest.wait_for_stat("direct_stacks", 20)
        samples = oracle.split_at_kernel(guest.read_samples())
        assert code.validate_native(samples) == oracle.validate_path(code, samples)[0] == []


def check_counters(lab):
    stock_failures = set(get_failures(lab.sh(format_bare_guest(lab, "state=off", "counters"))))
    for attributes in ("", "access=emulated", "budget=off recorder=software"):
        assert set(get_failures(lab.sh(format_bare_guest(lab, attributes,
                                                         "counters-recording")))) <= stock_failures


@soak
@runs_on(AMD_7, VMX_ARCH_LBR_7)
class TestMediated:
    @pytest.fixture(scope="class")
    def guest(self, lab):
        with enable_mediated_pmu(lab), start_linux(lab) as guest:
            assert guest.get_vcpu()["counters"] == "kvm"
            yield guest

    def test_user_and_kernel_records_come_from_the_hardware(self, guest, code):
        check_user_and_kernel(guest, code)

    def test_counters_stay_passed_through(self, guest):
        """KVM itself intercepts Intel's global registers, for a fixed counter that it hides."""
        limit = measure_exits_per_sample(guest, "") + 1.5 if guest.machine.has_vmx else 3
        assert measure_exits_per_sample(guest, "-b") <= limit

    def test_host_perf_has_the_lbr_between_exit_and_entry(self, guest, code):
        """KVM allows only events that exclude guests, and stops them for each entry."""
        guest.lab.unthrottle_perf()
        with guest.lab.run_background(f"{HOST_PERF} -e cycles:H"):
            assert "direct: the guest reads" in guest.lab.sh("hvpmu doctor")
            check_user_and_kernel(guest, code)

    @requires(has_vmx=False)
    def test_save_and_restore_during_a_profile(self, guest, code):
        """test_precise.py has Intel's case."""
        TestLinux().test_save_and_restore_during_a_profile(guest, code)

    @requires(has_vmx=False)
    @pytest.mark.parametrize("flag", ['access="emulated"', 'counters="clock"'])
    def test_emulated_samples_are_valid(self, guest, code, flag):
        with start_linux(guest.lab, "other", f'budget="off" {flag}') as other:
            samples = other.run_perf(f"{other.format_period()} -b", "/in/branches syscalls -s 2")
            stats = other.get_stats()
            assert validate_mixed_stacks(other, code, samples) == []
            assert stats["full_stacks"] > 10 and not stats["drop_timeout"], stats
            assert bool(stats["bursts"]) == ("emulated" in flag) != bool(stats["direct_stacks"])

    def test_counters_match_a_stock_guests(self, guest):
        check_counters(guest.lab)


@soak
@runs_on(VMX_ARCH_LBR_7.derive("three-fixed"))
def test_exits_when_kvm_passes_all_intel_counters_through(lab):
    """The PMI is an exit, and so are the write of the LVTPC and the read of DEBUGCTL.

    The event is precise, as perf's default is on Intel.
    """
    with enable_mediated_pmu(lab), start_linux(lab) as guest:
        assert round(measure_exits_per_sample(guest, "-b", "instructions:upp"), 1) <= 3
