# SPDX-License-Identifier: GPL-2.0
"""Edge profiles: how often each jump and call was taken."""

import bisect
import subprocess
import tempfile
from collections import Counter, defaultdict, namedtuple
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import oracle
from workspace import run_command

Counts = namedtuple("Counts", "instructions edges runs")
Edge = tuple[int, int]
BRANCH_KINDS = ("cond", "jump", "ind_jump", "call", "ind_call")


def count_with_callgrind(command: Sequence[str | Path]) -> Counts:
    """Exact counts for the whole process. An edge is (object, source, target).

    An instruction's execution count has the key (object, address).
    """
    with tempfile.NamedTemporaryFile("r") as file:
        subprocess.run(
            ["valgrind", "-q", "--tool=callgrind", "--collect-jumps=yes", "--dump-instr=yes",
             "--dump-line=no", "--compress-pos=no", "--compress-strings=no",
             f"--callgrind-out-file={file.name}", *command],
            stdout=subprocess.DEVNULL, check=True, env={"PATH": "/usr/bin"})
        edges: Counter[tuple[str, int, int]] = Counter()
        runs: Counter[tuple[str, int]] = Counter()
        owner = ""
        for line in iter(file.readline, ""):
            key, _, remainder = line.partition("=")
            if key == "ob":
                owner = remainder.strip()
            elif key in ("jcnd", "jump", "calls"):
                number, target = remainder.split()[:2]
                source = file.readline().split()[0]
                if source != target:  # not an iteration of a string instruction
                    edges[owner, int(source, 0), int(target, 0)] += int(number.split("/")[0])
            elif line.startswith("0x"):
                address, *costs = line.split()
                runs[owner, int(address, 0)] += sum(map(int, costs))
            elif line.startswith("summary:"):
                instructions = int(line.split()[1])
    return Counts(instructions, edges, runs)


def disassemble_text(binary: Path) -> oracle.Code:
    code = oracle.Code()
    code.disassemble("-d", "-j", ".text", binary)
    return code


def filter_edges(code: oracle.Code, edges: Mapping[Edge, int]) -> Counter[Edge]:
    return Counter({(source, target): number for (source, target), number in edges.items()
                    if number and target in code.instructions and source in code.instructions
                    and code.instructions[source].kind in BRANCH_KINDS
                    and code.instructions[source].target in (None, target)})


def get_exact_edges(code: oracle.Code, binary: Path, counts: Counts) -> Counter[Edge]:
    return filter_edges(
        code, {edge[1:]: number for edge, number in counts.edges.items() if edge[0] == str(binary)})


def get_sampled_edges(code: oracle.Code, samples: list[oracle.Sample]) -> Counter[Edge]:
    return filter_edges(code, Counter(record[:2] for record in oracle.get_records(samples)))


def read_addresses(perf_data: Path) -> list[int]:
    text = run_command("perf", "script", "-f", "-F", "ip", "-i", perf_data)
    return [int(word, 16) for word in text.split()]


def estimate_edges(code: oracle.Code, addresses: list[int],
                   possible_edges: Counter[Edge]) -> dict[Edge, float]:
    """Estimates the counts of the possible edges from samples without records.

    A block's density is its samples per instruction. It is divided among the block's successors
    in proportion to their densities.
    """
    block_starts = sorted({target for _, target in possible_edges} | {min(code.instructions)} | {
        instruction.next for instruction in code.instructions.values() if instruction.kind})

    def get_block(address: int) -> int:
        return bisect.bisect(block_starts, address)

    sizes, hits = Counter(map(get_block, code.instructions)), Counter(
        get_block(address) for address in addresses if address in code.instructions)

    def get_density(address: int) -> float:
        return hits[get_block(address)] / (sizes[get_block(address)] or 1) + 1e-6

    successor_totals = defaultdict(float, {
        source: get_density(code.instructions[source].next)
        for source, _ in possible_edges if code.instructions[source].kind == "cond"})
    for source, target in possible_edges:
        successor_totals[source] += get_density(target)
    return {(source, target): get_density(source) * get_density(target) / successor_totals[source]
            for source, target in possible_edges}


def compute_overlap(a: Mapping[Any, float], b: Mapping[Any, float]) -> float:
    """1 for the same shares, and 0 for no edge in common."""
    total_a, total_b = sum(a.values()), sum(b.values())
    return sum(min(a[edge] / total_a, b[edge] / total_b) for edge in a)
