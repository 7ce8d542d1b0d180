"""A running `serve` process."""

import base64
import signal
import socket
import subprocess
import time
from collections.abc import Callable, Sequence

from trials.checks import PATIENCE_S, TrialError, wait_for
from trials.client import Client, NoAnswerError
from trials.world import World


class ExitedError(TrialError):
    def __init__(self, status: int) -> None:
        super().__init__(f"the server exited with {status} as it started")
        self.status = status


class Server:
    """Is healthy once constructed. To restart one, stop it and make another in the same world."""

    health_path = "/global/health"
    authorization: str | None = None

    def __init__(
        self,
        world: World,
        through: Sequence[str] = (),
        on_spawn: Callable[[subprocess.Popen[bytes]], None] | None = None,
    ) -> None:
        self.world = world
        # Bound but not listening, this keeps the port from other worlds, and still lets the server have it.
        with socket.socket() as reserved:
            reserved.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
            reserved.bind(("127.0.0.1", 0))
            port = reserved.getsockname()[1]
            self.client = Client(port, self.authorization)
            self.spawned = time.monotonic()
            self.process = world.spawn("serve", "--hostname=127.0.0.1", f"--port={port}", through=through)
            self.pid = self.process.pid
            if on_spawn:
                on_spawn(self.process)
            wait_for("the server to be healthy", self._is_healthy, every_s=0.0005)
        self.healthy = time.monotonic()

    def stop(self, how: signal.Signals = signal.SIGTERM) -> int:
        """Signals the server alone, and returns its exit status."""
        self.process.send_signal(how)
        return self.process.wait(PATIENCE_S)

    def _is_healthy(self) -> bool:
        if (status := self.process.poll()) is not None:
            raise ExitedError(status)
        try:
            # OpenCode may never answer a request that comes just as it begins to listen.
            status, _ = self.client.request("GET", self.health_path, within_s=0.25)
        except NoAnswerError:
            return False
        return status == 200


class OpenCode2Server(Server):
    """It has routes of its own, and always asks for a password."""

    health_path = "/api/info"
    authorization = "Basic " + base64.b64encode(b"opencode:trial").decode()

    def __init__(self, world: World) -> None:
        world.variables["OPENCODE_PASSWORD"] = "trial"
        super().__init__(world)
