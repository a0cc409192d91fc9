# SPDX-License-Identifier: GPL-2.0
"""Keeps one guest running, for consecutive test files that need the same configuration."""

import itertools

from guests import DEFAULT_BUDGET, NO_SYSENTER, Guest, GuestConfig
from lab import Lab

# In the order in which they can be written: the rate is fixed while the percentage is 0.
TUNABLES = ["/proc/sys/kernel/perf_cpu_time_max_percent",
            "/proc/sys/kernel/perf_event_max_sample_rate",
            "/proc/sys/kernel/perf_event_paranoid", "/proc/sys/kernel/kptr_restrict",
            "/sys/kernel/debug/sched/base_slice_ns", "/sys/kernel/debug/sched/min_granularity_ns"]


class GuestPool:
    def __init__(self) -> None:
        self.guest: Guest | None = None
        self.config: GuestConfig | None = None
        self.reset_script = ""
        self.guest_ids = itertools.count(1)

    def acquire(self, lab: Lab, config: GuestConfig, budget: str) -> Guest:
        """A running guest with that budget, whose tunables have their values from boot."""
        guest = self.guest
        if not (guest and guest.lab is lab and self.config == config
                and lab.run(f"virsh domstate {guest.name}").out.strip() == "running"):
            return self.boot_guest(lab, config, budget)
        lab.sh(f"hvpmu set {guest.name} budget={budget} --live --config")
        guest.sh(self.reset_script)
        return guest

    def boot_guest(self, lab: Lab, config: GuestConfig, budget: str) -> Guest:
        self.remove_guest()
        flag = config.attributes + ("" if budget == DEFAULT_BUDGET else f' budget="{budget}"')
        # Each boot has a new name, and so a new log.
        self.guest = guest = lab.define_guest(
            f"shared{next(self.guest_ids)}", flag.strip() or "on", config.cpu, vcpus=config.vcpus,
            pin="" if config.pinned_cpu is None else config.pinned_cpu, memory=768,
            append=f"{NO_SYSENTER} {config.kernel_parameters}")
        guest.start()
        self.reset_script = guest.sh(f"for path in {' '.join(TUNABLES)}; do"
                                     ' [ ! -e $path ] || echo "echo $(cat $path) >$path"; done')
        self.config = config
        return guest

    def remove_guest(self) -> None:
        guest, self.guest, self.config = self.guest, None, None
        if guest:
            guest.remove()
