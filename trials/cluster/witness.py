"""A server outside of every host, which counts the effects that commands have."""

import contextlib
import threading
from collections import Counter, defaultdict
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from trials.checks import PATIENCE_S, wait_for
from trials.cluster.network import HUB
from trials.world import World


class Witness(ThreadingHTTPServer):
    daemon_threads = True
    request_queue_size = 128

    def __init__(self, world: World) -> None:
        super().__init__((HUB, 0), _Request)
        self.effects: Counter[str] = Counter()
        self.callers: dict[str, str] = {}
        self.gates: defaultdict[str, threading.Event] = defaultdict(threading.Event)
        self.lock = threading.Lock()
        world.serve(self)

    def effect(self, name: str) -> str:
        """A command that cannot be taken back."""
        return f"curl -s http://{HUB}:{self.server_address[1]}/{name}"

    def held(self, name: str) -> str:
        """The same, and it lasts until `release`."""
        self.gates[name].clear()
        return self.effect(name)

    def release(self, name: str) -> None:
        self.gates[name].set()

    def wait(self, name: str) -> str:
        """Returns the address of the host that had the effect."""
        return wait_for(f"the effect {name}", lambda: self.callers.get(name), within_s=2 * PATIENCE_S)

    def doubled(self) -> list[str]:
        return sorted(name for name, count in self.effects.items() if count > 1)


class _Request(BaseHTTPRequestHandler):
    server: Witness

    def do_GET(self) -> None:
        name = self.path[1:]
        with self.server.lock:
            self.server.effects[name] += 1
            self.server.callers[name] = self.client_address[0]
        if name in self.server.gates:
            self.server.gates[name].wait()
        with contextlib.suppress(ConnectionError):
            self.send_response(200)
            self.end_headers()
            self.wfile.write(f"seen {name}\n".encode())

    def log_message(self, format: str, *args: object) -> None:
        pass
