# SPDX-License-Identifier: GPL-2.0
"""What a destination accepts, and that it refuses the rest while the source still runs."""

import contextlib
import re
import shlex

import pytest

from guest_checks import profile_continuously
from host_kernel import unload_module
from machines import AMD, AMD_QEMU_11, PLAIN, VMX_ARCH_LBR
from matrix import runs_on, soak
from polling import wait_until
from qemu_process import (AMD_CPU, INTEL_CPU, LAUNCHER, STOCK, QemuProcess,
                          assert_migration_is_refused, assert_migration_succeeds, disable_hvpmu,
                          install_policy, prefix_config, restore_guest, save_new_guest,
                          start_incoming)
from shell import TRACING

pytestmark = runs_on(AMD)
SAVED_STATE_PATH = "/tmp/qemu/saved"
# For this one process, the device is not the module's.
WITHOUT_MODULE = ("unshare -m sh -c 'busybox mount --bind /dev/null /dev/hvpmu; exec \"$@\"' sh"
                  f" {prefix_config()}")
STOCK_REFUSAL = "load of migration failed"


@contextlib.contextmanager
def disable_kvm_pmu(lab):
    def reload_kvm(parameters):
        unload_module(lab)
        unload_module(lab, "kvm_amd")
        lab.sh(f"rmmod kvm; modprobe kvm {parameters}; modprobe kvm_amd; chmod 666 /dev/kvm;"
               "lab-module load")

    reload_kvm("enable_pmu=0")
    try:
        yield
    finally:
        reload_kvm("")


@pytest.mark.parametrize("program, cpu, message, postcopy", [
    pytest.param(STOCK, AMD_CPU, STOCK_REFUSAL, False, id="stock"),
    pytest.param(STOCK, AMD_CPU, STOCK_REFUSAL, True, id="stock-postcopy", marks=soak),
    pytest.param(WITHOUT_MODULE, AMD_CPU, "but the hvpmu module does not answer", False,
                 id="no-module"),
    pytest.param(prefix_config("counters=auto"), INTEL_CPU, "another CPU model or vendor", True,
                 id="other-model-postcopy", marks=soak)])
def test_refused_migration_leaves_source_running(lab, program, cpu, message, postcopy):
    with QemuProcess(lab, prefix_config()) as source, \
            start_incoming(lab, program, cpu) as destination:
        assert len(source.get_vcpus()) == 2, source.read_log()
        assert_migration_is_refused(source, destination, message, postcopy)


@soak
def test_policy_guest_migrates_without_the_rule_but_not_to_stock_qemu(lab):
    with install_policy(lab, "name web depth=8\n"):
        source = QemuProcess(lab, LAUNCHER, options="-name web")
    with source, start_incoming(lab, LAUNCHER, options="-name web") as second:
        expected = source.get_vcpus()
        assert_migration_succeeds(source, second, postcopy=True)
        assert second.get_vcpus() == expected == 2 * [{"depth": 8, "counters": "kvm", "paused": 0}]
        with start_incoming(lab, STOCK) as third:
            assert_migration_is_refused(second, third, STOCK_REFUSAL, postcopy=True)


@pytest.mark.parametrize("program", [
    pytest.param(LAUNCHER, id="no-flag", marks=soak),
    pytest.param(prefix_config("required=yes"), id="required")])
def test_stock_guest_passes_through_to_a_stock_qemu(lab, program):
    with QemuProcess(lab, STOCK) as source, start_incoming(lab, program) as second:
        assert_migration_succeeds(source, second)
        assert "hvpmu" not in lab.sh(f"ls -l /proc/{second.pid}/fd")
        with start_incoming(lab, STOCK) as third:
            assert_migration_succeeds(second, third)


@pytest.mark.parametrize("cpu, saved_flag, flags", [
    pytest.param(INTEL_CPU, "counters=auto", ["required=yes"], id="clock"),
    pytest.param(INTEL_CPU, "counters=auto", ["", "state=off", "precise=off"], id="clock-more",
                 marks=soak),
    pytest.param(AMD_CPU, "counters=clock", [""], id="clock-by-choice", marks=soak),
    pytest.param(AMD_CPU, "", ["counters=clock", "state=off"], id="kvm", marks=soak)])
def test_state_overrides_the_destinations_flag(lab, cpu, saved_flag, flags):
    expected = save_new_guest(lab, prefix_config(f"depth=8 {saved_flag}"), SAVED_STATE_PATH, cpu)
    assert [vcpu["counters"] for vcpu in expected] == 2 * ["clock" if saved_flag else "kvm"]
    for flag in flags:
        with restore_guest(lab, prefix_config(flag), SAVED_STATE_PATH, cpu) as restored:
            assert restored.get_run_state() == "running", restored.read_log()
            assert restored.get_vcpus() == expected
            assert "no branch records" not in restored.read_log()


@soak
def test_hook_installed_while_disabled_is_logged(lab):
    save_new_guest(lab, prefix_config("counters=clock"), SAVED_STATE_PATH)
    wait_until(lambda: "kvm_pmu_rdpmc" not in lab.sh(f"cat {TRACING}/enabled_functions"),
               "unhooking")
    with disable_hvpmu(lab), restore_guest(lab, LAUNCHER, SAVED_STATE_PATH) as restored:
        assert restored.get_run_state() == "running", restored.read_log()
        assert f"switched off, for a guest that pid {restored.pid} restores" in lab.sh("dmesg")


@soak
@runs_on(PLAIN)
def test_guest_arrives_paused_where_its_recorder_is_missing(lab):
    save_new_guest(lab, prefix_config("counters=auto"), SAVED_STATE_PATH)
    with restore_guest(lab, prefix_config("recorder=hardware"), SAVED_STATE_PATH) as restored:
        assert restored.get_run_state() == "running", restored.read_log()
        assert [vcpu["paused"] for vcpu in restored.get_vcpus()] == [1, 1]


@soak
def test_profile_continues_without_the_rule_and_after_hvpmu_off(lab, code):
    """The second restore loads what a QEMU with pmu=off has saved."""
    restart = "virsh managedsave ruled; virsh start ruled"
    lab.sh("hvpmu divert")
    try:
        with contextlib.ExitStack() as stack:
            with install_policy(lab, "name ruled budget=off\n"):
                guest = stack.enter_context(
                    lab.define_guest("ruled", cpu=AMD_CPU, memory=384, flag="off"))
            with profile_continuously(guest, code):
                lab.sh(restart)
                guest.wait_for_stat("full_stacks", 5)
                with disable_hvpmu(lab):
                    lab.sh(restart)
                    guest.wait_for_stat("samples", 5)
                    assert guest.get_stats()["records"] == 0
            assert guest.get_vcpu()["counters"] == "kvm"
    finally:
        lab.sh("hvpmu undivert")


@soak
def test_migration_that_would_stop_the_counters_is_refused(lab):
    """The refusal needs only the stream's first bytes.

    counters=auto accepts timer-based counters, even after a host without the flag.
    """
    save_new_guest(lab, prefix_config(), f"{SAVED_STATE_PATH}-default")
    save_new_guest(lab, prefix_config("counters=auto"), f"{SAVED_STATE_PATH}-auto")
    with restore_guest(lab, LAUNCHER, f"{SAVED_STATE_PATH}-auto") as unconfigured:
        assert unconfigured.get_run_state() == "running", unconfigured.read_log()
        unconfigured.save(f"{SAVED_STATE_PATH}-auto")
    lab.sh(f"head -c 128 {SAVED_STATE_PATH}-default >{SAVED_STATE_PATH}-start")
    with disable_kvm_pmu(lab):
        for path in (f"{SAVED_STATE_PATH}-default", f"{SAVED_STATE_PATH}-start"):
            with restore_guest(lab, prefix_config("counters=auto"), path) as destination:
                assert destination.get_run_state() == "exited"
                assert "counters would stop counting" in destination.read_log()
        with restore_guest(lab, prefix_config(), f"{SAVED_STATE_PATH}-auto") as restored:
            assert restored.get_run_state() == "running", restored.read_log()
            assert restored.get_vcpus()[0]["counters"] == "clock"
            assert "gets counters=clock, which counts only cycles" in restored.read_log()


@soak
@runs_on(VMX_ARCH_LBR)
def test_intel_guest_keeps_kvm_counters_without_the_flag(lab):
    """QEMU's CPUID then has no leaf 0xA. The second restore loads what that QEMU has saved."""
    cpu = f"{INTEL_CPU},+pdcm,+full-width-write"
    expected = save_new_guest(lab, prefix_config(), SAVED_STATE_PATH, cpu)
    assert [vcpu["counters"] for vcpu in expected] == ["kvm", "kvm"]
    for program in (LAUNCHER, prefix_config()):
        with restore_guest(lab, program, SAVED_STATE_PATH, cpu) as restored:
            assert restored.get_run_state() == "running", restored.read_log()
            assert restored.get_vcpus() == expected
            restored.save(SAVED_STATE_PATH)


@soak
@runs_on(AMD_QEMU_11)
def test_qemu_11_refuses_early(lab):
    with QemuProcess(lab, prefix_config()) as source:
        for program, cpu, message in [(STOCK, AMD_CPU, STOCK_REFUSAL),
                                      (LAUNCHER, f"{AMD_CPU},pmu=off", "would stop counting")]:
            with start_incoming(lab, program, cpu) as destination:
                assert_migration_is_refused(source, destination, message)


@soak
@runs_on(AMD_QEMU_11)
def test_qemu_11_keeps_kvm_counters_without_the_flag(lab):
    with QemuProcess(lab, prefix_config()) as source, \
            start_incoming(lab, LAUNCHER) as destination:
        assert_migration_succeeds(source, destination)
        assert [vcpu["counters"] for vcpu in destination.get_vcpus()] == ["kvm", "kvm"]


@soak
@runs_on(AMD_QEMU_11)
def test_guest_without_records_keeps_the_launchers_pmu(lab):
    """With pmu=off, QEMU 11 removes an AMD guest's counters."""
    with disable_hvpmu(lab):
        source = QemuProcess(lab, prefix_config())
    with source:
        assert source.get_vcpus() == []
        for program, message in [(LAUNCHER, "would stop counting"), (STOCK, STOCK_REFUSAL)]:
            with start_incoming(lab, program) as destination:
                assert_migration_is_refused(source, destination, message)
        with start_incoming(lab, prefix_config()) as destination:
            assert_migration_succeeds(source, destination)
            assert destination.get_vcpus() == []


@soak
@runs_on(AMD_QEMU_11)
def test_qemu_11_passes_a_stock_guest_through(lab):
    test_stock_guest_passes_through_to_a_stock_qemu(lab, prefix_config())


def hide_symbol(lab, path, name):
    """Give a thread-local symbol in .dynsym local binding, so that dlsym() cannot find it."""
    table = int(re.search(r"DYNSYM +\w+ (\w+)", lab.sh(f"readelf -SW {path}"))[1], 16)
    query = f"readelf --dyn-syms -W {path} | grep -w {name}"
    st_info = table + int(lab.sh(query).split(":")[0]) * 24 + 4
    lab.sh(f"printf '\\6' | dd of={path} bs=1 seek={st_info} conv=notrunc status=none")
    assert lab.sh(query).split()[3:5] == ["TLS", "LOCAL"]


@soak
@runs_on(AMD_QEMU_11)
def test_qemu_11_without_modules_saves_and_restores(lab):
    """Such a build exports none of its symbols, such as the pointer to a thread's vCPU."""
    qemu_copy = "/usr/bin/qemu-without-modules"
    lab.sh(f"cp {STOCK} {qemu_copy}")
    hide_symbol(lab, qemu_copy, "current_cpu")
    program = prefix_config(
        "depth=8", f"bash -c 'exec -a /var/lib/hvpmu/launch{qemu_copy}"
        f" {LAUNCHER} \"$@\"' bash")
    expected = save_new_guest(lab, prefix_config("depth=8"), SAVED_STATE_PATH)
    with restore_guest(lab, program, SAVED_STATE_PATH) as restored:
        assert restored.get_run_state() == "running", restored.read_log()
        assert lab.sh(f"readlink /proc/{restored.pid}/exe") == f"{qemu_copy}\n"
        assert restored.get_vcpus() == expected != []
    assert save_new_guest(lab, program, SAVED_STATE_PATH) == expected
    with restore_guest(lab, prefix_config(), SAVED_STATE_PATH) as restored:
        assert restored.get_run_state() == "running", restored.read_log()
        assert restored.get_vcpus() == expected
    lab.sh(f"rm {qemu_copy}")


def start_cpr_exec_guest(lab):
    return QemuProcess(lab, prefix_config("depth=8 paused=yes"), options=(
        "-object memory-backend-memfd,id=ram,size=32M,share=on"
        " -machine memory-backend=ram,aux-ram-share=on"))


def request_cpr_exec(qemu, command):
    uri = f"file:{SAVED_STATE_PATH}"
    qemu.execute("migrate-set-parameters", **{"mode": "cpr-exec", "cpr-exec-command": [
        command, *shlex.split(qemu.arguments), "-incoming", uri]})
    qemu.execute("migrate", uri=uri)


@soak
@runs_on(AMD_QEMU_11)
@pytest.mark.parametrize("command", [STOCK, LAUNCHER], ids=["qemu", "launcher"])
def test_cpr_exec_keeps_the_vpmu(lab, command):
    with start_cpr_exec_guest(lab) as qemu:
        expected = qemu.get_vcpus()
        request_cpr_exec(qemu, command)
        lab.sh(f"until [ $(grep -c '\"QMP\"' {qemu.stem}.out) = 2 ] ||"
               f" [ ! -e /proc/{qemu.pid} ]; do sleep 0.2; done")
        qemu.execute("qmp_capabilities")
        assert qemu.get_run_state() == "running", qemu.read_log()
        assert qemu.get_vcpus() == expected != []


@soak
@runs_on(AMD_QEMU_11)
def test_cpr_exec_after_an_abi_upgrade_leaves_the_guest_running(lab):
    marker = lab.sh("ls /usr/libexec/hvpmu/abi-*").strip()
    with start_cpr_exec_guest(lab) as qemu:
        expected = qemu.get_vcpus()
        lab.sh(f"mv {marker} {marker}9")
        try:
            request_cpr_exec(qemu, STOCK)
            wait_until(lambda: "cpr-exec is refused" in qemu.read_log(), "refusal")
        finally:
            lab.sh(f"mv {marker}9 {marker}")
        assert qemu.wait_for_status("query-status", ["postmigrate", "finish-migrate"]) == "running"
        assert qemu.get_vcpus() == expected != []
