# SPDX-License-Identifier: GPL-2.0
"""The fixtures that give a test its lab host and its guest. matrix.py chooses the machines."""

import subprocess
from collections.abc import Iterator

import pytest

import matrix
import oracle
from guest_pool import GuestPool
from guests import VPMUS, Guest, Vpmu
from lab import Lab
from machines import Machine
from workspace import PROGRAMS, TOP, lock_build, run_command

pool = GuestPool()


def pytest_addoption(parser: pytest.Parser, pluginmanager: pytest.PytestPluginManager) -> None:
    parser.addoption("--build-ahead", action="store_true",
                     help="build the other emulators while the tests on Bochs run")
    pluginmanager.register(matrix)


def pytest_runtest_setup(item: pytest.Item) -> None:
    """Some tests without a shared guest unload the module, or count the host's VMs."""
    if "shared_guest" not in getattr(item, "fixturenames"):
        pool.remove_guest()


@pytest.fixture(scope="session", autouse=True)
def lab_session() -> Iterator[None]:
    with lock_build():
        run_command("make", "-s", "-C", TOP, "test-programs")
    yield
    Lab.stop_shared()


@pytest.fixture(scope="session", autouse=True)
def background_build(request: pytest.FixtureRequest) -> Iterator[None]:
    """Bochs uses one core, and counts time in instructions, so a build does not affect it.

    Its own components come first, so that only one fetch uses apt at a time. A build that
    fails here is repeated, and reported, by the first test that needs it.
    """
    if not request.config.getoption("build_ahead"):
        yield
        return
    subprocess.run("./fetch bochs; ./fetch root; ./fetch kernel 6.12", shell=True,
                   cwd=TOP / "tools/lab")
    with subprocess.Popen("nice ./fetch emulator; nice ./fetch arm64 emulator", shell=True,
                          cwd=TOP / "tools/lab", stdout=subprocess.DEVNULL,
                          stderr=subprocess.DEVNULL):
        yield


@pytest.fixture(scope="module")
def target(request: pytest.FixtureRequest) -> matrix.Target:
    return request.param


@pytest.fixture(scope="module")
def machine(target: matrix.Target) -> Machine:
    return target.machine


@pytest.fixture(scope="module")
def vpmu(target: matrix.Target) -> Vpmu:
    assert target.vpmu, f"runs_on() names no vPMU model for {target}"
    return VPMUS[target.vpmu]


@pytest.fixture(scope="module")
def lab(machine: Machine) -> Lab:
    return Lab.get_shared(machine)


@pytest.fixture(scope="module")
def shared_guest(lab: Lab, target: matrix.Target) -> Guest:
    """As needs_guest() describes it. Earlier files may have used it, and later ones may."""
    assert target.guest_config
    return pool.acquire(lab, target.guest_config, target.budget)


@pytest.fixture(scope="module")
def guest(shared_guest: Guest) -> Guest:
    """The shared guest, with perf's throttling off."""
    shared_guest.unthrottle_perf()
    return shared_guest


@pytest.fixture(scope="session")
def code() -> oracle.Code:
    return oracle.disassemble_program(PROGRAMS / "branches")
