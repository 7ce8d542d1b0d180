"""A clock of their own for the programs that a world starts, by way of libfaketime."""

import subprocess
from pathlib import Path

from trials.checks import UnavailableError
from trials.world import World


class Clock:
    """Must be made before those programs. It moves only the time of day, as a real jump does."""

    def __init__(self, world: World) -> None:
        library = next(Path("/usr/lib").glob("*/faketime/libfaketimeMT.so.1"), None)
        if library is None:
            raise UnavailableError("libfaketime is not installed")
        self._file = world.root / "clock"
        self.shift(0)
        world.variables |= {
            "LD_PRELOAD": str(library),
            "FAKETIME_TIMESTAMP_FILE": str(self._file),
            "FAKETIME_NO_CACHE": "1",
            "FAKETIME_DONT_FAKE_MONOTONIC": "1",
            "NO_FAKE_STAT": "1",
        }
        # The library's first process makes shared memory and removes it at its exit, under the feet of any that it
        # has started. One that is killed leaves it for all.
        first = ["sh", "-c", 'printf %s "$FAKETIME_SHARED"; kill -KILL $$']
        shared = subprocess.run(first, env=world.variables, capture_output=True, text=True).stdout
        if shared:
            world.variables["FAKETIME_SHARED"] = shared
            semaphore, memory = (name.lstrip("/") for name in shared.split())
            for name in (f"sem.{semaphore}", memory):
                world.held.callback(Path("/dev/shm", name).unlink, missing_ok=True)

    def shift(self, seconds: int) -> None:
        """From the true time."""
        draft = self._file.with_suffix(".new")
        draft.write_text(f"{seconds:+}\n")
        draft.replace(self._file)
