# SPDX-License-Identifier: GPL-2.0
"""guide.py [STEP]... [HOST]...: follow docs/optimising.md, with bzip2 as the program.

The steps are build, record and optimise; only record needs the lab.
"""

import json
import re
import shlex
import shutil
import subprocess
import sys
from collections import namedtuple
from pathlib import Path

import edges
import guides
import oracle
import result_table
from guests import Guest
from lab import Lab
from machines import Machine
from optimisers import INPUT_DIRECTORY, BUILD, prepare_programs
from result_table import Metric, add_result
from shell import PERF_RECORD
from workspace import TOP, fetch_component, run_command

OUTPUT = BUILD / "guide"
GUIDE = (TOP / "docs/optimising.md").read_text()
GUEST_MARKER = "# In the guest\n"

Host = namedtuple("Host", "cpu vendor depth is_timer_based")
HOSTS = {"plain": Host("intel", "Intel", 32, True),
         "amd-lbr": Host("host", "AMD", 16, False),
         "vmx-plain": Host("host-passthrough", "Intel", 32, True),
         "vmx-arch-lbr": Host("host-passthrough", "Intel", 32, False)}
# The section that has the rest of the recipe, for each row of the table in docs/guests.md.
SECTION_OF_ROW = {"AutoFDO, for gcc": "gcc", "the kernel's AutoFDO": "The kernel's AutoFDO"}
INPUT_BYTES = 1000000  # bytes to compress
KERNEL_SECONDS = 5
# Bochs gets this fraction of the work, and of each long period.
BOCHS_DIVISOR = 5
PROFILES = ["program.fdata", "program.prof", "program.gcov", "vmlinux.fdata", "vmlinux.prof"]
MIN_GAIN = 5
GAIN_METRIC = Metric("the guide: per cent fewer taken branches / records", is_higher_better=True)
MAPPED_JUMPS = Metric("the guide: share of conditional jumps that reach a mapped block / count",
                      is_higher_better=True)
KERNEL_RECORDS = Metric("the guide: records in a kernel's profile")
SHORT_LOAD, REPORT_COMMAND = "sha256sum /usr/bin/ls", "perf report -i perf.data"
NO_RECORDS = "doesn't support branch stack sampling"
# The guest, the command, and a part of the message that the guide lists for it.
ERROR_CASES = {
    "plain": [
        ("stock", "perf record -b true", NO_RECORDS),
        ("stock", "perf record -b -e r20c4:u true", "is not supported"),
        ("flagged", "perf record -b -e cpu-clock true", NO_RECORDS),
        ("flagged", "perf record --call-graph lbr true", NO_RECORDS),
        ("flagged", "perf record -b -e ex_ret_brn_tkn true", "syntax error"),
        ("flagged", "perf record -b --pfm-events RETIRED_TAKEN_BRANCH_INSTRUCTIONS:k true",
         "unknown option"),
        ("flagged", "setpriv --reuid=65534 perf record -b -o /dev/null true", "is limited"),
        ("flagged", "perf record -b true", "are restricted"),
        ("flagged", "perf record -b true", "Lowering"),
        ("flagged", f"perf record -b -e r00c5:u -c 10007 {SHORT_LOAD}; {REPORT_COMMAND}",
         "no samples"),
        ("flagged", f"perf record {SHORT_LOAD}; {REPORT_COMMAND} -b", "no branch data")],
    "amd-lbr": [("flagged", "perf record -b -e ex_ret_brn_tkn:upp true", NO_RECORDS)]}

Recipe = namedtuple("Recipe", "build record optimise")
Case = namedtuple("Case", "title section record directory")


def parse_blocks() -> dict[str, list[str]]:
    return {section.partition("\n")[0]: re.findall(r"^```sh\n(.*?)^```", section, re.M | re.S)
            for section in GUIDE.split("\n## ")}


def parse_recipe(blocks: list[str]) -> Recipe:
    (index,) = (i for i, block in enumerate(blocks) if block.startswith(GUEST_MARKER))
    return Recipe("".join(blocks[:index]), blocks[index], "".join(blocks[index + 1:]))


CODE_BLOCKS = parse_blocks()
(INSTALL,), (PROBE_SCRIPT,), (EVENT,) = (
    CODE_BLOCKS.pop(section) for section in ("Packages", "What the guest has", "The event"))
RECIPES = {section: parse_recipe(blocks) for section, blocks in CODE_BLOCKS.items() if blocks}


def make_slug(title: str) -> str:
    return re.sub(r"\W+", "-", title.lower())


def is_bochs(host: str) -> bool:
    return host.startswith("vmx")


def is_kernel_recipe(section: str) -> bool:
    return "./load" in RECIPES[section].record


def get_build_directory(section: str) -> Path:
    return OUTPUT / "built" / make_slug(section)


def shorten_period(options: str) -> str:
    if "-c" not in options.split() and "cycles" not in options:
        return f"{options} -c 20011"  # the event's name brings a period of 400009
    return re.sub(r"(?<=-c )\d{6,}", lambda period: str(int(period[0]) // BOCHS_DIVISOR), options)


def get_cases(host: str) -> list[Case]:
    """The page's own lines, except on Bochs, and then those of the optimisers' guides."""
    cases = [] if is_bochs(host) else [
        (section, section, EVENT + recipe.record) for section, recipe in RECIPES.items()]
    for row, options in guides.get_options_by_guide(HOSTS[host].vendor).items():
        section = SECTION_OF_ROW.get(row, row)
        load = RECIPES[section].record.partition(" -- ")[2]
        options = shorten_period(options) if is_bochs(host) else options
        cases.append(
            (f"the row for {row}", section, f"{PERF_RECORD} {options} -o perf.data -- {load}"))
    return [Case(*case, OUTPUT / host / make_slug(case[0])) for case in cases]


def run_bash(script: str, directory: Path) -> str:
    result = subprocess.run(["bash", "-ec", script], cwd=directory, text=True, errors="replace",
                            stdout=subprocess.PIPE, stderr=subprocess.STDOUT)
    assert result.returncode == 0, f"in {directory}:\n{script}{result.stdout[-2000:]}"
    return result.stdout


def check_packages() -> None:
    """tools/deps has installed them. Each tool must come from one that the page names."""
    documented_packages = set(INSTALL.partition("apt install")[2].split())
    scripts = "".join(recipe.build + recipe.optimise for recipe in RECIPES.values())
    tools = {"perf", *re.findall(r"^\S+", scripts, re.M)}
    owners = set(re.findall(r"^(\S+): /", run_command(
        "dpkg", "-S", *(Path("/usr/bin") / tool for tool in tools)), re.M))
    assert owners == documented_packages, owners ^ documented_packages


def build() -> None:
    check_packages()
    lua, bzip2, minigzip = prepare_programs()
    text = b"".join(source.read_bytes() for source in (*lua.sources, *minigzip.sources))
    shutil.rmtree(OUTPUT / "built", ignore_errors=True)
    for section, recipe in RECIPES.items():
        get_build_directory(section).mkdir(parents=True)
        (get_build_directory(section) / "text").write_bytes(text)
        for file in (*bzip2.sources, *bzip2.sources[0].parent.glob("*.h")):
            shutil.copy(file, get_build_directory(section))
        run_bash(recipe.build, get_build_directory(section))


def wrap_in_bash(script: str) -> str:
    """Its output goes by a file, since perf would write its data to a pipe."""
    return f"trap 'cat /tmp/output' EXIT; bash -ec {shlex.quote(script)} >/tmp/output 2>&1"


def record_case(guest: Guest, host: str, case: Case) -> None:
    print(f"recording on {host}: {case.title}", file=sys.stderr, flush=True)
    # On Bochs the budget leaves timer-based counters few samples, so they need the whole input.
    is_reduced = not HOSTS[host].is_timer_based if is_bochs(host) else "-c 16009" in case.record
    size = INPUT_BYTES // (BOCHS_DIVISOR if is_reduced else 1)
    seconds = KERNEL_SECONDS // (BOCHS_DIVISOR if is_bochs(host) else 1)
    is_kernel = is_kernel_recipe(case.section)
    if is_kernel:  # undoes a part of unthrottle_perf()
        guest.sh("echo 0 >/proc/sys/kernel/kptr_restrict; busybox umount /proc/kallsyms ||:")
    result = guest.run(f"""
        rm -rf /tmp/case; cp -r /in/{make_slug(case.section)} /tmp/case; cd /tmp/case
        head -c {size} text >input
        echo '#!/bin/sh' >load; chmod +x load
        echo 'timeout {seconds} dd if=/dev/zero of=/dev/null bs=1 ||:' >>load
        {wrap_in_bash(case.record)}""")
    case.directory.mkdir()
    (case.directory / "record.log").write_text(result.out + result.err)
    if result.status == 0:  # the other cases still run after a failure
        shutil.copy(guest.fetch_file("/tmp/case/perf.data"), case.directory / "perf.data")
    if is_kernel:
        guest.unthrottle_perf(400)


def record_host_cases(host: str) -> None:
    shutil.rmtree(OUTPUT / host, ignore_errors=True)
    (OUTPUT / host).mkdir()
    lab = Lab.get_shared(Machine(host, input_directory=OUTPUT / "built"))
    error_cases = ERROR_CASES.get(host, [])
    probe_script = re.sub("sha256sum .*", SHORT_LOAD,
                          PROBE_SCRIPT) if is_bochs(host) else PROBE_SCRIPT
    # On Bochs a software trace outlasts perf's period, so the guest needs a budget to progress.
    flag = 'budget="50"' if is_bochs(host) else 'budget="off"'
    guests = {
        name: lab.define_guest(name, cpu=HOSTS[host].cpu, memory=768, append="nokaslr",
                               flag=flag if name == "flagged" else "off")
        for name in {"flagged", *(error_case[0] for error_case in error_cases)}}
    with lab.start_guests(*guests.values()):
        for guest in guests.values():
            guest.unthrottle_perf(400)
        (OUTPUT / host / "output.json").write_text(
            json.dumps({
                "probe": {
                    name: guest.run(wrap_in_bash(f"set +e\n{probe_script}")).out
                    for name, guest in guests.items()}, "errors":
                [guests[name].run(wrap_in_bash(command)).out for name, command, _ in error_cases]}))
        for case in get_cases(host):
            record_case(guests["flagged"], host, case)
    Lab.stop_shared()


def check_probe(host: str, output: dict[str, str]) -> None:
    """Checks the output of PROBE_SCRIPT against the guide's table."""
    properties, text = HOSTS[host], output["flagged"]
    assert f"/branches:{properties.depth}\n" in text, text
    assert ("/max_precise:0\n" in text) == (properties.vendor == "AMD"), text
    assert bool(re.search(r"^ *[1-9][\d,]* +instructions:u", text,
                          re.M)) != properties.is_timer_based, text
    assert re.search(r"0x\w+/0x\w+/", text.splitlines()[-1]), text
    assert "stock" not in output or "/branches: No such file" in output["stock"], output["stock"]


def check_errors(host: str, output: list[str]) -> None:
    """Each message that the guide lists must occur on some host."""
    table = GUIDE.split("| perf says |")[1].split("\n\n")[0]
    documented_messages = set(re.findall(r"^\| `(.+?)` \|", table, re.M))
    texts = {part: text for _, _, part in sum(ERROR_CASES.values(), [])
             for text in documented_messages if part in text}
    assert set(texts.values()) == documented_messages
    for (_, command, part), actual in zip(ERROR_CASES.get(host, []), output, strict=True):
        assert texts[part] in actual, f"{command}\n{actual}"


def count_taken_branches(binary: Path) -> int:
    if b".debug_info" in binary.read_bytes():  # valgrind cannot read clang's DWARF 5
        run_command("objcopy", "--strip-debug", binary)
    counts = edges.count_with_callgrind([binary, "-c", INPUT_DIRECTORY / "test.txt"])
    return sum(counts.edges.values())


def check_speedup(host: str, case: Case, record_count: int) -> None:
    program, optimised_binary = case.directory / "program", case.directory / "faster"
    assert run_bash("./program <input | cksum", case.directory) == run_bash(
        "./faster <input | cksum", case.directory)
    branch_reduction_percent = 100 * (
        1 - count_taken_branches(optimised_binary) / count_taken_branches(program))
    add_result(GAIN_METRIC, f"{host}, {case.title}", branch_reduction_percent,
               record_count, limit=MIN_GAIN)


def check_contexts(case: Case) -> None:
    """These calls cross files, so only the samples' call chains can show them."""
    text = run_bash(
        "llvm-profgen-22 --binary=program --perfscript=perf.script --output=- --format=text"
        " --gen-cs-nested-profile=0 --csspgo-preinliner=0", case.directory)
    assert re.search(r"BZ2_compressBlock:\d+ @ BZ2_blockSort:\d+ @ \w+mainSort", text), case


def check_propeller(host: str, case: Case) -> None:
    """Debian's tools lack Propeller, so this checks that its inputs are consistent."""
    assert "propeller" not in run_bash("create_llvm_prof --helpfull ||:", case.directory).lower()
    starts = set()
    for function in run_command("llvm-readobj-22", "--bb-addr-map",
                                case.directory / "program").split("At: ")[1:]:
        starts |= {int(function.split()[0], 16) + int(offset, 16)
                   for offset in re.findall(r"Offset: (\w+)", function)}
    code = edges.disassemble_text(case.directory / "program")
    text = run_command("perf", "script", "-f", "-F", "brstackoff,dso", "-i",
                       case.directory / "perf.data")
    records = [[int(offset, 16) for offset in pair]
               for pair in re.findall(r"(0x\w+)\(\S*?/program\)/(0x\w+)\(", text)]
    targets = [target for source, target in records
               if source in code.instructions and code.instructions[source].kind == "cond"]
    add_result(MAPPED_JUMPS, f"{host}, {case.title}",
               sum(map(starts.__contains__, targets)) / len(targets), len(targets), limit=0.99)


def optimise(host: str, case: Case) -> None:
    print(f"optimising from {host}: {case.title}", file=sys.stderr, flush=True)
    assert (case.directory / "perf.data").exists(), (case.directory / "record.log").read_text()
    samples = oracle.read_samples(case.directory / "perf.data")
    record_count = len(oracle.get_records(samples))
    assert record_count > 10 * len(samples) > 100, (record_count, len(samples))
    shutil.copytree(get_build_directory(case.section), case.directory, dirs_exist_ok=True)
    shutil.copy(INPUT_DIRECTORY / "test.txt", case.directory / "input")
    for old in ("faster", "vmlinux", *PROFILES):
        (case.directory / old).unlink(missing_ok=True)
    if is_kernel_recipe(case.section):
        (case.directory / "vmlinux").symlink_to(
            fetch_component("vmlinux"))
    script = RECIPES[case.section].optimise
    if not script:
        return check_propeller(host, case)
    (case.directory / "optimise.log").write_text(run_bash(script, case.directory))
    (profile,) = (case.directory / name for name in PROFILES if name in script)
    hot_function = b"do_syscall_64" if is_kernel_recipe(case.section) else b"mainSort"
    assert hot_function in profile.read_bytes(), profile
    if "context" in case.section:
        check_contexts(case)
    if is_kernel_recipe(case.section):
        add_result(KERNEL_RECORDS, f"{host}, {case.title}", record_count)
    else:
        check_speedup(host, case, record_count)


def optimise_host_cases(host: str) -> None:
    output = json.loads((OUTPUT / host / "output.json").read_text())
    check_probe(host, output["probe"])
    check_errors(host, output["errors"])
    for case in get_cases(host):
        optimise(host, case)


def run_guide(*words: str) -> None:
    assert set(words) <= {"build", "record", "optimise", *HOSTS}, __doc__
    steps = set(words) - set(HOSTS) or {"build", "record", "optimise"}
    hosts = [host for host in HOSTS if host in words] or HOSTS
    if "build" in steps:
        build()
    for step, function in (("record", record_host_cases), ("optimise", optimise_host_cases)):
        for host in hosts if step in steps else ():
            function(host)


if __name__ == "__main__":
    try:
        run_guide(*sys.argv[1:])
    finally:
        Lab.stop_shared()
    sys.exit(not result_table.print_table())
