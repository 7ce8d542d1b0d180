"""A world's repository with a gate, and an origin beside it."""

import json
import subprocess
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from trials.checks import PATIENCE_S, require, time_limit
from trials.script import use
from trials.world import World

FINE = use("StructuredOutput", findings=[], summary="Fine")
_SKIPPABLE = ["review", "test", "document", "lint", "push"]


def only(*steps: str) -> str:
    """The push option that skips all others up to `push`."""
    return f"skip={','.join(step for step in _SKIPPABLE if step not in steps)}"


class Gated:
    """The settings are on origin's `main`. The branch `topic` is checked out, and has one commit more."""

    def __init__(self, world: World, settings: Mapping[str, object]) -> None:
        self.world = world
        self.origin = world.root / "origin.git"
        (world.repo / "sprag.json").write_text(json.dumps({"gate": settings}))
        world.commit()
        world.git("clone", "--bare", "--template=", "--config=core.logAllRefUpdates=true", ".", str(self.origin))
        world.git("remote", "add", "origin", str(self.origin))
        world.git("switch", "--create", "topic")
        (world.repo / "change").write_text("A change\n")
        world.commit()
        self.sprag("init")

    def start_push(self, *options: str, branch: str = "topic", through: Sequence[str] = ()) -> subprocess.Popen[bytes]:
        """Its output goes to the world's log."""
        push = ["git", "push", "--quiet", *(f"--push-option={each}" for each in options), "sprag", f"topic:{branch}"]
        with self.world.log.open("ab") as log:
            return subprocess.Popen(
                [*self.world.through, *through, *push],
                cwd=self.world.repo,
                env=self.world.environment(),
                stdout=log,
                stderr=log,
            )

    def push(self, *options: str, branch: str = "topic", through: Sequence[str] = ()) -> bool:
        process = self.start_push(*options, branch=branch, through=through)
        with time_limit(process, PATIENCE_S):
            return process.wait() == 0

    def status(self) -> Any:
        return json.loads(self.sprag("status", "--json"))

    def ending(self) -> str | None:
        """The status as text, once the run has ended or waits."""
        status = self.status()
        return None if status["state"] == "running" else f"{status['state']} {json.dumps(status)}"

    def folder(self) -> Path:
        """Where the gate keeps its repository and its runs."""
        return Path(self.world.git("remote", "get-url", "sprag").strip()).parent

    def sprag(self, *arguments: str) -> str:
        process = self.world.spawn("gate", *arguments, stdout=subprocess.PIPE)
        with time_limit(process, PATIENCE_S):
            output = process.communicate()[0].decode()
        require(process.returncode == 0, f"`gate {arguments[0]}` exited with {process.returncode}: {output}")
        return output
