# SPDX-License-Identifier: GPL-2.0
"""Guests that earlier releases saved or migrate, and QEMU 11."""

import shutil

import pytest

from guest_checks import profile_continuously
from guests import Guest
from host_kernel import enable_mediated_pmu, unload_module
from lab import Lab
from machines import AMD, AMD_QEMU_11
from matrix import runs_on, soak
from qemu_process import (AMD_CPU, INTEL_CPU, LAUNCHER, QemuProcess, disable_hvpmu, prefix_config,
                          restore_guest)
from shell import PERF_RECORD
from workspace import TOP, fetch_component, run_command

pytestmark = soak
FIRST_RELEASE = "374a7f7"
SECOND_RELEASE = "da406e6"
MODELS = {"amd": "EPYC", "intel": "Skylake-Server"}


def build_release(commit, prefix):
    """Returns a tree with that release's module, and with its user space in stage.tar."""
    tree = TOP / f"build/tests/release-{commit}{prefix.replace('/', '-')}"
    if not (tree / "stage.tar").exists():
        tree.mkdir(parents=True, exist_ok=True)
        run_command("git", "-C", TOP, "archive", "-o", tree / "source.tar", commit)
        run_command("tar", "-C", tree, "-xf", tree / "source.tar")
        run_command("make", "-sj2", "-C", tree, "install", "module", f"PREFIX={prefix}",
                    f"DESTDIR={tree}/stage", f"KDIR={fetch_component('kernel', '6.12')}/headers")
        run_command("tar", "-C", tree / "stage", "-cf", tree / "stage.tar", prefix.split("/")[1])
    return tree


def install_release(lab, commit, prefix):
    """Its module replaces the loaded one."""
    tree = build_release(commit, prefix)
    for path in ("stage.tar", "build/module/hvpmu.ko"):
        shutil.copy(tree / path, lab.output_directory)
    unload_module(lab)
    lab.sh("tar -C / -xf /out/stage.tar --no-overwrite-dir; insmod /out/hvpmu.ko")


@pytest.fixture(scope="session")
def saved_images(tmp_path_factory):
    """A saved image for each model, of a profiling guest, from that release and QEMU 7."""
    lab, files = Lab.get_shared(AMD), tmp_path_factory.mktemp("saved")
    install_release(lab, FIRST_RELEASE, "/usr")
    assert lab.sh("hvpmu --version; cat /sys/module/hvpmu/version") == "hvpmu 0.1.0\n0.1.0\n"
    with lab.start_guests(*(lab.define_guest(name, cpu=model, memory=384, flag='budget="off"')
                            for name, model in MODELS.items())) as guests:
        for guest in guests:
            guest.unthrottle_perf()
            guest.spawn(f"{PERF_RECORD} -e cycles:u -j any,u {guest.fixed_period} -o /dev/null"
                        " /in/branches ratio")
            guest.wait_for_stat("full_stacks", 20)
            lab.sh(f"virsh save {guest.name} /tmp/saved; mv /tmp/saved /out")
            shutil.move(lab.output_directory / "saved", files / guest.name)
    Lab.stop_shared()
    return files


@runs_on(AMD, AMD_QEMU_11)
@pytest.mark.parametrize("name", MODELS)
def test_guest_saved_by_the_first_release_keeps_profiling(saved_images, machine, name):
    """Its disk image has changed since, so no command runs in the guest."""
    lab = Lab.get_shared(machine)
    assert ("version 11." in lab.sh("qemu-system-x86_64 --version")) == (machine.vmm == "backports")
    shutil.copy(saved_images / name, lab.output_directory / "saved")
    lab.sh("mv /out/saved /tmp; virsh restore /tmp/saved; rm /tmp/saved")
    try:
        Guest(lab, name).wait_for_stat("full_stacks", 20)
        assert Guest(lab, name).get_vcpu()["precise"] == "no"
    finally:
        lab.sh(f"virsh destroy {name}")


@runs_on(AMD)
@pytest.mark.parametrize("commit", [FIRST_RELEASE, SECOND_RELEASE])
def test_earlier_release_stream_loads_under_any_flag(lab, commit):
    """Its stream has no header. That release gave the Intel guest timer-based counters."""
    cases = [(AMD_CPU, LAUNCHER, {"depth": 8, "counters": "kvm", "paused": 0}),
             (INTEL_CPU, prefix_config(), {"depth": 32, "counters": "clock", "paused": 0})]
    old_launcher = prefix_config("depth=8", f"/opt/{commit}/libexec/hvpmu/qemu-system-x86_64")
    install_release(lab, commit, f"/opt/{commit}")
    try:
        for index, (cpu, _, _) in enumerate(cases):
            with QemuProcess(lab, old_launcher, cpu) as source:
                assert f"/opt/{commit}/lib/libhvpmu" in lab.sh(f"cat /proc/{source.pid}/maps")
                assert source.get_run_state() == "running", source.read_log()
                source.save(f"/tmp/qemu/saved{index}")
    finally:
        unload_module(lab)
        lab.sh("lab-module load")
    # That release could not save a vCPU of this module, so it must get none.
    with QemuProcess(lab, old_launcher, AMD_CPU) as qemu:
        assert (qemu.get_run_state(), qemu.get_vcpus()) == ("running", []), qemu.read_log()
    for index, (cpu, program, expected) in enumerate(cases):
        with disable_hvpmu(lab), restore_guest(lab, program, f"/tmp/qemu/saved{index}",
                                               cpu) as qemu:
            assert qemu.get_run_state() == "running", qemu.read_log()
            assert qemu.get_vcpus() == [expected, expected]


@runs_on(AMD_QEMU_11)
@pytest.mark.parametrize("model", ["host", MODELS["intel"]])
def test_qemu_11_saves_and_restores(lab, model, code):
    last_select = 0x189 if model == MODELS["intel"] else 0xc001020a
    with lab.define_guest("new", cpu=model, memory=512, flag='budget="off"') as guest:
        guest.sh("modprobe msr allow_writes=on")
        guest.write_msr(last_select, 0x100c0)
        with profile_continuously(guest, code):
            lab.sh("virsh save new /tmp/saved; virsh restore /tmp/saved; rm /tmp/saved")
        assert guest.read_msr(last_select) == 0x100c0


@runs_on(AMD_QEMU_11)
def test_qemu_11_starts_on_a_mediated_pmu(lab):
    with enable_mediated_pmu(lab):
        guest = lab.define_guest("mediated", memory=128)
        lab.sh("virsh start --paused mediated; virsh managedsave mediated; virsh start mediated")
        assert guest.get_vcpu()["counters"] == "kvm"
        lab.sh("virsh destroy mediated; hvpmu off; virsh start mediated; virsh destroy mediated")
    guest.remove()
    lab.sh("hvpmu on")
    assert "no branch records" in guest.read_log()
