# SPDX-License-Identifier: GPL-2.0
"""How the launcher and the hook find a VM's flag, and which guests the module refuses."""

import pytest

from host_kernel import build_test_module
from machines import PLAIN, PLAIN_6_1
from matrix import runs_on, soak
from qemu_process import LAUNCHER, QemuProcess, install_policy, prefix_config

pytestmark = runs_on(PLAIN)
REFUSAL_MESSAGE = "branch records are required, but"
LAST_HOOK = "/etc/libvirt/hooks/qemu.d/zz-test"


@pytest.mark.parametrize("options", [
    "-name debug-threads=on,guest=web,,1",
    pytest.param("-name other --name web,,1 -name process=x", marks=pytest.mark.soak)])
def test_rule_matches_the_name_that_qemu_uses(lab, options):
    with install_policy(lab, "name 'web,1' counters=auto depth=8\n"), \
            QemuProcess(lab, LAUNCHER, options=f"-S {options}") as qemu:
        assert qemu.execute("query-name") == {"name": "web,1"}
        assert [vcpu["depth"] for vcpu in qemu.get_vcpus()] == [8, 8]


def test_required_survives_an_invalid_policy_line(lab):
    with install_policy(lab, "name web required=yes dept=8\n"), \
            QemuProcess(lab, LAUNCHER, options="-S -name web") as qemu:
        assert qemu.get_run_state() == "exited"
        assert f"{REFUSAL_MESSAGE} /etc/hvpmu/policy:1: unknown attribute" in qemu.read_log()


def start_paused(lab, flag):
    guest = lab.define_guest("launched", flag=flag, memory=64)
    result = lab.run("virsh start --paused launched")
    log = guest.read_log() if result.status == 0 else ""
    guest.remove()
    return result, log


@soak
def test_required_survives_an_invalid_line_of_a_private_policy(lab):
    lab.sh("hvpmu divert")
    try:
        with install_policy(lab, "name launched required=yes dept=8\n"):
            lab.sh("chmod 600 /etc/hvpmu/policy")
            result, _ = start_paused(lab, "off")
    finally:
        lab.sh("hvpmu undivert")
    assert result.status and REFUSAL_MESSAGE in result.err


@pytest.mark.parametrize("required", ["yes", pytest.param("no", marks=pytest.mark.soak)])
def test_required_survives_an_unreadable_flag_file(lab, required):
    """A later libvirt hook removes the read permission."""
    lab.sh(f"printf '#!/bin/sh\\nchmod 600 /run/hvpmu/* 2>/dev/null ||:\\n' >{LAST_HOOK};"
           f"chmod 755 {LAST_HOOK}")
    try:
        result, log = start_paused(lab, f'required="{required}"')
    finally:
        lab.sh(f"rm {LAST_HOOK}")
    if required == "yes":
        assert (result.status
                and f"{REFUSAL_MESSAGE} cannot read the domain configuration" in result.err)
    else:
        assert result.status == 0
        assert "no branch records: cannot read the domain configuration" in log


@soak
def test_hook_fixes_the_flag_directorys_mode(lab):
    lab.sh("mkdir -p /run/hvpmu; chmod 700 /run/hvpmu")
    guest = lab.define_guest("launched", flag='required="yes"', memory=64)
    lab.sh("virsh start --paused launched")
    vcpus = guest.get_status()["vcpus"]
    guest.remove()
    assert vcpus


@runs_on(PLAIN, PLAIN_6_1)
def test_guest_with_the_sev_bit_is_refused(lab):
    """The lab has no SEV. A test module marks the VMCB as KVM does for a plain SEV guest."""
    lab.sh(f"insmod {build_test_module(lab, 'sev-bit')}")
    try:
        with QemuProcess(lab, prefix_config("counters=auto"), options="-S") as qemu:
            assert qemu.get_vcpus() == []
            assert "no branch records: the guest is encrypted" in qemu.read_log()
    finally:
        lab.sh("rmmod sev_bit")
