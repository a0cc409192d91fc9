# SPDX-License-Identifier: GPL-2.0
"""The flag without XML: the policy file, and the launcher that replaces QEMU."""

import shlex

import pytest

from machines import PLAIN
from matrix import runs_on, soak

pytestmark = runs_on(PLAIN)
NAME = "café, \"x\" 'y' ..1"
QEMU = "/usr/bin/qemu-system-x86_64"


@pytest.fixture
def write_policy(lab):
    """Diverts QEMU, and yields a function that writes the policy file."""
    stock_file_info = lab.sh(f"stat -c %F,%s {QEMU}; hvpmu divert >&2; hvpmu divert >&2")
    yield lambda text: lab.sh(f"printf %s {shlex.quote(text)} >/etc/hvpmu/policy")
    assert stock_file_info == lab.sh("rm -f /etc/hvpmu/policy; hvpmu undivert >&2;"
                                     f"hvpmu undivert >&2; stat -c %F,%s {QEMU}")


def get_status_after_start(lab, guest):
    lab.sh(f"virsh start --paused {guest.quoted_name}")
    try:
        return guest.get_status()
    finally:
        lab.sh(f"virsh destroy {guest.quoted_name}")


@soak
def test_rules_for_libvirt_domains(lab, write_policy):
    guest = lab.define_guest(NAME, flag="off")
    try:
        write_policy(f"# rules\r\nname {shlex.quote(NAME)} depth=8 counters=auto\r\n")
        status = get_status_after_start(lab, guest)
        assert (status["source"], status["vcpus"][0]["depth"]) == ("policy", 8)

        write_policy(f"uuid {status['uuid'].upper()} budget=7 counters=auto\n")
        assert get_status_after_start(lab, guest)["vcpus"][0]["budget"] == 7
        assert "still gives it the flag" in lab.run(
            f"hvpmu disable {guest.quoted_name}").err
        lab.sh(f"hvpmu enable {guest.quoted_name} state=off")
        assert get_status_after_start(lab, guest)["vcpus"] == []
        lab.sh(f"hvpmu disable {guest.quoted_name}")

        write_policy("name x\nname * dept=8\n")
        cause = "/etc/hvpmu/policy:2: unknown attribute 'dept'"
        lab.sh(f"virsh start --paused {guest.quoted_name}")
        assert f"no branch records: {cause}" in guest.read_log()
        doctor = lab.run("hvpmu doctor")
        assert doctor.status == 1 and cause in doctor.out
    finally:
        guest.remove()


def test_rule_without_libvirt(lab, write_policy):
    uuid = "6f1a0c52-3b7e-4d10-9c55-0a1b2c3d4e5f"
    write_policy("".join(f"{subject} recorder=hardware required=yes\n"
                         for subject in ("name '../a, b'", f"uuid {uuid}")))
    for command in (f"{QEMU} -accel kvm -name '../a,, b,debug-threads=on'",
                    f"kvm -smbios type=1,uuid={uuid},serial=1"):
        result = lab.run(f"timeout 20 {command} -nodefaults -display none -S")
        assert result.status == 1
        assert "required, but this host has no branch hardware" in result.err


@soak
def test_invalid_line_keeps_required(lab, write_policy):
    guest = lab.define_guest("strict", flag="off", memory=128)
    try:
        write_policy("name other dept=8\nname strict counters=auto required=yes\n")
        assert get_status_after_start(lab, guest)["vcpus"]
        write_policy("name strict dept=8 required=yes\n")
        assert "its next start will fail" in lab.run("hvpmu status strict").out
        result = lab.run("virsh start --paused strict")
        assert result.status and "policy:1: unknown attribute 'dept'" in result.err
    finally:
        guest.remove()


def test_enable_warns_of_a_manager(lab):
    guest = lab.define_guest("nova", flag="off").edit_xml({
        "<memory": "<metadata><n:instance xmlns:n='http://openstack.org/xmlns/"
        "libvirt/nova/1.1'/></metadata><memory"})
    result = lab.run("hvpmu enable nova")
    guest.remove()
    assert result.status == 0 and "OpenStack regenerates" in result.err


@pytest.mark.parametrize("flag", [
    "<x:branches counters='auto'\n depth = '8'\txmlns:x=\"urn:hvpmu:1\" state='on' ></x:branches>",
    "<branches xmlns='urn:hvpmu:1' counters='auto' depth=\"&#56;\"> <!-- why --> </branches>"],
    ids=["prefix", "default"])
@soak
def test_any_xml_spelling_in_a_transient_domain(lab, flag):
    guest = lab.define_guest("spelt")
    xml = lab.sh("virsh dumpxml spelt; virsh -q undefine spelt")
    xml = (xml.partition("<metadata>")[0] + f"<metadata>{flag}</metadata>" +
           xml.partition("</metadata>")[2])
    lab.sh(f"virsh create --paused /dev/stdin <<<{shlex.quote(xml)}")
    status = guest.get_status()
    lab.sh("virsh destroy spelt")
    assert status["vcpus"][0]["depth"] == 8


def test_root_only_policy_file_applies(lab, write_policy):
    guest = lab.define_guest("secret", flag="off")
    write_policy("name secret required=yes depth=8 counters=auto\n")
    lab.sh("chmod 600 /etc/hvpmu/policy")
    status, doctor = get_status_after_start(lab, guest), lab.run("hvpmu doctor").out
    guest.remove()
    assert status["vcpus"][0]["depth"] == 8 and "not all users can read it" in doctor


def test_doctor_lists_unused_rules_and_writes_valid_json(lab, write_policy):
    guest = lab.define_guest("db", flag="off")
    write_policy("name DB state=off\nname *\nname db state=off\n")
    assert "apply to no domain: 1, 3" in lab.run("hvpmu doctor").out
    write_policy("データベース" * 9 + " state=off\n")
    output = lab.sh("{ hvpmu --json status db ||:; } | iconv -f UTF-8")
    guest.remove()
    assert "unknown rule 'データベース" in output and "\ufffd" not in output
