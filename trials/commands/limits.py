"""Give Sprag input far past its limits, under a cap on memory and time."""

import argparse
import re
import time

from trials.checks import TrialError, require
from trials.limits import agents, clients, gate, replies, requests, servers, settings, tools
from trials.limits.case import MIB, Case
from trials.options import add_only
from trials.report import number, print_table, progress
from trials.world import World

_GROUPS = {
    "requests": requests.CASES,
    "settings": settings.CASES,
    "replies": replies.CASES,
    "tools": tools.CASES,
    "servers": servers.CASES,
    "clients": clients.CASES,
    "agents": agents.CASES,
    "gate": gate.CASES,
}


def configure(parser: argparse.ArgumentParser) -> None:
    add_only(parser, _GROUPS)
    parser.add_argument("--named", default="", metavar="TEXT", help="run only the cases with this in their name")


def run(options: argparse.Namespace) -> None:
    cases = [case for group in options.only for case in _GROUPS[group] if options.named in case.name]
    require(cases, f"no case has {options.named!r} in its name")
    rows, failed = [], []
    for case in cases:
        try:
            with World(options.bin) as world:
                rows.append([case.name, number(_try(case, world))])
        except TrialError as error:
            progress(f"{case.name}: {error}")
            failed.append(case.name)
    print_table(["Input", "Time, s"], rows)
    require(not failed, f"these did not hold: {'; '.join(failed)}")


def _try(case: Case, world: World) -> float:
    """Returns how long it took, with the making of the input."""
    # The cap holds for each of Sprag's processes, and each that it starts.
    world.through = ["prlimit", f"--data={512 * MIB}"]
    # The cases write their own project settings.
    world.variables["SPRAG_TRUST"] = "1"
    began = time.monotonic()
    outcome = case.run(world)
    require(re.search(case.expected, outcome, re.DOTALL), f"expected /{case.expected}/ but got {outcome:.400}")
    return time.monotonic() - began
