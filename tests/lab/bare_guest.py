# SPDX-License-Identifier: GPL-2.0
"""tests/programs/pmu-guest/: a guest with no operating system, in a minimal VMM."""

from lab import Lab

PMU_GUEST = "/in/pmu-vmm /in/pmu-guest.bin"
VPMU_IDS = {"arch-lbr": 1, "amd-lbr-v2": 2, "legacy-16": 3, "legacy-32": 4}
VPMU_BY_PROCESSOR = {"vmx-arch-lbr": "arch-lbr", "vmx-legacy-lbr": "legacy-32"}


def format_bare_guest(lab: Lab, attributes: str, task: str, vpmu: str = "") -> str:
    """The command that runs the task. The default vPMU model is the host's own."""
    vpmu = vpmu or VPMU_BY_PROCESSOR.get(lab.machine.processor, "amd-lbr-v2")
    return f"{PMU_GUEST} {VPMU_IDS[vpmu]} '{attributes}' {task}"
