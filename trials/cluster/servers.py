"""PostgreSQL, Temporal and a git server, each on a host."""

import json
import os
import shutil
import signal
import subprocess
import tempfile
from collections.abc import Sequence
from pathlib import Path

from trials.checks import UnavailableError, require, wait_for
from trials.cluster.network import Host
from trials.world import World

PASSWORD = "password-of-the-database"
# PostgreSQL refuses to run as root.
_AS_NOBODY = ["setpriv", "--reuid=65534", "--regid=65534", "--clear-groups"]


class Server:
    def __init__(self, world: World, name: str, command: Sequence[str], probe: Sequence[str], host: Host) -> None:
        self.host = host
        self._world, self._name, self._command, self._probe = world, name, command, probe
        self._process: subprocess.Popen[bytes] | None = None

    def start(self) -> None:
        with (self._world.root / f"{self._name}.log").open("ab") as log:
            command = [*self.host.through, *self._command]
            self._process = subprocess.Popen(command, cwd="/", env=self._world.variables, stdout=log, stderr=log)

    def wait(self) -> None:
        def answers() -> bool:
            return subprocess.run(self._probe, env=self._world.variables, capture_output=True).returncode == 0

        wait_for(self._name, answers, every_s=0.1)

    def crash(self) -> None:
        """PostgreSQL takes SIGQUIT for a crash, and ends its own children."""
        if self._process:
            self._process.send_signal(signal.SIGQUIT if self._name == "postgres" else signal.SIGKILL)
            self._process.wait()

    def restart(self) -> None:
        self.start()
        self.wait()


class Postgres(Server):
    def __init__(self, world: World) -> None:
        # The world's folder may lie where only root can go.
        self.folder, host = Path(tempfile.mkdtemp(prefix="sprag-postgres-", dir="/var/tmp")), Host()
        world.held.callback(shutil.rmtree, self.folder)
        os.chown(self.folder, 65534, 65534)
        data, secret = self.folder / "data", self.folder / "password"
        secret.write_text(PASSWORD)
        create = [_program("initdb"), f"-D{data}", "-Usprag", "-Ascram-sha-256", f"--pwfile={secret}", "--no-sync"]
        subprocess.run([*_AS_NOBODY, *create], cwd="/", capture_output=True, check=True)
        (data / "pg_hba.conf").write_text("host all all all scram-sha-256\n")
        self.url = f"postgres://sprag:{PASSWORD}@{host.address}/postgres?sslmode=disable"
        command = [*_AS_NOBODY, _program("postgres"), f"-D{data}", "-k", "", "-h", host.address]
        super().__init__(world, "postgres", command, [_program("pg_isready"), "-h", host.address, "-Usprag"], host)

    def sql(self, statement: str) -> str:
        command = [_program("psql"), "--no-psqlrc", "-Atq", "-vON_ERROR_STOP=1", self.url]
        ran = subprocess.run(command, input=statement, capture_output=True, text=True)
        require(ran.returncode == 0, f"{statement}: {ran.stderr}")
        return ran.stdout.strip()


class Temporal(Server):
    def __init__(self, world: World) -> None:
        host, self.file = Host(), world.root / "temporal.db"
        self.address = f"{host.address}:7233"
        serve = ["server", "start-dev", "--headless", "--ip=0.0.0.0", f"--db-filename={self.file}"]
        # Its disk is not what is measured, and it is only ever killed.
        serve += ["--sqlite-pragma=journal_mode=WAL", "--sqlite-pragma=synchronous=OFF"]
        probe = ["operator", "namespace", "describe", "-n", "default", f"--address={self.address}"]
        super().__init__(world, "temporal", [_program("temporal"), *serve], [_program("temporal"), *probe], host)

    def histories(self) -> str:
        """Of the tasks' workflows, as JSON."""
        listed = json.loads(self._ask("list", "--query=WorkflowType='TaskWorkflow'"))
        return "".join(self._ask("show", f"--workflow-id={it['execution']['workflowId']}") for it in listed)

    def _ask(self, *arguments: str) -> str:
        command = [_program("temporal"), "workflow", *arguments, f"--address={self.address}", "--output=json"]
        return subprocess.run(command, env=self._world.variables, capture_output=True, text=True, check=True).stdout


class Origin(Server):
    """It starts as a copy of the world's repository, and logs each move of a branch."""

    def __init__(self, world: World) -> None:
        host, self.folder = Host(), world.root / "origin.git"
        self.url = f"git://{host.address}/origin.git"
        world.git("clone", "--quiet", "--bare", "--config=core.logAllRefUpdates=true", ".", str(self.folder))
        world.git("remote", "add", "origin", self.url)
        serve = ["git", "daemon", "--export-all", "--enable=receive-pack", "--reuseaddr", f"--base-path={world.root}"]
        super().__init__(world, "origin", serve, ["git", "-C", str(world.repo), "fetch", "origin"], host)

    def git(self, *arguments: str) -> str:
        return self._world.git(f"--git-dir={self.folder}", *arguments)

    def pushes(self, branch: str) -> int:
        log = self.folder / "logs/refs/heads" / branch
        return len(log.read_text().splitlines()) if log.exists() else 0


def _program(name: str) -> str:
    found = shutil.which(name)
    if found is None:
        raise UnavailableError(f"{name} is not on the PATH; conda-forge has postgresql and temporalio-cli")
    return found
