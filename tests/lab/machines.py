# SPDX-License-Identifier: GPL-2.0
"""The description of a lab machine, and the machines that several test files share.

They are chosen pairwise. Each kernel runs on both SVM and VMX, with and without LBR
passthrough; each kind of LBR runs on at least two kernels; and one VMX machine has APICv off.
"""

from __future__ import annotations

import dataclasses
from pathlib import Path

from workspace import ARM64_PROGRAMS, PROGRAMS

LBR_BY_PROCESSOR = {
    "amd-lbr": "amd-lbr-v2", "arch-lbr": "arch-lbr", "intel-lbr": "arch-lbr",
    "vmx-arch-lbr": "arch-lbr", "vmx-legacy-lbr": "legacy-lbr", "brbe": "brbe"}


@dataclasses.dataclass(frozen=True)
class Machine:
    """One lab host. The values are those of tools/lab/run --help."""

    processor: str = "plain"
    # Deviations of the emulated processor, such as "no-xsaves".
    switches: tuple[str, ...] = ()
    # None for the processor's default.
    lbr_depth: int | None = None
    kernel: str = "6.12"
    vmm: str = "debian12"
    system: str = "lab"
    architecture: str = "x86_64"
    has_apicv: bool = True
    # The value of kvm-arm.mode.
    kvm_arm_mode: str | None = None
    has_module: bool = True
    # A migration destination. Only its processor may differ from this machine's.
    second_host: Machine | None = None
    input_directory: Path = PROGRAMS

    def derive(self, *switches: str, **changes: object) -> Machine:
        """A copy with more processor switches, and with other values for some fields."""
        return dataclasses.replace(self, switches=self.switches + switches, **changes)

    @property
    def has_vmx(self) -> bool:
        """These run on Bochs, on one core, and count time in instructions."""
        return self.processor.startswith("vmx")

    @property
    def lbr(self) -> str | None:
        """The kind of branch hardware, as hvpmu doctor names it."""
        return LBR_BY_PROCESSOR.get(self.processor)

    @property
    def has_lbr(self) -> bool:
        return self.lbr is not None

    @property
    def has_kvm_counters(self) -> bool:
        """For a guest whose CPU model is of the host's vendor."""
        return self.architecture == "arm64" or self.processor in (
            "amd-zen3", "amd-lbr", "vmx-arch-lbr", "vmx-legacy-lbr")

    @property
    def slowdown(self) -> int:
        """The approximate cost of an exit or a task switch, relative to a stock kernel."""
        return 10 if self.kernel == "debug" else 1

    @property
    def host_cpu(self) -> str:
        """The value of --host-cpu."""
        depth = [f"depth={self.lbr_depth}"] if self.lbr_depth else []
        return ",".join([self.processor, *depth, *self.switches])

    def satisfies(self, **requirements: object) -> bool:
        """Each keyword names an attribute, and gives its value or a tuple of accepted values."""
        return all(getattr(self, name) in (accepted if isinstance(accepted, tuple) else [accepted])
                   for name, accepted in requirements.items())

    def format_options(self) -> list[str]:
        """The options of tools/lab/run."""
        kernel_parameters = [] if self.has_apicv else ["kvm_intel.enable_apicv=0"]
        if self.kvm_arm_mode:
            kernel_parameters.append(f"kvm-arm.mode={self.kvm_arm_mode}")
        options = {
            "arch": self.architecture, "host-cpu": self.host_cpu, "kernel": self.kernel,
            # hvpmu's code is all on the host, and a debug kernel is slow to boot as a guest.
            "guest-kernel": "6.12" if self.kernel == "debug" else None,
            "vmm": self.vmm, "system": self.system, "module": "on" if self.has_module else "off",
            "second-host": self.second_host and self.second_host.host_cpu,
            "append": " ".join(kernel_parameters), "in": self.input_directory}
        return [f"--{name}={value}" for name, value in options.items() if value]

    def __str__(self) -> str:
        """As in a test's id."""
        labels = {
            self.architecture: self.architecture != "x86_64", self.host_cpu: True,
            self.kernel: True, self.vmm: self.vmm != "debian12", self.system: self.system != "lab",
            "no-apicv": not self.has_apicv, self.kvm_arm_mode: self.kvm_arm_mode,
            "no-module": not self.has_module,
            self.second_host and f"to-{self.second_host.host_cpu}": self.second_host}
        return "/".join(str(label) for label, is_shown in labels.items() if is_shown)


PLAIN = Machine()
PLAIN_6_1 = Machine(kernel="6.1")
PLAIN_DEBUG = Machine(kernel="debug")
PLAIN_STOCK = Machine(system="stock")
ZEN3_7 = Machine("amd-zen3", kernel="7")
AMD = Machine("amd-lbr")
AMD_6_1 = AMD.derive(kernel="6.1")
AMD_7 = AMD.derive(kernel="7")
AMD_DEBUG = AMD.derive(kernel="debug")
AMD_QEMU_11 = AMD_7.derive(vmm="backports")
ARCH_LBR = Machine("arch-lbr")
ARCH_LBR_DEBUG = ARCH_LBR.derive(kernel="debug")
ARCH_LBR_DEBIAN_13 = ARCH_LBR.derive(kernel="7", vmm="debian13")
AMD_TO_PLAIN = AMD.derive(second_host=PLAIN)
PLAIN_TO_ARCH_LBR = PLAIN.derive(second_host=ARCH_LBR)

VMX_ARCH_LBR = Machine("vmx-arch-lbr")
VMX_ARCH_LBR_6_1 = VMX_ARCH_LBR.derive(kernel="6.1", has_apicv=False)
VMX_ARCH_LBR_7 = VMX_ARCH_LBR.derive(kernel="7")
VMX_LEGACY_LBR = Machine("vmx-legacy-lbr")
VMX_LEGACY_LBR_6_1 = VMX_LEGACY_LBR.derive(kernel="6.1", lbr_depth=16)
VMX_PLAIN_6_1 = Machine("vmx-plain", kernel="6.1")

ARM64_PLAIN = Machine(architecture="arm64", kernel="7", vmm="debian13",
                      input_directory=ARM64_PROGRAMS)
BRBE_32 = ARM64_PLAIN.derive(processor="brbe", lbr_depth=32)
BRBE_64 = BRBE_32.derive(lbr_depth=64)
