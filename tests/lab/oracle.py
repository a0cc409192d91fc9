# SPDX-License-Identifier: GPL-2.0
"""Validates branch records against objdump's disassembly, which is independent of Zydis."""

from __future__ import annotations

import functools
import re
import struct
import tempfile
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from workspace import run_command


class Record(NamedTuple):
    source: int
    target: int
    mispredicted: bool
    cycles: int
    type: str | None = None


class Sample(NamedTuple):
    tid: int
    ip: int
    # Oldest first.
    stack: list[Record]


class Instruction(NamedTuple):
    next: int
    kind: str | None
    target: int | None


PERF_SCRIPT = "perf script -f -G -F tid,ip,brstack -i"
PAGE_SIZE = 4096
# The kernel and the vDSO lie above this, and the programs below.
PROGRAM_ADDRESS_LIMIT = 1 << 46
EMPTY_LEGACY_ENTRY = ["0x0", "0x0"]
PREFIXES = re.compile(
    r"((bnd|notrack|repn?z?|addr32|data16|lock|[c-gs]s|rex(\.\w+)?) +)*")
FAR_BRANCH_PATTERN = re.compile(r"ljmp|lcall|lret|iret|syscall|sysret")
OBJDUMP_LINE_PATTERN = re.compile(r" *([0-9a-f]+):\t([0-9a-f ]+)\t(.*)")


def is_kernel(address: int) -> bool:
    return address >= 1 << 63


def stays_in_kernel(sample: Sample) -> bool:
    return all(is_kernel(record.source) and is_kernel(record.target) for record in sample.stack)


def read_samples(perf_data: Path) -> list[Sample]:
    return parse_samples(run_command(*PERF_SCRIPT.split(), perf_data))


def parse_samples(text: str) -> list[Sample]:
    """Parse the output of PERF_SCRIPT."""
    samples = []
    for line in text.splitlines():
        tid, ip, *entries = line.split()
        fields = [entry.split("/") for entry in reversed(entries)]
        samples.append(Sample(int(tid), int(ip, 16), [
            Record(int(f[0], 16), int(f[1], 16), f[2] == "M", int(f[5]), *f[6:7])
            for f in fields if f[:2] != EMPTY_LEGACY_ENTRY]))
    return samples


def get_records(samples: list[Sample]) -> list[Record]:
    return [record for sample in samples for record in sample.stack]


def split_at_kernel(samples: list[Sample]) -> list[Sample]:
    """Split native stacks at each record that enters or leaves the program."""
    result = []
    for sample in samples:
        result.append(sample._replace(stack=[]))
        for record in sample.stack:
            if max(record[:2]) >= PROGRAM_ADDRESS_LIMIT:
                result.append(sample._replace(stack=[]))
            else:
                result[-1].stack.append(record)
    assert len(get_records(result)) > 0.8 * len(get_records(samples))
    return result


def split_at_kernel_entries(samples: list[Sample]) -> list[Sample]:
    """Kernel-only stacks from the hardware lack what ran in user mode before each entry."""
    result = []
    for sample in samples:
        result.append(sample._replace(stack=[]))
        for record in sample.stack:
            if not is_kernel(record.source):
                result.append(sample._replace(stack=[]))
            result[-1].stack.append(record)
    return result


def classify_x86(text: str) -> tuple[str | None, int | None]:
    """The kind of an instruction, or None, and its direct target."""
    name, _, operand = PREFIXES.sub("", text, count=1).partition(" ")
    operand = operand.strip()
    if FAR_BRANCH_PATTERN.match(name):
        return "far", None
    if name.startswith("ret"):
        return "return", None
    if not name.startswith(("j", "loop", "call")):
        return None, None
    kind = {"cal": "call", "jmp": "jump"}.get(name[:3], "cond")
    if operand.startswith("*"):
        return "ind_" + kind, None
    return kind, int(operand.split()[0], 16)


class Code:
    """Instructions by address."""

    OBJDUMP = ["objdump", "--insn-width=16"]
    MACHINE = "i386:x86-64"
    # Only PassthroughCode uses them.
    vectors: Sequence[range] = ()

    def __init__(self) -> None:
        self.instructions: dict[int, Instruction] = {}
        self.symbols: dict[str, int] = {}

    def classify(self, text: str) -> tuple[str | None, int | None]:
        return classify_x86(text)

    def disassemble(self, *objdump_arguments: object) -> None:
        listing = run_command(*self.OBJDUMP, "-z", *objdump_arguments)
        for line in filter(None, map(OBJDUMP_LINE_PATTERN.match, listing.splitlines())):
            address = int(line[1], 16)
            self.instructions.setdefault(address, Instruction(
                address + len(line[2].replace(" ", "")) // 2, *self.classify(line[3])))

    def disassemble_bytes(self, address: int, text: bytes) -> None:
        with tempfile.NamedTemporaryFile() as file:
            file.write(text)
            file.flush()
            self.disassemble("-D", "-b", "binary", "-m", self.MACHINE, f"--adjust-vma={address:#x}",
                             file.name)

    def __or__(self, other: Code) -> Code:
        merged_result = type(self)()
        merged_result.instructions = self.instructions | other.instructions
        return merged_result

    def get_kind(self, record: Record) -> str | None:
        return self.instructions[record.source].kind

    def validate_record(self, record: Record) -> str | None:
        instruction = self.instructions.get(record.source)
        if not instruction or not instruction.kind:
            return "its source is no branch"
        if instruction.target not in (None, record.target):
            return "its target is not the instruction's"
        if record.target not in self.instructions:
            return "its target is no instruction"
        return None

    def validate_gap(self, start: int, end: int, passable: Sequence[str | None]) -> str | None:
        while start != end:
            instruction = self.instructions.get(start)
            if not instruction or start > end:
                return "the one before does not lead to it"
            if instruction.kind not in passable:
                return f"an unconditional branch at {start:#x} lies before it"
            start = instruction.next
        return None

    def validate(self, samples: list[Sample], filtered: bool = False,
                 passable: Sequence[str | None] = (None, "cond")) -> list[str]:
        """Returns the violations. With filtered, gaps between records are allowed."""
        result = []
        for sample in samples:
            previous_record = None
            for record in sample.stack:
                violation = self.validate_record(record)
                if not violation and previous_record and not filtered:
                    violation = self.validate_gap(previous_record.target, record.source, passable)
                if violation:
                    result.append(f"{record.source:#x} -> {record.target:#x}: " + violation)
                previous_record = record
        return result

    def validate_native(self, samples: list[Sample]) -> list[str]:
        """For user records from a native driver, which may have no record of a system call.

        Arch LBR omits the entry, and Linux drops the return, whose source is masked.
        """
        return self.validate(split_at_kernel(samples), passable=(None, "cond", "far"))


class PassthroughCode(Code):
    """For x86 user and kernel stacks directly from the hardware, as on bare metal.

    An interrupt is a record too, and the stack has a gap wherever the kernel disabled and re-
    enabled recording, which it does with a WRMSR. Where Linux filters the records, as it always
    does for Arch LBR, it drops that of an interrupt in the kernel.
    """

    FALL_THROUGH_KINDS = (None, "cond", "wrmsr")

    def __or__(self, other: Code) -> Code:
        merged_result = super().__or__(other)
        merged_result.vectors = self.vectors
        return merged_result

    __ror__ = __or__

    def classify(self, text: str) -> tuple[str | None, int | None]:
        return ("wrmsr", None) if "wrmsr" in text.split()[:2] else classify_x86(text)

    def validate_record(self, record: Record) -> str | None:
        if record.source not in self.instructions and is_kernel(record.target) > is_kernel(
                record.source):
            return None  # a kernel entry from a program whose code is not loaded
        if any(record.target in vector for vector in self.vectors):
            return None if record.source in self.instructions else "its source is no instruction"
        if record.source in self.instructions and self.get_kind(record) == "wrmsr":
            return "its source is no branch"
        return super().validate_record(record)

    @functools.cached_property
    def gap_ends(self) -> list[int]:
        return [*(after.next for after in self.instructions.values() if after.kind == "wrmsr"),
                *(address for vector in self.vectors for address in vector[::8])]

    def validate_gap(self, start: int, end: int, passable: Sequence[str | None]) -> str | None:
        def falls_through(origin: int) -> bool:
            return not Code.validate_gap(self, origin, end, self.FALL_THROUGH_KINDS)

        if any(0 <= end - origin < 256 and falls_through(origin) for origin in self.gap_ends):
            return None
        return super().validate_gap(start, end, self.FALL_THROUGH_KINDS)


def parse_vectors(kallsyms: str) -> list[range]:
    """The ranges of addresses at which interrupts and exceptions enter a kernel."""
    addresses = {
        name: int(address, 16) for address, _, name in map(str.split, kallsyms.splitlines())}
    stubs = addresses.pop("irq_entries_start")
    return [
        range(stubs, stubs + 16 * 224), *(range(start, start + 1) for start in addresses.values())]


class Arm64Code(Code):
    """On arm64 an exception is a record too, whose type perf gives under -j save_type."""

    OBJDUMP = ["aarch64-linux-gnu-objdump"]
    MACHINE = "aarch64"
    KINDS = {r"b": "jump", r"bl": "call", r"bc?\..*|[ct]bn?z": "cond", r"ret(a[ab])?": "return",
             r"br(a[ab]z?)?": "ind_jump", r"blr(a[ab]z?)?": "ind_call", r"eret": "far"}
    # Synchronous ones and interrupts, from the kernel and from user mode.
    VECTORS = (0x200, 0x280, 0x400, 0x480)

    @classmethod
    @functools.cache
    def get_mnemonic_kind(cls, name: str) -> str | None:
        return next((kind for names, kind in cls.KINDS.items() if re.fullmatch(names, name)), None)

    def classify(self, text: str) -> tuple[str | None, int | None]:
        name, *operands = re.split(r"<|//", text)[0].split()
        kind = self.get_mnemonic_kind(name)
        return kind, int(operands[-1], 16) if kind in ("jump", "call", "cond") else None

    def validate_record(self, record: Record) -> str | None:
        if not re.match("SYSCALL|IRQ|FAULT", record.type or ""):
            return super().validate_record(record)
        if record.source not in self.instructions:
            return "its source is no instruction"
        if not is_kernel(record.target) or record.target % 0x800 not in self.VECTORS:
            return "its target is no vector"
        return None


@functools.cache
def disassemble_program(path: Path, kind: type[Code] = Code) -> Code:
    """A statically linked program."""
    code = kind()
    code.disassemble("-d", path)
    for line in run_command("nm", "--defined-only", path).splitlines():
        address, _, name = line.split()
        code.symbols[name] = int(address, 16)
    return code


def disassemble_kernel(dump: bytes, kind: type[Code] = Code) -> Code:
    """The running kernel's text, from what kcore-pages wrote."""
    runs: list[tuple[int, bytearray]] = []
    for address, page in struct.iter_unpack(f"<Q{PAGE_SIZE}s", dump):
        if not runs or runs[-1][0] + len(runs[-1][1]) != address:
            runs.append((address, bytearray()))
        runs[-1][1].extend(page)
    code = kind()
    for address, text in runs:
        code.disassemble_bytes(address, text)
    # The kernel's return thunks start inside the operand of another instruction.
    hidden_addresses = {
        instruction.target for instruction in code.instructions.values()
        if instruction.kind in ("call", "jump") and instruction.target} - code.instructions.keys()
    for target in hidden_addresses:
        for address, text in runs:
            if 0 <= target - address < len(text):
                code.disassemble_bytes(target, text[target - address:][:32])
    return code


def validate_path(code: Code, samples: list[Sample],
                  loop: str = "path") -> tuple[list[list[tuple[int, int]]], int]:
    """Checks stacks from "branches path" against its known branch sequence.

    Returns the stacks that do not occur in it, and the count of stacks wholly inside the loop.
    """
    names = {part: code.symbols[f"{loop}_{part}"]
             for part in ("call", "leaves", "branch")}
    call = code.instructions[names["call"]]
    loop_branch = call.next
    while code.instructions[loop_branch].kind != "cond":
        loop_branch = code.instructions[loop_branch].next
    sequence = []
    for number in (7 * step % 31 for step in range(31)):
        leaf = names["leaves"] + 16 * (number >> 1)
        if number & 1:
            branch = names["branch"]
            sequence.append((branch, code.instructions[branch].target))
        sequence += [(names["call"], leaf), (leaf, call.next),
                     (loop_branch, code.instructions[loop_branch].target)]
    doubled_sequence = sequence * 2
    stacks = [[(record.source, record.target) for record in sample.stack] for sample in samples]
    loop_stacks = [stack for stack in stacks if stack and all(
        names["leaves"] <= source <= loop_branch for source, _ in stack)]
    return [stack for stack in loop_stacks if not any(
        doubled_sequence[start:start + len(stack)] == stack
        for start in range(len(sequence)))], len(loop_stacks)


def validate_race(code: Code, samples: list[Sample], log: bytes) -> tuple[int, int]:
    """Returns how many steps of "race" contradict its log, and how many were checked."""
    leaves_address, violation_count, checked_count = code.symbols["race_leaves"], 0, 0
    high_bits_jump, low_bits_jump, test, jump, long_path, loop_exit, loop_back_edge, loop_branch = (
        code.symbols[f"race_{name}"]
        for name in "high low test jump long_way leave lap again".split())
    for sample in samples:
        step, observed_step = None, [1, -1, 1]
        for source, target, *_ in sample.stack:
            if source == high_bits_jump:
                step, observed_step = target - leaves_address << 11, [1, -1, 1]
            elif source == low_bits_jump and step is not None:
                step += target - leaves_address
            elif source == test:
                observed_step[0] = 0
            elif source == jump:
                observed_step[1] = target == long_path
            elif source in (loop_back_edge, loop_exit):
                observed_step[2] += 1 if source == loop_back_edge else -1
            elif source == loop_branch and step is not None:
                checked_count += 1
                violation_count += observed_step != list(log[4 * step:4 * step + 3])
    return violation_count, checked_count
