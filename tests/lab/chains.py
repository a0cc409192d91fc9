# SPDX-License-Identifier: GPL-2.0
"""Validates the call chains that perf record --call-graph lbr gives for chains.c."""

import bisect
from collections import Counter, defaultdict
from collections.abc import Iterator

import oracle
from workspace import PROGRAMS

# By leaf, outermost first.
EXPECTED_CALL_CHAINS = {chain[-1]: ["run", "walk", *chain] for chain in (
    ["direct", "direct_leaf"],
    ["left", "junction", "left_leaf"],
    ["right", "junction", "right_leaf"],
    ["deep", *["recurse"] * 8, "deep_leaf"])}
# The calling function and the called one.
Call = tuple[str, str | None]


def get_leaf_samples(
        samples: list[oracle.Sample]) -> Iterator[tuple[int, str, list[Call], list[Call]]]:
    """For each sample in a leaf: the tid, the leaf, the expected calls and the recorded ones."""
    code = oracle.disassemble_program(PROGRAMS / "chains")
    names = {address: name for name, address in code.symbols.items()}
    start_addresses = sorted(names)

    def get_function_name(address: int) -> str:
        return names[start_addresses[bisect.bisect(start_addresses, address) - 1]]

    def describe_call(record: oracle.Record) -> Call:
        if (code.validate_record(record) or
                code.get_kind(record) not in ("call", "ind_call")):
            return f"{record.source:#x}", f"{record.target:#x}"
        return get_function_name(record.source), names.get(record.target)

    for sample in samples:
        leaf = get_function_name(sample.ip)
        if leaf in EXPECTED_CALL_CHAINS:
            yield (sample.tid, leaf,
                   list(zip(EXPECTED_CALL_CHAINS[leaf], EXPECTED_CALL_CHAINS[leaf][1:])),
                   [describe_call(record) for record in sample.stack])


def find_stale_frames(samples: list[oracle.Sample]) -> list[list[Call]]:
    """The chains that contain an invalid call. A chain may lack its outer calls."""
    return [calls for _, _, expected, calls in get_leaf_samples(samples)
            if any(a != b for a, b in zip(reversed(calls), reversed(expected)))]


def validate(samples: list[oracle.Sample],
             with_roots: bool = True) -> tuple[list[str], Counter[str]]:
    """Returns the violations among the samples in leaves, and the sample count of each leaf."""
    violations, roots = [], defaultdict(set)
    leaf_counts: Counter[str] = Counter()
    for tid, leaf, expected, calls in get_leaf_samples(samples):
        leaf_counts[leaf] += 1
        root = calls[:-len(expected)] if with_roots else []
        # Frames from before the exec remain below _start until they are overwritten.
        root = root[next((i for i, describe_call in enumerate(root)
                          if describe_call[0] == "_start"), 0):]
        if calls[-len(expected):] != expected or any(
                caller in chain for caller, _ in root
                for chain in EXPECTED_CALL_CHAINS.values()):
            violations.append(f"thread {tid} in {leaf}: {calls}")
        else:
            roots[tid].add(tuple(root))
    # The path to run() depends on the C library, but is constant for each thread.
    violations += [
        f"thread {tid} has several roots: {sorted(observed)}" for tid, observed in roots.items()
        if len(observed) > 1]
    return violations, leaf_counts
