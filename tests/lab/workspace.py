# SPDX-License-Identifier: GPL-2.0
"""The source tree's directories, and commands that run outside the lab."""

import contextlib
import fcntl
import subprocess
from collections.abc import Iterator
from pathlib import Path

TOP = Path(__file__).resolve().parents[2]
# Mounted at /in, on the lab host and in its guests.
PROGRAMS = TOP / "build/tests/programs"
ARM64_PROGRAMS = TOP / "build/arm64/tests/programs"


def run_command(*arguments: object) -> str:
    """Returns the standard output. Raises CalledProcessError if the exit status is not 0."""
    result = subprocess.run([str(argument) for argument in arguments], stdout=subprocess.PIPE,
                            text=True)
    if result.returncode:
        print(result.stdout)
    result.check_returncode()
    return result.stdout


def fetch_component(*names: str) -> Path:
    """Download or build a component of the lab, unless it is cached. Returns its path."""
    return Path(run_command(TOP / "tools/lab/fetch", *names).strip())


@contextlib.contextmanager
def lock_build() -> Iterator[None]:
    """Exclude the builds of tools/lab/run, and those of parts that run concurrently."""
    (TOP / "build/lab").mkdir(parents=True, exist_ok=True)
    with open(TOP / "build/lab/payload.lock", "w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        yield


def build_arm64_programs() -> None:
    fetch_component("arm64", "kernel")
    with lock_build():
        run_command(TOP / "tools/lab/in-debian13", "--arm64", "make", "-sj2", "-C", TOP,
                    "B=build/arm64", "test-programs")
