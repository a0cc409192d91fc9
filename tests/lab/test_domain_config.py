# SPDX-License-Identifier: GPL-2.0
"""The flag, through the command and through libvirt."""

import shlex

import pytest

from machines import PLAIN
from matrix import runs_on, soak

pytestmark = runs_on(PLAIN)


@pytest.fixture
def define_domain(lab):
    """Defines one guest, and removes it afterwards."""
    defined_guests = []

    def define_guest(name="flag", **options):
        defined_guests.append(lab.define_guest(name, **options))
        return defined_guests[0]

    yield define_guest
    defined_guests[0].remove()


@pytest.fixture
def no_module(lab):
    lab.sh("rmmod hvpmu")
    yield
    lab.sh("lab-module load")


def test_enable_and_disable(lab, define_domain):
    guest = define_domain("caf\u00e9 $(a) \"b\" ;%s", flag="off")
    xml = f"virsh dumpxml --inactive {guest.quoted_name}"
    original_xml = lab.sh(xml)
    lab.sh(f"hvpmu enable {guest.quoted_name} depth=8 counters=auto")
    flagged_xml = lab.sh(xml)
    lab.sh(f"hvpmu enable {guest.quoted_name}")
    assert lab.sh(xml) == flagged_xml != original_xml

    lab.sh(f"virsh start --paused {guest.quoted_name}")
    status = guest.get_status()
    assert (status["domain"], status["problem"]) == (guest.name, None)
    assert [vcpu["depth"] for vcpu in status["vcpus"]] == [8]
    assert "depth=8" in lab.sh(f"hvpmu status {guest.quoted_name}")

    assert "records are off" in lab.sh(f"hvpmu enable {guest.quoted_name} state=off")
    assert "next start" in lab.sh(f"hvpmu disable {guest.quoted_name}")
    assert lab.sh(xml) == original_xml
    lab.sh(f"hvpmu disable {guest.quoted_name}")
    assert lab.sh(xml) == original_xml


def test_misspellings_are_refused(lab, define_domain):
    define_domain(flag='dept="8"')
    for command, output in [
            ("virsh start flag", "'dept'; accepted: state, recorder,"),
            ("hvpmu enable flag", "'dept'; accepted: state, recorder,"),
            ("hvpmu enable flag depth=9", "accepted: 8, 16, 32"),
            ("hvpmu status nobody", "there is no domain 'nobody'")]:
        result = lab.run(command)
        assert result.status == 1 and output in result.err, result
    assert lab.run("hvpmu enabel flag").status == 2


@soak
def test_guest_starts_without_the_module(lab, define_domain, no_module):
    guest = define_domain()
    guest.start()
    reason = "the hvpmu module is not loaded"
    assert f"hvpmu: no branch records: {reason}" in guest.read_log()
    assert guest.get_status()["problem"].startswith(f"{reason}; run modprobe hvpmu")
    assert 'hvpmu_domain_has_records{domain="flag"} 0' in lab.sh("hvpmu metrics")
    assert "LBR" not in guest.sh("dmesg")


def test_without_the_module_required_refuses(lab, define_domain, no_module):
    define_domain(flag='required="yes"')
    result = lab.run("virsh start flag")
    assert result.status
    assert "required, but the hvpmu module is not loaded" in result.err


@pytest.mark.parametrize("required", ["no", "yes"])
def test_without_the_launcher(lab, define_domain, required):
    guest = define_domain(flag=f'required="{required}"')
    edit = shlex.quote("s|/usr/libexec/hvpmu|/usr/bin|")
    lab.sh(f"virsh dumpxml flag | sed {edit} | virsh define /dev/stdin")
    result = lab.run("virsh start --paused flag")
    assert bool(result.status) == (required == "yes")
    assert "<emulator> is not" in (result.err if result.status else guest.read_log())


@soak
def test_unavailable_recorder_is_logged(lab, define_domain):
    guest = define_domain(flag='recorder="hardware"')
    lab.sh("virsh start --paused flag")
    assert "hvpmu: no branch records: this host" in guest.read_log()
    assert guest.get_status()["vcpus"] == []


@pytest.mark.parametrize("content, output", [
    ("off", "unexpected text inside the element: 'off'"),
    ("<hvpmu:state>off</hvpmu:state>", "unexpected child element 'state'")])
def test_content_inside_the_element_is_refused(lab, define_domain, content, output):
    define_domain(flag="default").edit_xml({
        'state="on"/>': f'state="on">{content}</hvpmu:branches>'})
    assert f"invalid domain configuration: {output}" in lab.run("virsh start --paused flag").err


def test_misspelt_namespace_is_reported(lab, define_domain):
    guest = define_domain().edit_xml({"urn:hvpmu:1": "urn:hpvmu:1"})
    lab.sh("virsh start --paused flag")
    cause = "the namespace 'urn:hpvmu:1' is misspelt; accepted: urn:hvpmu:1"
    assert cause in guest.read_log() and cause in lab.run("hvpmu status flag").out


@soak
@pytest.mark.parametrize("create_command", [
    "cp /usr/bin/qemu-system-x86_64",
    pytest.param("""printf '#!/bin/sh\\nexec /usr/bin/qemu-system-x86_64 "$@"\\n' >""",
                 marks=pytest.mark.soak)], ids=["program", "script"])
def test_domain_keeps_its_own_emulator(lab, define_domain, create_command):
    emulator = "/usr/libexec/qemu-kvm"
    lab.sh(f"{create_command} {emulator}; chmod 755 {emulator}")
    guest = define_domain(flag="off").edit_xml({"/usr/bin/qemu-system-x86_64": emulator})
    original_xml = lab.sh("virsh dumpxml flag")
    lab.sh("hvpmu enable flag counters=auto; virsh start --paused flag")
    assert guest.get_status()["vcpus"]
    assert (lab.sh(f"readlink /proc/{guest.get_pid()}/exe") == f"{emulator}\n"
            ) == create_command.startswith("cp")
    lab.sh("virsh destroy flag; /usr/libexec/hvpmu/setup remove")
    assert lab.sh(f"readlink /var/lib/hvpmu/launch{emulator}") == f"{emulator}\n"
    lab.sh("/usr/libexec/hvpmu/setup install; hvpmu disable flag")
    assert lab.sh(f"rm {emulator}; virsh dumpxml flag") == original_xml


@soak
def test_unprivileged_libvirt_session(lab):
    user = "setpriv --reuid 65534 --regid 65534 --groups kvm env HOME=/tmp/home"
    virsh = f"{user} virsh -c qemu:///session"
    xml = ("<domain type='kvm'><name>own</name><memory>65536</memory><os><type>hvm</type></os>"
           "<cpu mode='host-passthrough'/></domain>")
    lab.sh("mkdir -p /tmp/home/.config/libvirt; cd /tmp/home; chown -R 65534 .;"
           """echo 'stdio_handler = "file"' >.config/libvirt/qemu.conf;"""
           f"echo {shlex.quote(xml)} >own.xml; {virsh} define own.xml;"
           f"{user} hvpmu -c qemu:///session enable own depth=8 counters=auto;"
           f" {virsh} start --paused own")
    pid = int(lab.sh("cat /tmp/home/.cache/libvirt/qemu/run/own.pid"))
    handles = lab.sh(f"ls -l /proc/{pid}/fd; {virsh} destroy own; {virsh} undefine own")
    assert "hvpmu-vcpu" in handles
