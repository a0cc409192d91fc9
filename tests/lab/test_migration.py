# SPDX-License-Identifier: GPL-2.0
"""Save, migration, pause, reset and hotplug of a guest that is profiling."""

import pytest

import oracle
from guest_checks import profile_continuously
from guests import VPMUS, Guest
from host_kernel import unload_module
from machines import AMD_TO_PLAIN, ARCH_LBR_DEBIAN_13, PLAIN, PLAIN_TO_ARCH_LBR
from matrix import needs_guest, runs_on, soak
from polling import wait_until
from shell import PERF_RECORD
from workspace import run_command

pytestmark = runs_on(PLAIN)
SAVE_COMMAND = "virsh save mover /tmp/saved"
RESTORE_COMMAND = "virsh restore /tmp/saved"
MIGRATE_COMMAND = "virsh migrate --live --unsafe mover qemu+tcp://second/system"
HOTPLUG_XML_EDITS = {
    "<vcpu placement='static'>3": "<maxMemory slots='2' unit='GiB'>4"
    "</maxMemory><vcpu current='1'>3",
    "</cpu>": "<numa><cell cpus='0-2' memory='512' unit='MiB'/></numa></cpu>"}
SCRATCH_DISK = {
    "</devices>": "<disk type='file'><driver name='qemu' type='qcow2'/><source"
    " file='/tmp/scratch'/><target dev='vdc' bus='virtio'/></disk></devices>"}


def define_vm(lab, vpmu, flag="", **options):
    cpu = "EPYC" if vpmu.cpu == "host" else vpmu.cpu
    return lab.define_guest("mover", cpu=cpu, memory=512, flag=f'budget="off" {flag}', **options)


def assert_records(guest, code, prefix=""):
    guest.unthrottle_perf()
    samples = guest.run_perf(f"{guest.fixed_period} -j any,u", "/in/branches mixed -s 1",
                             f"{prefix} {PERF_RECORD}")
    assert oracle.get_records(samples) and code.validate(samples) == []


@needs_guest(budget="off")
def test_save_restore_and_pause(lab, guest, code):
    with profile_continuously(guest, code):
        lab.sh(f"virsh suspend {guest.name}; sleep 1; virsh resume {guest.name}")
        guest.wait_for_stat("full_stacks", 5)
        lab.sh(f"virsh save {guest.name} /tmp/saved; {RESTORE_COMMAND}")


@soak
@runs_on((PLAIN, "intel"))
def test_snapshots(lab, vpmu, code):
    run_command("qemu-img", "create", "-qf", "qcow2", lab.output_directory / "scratch", "1M")
    lab.sh(f"install -m 666 {lab.mount_point}/scratch /tmp")
    with define_vm(lab, vpmu).edit_xml(SCRATCH_DISK) as guest:
        with profile_continuously(guest, code):
            lab.sh("virsh snapshot-create-as mover one")
            guest.wait_for_stat("full_stacks", 20)
            lab.sh("virsh snapshot-revert mover one;"
                   "virsh snapshot-delete mover one")


@soak
@runs_on(ARCH_LBR_DEBIAN_13)
def test_required_guest_reverts_where_it_could_not_boot(lab, code):
    """Debian 13's libvirt loads the snapshot through QMP."""
    run_command("qemu-img", "create", "-qf", "qcow2", lab.output_directory / "scratch", "1M")
    lab.sh(f"install -m 666 {lab.mount_point}/scratch /tmp")
    with define_vm(lab, VPMUS["amd"], 'required="yes"').edit_xml(SCRATCH_DISK) as guest:
        lab.sh("virsh snapshot-create-as mover one; virsh destroy mover; hvpmu off")
        lab.run("virsh start mover")
        wait_until(lambda: "shut off" in lab.sh("virsh domstate mover"), "refusal")
        revert = lab.run("virsh snapshot-revert mover one")
        lab.sh("hvpmu on")
        assert revert.status == 0, revert.err
        assert "records are required" in guest.read_log() and "-loadvm" not in guest.read_log()
        assert_records(guest, code)
        lab.sh("virsh snapshot-delete mover one")


@soak
@runs_on((PLAIN, "amd"))
@pytest.mark.parametrize("method", ["reset", "kexec"])
def test_new_kernel_gets_a_reset_vpmu(lab, vpmu, code, method):
    with define_vm(lab, vpmu) as guest:
        guest.spawn(f"{PERF_RECORD} -a -j any,u {guest.fixed_period} -o /dev/null "
                    "/in/branches ratio")
        guest.wait_for_stat("full_stacks", 3)
        with guest.expect_reboot():
            if method == "reset":
                lab.sh("virsh reset mover")
            else:
                guest.sh("kexec -l /boot/lab/vmlinuz --reuse-cmdline"
                         " --initrd /boot/lab/initrd")
                guest.spawn("sleep 1; kexec -e")
        assert_records(guest, code)


def hotplug_vcpu(guest, index):
    guest.lab.sh(f"virsh setvcpus mover {index + 1}")
    wait_until(lambda: not guest.run(f"echo 1 >/sys/devices/system/cpu/cpu{index}/online").status,
               "vCPU")


@soak
@runs_on((PLAIN, "intel"))
def test_vcpu_and_memory_hotplug(lab, vpmu, code):
    with define_vm(lab, vpmu, vcpus=3, append="memhp_default_state=online").edit_xml(
            HOTPLUG_XML_EDITS) as guest:
        with profile_continuously(guest, code):
            lab.sh("virsh attach-device mover /dev/stdin"
                   " <<<\"<memory model='dimm'><target><size unit='MiB'>512"
                   "</size><node>0</node></target></memory>\"")
            hotplug_vcpu(guest, 1)
        lab.sh("hvpmu off")
        try:
            hotplug_vcpu(guest, 2)
        finally:
            lab.sh("hvpmu on")
        # With the old memory full, the program's pages are in the new.
        guest.sh("busybox mount -o remount,size=1G /tmp; head -c 500M /dev/zero >/tmp/z")
        assert_records(guest, code, "taskset 2")
        assert_records(guest, code, "taskset 4")
        assert all(vcpu["stats"]["full_stacks"] for vcpu in guest.get_status()["vcpus"])


@soak
def test_host_without_the_module_refuses_saved_state(lab, code):
    with define_vm(lab, VPMUS["intel"]) as guest:
        with profile_continuously(guest, code):
            lab.sh(SAVE_COMMAND)
            unload_module(lab)
            assert lab.run(RESTORE_COMMAND).status
            lab.sh("lab-module load; cd /usr/libexec/hvpmu; mv preload.so away")
            assert lab.run(RESTORE_COMMAND).status
            lab.sh(f"cd /usr/libexec/hvpmu; mv away preload.so; {RESTORE_COMMAND}")
    assert ("cannot run without branch records, but the hvpmu module is not "
            "loaded") in guest.read_log()
    assert "load of migration failed" in guest.read_log()


@soak
def test_guest_that_booted_without_records_keeps_its_pmu(lab):
    leaf = "modprobe cpuid; dd if=/dev/cpu/1/cpuid bs=16 count=1 skip=10 iflag=skip_bytes | od -x"
    lab.sh("hvpmu off")
    with define_vm(lab, VPMUS["intel"], vcpus=2) as guest:
        value_before = guest.sh(leaf)
        lab.sh(f"{SAVE_COMMAND}; hvpmu on; {RESTORE_COMMAND}")
        assert guest.sh(leaf) == value_before and guest.get_status()["vcpus"] == []
        assert "no branch records: the guest booted without them" in guest.read_log()
        lab.sh(SAVE_COMMAND)
        unload_module(lab)
        lab.sh(f"{RESTORE_COMMAND}; lab-module load")
        assert guest.sh(leaf) == value_before


@soak
def test_model_without_cpuid_leaf_0xa_gets_no_records(lab):
    guest = lab.define_guest("mover", cpu="Opteron_G3", memory=128)
    lab.sh(f"virsh start --paused mover; {SAVE_COMMAND}; {RESTORE_COMMAND}; virsh destroy mover;"
           "virsh undefine mover")
    assert "no branch records: the CPU model's highest CPUID leaf is below 0xA" in guest.read_log()


@runs_on((AMD_TO_PLAIN, "amd"), soak=[(PLAIN_TO_ARCH_LBR, "legacy")])
def test_live_migration(lab, vpmu, code):
    with define_vm(lab, vpmu) as guest:
        with profile_continuously(guest, code):
            value_before = guest.get_stats()
            lab.sh(f"{MIGRATE_COMMAND}; virsh undefine mover")
            guest.set_host(lab.second)
        value_after = guest.get_stats()
    assert bool(value_before["hardware_stacks"]) != bool(value_after["hardware_stacks"])
    assert bool((value_before + value_after)["direct_stacks"]) == (
        vpmu.name == "amd-lbr-v2" and lab.machine.processor == "amd-lbr")


@soak
@runs_on(AMD_TO_PLAIN)
def test_precise_samples_continue_after_a_migration(lab, code):
    with define_vm(lab, VPMUS["intel"]) as guest:
        guest.unthrottle_perf()
        with guest.run_background(f"{PERF_RECORD} -b -e r20c4:upp -c 2000003 -o /tmp/perf.data"
                                  " /in/branches path"):
            guest.wait_for_stat("precise_samples", 20)
            lab.sh(f"{MIGRATE_COMMAND}; virsh undefine mover")
            guest.set_host(lab.second)
            guest.wait_for_stat("precise_samples", 40)
        violations, checked_count = oracle.validate_path(code, guest.read_samples())
    assert violations == [] and checked_count > 40


@soak
@runs_on(AMD_TO_PLAIN)
def test_passthrough_resumes_after_a_host_without_lbr(lab, code):
    """The second host has no route to the first, so the guest returns through a file."""
    with define_vm(lab, VPMUS["amd"]) as guest, profile_continuously(guest, code):
        assert guest.used_passthrough()
        lab.sh(MIGRATE_COMMAND)
        guest.set_host(lab.second)
        guest.wait_for_stat("bursts", 20)
        lab.second.sh(f"{SAVE_COMMAND}; mv /tmp/saved /out")
        lab.sh(f"mv /out/saved /tmp; {RESTORE_COMMAND}; rm /tmp/saved")
        guest.set_host(lab)
        guest.wait_for_stat("direct_stacks", 20)


@soak
@runs_on(AMD_TO_PLAIN)
def test_incompatible_destination_refuses(lab, code):
    with define_vm(lab, VPMUS["amd"], 'counters="kvm"') as guest:
        with profile_continuously(guest, code):
            assert lab.run(f"{MIGRATE_COMMAND} --postcopy --postcopy-after-precopy").status
            unload_module(lab.second)
            assert lab.run(MIGRATE_COMMAND).status
            lab.second.sh("lab-module load")
    # virsh reports the cause only if the destination's error arrives first.
    log = Guest(lab.second, "mover").read_log()
    assert "the guest's counters would stop counting" in log
    assert "but the hvpmu module is not loaded" in log
