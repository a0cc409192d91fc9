# SPDX-License-Identifier: GPL-2.0
"""Counts the calls of one function in a perf.data, by perf script and by each optimiser."""

import functools
import re
from pathlib import Path

import oracle
from recording import run_perf_script
from workspace import run_command

LLVM = "/usr/lib/llvm-22/bin"
BRANCH_TARGET = re.compile(r"/0x(\w+) ?\((\S+?)\)/")


@functools.cache
def count_with_perf(binary: Path, data: Path, function: str, path: str) -> int:
    """`path` is the binary's in `data`. Its file offsets must equal its addresses."""
    entry = oracle.disassemble_program(binary).symbols[function]
    return sum((int(offset, 16), target_path) == (entry, path)
               for line in run_perf_script(data, "ip,dso,brstackoff")
               for offset, target_path in BRANCH_TARGET.findall(line))


def count_with_perf2bolt(binary: Path, data: Path, function: str, output: Path) -> int:
    run_command(f"{LLVM}/perf2bolt", binary, "-p", data, "-o", output)
    return sum(map(int, re.findall(rf" 1 {function}\S* 0 \d+ (\d+)$", output.read_text(), re.M)))


def parse_head_count(profile: Path, function: str) -> int:
    """Of a text profile in LLVM's format."""
    return int(re.findall(rf"^{function}:\d+:(\d+)$", profile.read_text(), re.M)[0])


def count_with_llvm_profgen(binary: Path, data: Path, function: str, output: Path) -> int:
    run_command(f"{LLVM}/llvm-profgen", f"--binary={binary}", f"--perfdata={data}", "--format=text",
                f"--output={output}")
    return parse_head_count(output, function)


def count_with_create_llvm_prof(binary: Path, data: Path, function: str, output: Path) -> int:
    run_command("create_llvm_prof", f"--binary={binary}", f"--profile={data}", f"--out={output}",
                "--format=text")
    return parse_head_count(output, function)


def count_with_create_gcov(binary: Path, data: Path, function: str, output: Path) -> int:
    run_command("create_gcov", f"--binary={binary}", f"--profile={data}", f"--gcov={output}",
                "--gcov_version=1")
    return int(
        re.findall(rf"^{function} total:\d+ head:(\d+)",
                   run_command("dump_gcov", "--gcov_version=1", output), re.M)[0])


OPTIMISERS = {"perf2bolt": count_with_perf2bolt, "llvm-profgen": count_with_llvm_profgen,
              "create_gcov": count_with_create_gcov,
              "create_llvm_prof": count_with_create_llvm_prof}
