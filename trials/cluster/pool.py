"""The whole cluster: its servers, its workers, and a client in the world's repository."""

import contextlib
import json
import os
import shutil
import signal
import subprocess
from collections.abc import Collection
from pathlib import Path
from typing import Any

from trials import family
from trials.checks import PATIENCE_S, require, wait_for
from trials.cluster.network import Host
from trials.cluster.servers import Origin, Postgres, Temporal
from trials.cluster.witness import Witness
from trials.play import Play
from trials.script import DONE, Reply
from trials.tasked import Tasks
from trials.world import World

# A task that has lost its machine must go on within a minute, and then still has its work to do.
MOVE_PATIENCE_S = 2 * PATIENCE_S


class Cluster:
    def __init__(self, world: World) -> None:
        self.world, self.tasks, self.witness = world, Tasks(world), Witness(world)
        self.postgres, self.temporal, self.origin = Postgres(world), Temporal(world), Origin(world)
        self.machines: list[Machine] = []
        for server in self.postgres, self.temporal, self.origin:
            server.start()
        for server in self.postgres, self.temporal, self.origin:
            server.wait()
        # Only the workers have a model and its key.
        self.workers_settings: dict[str, Any] = world.settings
        world.settings = {}
        world.variables |= {"SPRAG_POSTGRES_URL": self.postgres.url, "TEMPORAL_ADDRESS": self.temporal.address}
        self.sprag("cluster", "init")

    def attempt(self, *arguments: str) -> tuple[int, str]:
        """The exit code, and all that it has printed."""
        process = self.world.spawn(*arguments, stdout=subprocess.PIPE, stderr=subprocess.STDOUT)
        output = process.communicate(timeout=MOVE_PATIENCE_S)[0].decode()
        return process.returncode, output

    def sprag(self, *arguments: str, code: int = 0) -> str:
        found, output = self.attempt(*arguments)
        require(found == code, f"`sprag {' '.join(arguments[:2])}` exited with {found}: {output}")
        return output

    def status(self) -> Any:
        return json.loads(self.sprag("cluster", "status", "--format=json"))

    def machine(self, *flags: str) -> "Machine":
        """Returns once its worker is known to the cluster."""
        self.machines.append(machine := Machine(self, flags))
        machine.start()
        machine.wait_until_known()
        return machine

    def machine_at(self, address: str) -> "Machine":
        return next(machine for machine in self.machines if machine.host.address == address)

    def add(self, name: str, *steps: Reply, flags: Collection[str] = ()) -> Play:
        play = self.world.model.stage(*steps, DONE)
        self.sprag("task", "add", f"--id={name}", *flags, play.prompt)
        return play

    def row(self, name: str) -> Any:
        return json.loads(self.tasks.sprag("show", name, "--format=json"))

    def wait_for_state(self, name: str, state: str) -> Any:
        def look() -> Any:
            row = self.row(name)
            require(row["state"] != "failed" or state == "failed", f"{name} has failed: {row['error']}")
            return row if row["state"] == state else None

        return wait_for(f"{name} to be {state}", look, within_s=MOVE_PATIENCE_S, every_s=0.2)

    def result(self, name: str, file: str) -> str:
        """A file of a task's branch on origin, once the task is done."""
        self.wait_for_state(name, "done")
        return self.origin.git("show", f"task/{name}:{file}")

    def require_no_doubles(self) -> None:
        require(not self.witness.doubled(), f"doubled effect: {self.witness.doubled()}")


class Machine:
    """A host with a disk, and a worker on it."""

    def __init__(self, cluster: Cluster, flags: Collection[str]) -> None:
        self.host, self._cluster, self._flags = Host(), cluster, flags
        self.home = cluster.world.root / f"machine{len(cluster.machines)}"
        self.folder = self.home / ".local/share/sprag/cluster"
        self.variables: dict[str, str] = {}
        self.worker: subprocess.Popen[bytes]

    def start(self) -> None:
        world = self._cluster.world
        self.home.mkdir(exist_ok=True)
        own = {"HOME": str(self.home), "XDG_DATA_HOME": str(self.home / ".local/share"), "PWD": str(self.home)}
        settings = {"OPENCODE_CONFIG_CONTENT": json.dumps(self._cluster.workers_settings)}
        with world.log.open("ab") as log:
            self.worker = subprocess.Popen(
                [*self.host.through, world.binary, "worker", *self._flags],
                cwd=self.home,
                env=world.variables | own | settings | self.variables,
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
            )

    def wait_until_known(self) -> None:
        name = wait_for("a worker's id", lambda: (self.folder / "id").exists() and (self.folder / "id").read_text())
        wait_for("a worker", lambda: any(it["id"] == name for it in self._cluster.status()["workers"]), every_s=0.05)

    def processes(self, word: bytes = b"") -> list[int]:
        """Those of its living processes that have the word in their command line."""
        found = []
        for pid in family.living():
            with contextlib.suppress(OSError):
                is_here = f"HOME={self.home}\0".encode() in Path(f"/proc/{pid}/environ").read_bytes()
                is_here |= self.home in Path(f"/proc/{pid}/cwd").readlink().parents
                found += [pid] if is_here and word in Path(f"/proc/{pid}/cmdline").read_bytes() else []
        return found

    def signal(self, number: signal.Signals, word: bytes = b"") -> None:
        """Goes on until no process has been missed, since they may be starting others."""
        reached: set[int] = set()
        while pids := set(self.processes(word)) - reached:
            for pid in pids:
                with contextlib.suppress(ProcessLookupError):
                    os.kill(pid, number)
            reached |= pids

    def kill_sprag(self) -> None:
        """The worker and the processes of its tasks. Supervisors and their commands live on."""
        self.worker.kill()
        self.worker.wait()
        self.signal(signal.SIGKILL, b"\0cluster\0work\0")

    def lose(self) -> None:
        """The machine, and its disk."""
        self.signal(signal.SIGSTOP)
        self.signal(signal.SIGKILL)
        self.worker.wait()
        wait_for("its processes to end", lambda: not self.processes())
        shutil.rmtree(self.home)
