"""A made-up source tree, and steps on it whose effects can be checked."""

import os
import time
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path

from trials.checks import require
from trials.script import DONE, Reply, read, shell, use
from trials.world import World

_FILES_PER_FOLDER = 100
_FILLER = "".join(f"pub const LIMIT_{line}: u32 = {line * 64};\n" for line in range(60))


class Project:
    """Commits `files` files of about 2 KB to the world's repository."""

    def __init__(self, world: World, files: int) -> None:
        self._world = world
        self._files = files
        # Git distrusts its index for a file that is no older than the index. In a real checkout few are.
        an_hour_ago = time.time() - 3600
        for number in range(files):
            path = self._path(number)
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_text(f"//! Module {number}.\n{_FILLER}")
            os.utime(path, (an_hour_ago, an_hour_ago))
        world.commit()
        # Otherwise the program's first syncs would pay for writing all this.
        os.sync()

    def reads(self, count: int) -> list[Reply]:
        numbers = (step % self._files for step in range(count))
        return [read(self._path(number), shows=f"Module {number}.") for number in numbers]

    def searches(self, count: int) -> list[Reply]:
        return [use("grep", shows=self._path(number).name, pattern=rf"Module {number}\.") for number in range(count)]

    def slow_turn(self) -> list[Reply]:
        """Five reads and an answer, from a model that takes 0.5 s for each: 3 s at the least."""
        return [replace(reply, delay_s=0.5) for reply in [*self.reads(5), DONE]]

    def _path(self, number: int) -> Path:
        return self._world.repo / f"src/group_{number // _FILES_PER_FOLDER}/module_{number}.rs"


class Tally:
    """Commands that each add a line to one file, which then shows any that was lost or repeated."""

    def __init__(self, world: World, name: str, count: int, run: Callable[[str], Reply] = shell) -> None:
        self._world = world
        self.name = name
        self.steps = [run(f"echo {number} >> {name}") for number in range(count)]

    def verify(self) -> None:
        found = (self._world.text(self.name) or "").split()
        expected = [str(number) for number in range(len(self.steps))]
        require(found == expected, f"{len(expected)} commands should each have run once, but {self.name} has {found}")
