"""A running `serve` process."""

import signal
import socket
import time
from collections.abc import Sequence

from trials.checks import PATIENCE_S, require, wait_for
from trials.client import Client, NoAnswerError
from trials.world import World


class Server:
    """Is healthy once constructed. To restart one, stop it and make another in the same world."""

    def __init__(self, world: World, through: Sequence[str] = ()) -> None:
        self.world = world
        self.client = Client(_free_port())
        self.spawned = time.monotonic()
        self.process = world.spawn("serve", "--hostname=127.0.0.1", f"--port={self.client.port}", through=through)
        self.pid = self.process.pid
        wait_for("the server to be healthy", self._is_healthy, every_s=0.0005)
        self.healthy = time.monotonic()

    def stop(self, how: signal.Signals = signal.SIGTERM) -> int:
        """Signals the server alone, and returns its exit status."""
        self.process.send_signal(how)
        return self.process.wait(PATIENCE_S)

    def _is_healthy(self) -> bool:
        require(self.process.poll() is None, f"the server exited with {self.process.returncode} as it started")
        try:
            # OpenCode may never answer a request that comes just as it begins to listen.
            status, _ = self.client.request("GET", "/global/health", within_s=0.25)
        except NoAnswerError:
            return False
        return status == 200


def _free_port() -> int:
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return int(listener.getsockname()[1])
