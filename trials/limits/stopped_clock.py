"""A clock that stands still, so that a short time can be tried exactly, however busy the machine is."""

from datetime import datetime, timedelta

from trials.clock import Clock
from trials.world import World


class StoppedClock(Clock):
    def __init__(self, world: World) -> None:
        super().__init__(world, monotonic=True)
        self._stopped = datetime.now().replace(microsecond=0)
        self.set(0)

    def set(self, milliseconds: int) -> None:
        """From the time at which it stopped."""
        draft = self._file.with_suffix(".new")
        draft.write_text(f"{self._stopped + timedelta(milliseconds=milliseconds):%Y-%m-%d %H:%M:%S.%f}\n")
        draft.replace(self._file)
