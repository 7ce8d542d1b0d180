"""Send SIGKILL before and after every durable system call of some work, and check what recovery makes of it."""

import argparse
import os
from collections import Counter
from collections.abc import Callable
from concurrent.futures import Executor, ProcessPoolExecutor
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path

from trials.checks import TrialError, require
from trials.crashes import engine, hooks, ptrace, remains, side_work
from trials.crashes.bridge import bridge
from trials.crashes.gate import gate
from trials.crashes.task import task
from trials.crashes.tracer import GIT, SUPERVISOR
from trials.crashes.trap import Trace, Trap
from trials.options import add_only, scaled
from trials.report import print_table, progress
from trials.world import World

SIDES = ("before", "after")
# Unless the sweep is exhaustive, these are killed on fewer sides. What a kill leaves just after one of the first five,
# it also leaves just before the next change. Locks end with their process, and only a power cut shows a sync.
FEWER_SIDES = {
    **dict.fromkeys(["write", "truncate", "mkdir", "mkfifo", "unlink"], SIDES[:1]),
    **dict.fromkeys(["flock", "sync"], SIDES[:0]),
}


@dataclass(frozen=True)
class Part:
    title: str
    scenario: Callable[[World, Trace], int]
    trap: Trap


PARTS = {
    "turn": Part("The server, in two turns", engine.turn, Trap("serve")),
    "supervisor": Part("The supervisor alone", engine.turn, Trap(SUPERVISOR)),
    "both": Part("The supervisor and the server", engine.turn, Trap(SUPERVISOR, with_engine=True)),
    "run": Part("`run`, sent again", engine.run, Trap("run")),
    "undo": Part("The server, in undo and redo", engine.undo, Trap("serve")),
    "jobs": Part("The server, with a job that wakes it", side_work.job, Trap("serve")),
    "job-supervisor": Part("A job's supervisor", side_work.job, Trap(SUPERVISOR)),
    "subagent": Part("The server, in a subagent", side_work.subagent, Trap("serve")),
    "compaction": Part("The server, in a compaction", side_work.compaction, Trap("serve")),
    "bridge": Part("The bridge", bridge, Trap("bridge")),
    "hooks": Part("The server, with hooks", hooks.turn, Trap("serve")),
    "hook-supervisor": Part("The supervisor of hooks", hooks.turn, Trap(SUPERVISOR)),
    "rewake": Part("The server, with a hook that wakes it", hooks.rewake, Trap("serve")),
    "notification": Part("A task's worker, with a Notification hook", hooks.notification, Trap("work")),
    "receive": Part("The gate's hook", gate, Trap("receive")),
    "worker": Part("The gate's worker", gate, Trap("work")),
    "add": Part("`task add`", task, Trap("add")),
    "task": Part("A task's worker", task, Trap("work")),
    "git": Part("A task's worker and its git", task, Trap(GIT, with_engine=True)),
}


@dataclass(frozen=True)
class Point:
    part: str
    kind: str = ""
    number: int = 0
    side: str = "before"

    def __str__(self) -> str:
        return f"{self.part}:{self.kind}:{self.number}:{self.side}"


@dataclass
class Outcome:
    point: Point
    entries: list[tuple[str, str]] = field(default_factory=list)
    killed_at: str | None = None
    unknown: int = 0
    failure: str | None = None


def configure(parser: argparse.ArgumentParser) -> None:
    add_only(parser, PARTS)
    parser.add_argument("--at", type=_point, metavar="PART:KIND:N:SIDE", help="replay one kill, and list every call")
    parser.add_argument("--kinds", nargs="+", metavar="KIND", help="kill only at these boundaries, such as commit")
    parser.add_argument("--exhaustive", action="store_true", help="kill on both sides of every call, even if alike")
    parser.add_argument("--without-claim", action="store_true", help="erase each claim, which must fail the sweep")
    parser.add_argument("--jobs", type=int, default=len(os.sched_getaffinity(0)), help="default: %(default)s")


def run(options: argparse.Namespace) -> None:
    require(ptrace.CALLS, "the sweep knows the system calls of x86-64 and aarch64 only")
    attempt = partial(_attempt, options.bin, options.without_claim)
    if options.at:
        _replay(attempt(options.at))
        return

    rows, failures = [], 0
    # A process can have only one world at a time.
    pool = ProcessPoolExecutor(max(1, options.jobs))
    try:
        for name in options.only:
            boundaries, outcomes = _sweep(pool, attempt, name, options)
            kills, failed = sum(bool(it.killed_at) for it in outcomes), sum(bool(it.failure) for it in outcomes)
            require(kills, f"nothing was killed in {name}")
            figures = [boundaries, kills, sum(it.unknown for it in outcomes), failed]
            rows.append([PARTS[name].title, *map(str, figures)])
            failures += failed
    finally:
        pool.shutdown(cancel_futures=True)
    print_table(["Killed", "Boundaries", "Kills", "Unknown", "Failures"], rows, options.scale)
    require(not failures, f"{failures} kills broke a promise; replay one with --at")


def _sweep(
    pool: Executor, attempt: Callable[[Point], Outcome], name: str, options: argparse.Namespace
) -> tuple[int, list[Outcome]]:
    survey = pool.submit(attempt, Point(name)).result()
    require(not survey.failure, f"{name} fails even without a kill: {survey.failure}")
    kinds = Counter(what.split()[0] for role, what in survey.entries if role == PARTS[name].trap.role)
    kinds = Counter({kind: kinds[kind] for kind in options.kinds or kinds})
    require(kinds.total(), f"{name} crossed no such boundary")
    points = [
        Point(name, kind, number + 1, side)
        for kind, count in kinds.items()
        for side in (SIDES if options.exhaustive else FEWER_SIDES.get(kind, SIDES))
        for number in range(count)
    ]
    require(points, "those boundaries are killed only with --exhaustive")
    wanted = min(scaled(len(points), options.scale), len(points))
    points = [points[(2 * index + 1) * len(points) // (2 * wanted)] for index in range(wanted)]
    progress(f"{name}: {len(points)} kills")
    outcomes: dict[Point, Outcome] = {}
    while points:
        for outcome in pool.map(attempt, points):
            outcomes[outcome.point] = outcome
            if outcome.failure:
                progress(f"{outcome.point} ({outcome.killed_at or 'no kill'}): {outcome.failure}")
        # Threads make the counts vary a little, so each series goes on until a run meets no kill.
        following = (replace(point, number=point.number + 1) for point in points if outcomes[point].killed_at)
        points = [point for point in following if point not in outcomes and options.scale == 1]
    return kinds.total(), list(outcomes.values())


def _attempt(binary: Path, without_claim: bool, point: Point) -> Outcome:
    part, outcome = PARTS[point.part], Outcome(point)
    trap = replace(part.trap, kind=point.kind, number=point.number, side=point.side, without_claim=without_claim)
    try:
        with World(binary) as world:
            trace = Trace(world, trap)
            try:
                outcome.unknown = part.scenario(world, trace)
                remains.verify(world)
            finally:
                outcome.entries, outcome.killed_at = trace.entries(), trace.killed_at()
    except TrialError as error:
        outcome.failure = str(error)
    return outcome


def _replay(outcome: Outcome) -> None:
    counts = Counter[tuple[str, str]]()
    for role, what in outcome.entries:
        kind, _, detail = what.partition(" ")
        counts[role, kind] += 1
        print(f"{role:>10} {kind:>8} {counts[role, kind]:>3}  {detail}")
    require(not outcome.failure, str(outcome.failure))


def _point(text: str) -> Point:
    match text.split(":"):
        case [part, kind, number, side] if part in PARTS and number.isdecimal() and side in SIDES:
            return Point(part, kind, int(number), side)
    raise argparse.ArgumentTypeError("must be like turn:commit:7:before or worker:spawn:5:after")
