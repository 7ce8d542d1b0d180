"""Outcomes that several groups share."""

import time
from collections.abc import Callable

from trials.checks import wait_for

TAKEN, ANSWERED = r"\A20", r"\A200 answered"
ALL = r"\A(\d+) of \1\b"
"""For an outcome that counts what came through, as in `7 of 7`."""


def only(count: int) -> str:
    """For one in which this many came through, and there were more."""
    return rf"\A{count} of (?!{count}\b)"


def settled(count: Callable[[], int], expected: int) -> int:
    """A count that grows. A slow machine only makes it less likely that an excess is seen."""
    wait_for(f"a count of {expected:,}", lambda: count() >= expected)
    time.sleep(0.5)
    return count()
