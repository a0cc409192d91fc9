# SPDX-License-Identifier: GPL-2.0
"""The table in docs/guests.md: each of these works, or fails cleanly."""

import oracle
from guest_checks import assert_32_bit_stacks, validate_user_stacks
from machines import AMD, PLAIN
from matrix import needs_guest, runs_on, soak
from shell import PERF_RECORD

INTEL_GUEST, AMD_GUEST = (PLAIN, "intel"), (AMD, "amd")
pytestmark = [
    soak,
    runs_on(INTEL_GUEST, AMD_GUEST),
    needs_guest(budget="off", kernel_parameters="pti=on nmi_watchdog=1")]
MIXED_WORKLOAD = "/in/branches mixed -s 1"


def assert_valid(code, samples):
    assert oracle.get_records(samples) and code.validate(samples) == []


def assert_valid_user_stacks(guest, code, samples):
    assert oracle.get_records(samples) and validate_user_stacks(guest, code, samples) == []


def test_pti_and_nmi_watchdog(guest, code):
    assert "page tables isolation: enabled" in guest.sh("dmesg")
    assert guest.sh("cat /proc/sys/kernel/nmi_watchdog") == "1\n"
    samples = guest.run_perf(f"{guest.format_period()} -b", "/in/branches syscalls -s 2")
    assert_valid(code | guest.read_kernel_code(), samples)


@runs_on(INTEL_GUEST)
def test_unprivileged_user(guest, code):
    guest.sh("echo 2 >/proc/sys/kernel/perf_event_paranoid; rm -f /tmp/perf.data*")
    assert_valid_user_stacks(
        guest, code,
        guest.run_perf(f"-e cycles:u {guest.format_period()} -b", MIXED_WORKLOAD,
                       record=f"setpriv --reuid 65534 {PERF_RECORD}"))


@runs_on(AMD_GUEST)
def test_cgroup_event(guest, code):
    # The perf_event controller applies only once some controller is enabled.
    guest.sh("cd /sys/fs/cgroup; echo +pids >cgroup.subtree_control; mkdir -p job")
    samples = guest.run_perf(
        f"-a -e cycles -G job {guest.format_period()} -j any,u",
        f"sh -c '/in/branches-1 mixed -s 2 & sleep 0.5;"
        f"echo $$ >/sys/fs/cgroup/job/cgroup.procs; exec {MIXED_WORKLOAD}'")
    sources = {record.source >> 28 for record in oracle.get_records(samples)}
    assert 0 in sources and 1 not in sources
    assert_valid_user_stacks(guest, code, [s for s in samples if all(
        max(record[:2]) < 1 << 28 for record in s.stack)])


def test_precise_events_need_an_intel_vpmu(guest, vpmu, code):
    if vpmu.name == "amd-lbr-v2":
        result = guest.run(f"{PERF_RECORD} -e cycles:upp -b -o /tmp/perf.data true")
        assert result.status and "Error" in result.err
    else:
        assert_valid_user_stacks(
            guest, code,
            guest.run_perf(f"-e cycles:upp {guest.format_period()} -b", MIXED_WORKLOAD))


@runs_on(AMD_GUEST)
def test_32_bit_programs(guest):
    assert_32_bit_stacks(guest)


@runs_on(AMD_GUEST)
def test_taken_branches(guest, code):
    assert_valid_user_stacks(guest, code, guest.run_perf("-e rc4:u -b -c 100003", MIXED_WORKLOAD))


def test_kernel_autofdo_command(guest, vpmu):
    event = "rc4" if vpmu.name == "amd-lbr-v2" else "r20c4"
    samples = guest.run_perf(f"-e {event}:k -a -b -c 100003", "/in/branches kernel -s 2")
    assert all(oracle.is_kernel(record.target) for record in oracle.get_records(samples))
    assert_valid(guest.read_kernel_code(), oracle.split_at_kernel_entries(samples))


@runs_on(INTEL_GUEST)
def test_bolt_command(guest, code):
    assert_valid_user_stacks(guest, code,
                             guest.run_perf("-e cycles:u -j any,u -F 100", MIXED_WORKLOAD))


def test_bpf_snapshot_is_never_stale(guest):
    initial_stats = guest.get_stats()
    assert guest.sh("/in/snapshot").split()[1] == ("300" if guest.used_passthrough() else "0")
    assert (guest.get_stats() - initial_stats)["records"]
