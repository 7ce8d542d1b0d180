"""Try each limit on input at, just past and far past its value, under a cap on memory and time."""

import argparse
import re
import resource
import time

from trials import proc
from trials.checks import TrialError, require
from trials.limits.attempt import Attempt
from trials.limits.cases import CASES, Case
from trials.options import add_only
from trials.report import number, print_table, progress
from trials.server import Server
from trials.turns import work
from trials.world import World

# Of the server, and of each process that it starts.
_MOST_DATA_BYTES = 512 << 20


def configure(parser: argparse.ArgumentParser) -> None:
    add_only(parser, CASES)
    parser.add_argument("--named", default="", metavar="TEXT", help="run only the cases with this in their name")


def run(options: argparse.Namespace) -> None:
    cases = [case for part in options.only for case in CASES[part] if options.named in case.name]
    rows, failed = [], []
    for case in cases:
        try:
            with World(options.bin) as world:
                rows.append([case.name, f"{case.limit:,}", f"{case.far:,}", *map(number, _try(case, world))])
        except TrialError as error:
            progress(f"{case.name}: {error}")
            failed.append(case.name)
    print_table(["Limit", "Value", "Far past it", "Slowest, s", "Peak, MiB"], rows)
    require(not failed, f"these did not hold: {'; '.join(failed)}")


def _try(case: Case, world: World) -> tuple[float, float]:
    """Returns the longest that an attempt took, with the making of its input, and the server's peak memory."""
    server, slowest = Server(world), 0.0
    resource.prlimit(server.pid, resource.RLIMIT_DATA, (_MOST_DATA_BYTES, _MOST_DATA_BYTES))
    sizes = [(case.limit - case.margin, case.within), (case.limit + case.margin + 1, case.past), (case.far, case.past)]
    for size, expected in sizes:
        attempt, began = Attempt(server, world.root / f"size-{size}"), time.monotonic()
        outcome = case.run(attempt, size)
        slowest = max(slowest, time.monotonic() - began)
        require(re.search(expected, outcome, re.DOTALL), f"at {size:,}, expected /{expected}/ but got {outcome:.400}")
        attempt.close()
    work(server)
    return slowest, proc.peak_mib(server.pid)
