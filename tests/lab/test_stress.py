# SPDX-License-Identifier: GPL-2.0
"""Profiling, migration, accounting and host perf at once, on two hosts with the debug kernel."""

import contextlib
import itertools
import os
import random
import time
from collections import Counter

import oracle
from accounting import COUNTERS_PARAMETER
from guest_checks import profile_continuously, validate_user_stacks
from guests import VPMUS
from host_kernel import unload_module
from lab import Lab
from machines import AMD_DEBUG, ARCH_LBR
from matrix import runs_on, soak
from polling import wait_until
from shell import PERF_RECORD

# No further guest life cycle starts after this time. The first always runs.
SOAK_SECONDS = int(os.environ.get("LAB_SOAK_SECONDS", 0))
SESSION_COMMANDS = [
    "hvpmu top busy", "perf stat -a -e hvpmu/records/,hvpmu/run_ns/,hvpmu/drops/",
    "hvpmu trace busy", "hvpmu stat -I 2000", "hvpmu trace -e cpu-clock,page-faults"]
HOST_PERF = f"{PERF_RECORD} -a -b -c 20000003 -o /dev/null"
ADMIN_COMMANDS = [
    "/in/exercise $RANDOM 100",
    f"echo cpu-clock >{COUNTERS_PARAMETER}; cat {COUNTERS_PARAMETER}; hvpmu metrics;"
    f"echo >{COUNTERS_PARAMETER}",
    "hvpmu off; sleep 3; hvpmu on"]


def wait_for_stacks(guests, previous_counts):
    """Wait for 10 more full stacks in each guest. Polls are rare, since they load the host."""
    counts = {}
    for guest in guests:
        def has_enough_stacks():
            counts[guest] = guest.get_stats()["full_stacks"]
            return counts[guest] >= previous_counts[guest] + 10

        wait_until(has_enough_stacks, f"stacks in {guest.name}", interval=20)
    return counts


class StressTest:
    def __init__(self, lab, code, resident):
        self.lab, self.code, self.resident = lab, code, resident
        self.end = time.monotonic() + SOAK_SECONDS
        self.random = random.Random(7)
        self.totals: Counter[str] = Counter()
        self.session_commands = itertools.cycle(SESSION_COMMANDS)

    def validate_samples(self, guest, samples):
        violations = validate_user_stacks(guest, self.code, samples)
        violations += oracle.validate_path(self.code, samples)[0]
        assert violations == [], (guest.name, violations[:5])
        self.totals["records"] += len(oracle.get_records(samples))

    def run_step(self, migrating, host_perf=False):
        """Both guests profile, while the migrant's host runs a session and ADMIN_COMMANDS."""
        host, guests = migrating.lab, [migrating, self.resident]
        stacks = {guest: guest.get_stats()["full_stacks"] for guest in guests}
        with contextlib.ExitStack() as running:
            for guest in guests:
                running.enter_context(guest.run_background(
                    f"{PERF_RECORD} -e cycles:u {guest.format_period(6000011, 3000017)} -j any,u"
                    f" -o /tmp/perf.data /in/branches {self.random.choice(['mixed', 'path'])}"))
            stacks = wait_for_stacks(guests, stacks)
            running.enter_context(host.run_background(next(self.session_commands)))
            if host_perf:
                running.enter_context(host.run_background(HOST_PERF))
            time.sleep(30)
            wait_for_stacks(guests, stacks)
            for command in ADMIN_COMMANDS:
                host.sh(command)
        for guest in guests:
            self.validate_samples(guest, guest.read_samples())
        self.totals.update(profiles=len(guests), sessions=1, host_perfs=int(host_perf))

    def migrate(self, migrating):
        with profile_continuously(migrating, self.code):
            self.lab.sh("virsh migrate --live --unsafe --undefinesource busy"
                        " qemu+tcp://second/system")
            migrating.set_host(self.lab.second)
        self.totals["migrations"] += 1

    def run_life_cycle(self, vpmu):
        """A guest starts, profiles, migrates during a profile, profiles and stops."""
        with self.lab.define_guest("busy", cpu=vpmu.cpu.replace("host", "EPYC"), memory=512,
                                   flag='budget="50"') as migrating:
            migrating.unthrottle_perf()
            self.totals["starts"] += 1
            for operation in (lambda migrating: self.run_step(migrating, host_perf=True),
                              self.migrate, self.run_step):
                operation(migrating)
                print(time.strftime("%T"), dict(self.totals), flush=True)


@soak
@runs_on(AMD_DEBUG.derive(second_host=ARCH_LBR))
def test_concurrent_operations(machine, code):
    with Lab(machine, timeout=SOAK_SECONDS + 3600) as lab:
        vpmus = itertools.cycle(VPMUS[name] for name in ("intel", "amd", "legacy"))
        with lab.define_guest("resident", flag='budget="50" features="hardware"') as resident:
            resident.unthrottle_perf()
            stress = StressTest(lab, code, resident)
            stress.run_life_cycle(next(vpmus))
            while time.monotonic() < stress.end:
                stress.run_life_cycle(next(vpmus))
        for host in (lab, lab.second):
            unload_module(host)
    assert stress.totals["records"] > 1000 and stress.totals["migrations"]
