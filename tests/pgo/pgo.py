# SPDX-License-Identifier: GPL-2.0
"""pgo.py [STAGE]...: profile real programs in the lab, and optimise them here."""

import functools
import json
import shutil
import subprocess
import sys
import time
from collections import Counter, defaultdict, namedtuple
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import ceiling
import edges
import guide
import kernel
import metrics
import oracle
import result_table
from bench import add_debug_exits
from guests import Guest
from lab import Lab
from machines import Machine
from optimisers import (CLANG, GCC, INPUT_DIRECTORY, OLD_GCC, PSEUDO_PROBE_FLAGS, TOOLS, BUILD,
                        Program, optimise_with_gcc, prepare_programs)
from result_table import Metric, add_cell, add_result
from shell import PERF_RECORD

Source = namedtuple("Source", "host cpu flag options seconds vcpus", defaults=[40, 1])
TAKEN_BRANCHES = "-e rc4:u -b -c 20011"
SOURCES = {
    "hardware": Source("amd-lbr", "host", 'budget="off"', TAKEN_BRANCHES),
    "software": Source("amd-lbr", "host", 'budget="off" recorder="software"', TAKEN_BRANCHES),
    "disturbed": Source("amd-lbr", "host", 'budget="off" recorder="software"',
                        TAKEN_BRANCHES, 30, 2),
    "timer": Source("plain", "intel", 'budget="off"', "-e r20c4:upp -b -c 200003"),
    "no records": Source("plain", "intel", "off", "-e cpu-clock:u -c 1000003", 10),
}
PLOTTED_PROFILES = ["instrumented", "hardware", "software", "no records"]
RECORDER_SOURCES = ["hardware", "software", "disturbed"]
OVERLAP_GOALS = dict.fromkeys(RECORDER_SOURCES, 0.9) | {"timer": 0.93}
GAIN_METRIC = Metric("share of instrumentation's gain in taken branches / per cent fewer of those"
                     " / of instructions / of wall time", is_higher_better=True)
GCC_LIMIT = Metric("gcc without sampling: per cent fewer taken branches / instructions")
ROUNDS = 40
PROGRAMS = prepare_programs()


def get_data_path(program: Program, compiler: str, source: str) -> Path:
    return BUILD / f"{program.name}-{compiler}-{source.replace(' ', '-')}.data"


def build_baselines() -> None:
    for program in PROGRAMS:
        program.compile(program.get_baseline("gcc"), *GCC)
        program.compile(program.get_baseline("gcc-11"), *OLD_GCC)
        program.compile(program.get_baseline("clang"), *CLANG, *PSEUDO_PROBE_FLAGS)


def record_program(lab: Lab, guests: dict[str, Guest], program: Program, compiler: str) -> None:
    """Profiles in all guests concurrently. Their keys are those of SOURCES."""
    workload = " ".join(
        program.format_command(f"/in/{program.get_baseline(compiler).name}", "train.txt", "/in"))
    print(f"profiling {program.name}, built by {compiler}:", *guests, file=sys.stderr)
    initial_stats = {name: guest.get_stats() for name, guest in guests.items()}
    lab.run_parallel(guest.wrap_script(
        f"taskset 1 {PERF_RECORD} {SOURCES[name].options} -o /tmp/perf.data -- bash -c"
        f" 'while ((SECONDS < {SOURCES[name].seconds})); do {workload} >/dev/null; done'")
        for name, guest in guests.items())
    for name, guest in guests.items():
        data = get_data_path(program, compiler, name)
        shutil.copy(guest.fetch_file("/tmp/perf.data"), data)
        data.with_suffix(".json").write_text(json.dumps(guest.get_stats() - initial_stats[name]))


def record_profiles(compilers: Sequence[str] = tuple(TOOLS.values())) -> None:
    """A guest with a second vCPU keeps that busy, so it needs the host to itself."""
    for host, vcpus in sorted({(source.host, source.vcpus) for source in SOURCES.values()}):
        lab = Lab.get_shared(Machine(host, input_directory=INPUT_DIRECTORY))
        guests = {name: lab.define_guest(name, cpu=source.cpu, flag=source.flag, vcpus=vcpus)
                  for name, source in SOURCES.items()
                  if (source.host, source.vcpus) == (host, vcpus)}
        with lab.start_guests(*guests.values()):
            for guest in guests.values():
                guest.unthrottle_perf()
                if vcpus > 1:
                    guest.spawn("taskset 2 sh -c 'while :; do :; done'")
            for program in PROGRAMS:
                for compiler in compilers:
                    record_program(lab, guests, program, compiler)
    Lab.stop_shared()


def measure_overlap() -> None:
    for program in PROGRAMS:
        binary = program.get_baseline("gcc")
        code = edges.disassemble_text(binary)
        exact_edges = edges.get_exact_edges(
            code, binary, edges.count_with_callgrind(program.format_command(binary, "train.txt")))
        for name in SOURCES:
            data = get_data_path(program, "gcc", name)
            delta = Counter(json.loads(data.with_suffix(".json").read_text()))
            case = f"{program.name}, {name}"
            if delta:
                samples = oracle.read_samples(data)
                add_result(metrics.OVERLAP, case,
                           edges.compute_overlap(exact_edges,
                                                 edges.get_sampled_edges(code, samples)),
                           len(samples), goal=OVERLAP_GOALS[name])
            else:
                addresses = edges.read_addresses(data)
                add_cell(metrics.OVERLAP, f"{program.name}, hardware",
                         edges.compute_overlap(exact_edges,
                                               edges.estimate_edges(code, addresses, exact_edges)),
                         len(addresses), column="stock KVM")
            if delta["debug_stops"]:
                add_debug_exits(case, delta)


@functools.cache
def count_events(program: Program, binary: Path) -> tuple[int, int]:
    counts = edges.count_with_callgrind(program.format_command(binary, "test.txt"))
    return sum(counts.edges.values()), counts.instructions


def compute_gains(base: tuple[int, int], counts: tuple[int, int]) -> list[float]:
    return [100 * (1 - new / old) for old, new in zip(base, counts)]


def time_binaries(program: Program, binaries: list[Path]) -> list[float]:
    """The minimum time of each. Runs alternate, since a shared machine's speed drifts."""
    times, outputs = defaultdict(list), set()
    for binary in binaries * ROUNDS:
        start_time = time.perf_counter()
        outputs.add(subprocess.check_output(program.format_command(binary, "test.txt")))
        times[binary].append(time.perf_counter() - start_time)
    assert len(outputs) == 1, binaries
    return [min(times[binary]) for binary in binaries]


def optimise_program(program: Program, tool: Callable[..., None], name: str) -> Path:
    out = BUILD / "out" / f"{program.name}-{tool.__name__}-{name.replace(' ', '-')}"
    tool(program, out, name in SOURCES and get_data_path(program, TOOLS[tool], name),
         name != "no records")
    count_events(program, out)
    return out


def plot_gains(rows: dict[str, list[float]]) -> None:
    """docs/gain.svg is a copy. A row is a title, and the gain of each of PLOTTED_PROFILES."""
    table = "".join(f'"{title}" {" ".join(map(str, gains))}\n' for title, gains in rows.items())
    subprocess.run("gnuplot", text=True, check=True, input=f"""
        set terminal svg size 720,300 font 'sans,12' background 'white'
        set output '{BUILD}/gain.svg'
        set style data histograms; set style fill solid; set grid ytics; set xtics nomirror
        set key above; set ylabel 'fewer taken branches, %'
        $gains <<END\nprofile "{'" "'.join(PLOTTED_PROFILES)}"\n{table}END
        plot for [i=2:{len(PLOTTED_PROFILES) + 1}] $gains using i:xtic(1) title columnheader(i)
        """)


def measure_gains() -> None:
    """In per cent of the unoptimised count, and as a share of instrumentation's gain."""
    shutil.rmtree(BUILD / "out", ignore_errors=True)
    (BUILD / "out").mkdir()
    names = ["instrumented", *SOURCES]
    plot_series: dict[str, list[float]] = {}
    for program in PROGRAMS:
        for tool, baseline in TOOLS.items():
            with ThreadPoolExecutor() as pool:
                binaries = list(pool.map(functools.partial(optimise_program, program, tool), names))
            base, best_gains = count_events(program, program.get_baseline(baseline)), None
            base_time, *wall_times = time_binaries(program,
                                                   [program.get_baseline(baseline), *binaries])
            for name, binary, wall_time in zip(names, binaries, wall_times):
                gains = compute_gains(base, count_events(program, binary))
                best_gains = best_gains or gains
                title = f"{program.name}, {tool.__name__.removeprefix('optimise_with_')}"
                values = [gains[0] / best_gains[0], *gains, 100 * (1 - wall_time / base_time)]
                if name == "no records":
                    add_cell(GAIN_METRIC, f"{title}, hardware", *values, column="stock KVM")
                else:
                    add_result(
                        GAIN_METRIC, f"{title}, {name}", *values, limit=0.85
                        if name in RECORDER_SOURCES and tool is not optimise_with_gcc else None)
                if name in PLOTTED_PROFILES:
                    plot_series.setdefault(title, []).append(gains[0])
    plot_gains(plot_series)


def measure_gcc_limit() -> None:
    for program in PROGRAMS:
        base = count_events(program, program.get_baseline("gcc-11"))
        for case, binary in ceiling.build_variants(program):
            add_result(GCC_LIMIT, f"{program.name}, {case}",
                       *compute_gains(base, count_events(program, binary)))


def check_kernel_profile() -> None:
    kernel.profile_kernel()
    Lab.stop_shared()
    kernel.convert_profile()


def check_for_regressions() -> None:
    """For make bench: only the profiles that the overlap needs."""
    build_baselines()
    record_profiles(["gcc"])
    measure_overlap()


DEFAULT_STAGES: dict[str, Callable[[], None]] = {
    "build": build_baselines, "profile": record_profiles, "quality": measure_overlap,
    "gain": measure_gains, "gcc_ceiling": measure_gcc_limit, "linux": check_kernel_profile,
    "guide": guide.run_guide}
STAGES = DEFAULT_STAGES | {"bench": check_for_regressions}

if __name__ == "__main__":
    try:
        for stage in sys.argv[1:] or DEFAULT_STAGES:
            STAGES[stage]()
    finally:
        Lab.stop_shared()
    sys.exit(not result_table.print_table())
