"""Measure what a cluster adds to a step, how soon it starts a task, and how it grows with its workers."""

import argparse
import json
import signal
import statistics
import time
from collections.abc import Callable
from dataclasses import replace

from trials.checks import wait_for
from trials.cluster import network
from trials.cluster.pool import Cluster
from trials.options import add_only, scaled
from trials.play import Play
from trials.project import Project
from trials.report import Figures, number, print_table, progress
from trials.script import DONE, Reply, shell
from trials.tasked import Tasks
from trials.world import World

_STORED = "SELECT count(*), sum(length(events)) FROM sprag.appends"
_UNFINISHED = "SELECT 1 FROM sprag.tasks WHERE state <> 'done' LIMIT 1"
_WRITTEN = "SELECT pg_current_wal_lsn() - '0/0'"


def configure(parser: argparse.ArgumentParser) -> None:
    add_only(parser, PARTS)


def run(options: argparse.Namespace) -> None:
    network.enter_namespace()
    figures: Figures = {}
    for name in options.only:
        progress(name)
        with World(options.bin, model_host=network.HUB) as world:
            figures |= PARTS[name](world, options.scale)
    print_table(["", "Measured"], [[label, number(value)] for label, value in figures.items()], options.scale)


def _steps(world: World, scale: float) -> Figures:
    Project(world, scaled(20_000, scale))
    count = scaled(60, scale)
    kinds = {
        "changes no file": [shell(f"echo {n}") for n in range(count)],
        "changes 3 files": [shell(f"echo {n} | tee -a src/group_0/module_[01].rs new_{n}") for n in range(count)],
    }

    def median_ms(name: str, steps: list[Reply]) -> float:
        play = world.model.stage(*steps, DONE)
        Tasks(world).sprag("add", f"--id={name}", play.prompt)
        # A waiting client would share the machine's cores.
        wait_for("the last step", lambda: play.attempts(len(steps)), within_s=600, every_s=0.2)
        Tasks(world).sprag("wait")
        play.verify()
        return statistics.median(play.steps_ms())

    alone = {kind: median_ms(f"alone{n}", steps) for n, (kind, steps) in enumerate(kinds.items())}
    cluster, figures = Cluster(world), Figures()
    cluster.machine()

    def counters() -> list[int]:
        return [int(it or 0) for it in [*cluster.postgres.sql(_STORED).split("|"), cluster.postgres.sql(_WRITTEN)]]

    marks: list[list[int]] = []
    for n, (kind, steps) in enumerate(kinds.items()):
        marks.clear()
        marked = [replace(it, on_request=lambda: marks.append(counters())) for it in (steps[0], steps[-1])]
        figures[f"A step that {kind}, on one machine, ms"] = alone[kind]
        figures[f"A step that {kind}, in a cluster, ms"] = median_ms(f"t{n}", [marked[0], *steps[1:-1], marked[1]])
        for what, first, last in zip(["commits", "bytes of events", "bytes of WAL"], *marks, strict=True):
            figures[f"A step that {kind}: {what}"] = (last - first) / (count - 1)
    return figures


def _start(world: World, scale: float) -> Figures:
    cluster, times = Cluster(world), []
    cluster.machine()
    for n in range(scaled(20, scale) + 1):
        began = time.monotonic()
        play = cluster.add(f"t{n}", shell("echo done > a"))
        times.append((_first_request(play) - began) * 1000)
        cluster.sprag("task", "wait")
    history = cluster.temporal.histories()
    return {
        "From `task add` to the first request, with a clone to make, ms": times[0],
        "From `task add` to the first request, median, ms": statistics.median(times[1:]),
        "From `task add` to the first request, slowest, ms": max(times[1:]),
        "Events in Temporal for a task": history.count('"eventId"') / len(times),
    }


def _first_request(play: Play) -> float:
    return wait_for("the first request", lambda: play.requests)[0].arrived


def _growth(world: World, scale: float) -> Figures:
    cluster, rates = Cluster(world), {}
    for workers in 1, 4:
        while len(cluster.machines) < workers:
            cluster.machine("--slots=2")
        steps = [replace(it, delay_s=2 * scale) for it in (shell("echo one > a"), shell("cp a b"), DONE)]
        plays = [world.model.stage(*steps) for _ in range(workers * 2 * scaled(4, scale))]
        lines = world.root / "tasks.jsonl"
        lines.write_text("".join(json.dumps({"prompt": play.prompt}) + "\n" for play in plays))
        began = time.monotonic()
        cluster.sprag("task", "add", f"--file={lines}")
        wait_for("the tasks", lambda: not cluster.postgres.sql(_UNFINISHED), within_s=600, every_s=0.2)
        rates[workers] = len(plays) / (time.monotonic() - began) * 60
    return {"Tasks a minute, 1 worker": rates[1], "Tasks a minute, 4 workers": rates[4], "Ratio": rates[4] / rates[1]}


def _move(world: World, _scale: float) -> Figures:
    """A frozen machine is the slow case, as is one that has lost its power: its connections stay open."""
    cluster = Cluster(world)
    first, witness = cluster.machine(), cluster.witness
    cluster.add("t", shell(witness.held("before")), shell(witness.effect("after")))
    witness.wait("before")
    cluster.machine()
    first.signal(signal.SIGSTOP)
    began = time.monotonic()
    witness.wait("after")
    return {"From a machine's silence to the task's next command, s": time.monotonic() - began}


PARTS: dict[str, Callable[[World, float], Figures]] = {
    "steps": _steps,
    "start": _start,
    "growth": _growth,
    "move": _move,
}
