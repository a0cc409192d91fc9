# SPDX-License-Identifier: GPL-2.0
"""Timeouts, and polling for a condition."""

import os
import time
from collections.abc import Callable

# In seconds, for one script on the lab host.
SCRIPT_TIMEOUT = int(os.environ.get("LAB_HANG_SECONDS", 600))


def wait_until(condition: Callable[[], object], description: str, interval: float = 0.3,
               timeout_factor: float = 1) -> None:
    timeout = timeout_factor * SCRIPT_TIMEOUT / 2
    deadline = time.monotonic() + timeout
    while not condition():
        assert time.monotonic() < deadline, f"no {description} after {timeout:.0f} s"
        time.sleep(interval)
