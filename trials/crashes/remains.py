"""What must hold of any world once its work is over."""

import json
import sqlite3
from collections import Counter
from contextlib import closing
from pathlib import Path

from trials import family
from trials.checks import require, wait_for
from trials.world import World


def verify(world: World) -> None:
    wait_for("every process to end", lambda: not family.living(), every_s=0.002)
    left = [str(path.relative_to(world.root)) for path in world.root.rglob(".sprag-*")]
    require(not left, f"temporary files were left: {left}")
    with closing(sqlite3.connect(world.data / "sprag/sprag.db")) as database:
        require(database.execute("PRAGMA integrity_check").fetchall() == [("ok",)], "the database is damaged")
        for number, name, last, has_work in database.execute("SELECT number, id, last_seq, has_work FROM sessions"):
            log = database.execute("SELECT seq, event FROM events WHERE session = ? ORDER BY seq", [number]).fetchall()
            require([seq for seq, _ in log] == list(range(1, last + 1)), f"the log of {name} has a gap")
            require(not has_work, f"{name} still has work")
            _verify_calls(name, [event for _, event in log])


def tree(folder: Path) -> dict[str, str | None]:
    """Every file with its text, and every folder."""
    paths = (path for path in folder.rglob("*") if ".git" not in path.parts)
    return {str(path.relative_to(folder)): path.read_text() if path.is_file() else None for path in paths}


def _verify_calls(session: str, log: list[str]) -> None:
    events = [json.loads(event) for event in log]
    started, finished = (
        Counter(event["payload"]["call"] for event in events if event["type"] == kind)
        for kind in ("call_started", "call_finished")
    )
    require(started <= finished, f"calls of {session} started twice, or never finished: {list(started - finished)}")
    require(finished.total() == len(finished), f"a call of {session} finished twice")
