"""Try each limit on input at, just past and far past its value, under a cap on memory and time."""

import argparse
import re
import time
from collections.abc import Callable
from pathlib import Path

from trials import proc
from trials.checks import TrialError, UnavailableError, require
from trials.limits.attempt import Attempt
from trials.limits.case import Case, Way
from trials.limits.cases import CASES
from trials.limits.part import load_part, part_names
from trials.options import add_only
from trials.report import number, print_table, progress
from trials.server import Server
from trials.turns import work
from trials.world import World

# Of each of Sprag's processes, and each that it starts.
_CAP = ["prlimit", f"--data={512 << 20}"]


def configure(parser: argparse.ArgumentParser) -> None:
    add_only(parser, [*CASES, *part_names()])
    parser.add_argument("--named", default="", metavar="TEXT", help="run only the cases with this in their name")


def run(options: argparse.Namespace) -> None:
    rows, failed = [], []
    for name in options.only:
        part = None if name in CASES else load_part(name)
        for case in (case for case in (part.cases if part else CASES[name]) if options.named in case.name):
            try:
                figures = _try_apart(case, part.way, options.bin) if part else _try_server(case, options.bin)
                rows.append([case.name, f"{case.limit:,}", f"{case.far:,}", *figures])
            except UnavailableError as error:
                progress(f"{case.name}: skipped, because {error}")
            except TrialError as error:
                progress(f"{case.name}: {error}")
                failed.append(case.name)
    print_table(["Limit", "Value", "Far past it", "Slowest, s", "The server's peak, MiB"], rows)
    require(not failed, f"these did not hold: {'; '.join(failed)}")


def _try_server(case: Case[Attempt], binary: Path) -> list[str]:
    """One server takes every size, and must still work afterwards."""
    with World(binary) as world:
        _prepare(world)
        server, times = Server(world), []
        for size, expected in case.sizes():
            attempt = Attempt(server, world.root / f"size-{size}")
            times.append(_try(case, attempt, size, expected))
            attempt.close()
        work(server)
        return [number(max(times)), number(proc.peak_mib(server.pid))]


def _prepare(world: World) -> None:
    world.through = _CAP
    # The cases write their own project settings.
    world.variables["SPRAG_TRUST"] = "1"


def _try_apart(case: Case[Way], way: Callable[[World], Way], binary: Path) -> list[str]:
    times = []
    for size, expected in case.sizes():
        with World(binary) as world:
            _prepare(world)
            times.append(_try(case, way(world), size, expected))
    return [number(max(times)), ""]


def _try(case: Case[Way], way: Way, size: int, expected: str) -> float:
    """Returns how long it took, with the making of the input."""
    began = time.monotonic()
    outcome = case.run(way, size)
    took = time.monotonic() - began
    require(re.search(expected, outcome, re.DOTALL), f"at {size:,}, expected /{expected}/ but got {outcome:.400}")
    return took
