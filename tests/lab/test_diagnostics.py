# SPDX-License-Identifier: GPL-2.0
"""Diagnostics for a guest that gets less than it requested: the cause and the fix."""

import contextlib
import json
import re
import subprocess

import pytest

from machines import AMD
from matrix import runs_on, soak
from polling import wait_until
from shell import PERF_RECORD
from workspace import fetch_component

pytestmark = runs_on((AMD, "intel"))
NOBODY = "setpriv --reuid 65534 --regid 65534 --clear-groups"
INTEL_VENDOR, AMD_VENDOR = "GenuineIntel", "AuthenticAMD"


def assert_diagnosed(guest, cause, problem, fix):
    """Checks one line from each of status, list, top and metrics. Returns the metrics."""
    outputs = guest.lab.sh(f"hvpmu status {guest.name}; echo ==; hvpmu list; echo ==;"
                           "hvpmu top -t 1; echo ==; hvpmu metrics").split("==\n")
    prefixes = ("problem:  ", f"{guest.name} ", f"{guest.name}: ",
                f'hvpmu_domain_problem{{domain="{guest.name}",cause="{cause}",text="')
    for prefix, output in zip(prefixes, outputs):
        assert re.search(f"^{re.escape(prefix)}.*{problem}.*; .*{fix}", output, re.M), output
    print(guest.get_diagnostics()[cause])
    return outputs[-1]


def get_causes_from_top(guest):
    domain, = json.loads(guest.lab.sh(f"hvpmu top --json -t 1 {guest.name}"))["domains"]
    return [diagnostic["cause"] for diagnostic in domain["findings"]]


@contextlib.contextmanager
def define_test_guest(lab, **options):
    guest = lab.define_guest("subject", memory=128, **options)
    try:
        yield guest
    finally:
        guest.remove()


def start_sampling(guest, options, workload="ratio"):
    return guest.run_background(f"{PERF_RECORD} {options} -o /dev/null /in/branches {workload}")


@soak
def test_valid_config_has_no_diagnostic(guest):
    assert guest.get_diagnostics() == {} and get_causes_from_top(guest) == []
    metrics = guest.lab.sh("hvpmu metrics")
    assert f'hvpmu_domain_has_records{{domain="{guest.name}"}} 1' in metrics
    assert "hvpmu_domain_problem" not in metrics


@soak
def test_each_metric_has_distinct_help(guest):
    help_texts = re.findall(r"^# HELP \w+ (.*)", guest.lab.sh("hvpmu metrics"), re.M)
    assert len(set(help_texts)) == len(help_texts) > 25


@soak
def test_throttled_samples_are_diagnosed(lab, guest):
    def capture_screen():
        return " ".join(lab.sh("tmux capture-pane -p").split())

    with start_sampling(guest, "-e cycles:u -j any,u -c 100003"):
        guest.wait_for_stat("stretched", 10)
        assert_diagnosed(guest, "budget", "the budget delayed samples", "hvpmu set DOMAIN budget=N")
        assert re.search(r"\(\d+ of \d+ samples\)", guest.get_diagnostics()["budget"])
        lab.sh("tmux new -d -x 60 -y 16 'hvpmu top -I 1000' </dev/null >/dev/null 2>&1")
        try:
            wait_until(
                lambda: re.search(f"{guest.name}: the budget delayed .* budget=N q quit",
                                  capture_screen()), "diagnostic on the screen")
        finally:
            lab.sh("tmux kill-server")
    assert get_causes_from_top(guest) == []
    lab.sh(f"hvpmu set {guest.name} budget=off --live --config")
    assert guest.get_diagnostics() == {}


@soak
def test_kernel_samples_without_the_software_recorder(lab, guest):
    lab.sh(f"hvpmu set {guest.name} recorder=hardware budget=off")
    with start_sampling(guest, "-e cycles:k -j any,k -c 30000017", "kernel"):
        guest.wait_for_stat("drop_ring", 20 + guest.get_stats()["stacks"] // 4)
        assert_diagnosed(guest, "ring", "recorder=hardware cannot record the guest's kernel",
                         "run hvpmu set DOMAIN recorder=auto")
        lab.sh(f"hvpmu set {guest.name} recorder=auto")
        guest.wait_for_stat("full_stacks", 3)
    assert "recorder=hardware" not in guest.get_diagnostics().get("ring", "")


@soak
def test_unsupported_event_is_diagnosed(guest):
    with start_sampling(guest, "-e rc5:u -b -c 10007"):
        wait_until(lambda: "event" in guest.get_diagnostics(), "diagnostic", timeout_factor=0.2)
        assert_diagnosed(guest, "event", "do not count the event that it selected",
                         r"sample cycles or taken branches \(r20c4\)")
        assert "(rc5)" in guest.get_diagnostics()["event"]
    assert guest.run_perf("-e cycles:u -j any,u -c 30000017", "/in/branches ratio -s 1")
    assert "event" not in guest.get_diagnostics()


@soak
def test_stacks_truncated_by_system_calls_are_diagnosed(lab, guest):
    """dd takes fewer branches between two system calls than a stack holds."""
    lab.sh(f"hvpmu set {guest.name} recorder=software budget=off")
    try:
        with guest.run_background(f"{PERF_RECORD} -e cycles:u -j any,u -c 12000017 -o /dev/null "
                                  "dd if=/dev/zero of=/dev/null bs=1"):
            wait_until(lambda: "ring" in guest.get_diagnostics(), "diagnostic", timeout_factor=0.15)
            guest.wait_for_stat("drop_ring", 10)
            assert_diagnosed(guest, "ring", "stacks ended at a system call", "record both")
    finally:
        print(+guest.get_stats())
        lab.sh(f"hvpmu set {guest.name} recorder=auto")


@soak
def test_recording_is_shown_with_its_owner(lab, guest):
    def show_recordings():
        return lab.sh(f"hvpmu status {guest.name}; hvpmu top -t 1; hvpmu metrics")

    with lab.run_background(f"hvpmu record {guest.name} -o /tmp/owner.data") as pid:
        wait_until(lambda: guest.get_status().get("recording"), "recording", timeout_factor=0.05)
        assert guest.get_status()["recording"] == {"pid": pid, "uid": 0, "user": "root"}
        lines = show_recordings().splitlines()
    message = f"hvpmu record is running, as pid {pid} of root (uid 0)"
    assert f"recorded: {message}" in lines and f"{guest.name}: {message}" in lines
    metric = f'hvpmu_domain_recording{{domain="{guest.name}",user="root",uid="0",pid="{pid}"}} 1'
    assert metric in lines
    assert not re.search("hvpmu record is running|domain_recording", show_recordings())


def get_capabilities(lab, domain=""):
    doctor = json.loads(lab.run(f"hvpmu --json doctor {domain}").out)
    return doctor["counters"], doctor["access"], doctor["recorder"]


@soak
def test_doctor_reports_the_domains_capabilities(lab, guest):
    assert get_capabilities(lab) == ("kvm", "direct", "amd-lbr-v2")
    assert get_capabilities(lab, guest.name) == ("clock", "emulated", "amd-lbr-v2")
    with define_test_guest(lab, flag="off") as other:
        assert get_capabilities(lab, "subject") == (None, None, None)
        lab.sh("hvpmu enable subject recorder=software")
        assert get_capabilities(lab, "subject") == ("kvm", "emulated", "software")
        lab.sh("hvpmu enable subject recorder=auto")
        prediction = get_capabilities(lab, "subject")
        lab.sh("virsh start --paused subject")
        assert prediction[:2] == (other.get_vcpu()["counters"], other.get_vcpu()["access"])


@soak
def test_all_counters_pinned_is_diagnosed(lab):
    with lab.define_guest("denied", memory=512) as guest:
        guest.unthrottle_perf()
        assert guest.get_diagnostics() == {}
        with lab.run_background("perf stat -a -e " + ",".join(["instructions:D"] * 6)):
            lab.sh("until [[ $(ls -l /proc/$(pgrep -x perf)/fd | grep -c perf_event) = 12 ]];"
                   " do sleep 0.2; done; sleep 1")
            # A denial is seen when the guest uses its PMU, as it does at each task switch.
            with guest.run_background(
                    f"{PERF_RECORD} -b -e cycles:u -c 3001 -o /dev/null /in/preemptor 20000"):
                # perf's own probes cause a few denials, seconds before the workload starts.
                guest.wait_for_stat("denied_counters", 50)
                assert not guest.get_stats()["samples"]
                assert_diagnosed(guest, "counters",
                                 "the host's pinned perf events left it no counter",
                                 "stop those events, or start it with counters=clock")
                assert all("counters" in get_causes_from_top(guest) for _ in range(5))


@soak
def test_cpu_model_without_lbr_is_diagnosed(lab):
    with define_test_guest(lab, cpu="core2duo", vendor=INTEL_VENDOR, flag="off") as guest:
        output = lab.sh("hvpmu enable subject")
        assert "records are on" not in output
        assert re.search("its CPU model has no branch records.*; .*Nehalem", output)
        lab.sh("virsh start --paused subject")
        metrics = assert_diagnosed(guest, "refused", "family 6, model 15 has no branch records",
                                   "give the guest Nehalem or later")
        assert 'hvpmu_domain_has_records{domain="subject"} 0' in metrics
        subprocess.run([fetch_component("promtool"),
                        "check", "metrics"], input=metrics, text=True, check=True)


@soak
@pytest.mark.parametrize("model, vendor", [
    *((name, INTEL_VENDOR) for name in ("Penryn", "Nehalem", "kvm64")),
    *((name, AMD_VENDOR) for name in ("core2duo", "Opteron_G3")),
    ("Dhyana", "HygonGenuine")])
def test_enable_predicts_which_models_get_records(lab, model, vendor):
    with define_test_guest(lab, cpu=model, vendor=vendor, flag="off") as guest:
        output = lab.sh("hvpmu enable subject counters=auto; virsh start --paused subject")
        assert ("records are on" in output) == bool(guest.get_status()["vcpus"])


@soak
def test_change_is_marked_as_pending(lab):
    with define_test_guest(lab, flag="off") as guest:
        lab.sh("virsh start --paused subject; hvpmu enable subject")
        assert_diagnosed(guest, "pending", "the flag is pending", "shut it down and start it")
        lab.sh("virsh destroy subject; virsh start --paused subject")
        assert not guest.get_status()["pending"]
        lab.sh("hvpmu enable subject depth=8")
        assert "its next start has depth=8; shut it down" in guest.get_diagnostics()["pending"]
        lab.sh("hvpmu disable subject")
        assert_diagnosed(guest, "pending", "removal is pending", "hvpmu set DOMAIN state=off")


def test_enable_reports_unavailable_features(lab):
    with define_test_guest(lab, flag="off") as guest:
        output = lab.sh("hvpmu off; hvpmu enable subject ||:; hvpmu on >&2")
        assert "subject: branch records are on" not in output
        assert "hvpmu is switched off; run hvpmu on" in output
        output = lab.sh("hvpmu enable subject depth=32 features=hardware")
        assert "depth=32 gives 16 records" in output
        assert "features=hardware gives no call stacks or cycle counts" in output
        prediction = guest.get_diagnostics()
        lab.sh("virsh start --paused subject")
        assert guest.get_diagnostics()["depth"] == prediction["depth"]


def test_unreadable_policy_file_is_not_reported_as_malformed(lab):
    """The lab's libvirt accepts only root, so root drops its capabilities to read any file."""
    user = "setpriv --bounding-set -dac_override,-dac_read_search"
    with define_test_guest(lab, flag="off"):
        output = lab.sh("echo 'name subject' >/etc/hvpmu/policy; chmod 0 /etc/hvpmu/policy;"
                        f"{user} hvpmu status subject ||:;"
                        f"{user} hvpmu doctor ||:; rm /etc/hvpmu/policy")
    assert "could give it the flag; run this as root" in output and "fix t" not in output, output


def test_control_character_in_a_name_is_escaped(lab):
    domain = "<domain type='test'><name>a&#x9b;b</name><memory>9</memory><os><type>hvm</type></os>"
    output = lab.run(f'echo "<node>{domain}</domain></node>" >/tmp/node.xml;'
                     "hvpmu -c test:///tmp/node.xml enable 1 depth=7").err
    assert "a\\x9bb: " in output


def test_rule_without_the_diversion(lab):
    with define_test_guest(lab, flag="off") as guest:
        lab.sh("echo 'name subject' >/etc/hvpmu/policy")
        try:
            problem = guest.get_status()["problem"]
            assert problem.endswith("not diverted; run hvpmu divert") and "enable" not in problem
            lab.sh("virsh start --paused subject")
            assert "run hvpmu divert" in lab.run("hvpmu set subject budget=5").err
            lab.sh("virsh destroy subject; hvpmu divert")
            assert guest.get_diagnostics() == {}
        finally:
            lab.sh("rm /etc/hvpmu/policy; hvpmu undivert")


def test_doctor_without_root(lab):
    output = lab.sh("mode=$(stat -c %a /dev/kvm); chmod o= /dev/kvm;"
                    f"{NOBODY} hvpmu doctor ||:; chmod $mode /dev/kvm")
    assert "fix: run this as root" in output
    assert not re.search("firmware|modprobe|is not ready", output), output


@soak
def test_help_and_domain_ids(lab, guest):
    assert lab.sh("hvpmu help") == lab.sh("hvpmu --help")
    assert f"domain:   {guest.name}" in lab.sh(f"hvpmu status $(virsh domid {guest.name})")
    assert "there is no domain '9999'" in lab.run("hvpmu status 9999").err
