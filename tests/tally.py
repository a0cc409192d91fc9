# SPDX-License-Identifier: GPL-2.0
"""tally.py RESULTS [FAILED_STEP]...: count what Check and pytest reported.

A step that failed counts as a failure, even with no test to show for it.
"""

import sys
from collections import Counter
from collections.abc import Iterator
from pathlib import Path
from xml.etree import ElementTree


def read_check_outcomes(results: Path) -> Iterator[str]:
    for log in results.glob("*.tap"):
        for line in log.read_text(errors="replace").splitlines():
            if line.startswith(("ok ", "not ok ")):
                yield "passed" if line.startswith("ok") else "failed"


def read_lab_outcomes(results: Path) -> Iterator[str]:
    for report in results.glob("*.xml"):
        for case in ElementTree.parse(report).iter("testcase"):
            tags = {child.tag for child in case}
            yield ("failed" if tags & {"failure", "error"} else
                   "skipped" if "skipped" in tags else "passed")


def main(results: str, *failed_steps: str) -> bool:
    total = Counter(read_check_outcomes(Path(results)))
    total.update(read_lab_outcomes(Path(results)))
    if failed_steps:
        print("failed:", *failed_steps)
        total["failed"] = max(total["failed"], len(failed_steps))
    if total["skipped"]:
        print(f"{total['skipped']} skipped")
    print(f"{total['passed']} passed, {total['failed']} failed")
    return bool(total["failed"] or not total["passed"])


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
