"""Check that each wait ends at its limit and no sooner. The program's clock is moved through the long ones."""

import argparse
import re
import signal
import time
from collections.abc import Callable
from pathlib import Path

from trials import family
from trials.checks import TrialError, require, wait_for
from trials.clock import Clock
from trials.limits.case import Way
from trials.limits.part import load_part, part_names
from trials.limits.wait import Wait
from trials.options import add_only
from trials.report import print_table, progress
from trials.world import World

_SHORTEST_TO_LEAP_S = 20
# One leap would also end the shorter waits that output or progress keeps renewing.
_LEAPS = 40
_BETWEEN_LOOKS_S = 0.05
# How near to its end a wait must still last, and how soon after that end it must be over.
_MARGIN_S, _TRUE_MARGIN_S = 8, 2


def configure(parser: argparse.ArgumentParser) -> None:
    add_only(parser, part_names())
    parser.add_argument("--named", default="", metavar="TEXT", help="run only the waits with this in their name")


def run(options: argparse.Namespace) -> None:
    rows, failed = [], []
    for part in map(load_part, options.only):
        for wait in (wait for wait in part.waits if options.named in wait.name):
            try:
                rows.append([wait.name, f"{wait.seconds:,g}", _try(wait, part.way, options.bin)])
            except TrialError as error:
                progress(f"{wait.name}: {error}")
                failed.append(wait.name)
    print_table(["Wait", "Limit that held, s", "Clock"], rows)
    require(not failed, f"these did not hold: {'; '.join(failed)}")


def _try(wait: Wait[Way], way: Callable[[World], Way], binary: Path) -> str:
    """Returns the kind of clock."""
    true_clock = wait.true_clock or wait.seconds < _SHORTEST_TO_LEAP_S
    with World(binary) as world:
        outcome = (_sit_through if true_clock else _leap_through)(wait, way, world)
        require(re.search(wait.outcome, outcome), f"expected /{wait.outcome}/ but got {outcome.strip():.1000}")
    return "True" if true_clock else "Moved"


def _sit_through(wait: Wait[Way], way: Callable[[World], Way], world: World) -> str:
    ready = way(world)
    began = time.monotonic()
    look = wait.begin(ready)
    outcome = wait_for("its end", look, within_s=wait.seconds + wait.late_s + _TRUE_MARGIN_S, every_s=_BETWEEN_LOOKS_S)
    took = time.monotonic() - began
    require(took >= wait.seconds, f"it ended after {took:.2f} s: {outcome:.400}")
    return outcome


def _leap_through(wait: Wait[Way], way: Callable[[World], Way], world: World) -> str:
    clock = Clock(world, monotonic=True)
    ended = wait.begin(way(world))

    def look() -> str | None:
        # A program sleeps by the true clock. Stopping it for a moment wakes it, and it then reads its own.
        family.signal_all(signal.SIGSTOP)
        family.signal_all(signal.SIGCONT)
        time.sleep(_BETWEEN_LOOKS_S)
        return ended()

    for leap in range(1, _LEAPS + 1):
        shift = int(wait.seconds - _MARGIN_S) * leap // _LEAPS
        clock.shift(shift)
        early = look()
        require(early is None, f"it ended after {shift} s: {early!s:.400}")
    clock.shift(round(wait.seconds + wait.late_s))
    return wait_for("its end", look, within_s=_MARGIN_S)
