"""A limit on a time, and how to try it."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Generic

from trials.limits.case import Way

Look = Callable[[], str | None]
"""What came of the wait, or `None` while it lasts."""

MINUTE, HOUR, DAY = 60, 3600, 24 * 3600


@dataclass(frozen=True)
class Wait(Generic[Way]):
    name: str
    seconds: float
    outcome: str
    """A pattern that it must match."""
    begin: Callable[[Way], Look]
    """Returns as soon as the wait has begun."""
    late_s: float = 0
    """How much longer it may last, if it is only checked now and then, or another wait follows it."""
    true_clock: bool = False
    """Whether to sit through it even if it is long, because a false clock would not reach it."""
