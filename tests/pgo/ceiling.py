# SPDX-License-Identifier: GPL-2.0
"""The upper bound of gcc's AutoFDO gain, with callgrind's exact counts as the profile."""

import re
from collections.abc import Iterator
from pathlib import Path

import edges
from optimisers import OLD_GCC, BUILD, Program, optimise_with_gcc, run_tool

LOAD_ADDRESS = 0x400000  # create_gcov takes offsets from it
# Literals and pragmas, which must stay whole, or else a token that can end a basic block.
TOKEN_REGEX = re.compile(r"""("(?:\\.|[^"\\])*"|'(?:\\.|[^'\\])*'|^#.*)|&&|\|\||[?:;{}()]""", re.M)


def write_exact_profile(program: Program, path: Path) -> None:
    """In create_gcov's text format: ranges, single addresses and branches."""
    binary = program.get_baseline("gcc-11")
    code, counts = edges.disassemble_text(binary), edges.count_with_callgrind(
        program.format_command(binary, "train.txt"))
    ranges = [f"{address - LOAD_ADDRESS:x}-{instruction.next - 1 - LOAD_ADDRESS:x}:{runs}"
              for address, instruction in code.instructions.items()
              if (runs := counts.runs[str(binary), address])]
    branches = [f"{source - LOAD_ADDRESS:x}->{target - LOAD_ADDRESS:x}:{number}"
                for (source, target), number in edges.get_exact_edges(code, binary, counts).items()]
    sections: list[list[str]] = [ranges, [], branches]
    path.write_text("".join(f"{line}\n" for lines in sections for line in (len(lines), *lines)))


def split_lines(program: Program, directory: Path) -> Program:
    """The same program, with its macros expanded and no two basic blocks on one line."""
    sources = [directory / f"{program.name}-{source.stem}.i" for source in program.sources]
    for old, new in zip(program.sources, sources):
        new.write_text(TOKEN_REGEX.sub(lambda token: token[1] or f"\n{token[0]}\n",
                                       run_tool(*OLD_GCC, "-E", "-P", *program.flags, old)))
    variant = Program(f"{program.name}-spread", sources, program.flags, program.arguments)
    variant.compile(variant.get_baseline("gcc-11"), *OLD_GCC)
    return variant


def build_variants(program: Program) -> Iterator[tuple[str, Path]]:
    directory = BUILD / "ceiling"
    directory.mkdir(exist_ok=True)
    for case, variant in (("exact counts", program),
                          ("exact counts, a line for each block", split_lines(program, directory))):
        out = directory / variant.name
        write_exact_profile(variant, Path(f"{out}.txt"))
        optimise_with_gcc(variant, out, f"{out}.txt", True, profiler="text")
        yield case, out
