"""Figures, and the Markdown that presents them."""

import math
import os
import platform
import re
import sys
from collections.abc import Sequence
from pathlib import Path

Figures = dict[str, float]
"""By label, which ends with the unit. Lower is better."""


def percentile(samples: Sequence[float], percent: int) -> float:
    """By nearest rank, so it is always one of the samples."""
    return sorted(samples)[math.ceil(len(samples) * percent / 100) - 1]


def number(value: float | None) -> str:
    """Three significant digits, or all those before the point."""
    if value is None:
        return ""
    return f"{value:,.0f}" if value >= 100 else f"{value:.3g}"


def ratio(over: float | None, under: float) -> str:
    return number(over / under) if over is not None and under else ""


def progress(news: str) -> None:
    print(news, file=sys.stderr, flush=True)


def print_table(head: Sequence[str], rows: Sequence[Sequence[str]], scale: float = 1) -> None:
    """Labels in the first column and numbers in the others, followed by what they were measured on."""
    widths = [max(3, *map(len, column)) for column in zip(head, *rows, strict=True)]
    rule = ["-" * widths[0], *("-" * (width - 1) + ":" for width in widths[1:])]
    for label, *cells in [head, rule, *rows]:
        print("|", " | ".join([label.ljust(widths[0]), *map(str.rjust, cells, widths[1:])]), "|")
    print(f"\n{_hardware()}." + (f" The work was shrunk to {scale:g} of its size." if scale < 1 else ""))


def _hardware() -> str:
    named = re.search(r"^model name\s*: (.+)", Path("/proc/cpuinfo").read_text(), re.MULTILINE)
    processor = named[1] if named else platform.machine()
    memory_gib = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE") / 2**30
    return f"{len(os.sched_getaffinity(0))} cores of {processor}, {memory_gib:.0f} GiB, Linux {platform.release()}"
