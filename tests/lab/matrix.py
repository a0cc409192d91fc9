# SPDX-License-Identifier: GPL-2.0
"""A pytest plugin that decides which cases exist, in which order and in which part they run.

runs_on() gives the machines of a test or of its file, and the requires mark narrows them. Cases
are sorted by machine, and then by shared guest, so that each of those boots once.
"""

from __future__ import annotations

import dataclasses
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import pytest

from guests import DEFAULT_BUDGET, VPMUS, GuestConfig
from machines import Machine

PARTS = ("vmx", "svm", "debug", "arm64")
# A machine, alone or with the key in VPMUS of its guest's vPMU model.
Entry = Machine | tuple[Machine, str]

# Marks a test or a parameter that make test leaves out.
soak = pytest.mark.soak
# The keywords of Machine.satisfies(). A case whose machine fails them is not generated.
requires = pytest.mark.requires


class Target(NamedTuple):
    """The parameter of the fixture "target". Without a vPMU model, the CPU model is "host"."""

    machine: Machine
    vpmu: str | None
    guest_config: GuestConfig | None = None
    budget: str = DEFAULT_BUDGET

    def __str__(self) -> str:
        return f"{self.machine}:{self.vpmu}" if self.vpmu else str(self.machine)


# pytest keeps a fixture's value only while its parameter is the same object.
interned_targets: dict[Target, Target] = {}


def runs_on(*quick: Entry, soak: Sequence[Entry] = ()) -> pytest.MarkDecorator:
    """make test uses the first entries, and make soak all. A test's mark overrides its file's."""
    return pytest.mark.runs_on(quick=quick, soak=soak)


def also_runs_on(*soak: Entry) -> pytest.MarkDecorator:
    """Adds entries for make soak, for a test that reaches code specific to those machines."""
    return pytest.mark.also_runs_on(soak=soak)


def needs_guest(budget: str = DEFAULT_BUDGET, **config: Any) -> pytest.MarkDecorator:
    """The keywords are fields of GuestConfig, for the fixtures "guest" and "shared_guest"."""
    return pytest.mark.needs_guest(budget=budget, config=GuestConfig(**config))


def create_target(metafunc: pytest.Metafunc, entry: Entry) -> Target:
    machine, vpmu = entry if isinstance(entry, tuple) else (entry, None)
    marker = metafunc.definition.get_closest_marker("needs_guest") or needs_guest().mark
    config = marker.kwargs["config"]
    if vpmu:
        config = dataclasses.replace(config, cpu=VPMUS[vpmu].cpu)
    target = Target(machine, vpmu)
    if "shared_guest" in metafunc.fixturenames:
        target = Target(machine, vpmu, config, marker.kwargs["budget"])
    return interned_targets.setdefault(target, target)


def pytest_addoption(parser: pytest.Parser) -> None:
    parser.addoption("--part", action="append", choices=PARTS,
                     help="run only this part; may be repeated")


def pytest_generate_tests(metafunc: pytest.Metafunc) -> None:
    if "target" not in metafunc.fixturenames:
        return
    node = metafunc.definition
    marker = node.get_closest_marker("runs_on")
    assert marker, f"{node.nodeid} needs a machine, but has no runs_on mark"
    quick_entries = marker.kwargs["quick"]
    other_entries = [entry for source in (marker, *node.iter_markers("also_runs_on"))
                     for entry in source.kwargs["soak"]]
    metafunc.parametrize("target", [
        pytest.param(create_target(metafunc, entry), marks=() if entry in quick_entries else soak)
        for entry in dict.fromkeys([*quick_entries, *other_entries])], ids=str, indirect=True)


def get_target(item: pytest.Item) -> Target | None:
    callspec = getattr(item, "callspec", None)
    return callspec.params.get("target") if callspec else None


def is_applicable(item: pytest.Item) -> bool:
    target = get_target(item)
    return not target or all(target.machine.satisfies(**marker.kwargs)
                             for marker in item.iter_markers("requires"))


def get_part(item: pytest.Item) -> str:
    """A test that needs no lab host is in the part "svm"."""
    target = get_target(item)
    if not target:
        return "svm"
    if target.machine.architecture == "arm64":
        return "arm64"
    if target.machine.kernel == "debug":
        return "debug"
    return "vmx" if target.machine.has_vmx else "svm"


def get_sort_key(item: pytest.Item) -> tuple:
    """On each machine: tests with no shared guest, those with one, and those that boot a lab.

    A guest serves the default budget first, while its statistics have no history.
    """
    part_index, target = PARTS.index(get_part(item)), get_target(item)
    if not target:
        return (part_index,)
    return (part_index, str(target.machine), "lab" not in getattr(item, "fixturenames"),
            str(target.guest_config or ""), target.budget != DEFAULT_BUDGET, item.path,
            target.vpmu or "")


@pytest.hookimpl(hookwrapper=True)
def pytest_collection_modifyitems(config: pytest.Config,
                                  items: list[pytest.Item]) -> Iterator[None]:
    names = {item.nodeid.partition("[")[0] for item in items}
    items[:] = filter(is_applicable, items)
    if orphans := names - {item.nodeid.partition("[")[0] for item in items}:
        raise pytest.UsageError(f"no machine meets the requirements of {sorted(orphans)}")
    # pytest's own hook reorders by parameter, but a file's tests may depend on their order.
    source_order = {item: index for index, item in enumerate(items)}
    yield
    parts = config.getoption("part") or PARTS
    config.hook.pytest_deselected(items=[item for item in items if get_part(item) not in parts])
    items[:] = sorted((item for item in items if get_part(item) in parts),
                      key=lambda item: (get_sort_key(item), source_order[item]))
