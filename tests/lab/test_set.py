# SPDX-License-Identifier: GPL-2.0
"""hvpmu set, on the pair of hosts that the migration tests use."""

import contextlib
import json
import re

import oracle
from guests import Guest
from machines import AMD_TO_PLAIN
from matrix import runs_on, soak
from polling import wait_until
from shell import PERF_RECORD, TRACING

pytestmark = runs_on(AMD_TO_PLAIN)
TRACE_INSTANCE = f"{TRACING}/instances/set"
LIVE_ATTRIBUTES = ("budget", "recorder", "paused", "host_profile")


@contextlib.contextmanager
def start_paused(lab, flag='counters="auto"', **options):
    """Its vCPU is attached, which is all that most changes need. The second host has no PMU."""
    guest = lab.define_guest("set", cpu="EPYC", memory=128, flag=flag, **options)
    try:
        lab.sh("virsh start --paused set")
        yield guest
    finally:
        guest.remove()


def get_live_settings(guest):
    vcpu = guest.get_vcpu()
    return tuple(vcpu[name] for name in LIVE_ATTRIBUTES)


def migrate_guest(guest):
    lab = guest.lab
    lab.sh("virsh migrate --live --unsafe set qemu+tcp://second/system; virsh undefine set")
    guest.set_host(lab.second)


def time_change(lab, arguments):
    """Seconds from the command's start: to its end, and to each sample that had records."""
    trace = lab.sh(f"mkdir {TRACE_INSTANCE}; cd {TRACE_INSTANCE}; echo mono >trace_clock;"
                   "echo 1 >events/hvpmu/hvpmu_sample/enable; sleep 1; echo begin >trace_marker;"
                   f"hvpmu set set {arguments} >&2; echo end >trace_marker; sleep 2;"
                   f"echo 0 >tracing_on; cat trace; cd /; rmdir {TRACE_INSTANCE}")
    begin, end = map(float, re.findall(r"([\d.]+): tracing_mark_write", trace))
    return end - begin, [float(time) - begin for time in re.findall(
        r"([\d.]+): hvpmu_sample: .* records=[1-9]", trace)]


@soak
def test_live_change_is_immediate_and_migrates(lab, code):
    with lab.define_guest("set", cpu="EPYC", memory=512,
                          flag='counters="auto" budget="off"') as guest:
        guest.unthrottle_perf()
        with guest.run_background(f"{PERF_RECORD} -e cycles:u -j any,u -c 3000017 -o /dev/null"
                                  " /in/branches path"):
            guest.wait_for_stat("full_stacks", 5)
            duration, times = time_change(lab, "state=off")
            print(
                f"off: the last records came {times[-1]:.2f} s into a command of {duration:.2f} s")
            assert times[0] < 0 and times[-1] < duration
            duration, times = time_change(lab, "state=on")
            print(f"on: the first records came {times[0]:.2f} s into a command of {duration:.2f} s")
            # A busy lab can take most of a second just to start the command.
            assert 0 < times[0] < duration + 1

            assert not guest.get_stats()["bursts"]
            lab.sh("hvpmu set set recorder=software budget=77 host-profile=no")
            guest.wait_for_stat("bursts", 3)
            lab.sh("hvpmu set set state=off")
            migrate_guest(guest)
            assert get_live_settings(guest) == (77, "software", True, False)
            guest.wait_for_stat("samples", 10)
            assert not guest.get_stats()["records"]
            assert "only its own host can report" in lab.sh(
                "hvpmu -c qemu+tcp://second/system status set")
        lab.second.sh("hvpmu set set state=on")
        samples = guest.run_perf(f"{guest.format_period()} -j any,u", "/in/branches mixed -s 1")
        assert oracle.get_records(samples) and code.validate(samples) == []


def test_live_and_config_follow_libvirt_semantics(lab):
    def get_budgets():
        status = guest.get_status()
        return status["vcpus"][0]["budget"], int(status["flag"]["budget"]), status["pending"]

    with start_paused(lab) as guest:
        assert "set: changed now, until it shuts down" in lab.sh("hvpmu set set budget=5")
        assert get_budgets() == (5, 10, True)
        assert "from its next start, after a full shutdown" in lab.sh(
            "hvpmu set set budget=6 --config")
        assert get_budgets() == (5, 6, True)
        lab.sh("hvpmu set --live --config set budget=7")
        assert get_budgets() == (7, 7, False)

        output = json.loads(lab.sh("hvpmu --json set --live --config set state=off"))
        assert output["flag"]["state"] == "off"
        assert (output["live_flag"]["state"], output["live_flag"]["paused"]) == ("on", "yes")
        lab.sh("virsh managedsave set; virsh start set")
        assert get_live_settings(guest) == (7, "auto", True, True)
        assert list(guest.get_diagnostics()) == ["paused"]
        assert "switched off" not in lab.sh("hvpmu status set")

        lab.sh("virsh destroy set; hvpmu set set state=on depth=8")
        assert "it is not running" in lab.run("hvpmu set set budget=1 --live").err
        lab.sh("virsh start --paused set")
        assert get_live_settings(guest) == (7, "auto", False,
                                            True) and guest.get_vcpu()["depth"] == 8


def test_refused_change_changes_nothing(lab):
    dump_command = "virsh dumpxml set; virsh dumpxml --inactive set"
    with start_paused(lab, 'features="hardware"') as guest:
        initial_state = lab.sh(dump_command), get_live_settings(guest)
        for arguments, status, output in [
                ("budget=5 depth=8 --live --config", 1,
                 "cannot change live"),
                ("state=off budget=0", 1, "accepted: 1 to 99, off"),
                ("", 2, "set: needs an ATTRIBUTE=VALUE"),
                ("budget=5 --current --live", 2, "--current excludes")]:
            result = lab.run(f"hvpmu set set {arguments}")
            assert result.status == status and output in result.err, result
        assert (lab.sh(dump_command), get_live_settings(guest)) == initial_state


@soak
def test_change_to_a_policy_flag_survives_migration(lab):
    """The second host has no rule, and this one's is gone by the time of the change."""
    for host in (lab, lab.second):
        host.sh("hvpmu divert")
    try:
        lab.sh("echo 'name set depth=8 budget=20 counters=auto' >/etc/hvpmu/policy")
        with start_paused(lab, "off") as guest:
            lab.sh("rm /etc/hvpmu/policy; hvpmu set set host-profile=no")
            assert "hvpmu" not in lab.sh("virsh dumpxml --inactive set")
            migrate_guest(guest)
            assert get_live_settings(guest) == (20, "auto", False, False)
            assert guest.get_status()["live_flag"]["depth"] == "8"
    finally:
        for host in (lab, lab.second):
            host.sh("rm -f /etc/hvpmu/policy; hvpmu undivert")


@soak
def test_config_keeps_rule_attributes_and_undo_state(lab):
    guest = lab.define_guest("set", flag="off").edit_xml({"<acpi/>": "<acpi/><pmu state='off'/>"})
    try:
        stock_xml = lab.sh("virsh dumpxml set")
        assert "it has no flag; run hvpmu enable" in lab.run("hvpmu set set budget=5").err
        lab.sh("hvpmu enable set; hvpmu set set budget=5; hvpmu disable set")
        assert lab.sh("virsh dumpxml set") == stock_xml
        lab.sh("echo 'name set depth=8' >/etc/hvpmu/policy")
        assert "overrides /etc/hvpmu/policy" in lab.run("hvpmu set set budget=5").err
        assert {"depth": "8", "budget": "5"}.items() <= guest.get_status()["flag"].items()
    finally:
        lab.sh("rm -f /etc/hvpmu/policy")
        guest.remove()


@soak
def test_concurrent_changes_all_apply(lab):
    with start_paused(lab) as guest:
        lab.run_parallel(f"hvpmu set set {arguments}" for arguments in (
            "budget=3", "recorder=software", "state=off", "host-profile=no"))
        assert get_live_settings(guest) == (3, "software", True, False)
        lab.sh("virsh managedsave set; virsh start set")
        assert get_live_settings(guest) == (3, "software", True, False)


@soak
def test_migrating_or_migrated_domain_is_refused(lab):
    with start_paused(lab) as guest:
        # At this bandwidth, even empty memory takes long enough.
        lab.sh("virsh qemu-monitor-command set --hmp"
               " 'migrate_set_parameter downtime-limit 1'; virsh migrate-setspeed set 1;"
               "virsh resume set")
        lab.sh("virsh migrate --live --unsafe set qemu+tcp://second/system"
               " </dev/null >/dev/null 2>&1 &")
        try:
            wait_until(lambda: "Outgoing migration" in lab.run("virsh domjobinfo set").out, "job")
            assert "it is being migrated or saved" in lab.run("hvpmu set set budget=5").err
            assert guest.get_vcpu()["budget"] == 10
            wait_until(lambda: "being migrated" in lab.second.run("hvpmu set set budget=5").err,
                       "refusal on the destination", timeout_factor=0.2)
            lab.sh("virsh migrate-setspeed set 1000; virsh suspend set ||:")
            wait_until(lambda: "shut off" in lab.sh("virsh domstate set"), "end")
            assert "run this there" in lab.run(
                "hvpmu -c qemu+tcp://second/system set set budget=5").err
            assert "it is transient" in lab.second.run("hvpmu set set budget=5 --config").err
        finally:
            Guest(lab.second, "set").remove()
