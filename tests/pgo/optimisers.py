# SPDX-License-Identifier: GPL-2.0
"""The programs, and the three tool chains as docs/optimising.md has them."""

import re
import subprocess
from collections import Counter
from pathlib import Path

import edges
from workspace import TOP, fetch_component, run_command

BUILD = (TOP / "build/pgo").resolve()
INPUT_DIRECTORY = BUILD / "in"  # /in, in the lab
LLVM = Path("/usr/lib/llvm-22/bin")
COMMON_FLAGS = "-O2 -w -no-pie -fno-pie -Wl,--build-id".split()
GCC = ["gcc", *COMMON_FLAGS, "-gdwarf-4", "-fno-reorder-blocks-and-partition", "-Wl,-q"]
# Debian 12's create_gcov writes a format that crashes gcc 12. A profile turns on
# gcc 11's vectoriser, which a sampled one can crash. Strict DWARF 3 has no
# discriminators, which gcc 11 misreads in a profile.
OLD_GCC = ["gcc-11", *COMMON_FLAGS, "-gdwarf-3", "-gstrict-dwarf", "-fno-tree-loop-vectorize"]
CLANG = ["clang-22", *COMMON_FLAGS, "-gdwarf-4"]
PSEUDO_PROBE_FLAGS = ["-fdebug-info-for-profiling", "-fpseudo-probe-for-profiling",
                      "-funique-internal-linkage-names"]
BOLT = ("-reorder-blocks=ext-tsp -reorder-functions=cdsort -split-functions"
        " -split-all-cold").split()


def run_tool(*command: object) -> str:
    result = subprocess.run([str(word) for word in command], text=True, errors="replace",
                            stdout=subprocess.PIPE, stderr=subprocess.STDOUT, cwd=BUILD)
    assert result.returncode == 0, f"{command[0]}: {result.stdout[-2000:]}"
    return result.stdout


def write_perf_script(data: Path) -> Path:
    """For llvm-profgen, which misreads a file whose first sample has no records."""
    text = run_command("perf", "script", "-f", "-i", data, "--show-mmap-events", "-F", "ip,brstack")
    script = data.with_suffix(".script")
    script.write_text("".join(line for line in text.splitlines(True) if "/" in line))
    return script


class Program:
    def __init__(self, name: str, sources: list[Path], flags: list[str], arguments: str) -> None:
        self.name, self.sources, self.flags, self.arguments = name, sources, flags, arguments

    def format_command(self, binary: Path | str, text: str,
                       directory: Path | str = INPUT_DIRECTORY) -> list[str]:
        return [str(binary), *self.arguments.format(directory).split(), f"{directory}/{text}"]

    def compile(self, path: Path, *compiler: str) -> Path:
        run_tool(*compiler, "-o", path, *self.sources, *self.flags)
        return path

    def train(self, binary: Path | str) -> None:
        run_tool(*self.format_command(binary, "train.txt"))

    def get_baseline(self, compiler: str) -> Path:
        return INPUT_DIRECTORY / f"{self.name}-{compiler}"


def prepare_programs() -> list[Program]:
    """Lua's own C is the text to train on, and bzip2's sources and manual to test on."""
    top = fetch_component("sources")
    lua, bzip2, zlib = (next(top.glob(pattern)) for pattern in ("lua*/src", "bzip2-*/", "zlib-*/"))
    INPUT_DIRECTORY.mkdir(parents=True, exist_ok=True)
    (INPUT_DIRECTORY / "work.lua").write_bytes((TOP / "tests/pgo/workload.lua").read_bytes())
    for name, files in (("train.txt", lua.glob("l[a-l]*.c")),
                        ("test.txt", [*bzip2.glob("*.c"), bzip2 / "manual.xml"])):
        (INPUT_DIRECTORY / name).write_bytes(b"".join(file.read_bytes() for file in sorted(files)))
    return [
        Program("lua", sorted(set(lua.glob("*.c")) - {lua / "luac.c"}),
                ["-Dluai_makeseed(L)=0", "-lm"], "{}/work.lua"),
        Program("bzip2", [bzip2 / f"{name}.c" for name in (
            "blocksort huffman crctable randtable compress decompress bzlib bzip2").split()],
            [], "-c"),
        # Nothing in hvpmu is tuned on this one.
        Program("minigzip", [*sorted(zlib.glob("*.c")), zlib / "test/minigzip.c"],
                [f"-I{zlib}", "-DHAVE_UNISTD_H"], "-c")]


# Each of these takes a perf.data, or None for the tool's own instrumentation.


def optimise_with_bolt(program: Program, out: Path, data: Path | str | None,
                       has_records: bool) -> None:
    baseline, profile = program.get_baseline("gcc"), f"{out}.fdata"
    if data:
        output = run_tool(LLVM / "perf2bolt", baseline, "-p", data, "-o", profile,
                          *([] if has_records else ["-ba"]))
        assert not has_records or re.search(r"traces mismatching.*: 0\b", output), output
    else:
        run_tool(LLVM / "llvm-bolt", baseline, "-instrument", f"--instrumentation-file={profile}",
                 "-o", out)
        program.train(out)
    run_tool(LLVM / "llvm-bolt", baseline, f"-data={profile}", "-o", out, *BOLT)


def optimise_with_clang(program: Program, out: Path, data: Path | str | None,
                        has_records: bool) -> None:
    baseline, profile = program.get_baseline("clang"), f"{out}.prof"
    if not data:
        program.train(program.compile(out, *CLANG, f"-fprofile-generate={out}.d"))
        run_tool("llvm-profdata-22", "merge", "-o", profile, f"{out}.d")
        program.compile(out, *CLANG, f"-fprofile-use={profile}")
    elif has_records:
        run_tool("llvm-profgen-22", f"--binary={baseline}",
                 f"--perfscript={write_perf_script(Path(data))}", f"--output={profile}")
        program.compile(out, *CLANG, *PSEUDO_PROBE_FLAGS, f"-fprofile-sample-use={profile}")
    else:
        # llvm-profgen takes no such file, but it takes ranges of one instruction.
        instructions = edges.disassemble_text(baseline).instructions
        hits = Counter(filter(instructions.__contains__, edges.read_addresses(Path(data))))
        Path(f"{out}.ranges").write_text(f"{len(hits)}\n" + "".join(
            f"{address:x}-{address:x}:{number}\n" for address, number in hits.items()) + "0\n")
        run_tool("llvm-profgen-22", f"--binary={baseline}", f"--unsymbolized-profile={out}.ranges",
                 "--use-offset=0", "--use-dwarf-correlation", f"--output={profile}")
        program.compile(out, *CLANG, *PSEUDO_PROBE_FLAGS[::2], f"-fprofile-sample-use={profile}")


def optimise_with_gcc(program: Program, out: Path, data: Path | str | None, has_records: bool,
                      profiler: str = "perf") -> None:
    if data:
        run_tool("create_gcov", f"--binary={program.get_baseline('gcc-11')}", f"--profile={data}",
                 f"--profiler={profiler}", f"--gcov={out}.gcov", "--gcov_version=1",
                 f"--use_lbr={str(has_records).lower()}")
        program.compile(out, *OLD_GCC, f"-fauto-profile={out}.gcov")
    else:
        program.train(program.compile(out, *OLD_GCC, "-fprofile-generate"))
        program.compile(out, *OLD_GCC, "-fprofile-use")


# For each tool, the compiler of the binary that is profiled and serves as the baseline.
TOOLS = {optimise_with_bolt: "gcc", optimise_with_clang: "clang", optimise_with_gcc: "gcc-11"}
