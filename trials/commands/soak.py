"""Keep one server under a light, steady mix of work, and fail if what it holds keeps growing."""

import argparse
import contextlib
import os
import random
import time
from collections import deque
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path
from statistics import median

from trials import family, proc
from trials.audience import Audience
from trials.checks import require
from trials.chores import CHORES, Desk
from trials.client import Subscription
from trials.native import Session
from trials.project import Project
from trials.report import Figures, number, print_table, progress
from trials.server import Server
from trials.world import World

# Both are more than a server keeps in memory, so that it must drop them and read them again.
_SESSIONS = 24
_FOLDERS = 6
_REPLACED_EACH_ROUND = 3
# Rounds for which a subscriber that never reads stays connected.
_STALL_ROUNDS = 5
_CHORES_AT_ONCE = 3
# Of one core, for the server and this process together.
_LOAD = 0.1
# In fewer, the first quarter would not see every session replaced.
_LEAST_ROUNDS_TO_JUDGE = 4 * _SESSIONS // _REPLACED_EACH_ROUND


@dataclass(frozen=True)
class Gauge:
    read: Callable[[Server], float]
    slack: float
    """How far the median may rise from the second quarter to the last."""


def _data_files(server: Server) -> list[int]:
    sizes = []
    for path in server.world.data.rglob("*"):
        with contextlib.suppress(FileNotFoundError):
            sizes.append(path.lstat().st_size)
    return sizes


GAUGES = {
    # The allocator alone moves it up and down by about this much.
    "Memory, MiB": Gauge(lambda server: proc.memory_mib(server.pid), 4),
    "Descriptors": Gauge(lambda server: proc.descriptors(server.pid), 4),
    # A busy pool keeps as many as it ever needed at once.
    "Threads": Gauge(lambda server: len(proc.switches(server.pid)), 8),
    "Processes, with zombies": Gauge(lambda _: len(family.states()), 0),
    "Data folder, MiB": Gauge(lambda server: sum(_data_files(server)) / 2**20, 2),
    "Data folder, entries": Gauge(lambda server: len(_data_files(server)), 15),
}


class Load:
    """Every round leaves as many sessions and subscribers as it found, so any growth is the server's."""

    def __init__(self, world: World) -> None:
        Project(world, 300)
        self._folders = [world.repo, *(_plain_folder(world.root / f"folder-{n}") for n in range(1, _FOLDERS))]
        self._dice = random.Random(0)
        self.server = Server(world)
        self._desks = deque(self._new_desk() for _ in range(_SESSIONS))
        self._stalled: deque[Audience] = deque()

    def round(self) -> None:
        client, desks = self.server.client, self._dice.sample(self._desks, len(CHORES))
        streams = ["/event", "/global/event", f"{desks[-1].session.path}/events"]
        readers = [Subscription(client, path) for path in streams]
        self._stalled.extend(Audience(client, path, reading=0, stuck=1) for path in streams)
        with ThreadPoolExecutor(_CHORES_AT_ONCE) as pool:
            list(pool.map(lambda chore, desk: chore(desk), CHORES, desks))
        for reader in readers:
            reader.close()
            require(reader.events, "a subscriber heard nothing")
        while len(self._stalled) > _STALL_ROUNDS * len(streams):
            self._stalled.popleft().close()
        for _ in range(_REPLACED_EACH_ROUND):
            self._desks.popleft().session.delete()
            self._desks.append(self._new_desk())

    def _new_desk(self) -> Desk:
        folder = self._dice.choice(self._folders)
        return Desk(self.server, Session.open(self.server.client, folder), folder)


def _plain_folder(path: Path) -> Path:
    path.mkdir()
    (path / "README.md").write_text("# A project\n")
    return path


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--minutes", type=float, default=20, help="default: %(default)s")


def run(options: argparse.Namespace) -> None:
    with World(options.bin) as world:
        load = Load(world)
        samples = _soak(load, options.minutes * options.scale * 60)
        require(load.server.stop() == 0, "the server did not stop cleanly")
        require(not family.living(), "the server left processes behind")
        _judge(samples, options.scale)


def _soak(load: Load, seconds: float) -> list[Figures]:
    """Takes a sample after each round."""

    def spent_s() -> float:
        return proc.cpu_s(load.server.pid) + proc.cpu_s(os.getpid())

    samples: list[Figures] = []
    began, spent_before, minutes_told = time.monotonic(), spent_s(), 0
    while not samples or time.monotonic() - began < seconds:
        load.round()
        due = began + min(seconds, (spent_s() - spent_before) / _LOAD)
        time.sleep(max(0, due - time.monotonic()))
        samples.append({label: gauge.read(load.server) for label, gauge in GAUGES.items()})
        if (minutes := int(time.monotonic() - began) // 60) > minutes_told:
            minutes_told = minutes
            progress(f"{minutes} min: " + "; ".join(f"{label} {number(it)}" for label, it in samples[-1].items()))
    return samples


def _judge(samples: list[Figures], scale: float) -> None:
    rounds = len(samples)
    print(f"{rounds:,} rounds of {len(CHORES)} chores, in {_SESSIONS + rounds * _REPLACED_EACH_ROUND:,} sessions.\n")
    if rounds < _LEAST_ROUNDS_TO_JUDGE:
        print(f"Growth is judged only after {_LEAST_ROUNDS_TO_JUDGE} rounds.")
        return
    quarters = [samples[rounds * n // 4 : rounds * (n + 1) // 4] for n in range(4)]
    medians = {label: [median(sample[label] for sample in part) for part in quarters] for label in GAUGES}
    rows = [[label, *map(number, [*medians[label], max(sample[label] for sample in samples)])] for label in GAUGES]
    print_table(["Median by quarter", "Warm-up", "Second", "Third", "Last", "Peak"], rows, scale)
    grown = [label for label, (_, early, _, late) in medians.items() if late > early + GAUGES[label].slack]
    require(not grown, f"these kept growing: {'; '.join(grown)}")
