"""The data folder cannot be written: it is full, read-only, over a size limit, or locked."""

import os
import resource
import sqlite3
import subprocess
import threading
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager
from pathlib import Path

from trials.checks import PATIENCE_S, UnavailableError, require, wait_for
from trials.faults.mounts import small_disk
from trials.faults.scene import Scene, after, note
from trials.native import Session
from trials.script import use, write
from trials.world import World

_PAGE_BYTES = 4096
_RETRYING = "cannot use the log, trying again"


def _outlast(scene: Scene, cause: Callable[[], object], mend: Callable[[], object], words: str, until: str) -> None:
    """The log fails between two commands, until the server has logged `until`. The turn then goes on by itself."""
    play = scene.stage(note("before"), after(cause, note("after")))
    message = scene.session.send(play)
    scene.wait_for_log(_RETRYING)
    scene.is_refused(words)
    scene.wait_for_log(until)
    scene.others_are_served()
    scene.ran_once("before")
    mend()
    scene.session.expect(message, "answered")
    play.verify()
    scene.ran_once("before", "after")
    scene.others_work()


def full(world: World) -> None:
    """The data's disk fills in mid-turn"""
    with small_disk(world.data) as disk:
        _outlast(Scene(world), disk.fill, disk.free, "the disk is full", until=_RETRYING)


def full_for_long(world: World) -> None:
    """It stays full past the last retry"""
    with small_disk(world.data) as disk:
        _outlast(Scene(world), disk.fill, disk.free, "the disk is full", until="stopped working")


def full_at_each_write(world: World) -> None:
    """It runs out at each write of a turn with an edit and a command"""
    with small_disk(world.data) as disk:
        scene = Scene(world)
        pages, is_short = 0, True
        while is_short:
            scene.session = Session.open(scene.server.client, world.repo)
            (world.repo / "notes").write_text("")
            (world.repo / "edited").write_text(f"x {pages}")
            # A deletion empties the write-ahead log, which must then grow with every write.
            Session.open(scene.server.client, world.repo).delete()
            disk.fill(but_bytes=pages * _PAGE_BYTES)
            is_short = _turn_runs_short(scene, disk.free)
            pages += 2
        scene.others_work()


def _turn_runs_short(scene: Scene, mend: Callable[[], object]) -> bool:
    world, session = scene.world, scene.session
    edit = use("edit", filePath=str(world.repo / "edited"), oldString="x", newString="xx")
    play, logged = scene.stage(edit, note("once")), world.log.stat().st_size
    status, _ = scene.server.client.request("POST", f"{session.path}/messages", {"id": "job", "text": play.prompt})

    def is_stuck() -> bool:
        return _RETRYING.encode() in world.log.read_bytes()[logged:]

    wait_for("the turn to stop", lambda: is_stuck() or session.snapshot()["session"]["status"] != "running")
    was_stuck = status != 202 or is_stuck()
    mend()
    session.expect("job" if status == 202 else session.send(play, id="job"), "answered")
    results = scene.results()
    effects = [(world.text("edited") or "").count("x") - 1, (world.text("notes") or "").count("once")]
    for result, times in zip(results, effects, strict=True):
        is_true = times == 1 if result["status"] == "completed" else times == 0 and "No space" in result["text"]
        require(is_true, f"an effect happened {times} times, and the model was told {result!r:.400}")
    return was_stuck or effects != [1, 1]


def size_limit(world: World) -> None:
    """The database reaches `ulimit -f`"""
    scene = Scene(world)
    _, most = resource.getrlimit(resource.RLIMIT_FSIZE)

    def limit(size: int) -> None:
        resource.prlimit(scene.server.pid, resource.RLIMIT_FSIZE, (size, most))

    _outlast(scene, lambda: limit(2 * _PAGE_BYTES), lambda: limit(most), "ulimit -f", until=_RETRYING)


@contextmanager
def read_only(folder: Path, *, files: bool) -> Iterator[None]:
    if os.getuid() == 0:
        raise UnavailableError("root may write anywhere, and there is no user namespace")
    modes = {path: path.stat().st_mode for path in [folder, *folder.rglob("*")] if files or path.is_dir()}
    for path, mode in modes.items():
        path.chmod(mode & ~0o222)
    try:
        yield
    finally:
        for path, mode in modes.items():
            path.chmod(mode)


def unwritable(world: World) -> None:
    """The data folder turns read-only, under a server and before a start"""
    scene = Scene(world)
    play = scene.stage(write(world.repo / "written", "new"), note("once"))
    with read_only(world.data, files=True):
        scene.is_refused("Make it writable")
        scene.others_are_served()
        late = world.spawn("run", play.prompt, stderr=subprocess.PIPE)
        complaint = late.communicate(timeout=PATIENCE_S)[1]
        require(late.returncode == 1 and b"writable" in complaint, f"`run` gave {late.returncode}: {complaint!r}")
    scene.session.perform(play)
    scene.ran_once("once")


def _database(world: World) -> closing[sqlite3.Connection]:
    return closing(sqlite3.connect(world.data / "sprag/sprag.db", isolation_level=None, check_same_thread=False))


def locked(world: World) -> None:
    """Another process locks the database for two seconds"""
    scene = Scene(world)
    with _database(world) as database:
        release = threading.Timer(2, database.rollback)
        play = scene.stage(note("before"), after(lambda: database.execute("BEGIN IMMEDIATE"), note("after")))
        message = scene.session.send(play)
        wait_for("the lock", lambda: database.in_transaction)
        scene.others_are_served()
        release.start()
        scene.others_work()
        release.join()
    scene.session.expect(message, "answered")
    scene.ran_once("before", "after")
    require(_RETRYING not in world.log.read_text(), "a short lock should only be waited for")


def locked_for_long(world: World) -> None:
    """It keeps the lock past the limit"""
    scene = Scene(world)
    with _database(world) as database:
        _outlast(scene, lambda: database.execute("BEGIN IMMEDIATE"), database.rollback, "locked", until=_RETRYING)
