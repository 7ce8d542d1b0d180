"""Try each limit on input at, just past and far past its value, under a cap on memory and time."""

import argparse
import re
import resource
import time
from collections.abc import Callable
from pathlib import Path

from trials import proc
from trials.checks import TrialError, require
from trials.limits import gate
from trials.limits.attempt import Attempt
from trials.limits.case import Case, Way
from trials.limits.cases import CASES
from trials.options import add_only
from trials.report import number, print_table, progress
from trials.server import Server
from trials.turns import work
from trials.world import World

# Of each of Sprag's processes, and each that it starts.
_MOST_DATA_BYTES = 512 << 20


def configure(parser: argparse.ArgumentParser) -> None:
    add_only(parser, [*CASES, "gate"])
    parser.add_argument("--named", default="", metavar="TEXT", help="run only the cases with this in their name")


def run(options: argparse.Namespace) -> None:
    rows, failed = [], []

    def try_each(cases: list[Case[Way]], way: Callable[[Case[Way], Path], list[str]]) -> None:
        for case in (case for case in cases if options.named in case.name):
            try:
                rows.append([case.name, f"{case.limit:,}", f"{case.far:,}", *way(case, options.bin)])
            except TrialError as error:
                progress(f"{case.name}: {error}")
                failed.append(case.name)

    for part in options.only:
        if part == "gate":
            try_each(gate.CASES, _try_gate)
        else:
            try_each(CASES[part], _try_server)
    print_table(["Limit", "Value", "Far past it", "Slowest, s", "The server's peak, MiB"], rows)
    require(not failed, f"these did not hold: {'; '.join(failed)}")


def _try_server(case: Case[Attempt], binary: Path) -> list[str]:
    with World(binary) as world:
        server, times = Server(world), []
        resource.prlimit(server.pid, resource.RLIMIT_DATA, (_MOST_DATA_BYTES, _MOST_DATA_BYTES))
        for size, expected in case.sizes():
            attempt = Attempt(server, world.root / f"size-{size}")
            times.append(_try(case, attempt, size, expected))
            attempt.close()
        work(server)
        return [number(max(times)), number(proc.peak_mib(server.pid))]


def _try_gate(case: Case[gate.Pusher], binary: Path) -> list[str]:
    times = []
    for size, expected in case.sizes():
        with World(binary) as world:
            times.append(_try(case, gate.Pusher(world, ["prlimit", f"--data={_MOST_DATA_BYTES}"]), size, expected))
    return [number(max(times)), ""]


def _try(case: Case[Way], way: Way, size: int, expected: str) -> float:
    """Returns how long it took, with the making of the input."""
    began = time.monotonic()
    outcome = case.run(way, size)
    took = time.monotonic() - began
    require(re.search(expected, outcome, re.DOTALL), f"at {size:,}, expected /{expected}/ but got {outcome:.400}")
    return took
