"""Send SIGKILL to a busy server at random moments, over and over, and check every session that it served."""

import argparse
import itertools
import random
import subprocess
import threading
from concurrent.futures import ThreadPoolExecutor, as_completed
from contextlib import suppress
from pathlib import Path

from trials import proc
from trials.crashes import engine, remains
from trials.crashes.conversation import GaveUpError
from trials.crashes.service import Service
from trials.options import scaled
from trials.report import print_table, progress
from trials.world import World

SESSIONS_AT_ONCE = 4
# The longest life of a server, as a share of what it takes to serve that many sessions from start to end.
_LONGEST_LIFE = 0.5
# This often a life is not a short one, so that the work gets on.
_LONG_LIFE_EVERY = 3
_GLANCE_S = 0.001


class Killer:
    """Measures each life in the server's CPU time, so that a loaded machine does not shorten it."""

    def __init__(self, count: int, seed: int, longest_s: float) -> None:
        self.kills = 0
        self.done = threading.Event()
        self._count, self._random, self._longest_s = count, random.Random(seed), longest_s

    def stalk(self, server: subprocess.Popen[bytes]) -> None:
        least = 0 if self.kills % _LONG_LIFE_EVERY else 0.5
        life_s = self._random.uniform(least, 1) * self._longest_s
        threading.Thread(target=self._kill, args=[server, life_s], daemon=True).start()

    def _kill(self, server: subprocess.Popen[bytes], life_s: float) -> None:
        # A server that has died by itself is reported by whoever talks to it.
        with suppress(OSError):
            while not self.done.wait(_GLANCE_S):
                if proc.own_cpu_s(server.pid) >= life_s:
                    self.kills += 1
                    if self.kills == self._count:
                        self.done.set()
                    if self.kills % 100 == 0:
                        progress(f"{self.kills} kills")
                    server.kill()
                    return


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--count", type=int, default=1000, help="default: %(default)s")
    parser.add_argument("--seed", type=int, default=1, help="picks the moments; default: %(default)s")


def run(options: argparse.Namespace) -> None:
    with World(options.bin) as world:
        unharmed, at_once = Service(world), threading.Event()
        at_once.set()
        _keep_busy(unharmed, world.root / "unharmed", at_once)
        longest_s = proc.own_cpu_s(unharmed.server.pid) * _LONGEST_LIFE
        unharmed.stop()

        killer = Killer(scaled(options.count, options.scale, least=1), options.seed, longest_s)
        service = Service(world, on_spawn=killer.stalk)
        sessions = _keep_busy(service, world.root / "harmed", killer.done)
        service.stop()
        remains.verify(world)
    rows = [
        ["Kills", f"{killer.kills:,}"],
        ["Sessions finished, undone, redone and checked", f"{sessions.count(True):,}"],
        ["Sessions in which a turn gave up, at its ninth crash without progress", f"{sessions.count(False):,}"],
    ]
    print_table([f"Seed {options.seed}", "Count"], rows, options.scale)


def _keep_busy(service: Service, folder: Path, until: threading.Event) -> list[bool]:
    """Each caller has one session at least. Returns whether each was finished."""
    numbers, finished = itertools.count(), []

    def call() -> None:
        while True:
            finished.append(_session(service, folder / str(next(numbers))))
            if until.is_set():
                return

    with ThreadPoolExecutor(SESSIONS_AT_ONCE) as pool:
        try:
            for caller in as_completed([pool.submit(call) for _ in range(SESSIONS_AT_ONCE)]):
                caller.result()
        finally:
            until.set()
    return finished


def _session(service: Service, folder: Path) -> bool:
    folder.mkdir(parents=True)
    errands = engine.two_turns(service.world, folder)
    before = remains.tree(folder)
    try:
        conversation = engine.converse(service, folder, errands)
    except GaveUpError:
        for errand in errands:
            errand.verify_at_most_once()
        return False
    for errand in errands:
        errand.verify()
    engine.undo_and_redo(conversation, folder, before, len(errands))
    conversation.verify()
    return True
