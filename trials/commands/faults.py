"""Cause faults from outside, and check that no work is lost or repeated."""

import argparse
from collections.abc import Callable

from trials.checks import TrialError, UnavailableError, require
from trials.faults import clock, data, mounts, streams, workspace
from trials.options import add_only
from trials.world import World

FAULTS: dict[str, Callable[[World], None]] = {
    "full-data": data.full,
    "full-data-long": data.full_for_long,
    "full-data-sweep": data.full_at_each_write,
    "size-limit": data.size_limit,
    "read-only-data": data.unwritable,
    "locked": data.locked,
    "locked-long": data.locked_for_long,
    "full-workspace": workspace.full,
    "read-only-workspace": workspace.unwritable,
    "deleted-workspace": workspace.deleted,
    "deleted-under-command": workspace.deleted_under_a_command,
    "clock-approval": clock.approval,
    "clock-retry": clock.retry,
    "clock-deadline": clock.deadline,
    "stalled": streams.stalled,
    "silent-long": streams.silent,
    "sigterm": streams.terminated,
}


def configure(parser: argparse.ArgumentParser) -> None:
    add_only(parser, FAULTS)


def run(options: argparse.Namespace) -> None:
    mounts.enter_namespace()
    failed = []
    for name in options.only:
        try:
            with World(options.bin) as world:
                FAULTS[name](world)
            print(f"held     {name}: {FAULTS[name].__doc__}", flush=True)
        except UnavailableError as why:
            print(f"skipped  {name}: {why}", flush=True)
        except TrialError as error:
            print(f"FAILED   {name}: {error}", flush=True)
            failed.append(name)
    require(not failed, f"these failed: {', '.join(failed)}")
