"""Run 200 tasks on three workers, under random kills, wiped disks, freezes and one-way partitions."""

import argparse
import contextlib
import json
import random
import signal
import threading
import time
from collections import Counter
from collections.abc import Callable

from trials.checks import require, wait_for
from trials.cluster import controls, network
from trials.cluster.pool import Cluster, Machine
from trials.options import scaled
from trials.play import Play
from trials.report import number, print_table, progress
from trials.script import DONE, shell
from trials.world import World

_STEPS = 4
_MEAN_CALM_S = 12
# Some of these are shorter than the time after which a task moves, and some longer.
_OUTAGE_S = (3, 40)
_LONGEST_S = 3600


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--seed", type=int, default=1)
    controls.add_option(parser)


def run(options: argparse.Namespace) -> None:
    network.enter_namespace()
    with World(options.bin, model_host=network.HUB) as world:
        cluster, count = Cluster(world), scaled(200, options.scale, least=12)
        controls.apply(cluster, options.without)
        machines = [cluster.machine("--slots=4") for _ in range(3)]
        plays = {f"t{n}": _stage(cluster, f"t{n}") for n in range(count)}
        lines = world.root / "tasks.jsonl"
        lines.write_text("".join(json.dumps({"id": name, "prompt": it.prompt}) + "\n" for name, it in plays.items()))
        began, is_over, faults = time.monotonic(), threading.Event(), Counter[str]()
        cluster.sprag("task", "add", f"--file={lines}")
        strikers = [
            threading.Thread(target=_strike, args=[cluster, it, random.Random(options.seed * 10 + n), is_over, faults])
            for n, it in enumerate(machines)
        ]
        with contextlib.ExitStack() as stack:
            for striker in strikers:
                striker.start()
                stack.callback(striker.join)
            stack.callback(is_over.set)
            wait_for("all tasks to end", lambda: _have_ended(cluster), within_s=_LONGEST_S, every_s=5)
        seconds = time.monotonic() - began

        cluster.require_no_doubles()
        unfinished = {row["id"]: row["error"] for row in cluster.tasks.rows() if row["state"] != "done"}
        require(not unfinished, f"these are not done: {unfinished}")
        unknown = sum(_verify(cluster, name, play) for name, play in plays.items())
    rows = [("Tasks", count), *sorted(faults.items()), ("Effects", cluster.witness.effects.total())]
    rows += [("Calls told as unknown", unknown), ("Time, s", round(seconds))]
    print_table([f"Seed {options.seed}", ""], [[label, number(value)] for label, value in rows], options.scale)


def _stage(cluster: Cluster, name: str) -> Play:
    """Each command has an effect, shows the files that it found, and adds one."""
    effects = (cluster.witness.effect(f"{name}-{step}") for step in range(_STEPS))
    steps = [shell(f"{it}; echo found $(ls f*).; sleep 1; echo {name} > f{step}") for step, it in enumerate(effects)]
    return cluster.world.model.stage(*steps, DONE)


def _have_ended(cluster: Cluster) -> bool:
    states = Counter(row["state"] for row in cluster.tasks.rows())
    progress(str(dict(states)))
    return set(states) <= {"done", "failed"}


def _verify(cluster: Cluster, name: str, play: Play) -> int:
    """Every command must have found exactly the files of the results before it. Returns how many were unknown."""
    results, files = play.results(), list[str]()
    for step in range(_STEPS):
        result = results[play.call_id(step, 0)]
        if "outcome is unknown" not in result:
            require(f"found {' '.join(files)}." in result, f"{name} should have had {files}, but says {result}")
            require(cluster.witness.effects[f"{name}-{step}"] == 1, f"{name} has a result without its effect")
            files.append(f"f{step}")
    branch = f"task/{name}"
    require(cluster.origin.pushes(branch) == bool(files), f"{branch} was pushed {cluster.origin.pushes(branch)} times")
    found = cluster.origin.git("ls-tree", "--name-only", branch).split()[1:] if files else []
    require(found == files, f"{branch} has {found}, and its results made {files}")
    return _STEPS - len(files)


def _strike(
    cluster: Cluster, machine: Machine, chance: random.Random, is_over: threading.Event, faults: Counter[str]
) -> None:
    def kill() -> None:
        machine.kill_sprag()
        machine.start()

    def wipe() -> None:
        machine.lose()
        machine.start()

    def freeze() -> None:
        machine.signal(signal.SIGSTOP)
        is_over.wait(chance.uniform(*_OUTAGE_S))
        machine.signal(signal.SIGCONT)

    def partition() -> None:
        servers = chance.sample([cluster.postgres, cluster.temporal], chance.randint(1, 2))
        links = [chance.sample([machine.host, server.host], 2) for server in servers]
        for link in links:
            network.cut(*link)
        is_over.wait(chance.uniform(*_OUTAGE_S))
        for link in links:
            network.mend(*link)

    kinds: dict[str, Callable[[], None]] = {
        "Kills": kill,
        "Wiped disks": wipe,
        "Freezes": freeze,
        "Partitions": partition,
    }
    while not is_over.wait(chance.expovariate(1 / _MEAN_CALM_S)):
        kind = chance.choice(list(kinds))
        faults[kind] += 1
        kinds[kind]()
