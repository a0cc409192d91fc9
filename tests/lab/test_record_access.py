# SPDX-License-Identifier: GPL-2.0
"""Access control for hvpmu record, and its entries in the kernel's log."""

import contextlib
import json

import pytest

from lab import Lab
from machines import PLAIN, PLAIN_6_1
from matrix import runs_on, soak
from polling import wait_until

pytestmark = runs_on(PLAIN, soak=[PLAIN_6_1])
NOBODY = "setpriv --reuid 65534 --regid 65534 --clear-groups"
ACCESS_ALLOWED_OUTPUT = ["profile=ok", "memory=ok", "samples=ok"]


@contextlib.contextmanager
def start_paused_guest(lab):
    """It has run just long enough to have touched its first page."""
    guest = lab.define_guest("accessed", memory=256)
    with contextlib.ExitStack() as stack:
        stack.callback(guest.remove)
        lab.sh("virsh start accessed")
        wait_until(lambda: try_access(guest, "") == ACCESS_ALLOWED_OUTPUT, "readable page")
        lab.sh("virsh suspend accessed")
        yield guest


@pytest.fixture(scope="module")
def guest(lab):
    with start_paused_guest(lab) as guest:
        yield guest


def try_access(guest, prefix, command=""):
    return guest.lab.sh(f"{prefix} /in/profile-access {guest.get_pid()} {command}").split()


def format_capabilities(capabilities, user=NOBODY):
    return f"{user} --inh-caps {capabilities} --ambient-caps {capabilities}"


def test_recording_needs_ptrace_access(guest):
    assert try_access(guest, format_capabilities("+perfmon")) == ["profile=EPERM"]
    assert try_access(guest, format_capabilities("+perfmon,+sys_ptrace")) == ACCESS_ALLOWED_OUTPUT


def test_lsm_can_refuse_a_recording(guest):
    """The VMM's own user may trace it, unless Yama allows that only to its ancestors."""
    lab, scope = guest.lab, "/proc/sys/kernel/yama/ptrace_scope"
    uid, gid = lab.sh(f"stat -c '%u %g' /proc/{guest.get_pid()}").split()
    prefix = format_capabilities("+perfmon", f"setpriv --reuid {uid} --regid {gid} --clear-groups")
    original_scope = int(lab.sh(f"cat {scope}"))
    try:
        assert try_access(guest, f"echo 0 >{scope}; {prefix}") == ACCESS_ALLOWED_OUTPUT
        assert try_access(guest, f"echo 1 >{scope}; {prefix}") == ["profile=EPERM"]
    finally:
        lab.sh(f"echo {original_scope} >{scope}")


def test_inherited_descriptor_grants_no_access(guest):
    user = "/in/profile-access -"
    assert try_access(guest, "", user) == ACCESS_ALLOWED_OUTPUT + ACCESS_ALLOWED_OUTPUT[1:]
    for prefix in (NOBODY, format_capabilities("+perfmon"), format_capabilities("+sys_ptrace")):
        assert try_access(guest, "", f"{prefix} {user}") == [
            *ACCESS_ALLOWED_OUTPUT, "memory=EPERM", "samples=EPERM"]


def test_recording_is_logged_with_its_owner(guest):
    pid, summary = guest.lab.sh(
        f"{format_capabilities('+perfmon,+sys_ptrace')} sh -c 'echo $$;"
        f" exec hvpmu record pid/{guest.get_pid()}"
        " --json --duration 0.1 -o /tmp/logged.data'").split("\n", 1)
    assert json.loads(summary)["end"] == "stopped"
    log = guest.lab.sh("dmesg | grep hvpmu ||:")
    for verb in ("started", "stopped"):
        assert (f'pid {pid} ("hvpmu", uid 65534) {verb} recording the VM'
                f' of pid {guest.get_pid()}') in log


@soak
@runs_on(PLAIN)
def test_lockdown_refuses_a_recording(machine):
    """It has a lab of its own, since lockdown lasts until the next boot."""
    lockdown = "/sys/kernel/security/lockdown"
    with Lab(machine) as lab, start_paused_guest(lab) as guest:
        lab.sh("busybox mount -t securityfs security /sys/kernel/security ||:")
        assert try_access(guest, f"echo integrity >{lockdown};") == ACCESS_ALLOWED_OUTPUT
        assert try_access(guest, f"echo confidentiality >{lockdown};") == ["profile=EPERM"]
