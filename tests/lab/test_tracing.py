# SPDX-License-Identifier: GPL-2.0
"""hvpmu stat, top, trace and metrics, on a flagged guest and a stock one."""

import contextlib
import csv
import json
import re
import subprocess
from collections import Counter

import pytest

from accounting import COUNTERS_PARAMETER, Session, read_gauges
from host_kernel import enable_mediated_pmu
from lab import Lab
from machines import AMD, AMD_7
from matrix import runs_on, soak
from polling import wait_until
from shell import PERF_RECORD, TRACING
from workspace import TOP, fetch_component

pytestmark = [soak, runs_on(AMD)]
NAME = "=1+\"é\", \\\u009b1m"
ESCAPED_NAME = "=1+\"é\", \\\\x9b1m"
GROUPS = "/sys/fs/resctrl/mon_groups"
CACHE_MONITOR_XML_EDITS = {"</vcpu>": "</vcpu><cputune><cachetune vcpus='0'><monitor"
                           " level='3' vcpus='0'/></cachetune></cputune>"}


@pytest.fixture(scope="module")
def flagged(lab):
    with lab.define_guest(NAME, pin=1, flag='access="emulated"') as guest:
        guest.unthrottle_perf()
        yield guest


@pytest.fixture(scope="module")
def stock(lab):
    with lab.define_guest("stock", flag="off").edit_xml(CACHE_MONITOR_XML_EDITS) as guest:
        yield guest


@pytest.fixture
def background_perf(flagged):
    with flagged.run_background(f"{PERF_RECORD} -b {flagged.format_period()} -o /dev/null "
                                "/in/branches syscalls"):
        flagged.wait_for_stat("stacks")
        yield


@contextlib.contextmanager
def resume_guest(guest):
    guest.lab.sh(f"virsh resume {guest.quoted_name}")
    yield
    guest.lab.sh(f"virsh suspend {guest.quoted_name}")


def run_stat(lab, options=""):
    return {domain["domain"]: domain for domain in json.loads(
        lab.sh(f"hvpmu stat --json -t 1 {options}"))["domains"]}


def list_groups(lab):
    return lab.sh(f"ls {GROUPS}").split()


def evict_cache(lab):
    """Evict the cache lines of removed resctrl groups. Returns None."""
    lab.sh("for cpu in 1 2; do taskset $cpu head -c 40M /dev/zero >/tmp/z; done; rm /tmp/z")


def test_unavailable_counter_is_reported_as_null(machine):
    """The emulator has an RMID's traffic once that RMID has run, so this needs a new boot."""
    with Lab(machine) as lab, lab.define_guest("paused"):
        lab.sh("virsh suspend paused")
        with Session(lab, "hvpmu stat --json paused") as session:
            byte_counts = lab.sh(f"cat {GROUPS}/hvpmu-*/mon_data/*/mbm_total_bytes").split()
    assert set(byte_counts) == {"Unavailable"}
    assert session.parse_json()[0]["domains"][0]["memory_bytes"] is None


def test_stat_totals_match_perf_and_trace(lab, stock):
    vcpu_tid = lab.sh(f"grep -l 'CPU 0' /proc/{stock.get_pid()}/task/*/comm").split("/")[4]
    options = "--json -e instructions,cpu-clock stock"
    lab.sh("virsh suspend stock")
    with Session(lab, f"hvpmu stat {options}") as totals, Session(
            lab, f"hvpmu trace {options}", 3) as trace, Session(
            lab, f"perf stat -x';' -e instructions:GH -t {vcpu_tid}", 0) as perf:
        with resume_guest(stock):
            stock.sh("/in/branches ratio -n 1500")
    lab.sh("virsh resume stock")
    vcpu, = totals.parse_json()[0]["domains"][0]["vcpus"]
    hvpmu_count, (perf_count,) = vcpu["counters"]["instructions"], perf.parse_counts()
    print(f"{hvpmu_count / perf_count:.4f} of perf's count;"
          f" {(perf_count - hvpmu_count) // vcpu['switches']} fewer per switch")
    # perf also counts the thread's work between a put and the next load. That is mostly
    # QEMU writing to a file on 9p, which takes 12% of the total on the debug kernel.
    assert 1 - 0.02 * lab.machine.slowdown <= hvpmu_count / perf_count <= 1.02
    deltas = Counter()
    for event in trace.parse_json():
        assert all(event.get("counters", {}).values())
        deltas.update(event.get("counters", {}))
    assert {name: deltas[name] for name in vcpu["counters"]} == vcpu["counters"]
    assert sum(event.get("run_ns", 0) for event in trace.parse_json()) == vcpu["run_ns"]


def test_pmu_matches_the_guests_statistics(lab, flagged):
    names = ["samples", "records", "debug_stops", "accesses", "cost_ns", "drops"]
    events = " ".join(f"-e hvpmu/{name},vm={flagged.get_pid()}/" for name in names)
    initial_stats = flagged.get_stats()
    with Session(lab, f"perf stat -x';' -a {events}", 6) as perf:
        samples = flagged.run_perf(f"-a -b {flagged.format_period()}", "/in/branches syscalls -s 8")
    delta = flagged.get_stats() - initial_stats
    delta["accesses"] = delta["msr_reads"] + delta["msr_writes"] + delta["rdpmcs"]
    delta["drops"] = sum(n for name, n in delta.items() if "drop_" in name)
    print(f"{perf.parse_counts()[0]} samples for the guest's {len(samples)}")
    assert perf.parse_counts() == [delta[name] for name in names]
    assert perf.parse_counts()[0] == pytest.approx(len(samples), rel=0.05)


def read_documented_command(tool):
    """As docs/tracing.md has it."""
    return re.search(rf"^{tool} .*$", (TOP / "docs/tracing.md").read_text(),
                     re.MULTILINE)[0]


@pytest.mark.parametrize("tool, expected", [
    ("perf record", r"hvpmu_sample: vm=\d+ vcpu=0 recorder=\w+ware records=[1-9]"),
    ("trace-cmd", r"hvpmu_vcpu_counters: +vm=\d+ vcpu=0 pairs=\W*0\S*\W[0-9a-fx]+"),
    ("bpftrace", r"@\[\d+, \w+ware\]: count [1-9]")],
    ids=lambda value: value.split()[0][:9])
def test_stock_tools_read_the_tracepoints(lab, background_perf, tool, expected):
    assert re.search(expected, lab.sh(read_documented_command(tool)))


def test_trace_has_every_event(lab, flagged, background_perf):
    with Session(lab, "hvpmu trace", 3) as text, Session(
            lab, f"hvpmu trace --timeline {flagged.quoted_name}") as timeline:
        lab.sh(f"{PERF_RECORD} -C 1 -b -c 2000000000 -o /dev/null true")
        lab.sh("hvpmu selftest >/dev/null ||:")
    assert set(re.findall(r"^[\d.]+ \[\d\] (?:\(host\)|.*/0) (\w+)", text.text,
                          re.MULTILINE)) == {
        name[len("hvpmu_"):] for name in lab.sh(
            f"ls {TRACING}/events/hvpmu | grep hvpmu").split()}
    assert f"] {ESCAPED_NAME}/0 sample recorder=" in text.text

    items = json.loads(timeline.text)
    tracks = {item["tid"]: item["args"]["name"] for item in items if item["ph"] == "M"}
    slices = [item for item in items if item["ph"] == "X"]
    assert {(tracks[item["tid"]], item["name"]) for item in slices} >= {
        ("CPU 1", f"{NAME} vCPU 0"), ("CPU 1 branch hardware", f"{NAME} vCPU 0"),
        ("CPU 1 branch hardware", "host perf")}
    slices.sort(key=lambda item: (item["tid"], item["ts"]))
    assert all(a["ts"] + a["dur"] <= b["ts"] + 0.01
               for a, b in zip(slices, slices[1:]) if a["tid"] == b["tid"])
    assert lab.sh(f"ls {TRACING}/instances") == ""


def test_domain_name_is_escaped(lab, flagged, stock, background_perf):
    lab.sh(f"echo instructions >{COUNTERS_PARAMETER}")
    outputs = [lab.sh(f"hvpmu {command}") for command in (
        "stat -t 1", "top -t 1", "stat -t 1 -I 400 --csv", "stat -t 1 --json",
        "metrics")]
    lab.sh(f"echo >{COUNTERS_PARAMETER}")
    table, top, rows, report, metrics = outputs
    assert not re.search("[\x1b\x9b]", "".join(outputs))
    assert f"\n{ESCAPED_NAME} " in table and f"\n{ESCAPED_NAME} " in top
    rows = list(csv.DictReader(rows.splitlines()))
    assert {row["domain"] for row in rows} == {f"'{ESCAPED_NAME}", "stock"}
    assert len({row["time_ms"] for row in rows}) > 1
    assert json.loads(report)["domains"][0]["domain"] == NAME
    assert ('hvpmu_host_events_total{domain=' +
            json.dumps(ESCAPED_NAME, ensure_ascii=False)) in metrics
    subprocess.run([fetch_component("promtool"),
                    "check", "metrics"], input=metrics, text=True, check=True)


def test_top_in_a_terminal(lab, flagged, stock, background_perf):
    def wait_for_screen(pattern):
        wait_until(lambda: re.search(pattern, capture_screen(), re.DOTALL), pattern)

    def capture_screen():
        return lab.sh("tmux capture-pane -p")

    lab.sh("tmux -u new -d -x 120 -y 20 'hvpmu top -I 1000; echo over $?;"
           " sleep 99' </dev/null >/dev/null 2>&1")
    wait_for_screen(
        rf"\*run%.* cycles/s\n{re.escape(ESCAPED_NAME)} +all +- +(both|\w+ware) .*\nstock")
    print(capture_screen())
    lab.sh("tmux send r")
    wait_for_screen(r"\nstock .*\n=1")
    lab.sh("tmux send '>'")
    wait_for_screen(r"\*samples/s")
    lab.sh("tmux resize-window -x 40 -y 4")
    wait_for_screen(r"^domain +vcpu[^\n]*\nstock [^\n]*\n +0 [^\n]*\nq quit[^\n]*\n$")
    lab.sh("tmux send q")
    wait_for_screen("over 0")
    lab.sh("tmux kill-server")


def test_ten_sessions_share_a_scope_and_an_rmid(lab, flagged, stock):
    libvirt_groups = list_groups(lab)
    wait_until(lambda: evict_cache(lab) or not run_stat(lab)[NAME]["cache_problem"], "free RMID")
    pids = lab.sh(f"set -m; for i in $(seq 10); do hvpmu stat {flagged.quoted_name}"
                  " </dev/null >/dev/null 2>&1 & echo $!; done").split()
    wait_until(lambda: read_gauges(lab)["watchers"] == 10, "watchers")
    wait_until(lambda: list_groups(lab) == [f"hvpmu-{flagged.get_pid()}"] + libvirt_groups, "group")
    assert read_gauges(lab)["monitors"] == 1
    with flagged.run_background("/in/branches kernel"), stock.run_background("/in/branches kernel"):
        for domain in run_stat(lab).values():
            assert 0 < domain["cache_bytes"] <= 16 << 20 and domain["memory_bytes"]
        assert re.search(r"cache.monitor.0.bank.0.bytes=[1-9]",
                         lab.sh("virsh domstats --cpu-total stock"))

    lab.sh(f"kill -INT {' '.join(pids[1:5])}; kill -9 {' '.join(pids[5:])}")
    wait_until(lambda: read_gauges(lab)["watchers"] == 1, "single session")
    assert len(list_groups(lab)) == 2 and read_gauges(lab)["monitors"] == 1
    lab.sh(f"kill -9 {pids[0]}; sleep 1")
    assert len(list_groups(lab)) == 2
    assert read_gauges(lab)["monitors"] == 0 and list_groups(lab) == libvirt_groups


def test_another_users_lock_blocks_no_session(lab, flagged):
    with lab.run_background(f"setpriv --reuid 65534 flock -F {GROUPS} sleep 999"):
        wait_until(lambda: lab.run(f"flock -n {GROUPS} true").status, "lock")
        lab.sh("timeout 60 hvpmu stat -t 1")


def test_rmid_exhaustion(lab, flagged, stock):
    threshold = "/sys/fs/resctrl/info/L3_MON/max_threshold_occupancy"
    for name in "ab":
        wait_until(lambda: evict_cache(lab) or not lab.run(f"mkdir {GROUPS}/{name}").status, "RMID")
    domains = run_stat(lab)
    assert domains[NAME]["cache_problem"] == "every RMID is in use"
    assert domains[NAME]["cache_bytes"] is None and domains[NAME]["switches"]
    assert domains["stock"]["cache_bytes"] is not None

    original_threshold = lab.sh(f"cat {threshold}; echo 0 >{threshold}; rmdir {GROUPS}/a")
    assert run_stat(lab)[NAME]["cache_problem"] == "the free RMIDs are still draining"
    with Session(lab, f"hvpmu stat --json -I 500 {flagged.quoted_name}") as session:
        lab.sh(f"echo {int(original_threshold)} >{threshold}; rmdir {GROUPS}/b")
        wait_until(lambda: evict_cache(lab) or len(list_groups(lab)) == 2, "retry")
        flagged.sh("/in/branches kernel -s 1")
    assert session.parse_json()[-1]["domains"][0]["cache_bytes"] is not None


@runs_on(AMD_7)
def test_host_counters_let_vms_start_on_a_mediated_pmu(lab):
    guest = lab.define_guest("unflagged", flag="off", memory=128)
    errors = {}

    def start_guest(session):
        errors[session] = lab.run("virsh start --paused unflagged; virsh destroy unflagged").err

    try:
        lab.sh(f"echo cycles >{COUNTERS_PARAMETER}")
        with enable_mediated_pmu(lab):
            start_guest("the parameter, set before KVM was loaded")
            lab.sh(
                f"rmmod hvpmu; lab-module load; echo instructions,page-faults >{COUNTERS_PARAMETER}"
            )
            start_guest("the parameter")
            substituted_events = lab.sh(f"cat {COUNTERS_PARAMETER}; echo >{COUNTERS_PARAMETER}")
            with lab.run_background("hvpmu top"):
                wait_until(lambda: read_gauges(lab)["host_counters"], "host counter")
                start_guest("top")
            error = lab.run("hvpmu stat -e cycles -t 1").err
        assert not any(errors.values()), errors
        assert substituted_events == "cpu-clock,page-faults\n"
        assert "cannot count cycles: KVM's mediated PMU" in error
        lab.sh("hvpmu stat -e cycles -t 1")
    finally:
        lab.sh(f"echo >{COUNTERS_PARAMETER}")
        guest.remove()
