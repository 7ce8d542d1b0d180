"""Move the program's clock through each long wait, and check that it ends then and no sooner."""

import argparse
import contextlib
import re
import time

from trials.checks import TrialError, require, wait_for
from trials.clock import Clock
from trials.limits.waits import WAITS, Wait, Waiter
from trials.report import print_table, progress
from trials.server import Server
from trials.world import World

# One leap would also end the shorter waits that output or progress keeps renewing.
_LEAPS = 40
_BETWEEN_LEAPS_S = 0.05
# How near to its end a wait must still last, and how soon after that end it must be over.
_MARGIN_S = 8


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--named", default="", metavar="TEXT", help="run only the waits with this in their name")


def run(options: argparse.Namespace) -> None:
    rows, failed = [], []
    for wait in (wait for wait in WAITS if options.named in wait.name):
        try:
            with World(options.bin) as world, contextlib.ExitStack() as held:
                _try(wait, world, held)
            rows.append([wait.name, f"{wait.seconds:,}"])
        except TrialError as error:
            progress(f"{wait.name}: {error}")
            failed.append(wait.name)
    print_table(["Wait", "Limit that held, s"], rows)
    require(not failed, f"these did not hold: {'; '.join(failed)}")


def _try(wait: Wait, world: World, held: contextlib.ExitStack) -> None:
    clock, server = Clock(world, monotonic=True), Server(world)
    ended = wait.begin(Waiter(server, held))

    def look() -> str | None:
        # The server sleeps by the true clock, until a request makes it read its own.
        server.client.get("/global/health")
        return ended()

    for leap in range(1, _LEAPS + 1):
        shift = (wait.seconds - _MARGIN_S) * leap // _LEAPS
        clock.shift(shift)
        time.sleep(_BETWEEN_LEAPS_S)
        early = look()
        require(early is None, f"it ended after {shift} s: {early!s:.400}")
    clock.shift(wait.seconds + wait.late_s)
    outcome = wait_for("its end", look, within_s=_MARGIN_S, every_s=_BETWEEN_LEAPS_S)
    require(re.search(wait.outcome, outcome), f"expected /{wait.outcome}/ but got {outcome.strip():.1000}")
