"""Take acknowledged sessions through an outage, a rate limit, a rolling restart and random kills."""

import argparse
import random
import signal
import threading
import time
from collections import Counter
from dataclasses import dataclass, field
from http import HTTPStatus

from trials.checks import require
from trials.crashes import history, remains
from trials.model import Refusal
from trials.options import scaled
from trials.play import Play
from trials.report import number, print_table, progress
from trials.script import DONE, shell, write
from trials.server import Server
from trials.world import World

SESSIONS = 200
OUTAGE_S = 600
LIMIT_PER_S = 5
# The mean life of a server.
LIFE_S = 20
_LONGEST_NIGHT_S = 1800
# Requests that were on their way when the outage began, and the first tries of the others, are no probes.
_ONSET_S = 10
# So that requests which overlap are seen to.
_REFUSAL_DELAY_S = 0.2


@dataclass
class Provider:
    """Answers, then is down for a while, and then has a rate limit."""

    answers_before_outage: int
    outage_s: float
    has_all_work: threading.Event = field(default_factory=threading.Event)
    """Nothing is answered before this is set, so that no session is done before the outage."""
    down_since: float | None = None
    probes: int = 0
    most_at_once: int = 0
    limited: int = 0
    _at_once: int = 0
    _allowance: float = 0
    _refilled: float = 0
    _lock: threading.Lock = field(default_factory=threading.Lock)

    def refuse(self) -> Refusal | None:
        self.has_all_work.wait()
        now = time.monotonic()
        with self._lock:
            self.answers_before_outage -= 1
            if self.answers_before_outage >= 0:
                return None
            self.down_since = self.down_since or now
            if now - self.down_since >= self.outage_s:
                return self._limit(now)
            is_probe = now - self.down_since > _ONSET_S
            self.probes += is_probe
            self._at_once += is_probe
            self.most_at_once = max(self.most_at_once, self._at_once)
        time.sleep(_REFUSAL_DELAY_S)
        with self._lock:
            self._at_once -= is_probe
        return Refusal(HTTPStatus.SERVICE_UNAVAILABLE)

    def _limit(self, now: float) -> Refusal | None:
        self._allowance = min(LIMIT_PER_S, self._allowance + (now - self._refilled) * LIMIT_PER_S)
        self._refilled = now
        if self._allowance >= 1:
            self._allowance -= 1
            return None
        self.limited += 1
        return Refusal(HTTPStatus.TOO_MANY_REQUESTS, retry_after_s=1)


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--seed", type=int, default=1, help="picks the moments of the kills; default: %(default)s")


def run(options: argparse.Namespace) -> None:
    count, chance = scaled(SESSIONS, options.scale), random.Random(options.seed)
    provider = Provider(answers_before_outage=count, outage_s=OUTAGE_S * options.scale)
    with World(options.bin) as world:
        world.model.refuse = provider.refuse
        server, began = Server(world), time.monotonic()
        sessions = [_hand_over(server, each) for each in range(count)]
        provider.has_all_work.set()
        stops: Counter[str] = Counter()
        while busy := len(server.client.get("/session/status")):
            require(time.monotonic() - began < _LONGEST_NIGHT_S, f"{busy} sessions never finished")
            progress(f"{time.monotonic() - began:.0f} s: {busy} sessions at work, {provider.probes} probes")
            time.sleep(chance.expovariate(1 / LIFE_S) * max(options.scale, 0.1))
            # The first stop is a rolling restart, and so is every fifth.
            if stops.total() % 5 == 0:
                old, server = server, Server(world)
                require(old.stop() == 0, "a server did not stop cleanly")
                stops["rolling"] += 1
            else:
                require(server.stop(signal.SIGKILL) == -signal.SIGKILL, "a server had died by itself")
                server = Server(world)
                stops["kill"] += 1
        for each, (session, play) in enumerate(sessions):
            _verify(server, each, session, play)
        ended = max(play.requests[-1].arrived for _, play in sessions)
        server.stop()
        remains.verify(world)
    rows = [
        ["Sessions finished, with each effect once", f"{count:,}"],
        ["Kills", str(stops["kill"])],
        ["Rolling restarts", str(stops["rolling"])],
        ["Outage, s", number(provider.outage_s)],
        [f"Requests in it, after its first {_ONSET_S} s", str(provider.probes)],
        ["Most of those at once", str(provider.most_at_once)],
        [f"Requests refused by the limit of {LIMIT_PER_S} a second", str(provider.limited)],
        ["From the outage's end to the last answer, s", number(ended - (provider.down_since or 0) - provider.outage_s)],
    ]
    print_table([f"Seed {options.seed}", ""], rows, options.scale)


def _hand_over(server: Server, each: int) -> tuple[str, Play]:
    """Under the default rules, and so in the sandbox."""
    world = server.world
    steps = [shell(f"echo {step} >> ran-{each}; sleep 0.2") for step in ("first", "second")]
    play = world.model.stage(steps[0], write(world.repo / f"written-{each}", "work\n"), steps[1], DONE, record=True)
    session = server.client.post("/session", {"title": str(each)})["id"]
    server.client.post(f"/sessions/{session}/messages", {"text": play.prompt})
    return session, play


def _verify(server: Server, each: int, session: str, play: Play) -> None:
    sent = server.client.get(f"/sessions/{session}")["messages"][0]
    require(sent["state"] == "answered", f"session {each} is {sent['state']}: {sent['failure']}")
    ran = server.world.text(f"ran-{each}")
    require(ran == "first\nsecond\n", f"the commands of session {each} left {ran!r}")
    require(server.world.text(f"written-{each}") == "work\n", f"the edit of session {each} is missing")
    history.verify(play)
