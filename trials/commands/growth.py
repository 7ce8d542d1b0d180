"""Run each large job at a tenth of its size and in full, to show how its cost grows."""

import argparse
import resource
import signal
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager
from dataclasses import dataclass
from functools import partial
from http import HTTPStatus

from trials import proc
from trials.audience import Audience
from trials.checks import require, wait_for
from trials.model import Refusal
from trials.native import Session
from trials.options import add_only, scaled
from trials.project import Project, Tally
from trials.report import Figures, number, print_table, progress, ratio
from trials.script import DONE, Reply, shell
from trials.server import Server
from trials.turns import new_session, perform, perform_together
from trials.world import World

# Until the waits have grown to their full length, and then one such wait.
_SETTLING_S = 60
_RESTING_S = 60


def sessions(world: World, count: int, scale: float) -> Figures:
    script = Project(world, 200).slow_turn()
    server = Server(world)
    turns = [(new_session(server), world.model.stage(*script)) for _ in range(count)]
    with _cost(server) as figures:
        perform_together(server, turns)
    for _, play in turns:
        play.verify()
    return figures


def steps(world: World, count: int, scale: float) -> Figures:
    """Every request holds the whole history, so the bytes to send grow with the square of `count`."""
    play = world.model.stage(*Project(world, 200).reads(count), DONE)
    server = Server(world)
    with _cost(server) as figures:
        perform(server, new_session(server), play)
    play.verify()
    return {**figures, "sent to the model, MiB": sum(request.size for request in play.requests) / 2**20}


def files(world: World, count: int, scale: float) -> Figures:
    Project(world, count)
    server, tally = Server(world), Tally(world, "tally", scaled(20, scale))
    session, play = new_session(server), world.model.stage(*tally.steps, DONE)
    with _cost(server) as figures:
        perform(server, session, play)
    tally.verify()
    changed = [change["file"] for change in server.client.get(f"/session/{session}/diff")]
    require(changed == [tally.name], f"among {count:,} files, the commands' changes were tracked as {changed}")
    return {**figures, "first command, ms": play.steps_ms()[0], "last command, ms": play.steps_ms()[-1]}


def database(world: World, count: int, scale: float) -> Figures:
    """What a new server pays to list the latest sessions and go on with the oldest."""

    def converse(server: Server, session: str) -> None:
        perform(server, session, world.model.stage(DONE))

    filler = Server(world)
    stored = [new_session(filler) for _ in range(count)]
    with ThreadPoolExecutor(16) as pool:
        list(pool.map(lambda session: converse(filler, session), stored))
    filler.stop()
    disk_mib = sum(path.stat().st_size for path in world.data.rglob("*")) / 2**20

    server = Server(world)
    with _cost(server) as figures:
        listed = server.client.get("/session?limit=10")
        converse(server, stored[0])
    require(len(listed) == min(count, 10), f"{len(listed)} sessions were listed")
    require(len(server.client.get(f"/session/{stored[0]}/message")) == 4, "the oldest session lost its history")
    return {"start to healthy, ms": (server.healthy - server.spawned) * 1000, **figures, "disk, MiB": disk_mib}


def subscribers(world: World, count: int, scale: float) -> Figures:
    server = Server(world)
    # Megabytes, so that the kernel cannot hold all that a stuck subscriber leaves unread.
    play = world.model.stage(Reply(tokens=["long " * 200] * scaled(4_000, scale)))
    session, stuck = new_session(server), count // 2
    with closing(Audience(server.client, "/event", reading=count - stuck, stuck=stuck)) as audience:
        with _cost(server) as figures:
            server.client.post(f"/session/{session}/prompt_async", {"parts": [{"type": "text", "text": play.prompt}]})
            fewest_bytes = audience.read_until(b'"session.idle"')
        require(fewest_bytes >= len(play.answer), f"a subscriber got only {fewest_bytes:,} bytes")
    return figures


def outage(world: World, count: int, scale: float) -> Figures:
    world.model.refuse = lambda: Refusal(HTTPStatus.SERVICE_UNAVAILABLE)
    return _waiting(world, count, scale, DONE, "waiting")


def approvals(world: World, count: int, scale: float) -> Figures:
    return _waiting(world, count, scale, shell("touch asked"), "pending_permissions")


def _waiting(world: World, count: int, scale: float, reply: Reply, field: str) -> Figures:
    """Each session comes to a wait, which `field` of its snapshot shows. So it does again under a new server."""

    def begin(_: int) -> Session:
        session = Session.open(server.client, world.repo)
        session.send(world.model.stage(reply))
        return session

    def at_rest(whose: str) -> Figures:
        for session in waiting:
            wait_for("a session to wait", partial(_shows, server, session.path, field))
        time.sleep(_SETTLING_S * scale)
        cpu_before, seconds = proc.cpu_s(server.pid), _RESTING_S * scale
        time.sleep(seconds)
        return {
            f"{whose}: CPU, % of a core": (proc.cpu_s(server.pid) - cpu_before) / seconds * 100,
            f"{whose}: memory, MiB": proc.memory_mib(server.pid),
            f"{whose}: descriptors": proc.descriptors(server.pid),
        }

    server = Server(world)
    with ThreadPoolExecutor(16) as pool:
        waiting = list(pool.map(begin, range(count)))
    figures = at_rest("first server")
    server.stop(signal.SIGKILL)
    server = Server(world)
    return {**figures, **at_rest("next server")}


def _shows(server: Server, path: str, field: str) -> bool:
    return bool(server.client.get(path)[field])


@dataclass(frozen=True)
class Job:
    measure: Callable[[World, int, float], Figures]
    full_size: int
    title: str


JOBS = {
    "sessions": Job(sessions, 1_000, "Sessions at once"),
    "steps": Job(steps, 2_000, "Steps in a session"),
    "files": Job(files, 200_000, "Files in the workspace"),
    "database": Job(database, 10_000, "Sessions in the database"),
    "subscribers": Job(subscribers, 200, "Subscribers, of which half never read"),
    "outage": Job(outage, 10_000, "Sessions that wait for a provider"),
    "approvals": Job(approvals, 10_000, "Sessions that wait for a person"),
}


def configure(parser: argparse.ArgumentParser) -> None:
    add_only(parser, JOBS)


def run(options: argparse.Namespace) -> None:
    def measure(job: Job, size: int) -> Figures:
        progress(f"{job.title}: {size:,}")
        with World(options.bin) as world:
            return {f"**{job.title}**": size, **job.measure(world, size, options.scale)}

    # A thousand sessions hold two sockets each in this process. The program does not inherit this limit.
    _, most_files = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (most_files, most_files))
    rows = []
    for job in (JOBS[name] for name in options.only):
        size = scaled(job.full_size // 10, options.scale, least=1)
        small, large = measure(job, size), measure(job, size * 10)
        for label, figure in small.items():
            rows.append([label, number(figure), number(large[label]), ratio(large[label], figure)])
    print_table(["", "Usual", "Tenfold", "Ratio"], rows, options.scale)


@contextmanager
def _cost(server: Server) -> Iterator[Figures]:
    """The figures are filled in when the block ends. The peak is that of the server's whole life."""
    figures: Figures = {}
    cpu_before, began = proc.cpu_s(server.pid), time.monotonic()
    yield figures
    figures["time, s"] = time.monotonic() - began
    figures["CPU, s"] = proc.cpu_s(server.pid) - cpu_before
    figures["peak memory, MiB"] = proc.peak_mib(server.pid)
