# SPDX-License-Identifier: GPL-2.0
"""The optimisers' perf record options, as docs/guests.md lists them."""

import re

from workspace import TOP


def get_options_by_guide(vendor: str) -> dict[str, str]:
    """The options of each guide, for a guest of that vendor."""
    table = (TOP / "docs/guests.md").read_text().split("| Guide |")[1].split("\n\n")[0]
    rows = re.findall(r"^\| (.+?) \| `(.+?)` \| `(.+?)` \| works \|$", table, re.M)
    assert len(rows) == len(table.splitlines()) - 2
    return {guide: intel if vendor == "Intel" else amd for guide, intel, amd in rows}


def get_unique_options(vendor: str) -> list[str]:
    return list(dict.fromkeys(get_options_by_guide(vendor).values()))
