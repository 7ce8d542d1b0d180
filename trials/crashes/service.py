"""A server that is started again whenever it has been killed, as a service manager would."""

import signal
import subprocess
import threading
from collections.abc import Callable, Sequence
from typing import Any

from trials.checks import PATIENCE_S, TrialError, require
from trials.client import NoAnswerError
from trials.server import ExitedError, Server
from trials.world import World


class Service:
    """Only the first server is started by way of `through`. Any death but by SIGKILL fails the trial."""

    def __init__(
        self,
        world: World,
        through: Sequence[str] = (),
        on_spawn: Callable[[subprocess.Popen[bytes]], None] | None = None,
    ) -> None:
        self.world = world
        self._on_spawn = on_spawn
        self._lock = threading.Lock()
        self.server = self._start(through)

    def try_post(self, path: str, body: object) -> Any:
        """`None` if the server died before it answered. The next one is healthy by then."""
        server = self.server
        try:
            return server.client.post(path, body)
        except NoAnswerError:
            self.replace(server)
            return None

    def post(self, path: str, body: object) -> Any:
        """For a request that is safe to repeat."""
        while (answer := self.try_post(path, body)) is None:
            pass
        return answer

    def get(self, path: str) -> Any:
        while True:
            server = self.server
            try:
                return server.client.get(path)
            except NoAnswerError:
                self.replace(server)

    def replace(self, dead: Server) -> None:
        with self._lock:
            if self.server is dead:
                try:
                    status = dead.process.wait(PATIENCE_S)
                except subprocess.TimeoutExpired:
                    raise TrialError("the server dropped a connection, though it is alive") from None
                require(status == -signal.SIGKILL, f"the server exited with {status}")
                self.server = self._start(())

    def stop(self) -> None:
        """Goes on until a server has exited cleanly."""
        while self.server.stop() != 0:
            self.replace(self.server)

    def _start(self, through: Sequence[str]) -> Server:
        while True:
            try:
                return Server(self.world, through, self._on_spawn)
            except ExitedError as error:
                if error.status != -signal.SIGKILL:
                    raise
                through = ()
