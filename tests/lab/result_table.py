# SPDX-License-Identifier: GPL-2.0
"""The table that make bench and make pgo print, and its check for regressions."""

import dataclasses
import sys
from collections import defaultdict
from collections.abc import Iterable, Mapping

COLUMNS = ["hvpmu", "limit", "goal", "stock KVM", "single-stepping"]
FAILURE_SUFFIX = " REGRESSED"


@dataclasses.dataclass(frozen=True)
class Metric:
    """A group of rows. A row regresses if it is worse than its baseline plus the tolerance."""

    title: str
    # By case: the baselines of its first values. A case that has none is only printed.
    baselines: Mapping[str, tuple[float, ...]] = dataclasses.field(default_factory=dict)
    # The tolerance is the sum of these two.
    relative_tolerance: float = 0
    absolute_tolerance: float = 0
    is_higher_better: bool = False

    def get_limit(self, baseline: float) -> float:
        tolerance = baseline * self.relative_tolerance + self.absolute_tolerance
        return baseline - tolerance if self.is_higher_better else baseline + tolerance

    def is_within(self, value: float, limit: float) -> bool:
        return value >= limit if self.is_higher_better else value <= limit


# By title, case and column.
table: dict[str, dict[str, dict[str, str]]] = defaultdict(lambda: defaultdict(dict))


def format_values(values: Iterable[float]) -> str:
    return " / ".join(f"{value:.2f}" if isinstance(value, float) else str(value)
                      for value in values)


def add_cell(metric: Metric, case: str, *values: float, column: str = "hvpmu") -> None:
    table[metric.title][case][column] = text = format_values(values)
    print(f"{metric.title}; {case}; {column}: {text}", file=sys.stderr, flush=True)


def add_result(metric: Metric, case: str, *values: float, goal: float | None = None,
               limit: float | None = None) -> None:
    """goal and limit apply to the first value. limit is for a case that has no baseline."""
    add_cell(metric, case, *values)
    cells, relation = table[metric.title][case], ">=" if metric.is_higher_better else "<="
    limits = [limit] if limit is not None else list(
        map(metric.get_limit, metric.baselines.get(case, ())))
    if limits:
        has_passed = all(map(metric.is_within, values, limits))
        cells["limit"] = f"{relation} {format_values(limits)}{'' if has_passed else FAILURE_SUFFIX}"
    if goal is not None:
        is_met = metric.is_within(values[0], goal)
        cells["goal"] = f"{relation} {goal}{'' if is_met else ' not met'}"


def print_table() -> bool:
    """Returns whether every row is within its limit. A goal that is not met does not count."""
    rows = {title: [[f"  {case}", *(cells.get(name, "") for name in COLUMNS)]
                    for case, cells in cases.items()] for title, cases in table.items()}
    all_rows = [["", *COLUMNS], *(row for group in rows.values() for row in group)]
    widths = [max(map(len, column)) for column in zip(*all_rows)]

    def format_row(cells: list[str]) -> str:
        return "  ".join(map(str.ljust, cells, widths)).rstrip()

    print(format_row(all_rows[0]))
    for title, group in rows.items():
        print(title, *map(format_row, group), sep="\n")
    return not any(cell.endswith(FAILURE_SUFFIX) for row in all_rows for cell in row)
