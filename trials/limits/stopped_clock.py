"""A clock that stands still, so that a short time can be tried exactly, however busy the machine is."""

import contextlib
import threading
from collections.abc import Iterator
from datetime import datetime, timedelta

from trials.clock import Clock
from trials.world import World


class StoppedClock(Clock):
    def __init__(self, world: World) -> None:
        super().__init__(world, monotonic=True)
        self._now = datetime.now().replace(microsecond=0)
        self.advance(0)

    def advance(self, milliseconds: float) -> None:
        self._now += timedelta(milliseconds=milliseconds)
        self._write(f"{self._now:%Y-%m-%d %H:%M:%S.%f}")

    @contextlib.contextmanager
    def creeping(self) -> Iterator[None]:
        """At a thousandth of the true speed. The interface needs a moment to tell that no other key follows one."""
        done = threading.Event()

        def creep() -> None:
            while not done.wait(0.1):
                self.advance(0.1)

        creeper = threading.Thread(target=creep)
        creeper.start()
        try:
            yield
        finally:
            done.set()
            creeper.join()
