# SPDX-License-Identifier: GPL-2.0
"""coverage.py DIR: add up gcov's counts from the unit suites and from each lab run."""

import itertools
import json
import subprocess
import sys
import tarfile
import tempfile
from collections import defaultdict
from collections.abc import Iterable, Iterator
from pathlib import Path

TOP = Path(__file__).resolve().parent.parent
TARGETS = {"shared": 90, "vmm": 90, "kvm": 80}

# By source file, then by line: whether it ran.
executed_lines: dict[Path, dict[int, bool]] = defaultdict(lambda: defaultdict(bool))


def add_counts(notes: Iterable[Path]) -> None:
    """Where the counts beside these are missing or outdated, no line has run."""
    reports = subprocess.run(["gcov", "--json-format", "--stdout", *notes],
                             capture_output=True, cwd=TOP).stdout
    for report in map(json.loads, reports.splitlines()):
        for source in report["files"]:
            path = Path(report["current_working_directory"], source["file"]).resolve()
            for line in source["lines"]:
                executed_lines[path][line["line_number"]] |= line["count"] > 0


def add_run(archive: Path) -> None:
    with tempfile.TemporaryDirectory() as tree, tarfile.open(archive) as counts:
        counts.extractall(tree)
        names = [Path(name).with_suffix(".gcno") for name in counts.getnames()]
        for name in names:
            (tree / name).symlink_to("/" / name)
        add_counts(tree / name for name in names)


def format_missed_lines(lines: dict[int, bool]) -> Iterator[str]:
    """Lines that never ran, with those that follow each other as one range."""
    for is_executed, group in itertools.groupby(sorted(lines), lines.get):
        first, *rest = group
        if not is_executed:
            yield f"{first}-{rest[-1]}" if rest else str(first)


def print_coverage(directory: str, target: int) -> bool:
    files = {path: lines for path, lines in sorted(executed_lines.items())
             if path.is_relative_to(TOP / directory)}
    flags = [is_executed for lines in files.values() for is_executed in lines.values()]
    share = 100 * sum(flags) / max(len(flags), 1)
    print(
        f"{directory}/: {sum(flags)} of {len(flags)} lines, {share:.1f}%; the target is {target}%")
    for path, lines in files.items():
        if not all(lines.values()):
            print(f"  {path.relative_to(TOP)}:", *format_missed_lines(lines))
    return share >= target


if __name__ == "__main__":
    build = Path(sys.argv[1])
    add_counts(build.rglob("*.gcno"))
    for archive in build.glob("runs/*.tar"):
        add_run(archive)
    sys.exit(not all([print_coverage(*item) for item in TARGETS.items()]))
