"""A throwaway place for a program to work in: a home, a git repository, and settings that name the scripted model."""

import contextlib
import json
import os
import resource
import shutil
import socketserver
import subprocess
import tempfile
import threading
from collections.abc import Sequence
from pathlib import Path
from types import TracebackType
from typing import IO, Any, ClassVar, Self

from trials import family
from trials.checks import TrialError, require
from trials.model import Model

Stream = int | IO[bytes] | None

# No trial is meant to reach a compaction unless it lowers this.
_WINDOW_TOKENS = 10_000_000
_USUAL_FILE_LIMIT = 1024
_GIT_SETTINGS = "[user]\nname = Trial\nemail = trial@example.com\n[gc]\nauto = 0\n[maintenance]\nauto = false\n"
_KEEP_OPENCODE_OFFLINE = {
    "OPENCODE_DISABLE_AUTOUPDATE": "1",
    "OPENCODE_DISABLE_DEFAULT_PLUGINS": "1",
    "OPENCODE_DISABLE_LSP_DOWNLOAD": "1",
    "OPENCODE_DISABLE_MODELS_FETCH": "1",
    "npm_config_offline": "true",
}


class World:
    """Leaving it ends every descendant of this process, so worlds that run side by side need a process each.

    `settings`, `variables` and `through` may be changed at any time, and reach the programs that start afterwards.
    """

    _in_use: ClassVar[bool] = False

    def __init__(self, binary: Path, root: Path | None = None, model_host: str = "127.0.0.1") -> None:
        """`root` is an empty folder, for a world whose path matters."""
        require(not World._in_use, "a process can have only one world at a time")
        World._in_use = True
        family.adopt_orphans()
        # /tmp will not do: it is often in memory, where a sync is free, and Sprag's sandbox leaves it writable.
        cache = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache")
        cache.mkdir(parents=True, exist_ok=True)
        self.root = root or Path(tempfile.mkdtemp(prefix="sprag-trial-", dir=cache)).resolve()
        self.home = self.root / "home"
        self.data = self.home / ".local/share"
        self.repo = self.root / "repo"
        self.log = self.root / "output.log"
        self.binary = binary
        self.model = Model(model_host)
        self.settings = _settings(self.model.url)
        self.variables = {
            "PATH": os.environ["PATH"],
            "HOME": str(self.home),
            "XDG_DATA_HOME": str(self.data),
            "PWD": str(self.repo),
            "LANG": "C.UTF-8",
            "TERM": "xterm-256color",
            **_KEEP_OPENCODE_OFFLINE,
        }
        self.through: list[str] = []
        """A command by way of which every program starts."""
        self.held = contextlib.ExitStack()
        """What is to be closed when the world is left."""
        self._started: list[subprocess.Popen[bytes]] = []

        self.home.mkdir()
        self.repo.mkdir()
        self.log.touch()
        (self.home / ".gitconfig").write_text(_GIT_SETTINGS)
        (self.repo / "README.md").write_text("# A project\n")
        self.git("init", "--initial-branch=main")
        self.commit()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, kind: object, error: BaseException | None, trace: TracebackType | None) -> None:
        for process in self._started:
            process.kill()
            process.wait()
        family.end_all()
        self.held.close()
        self.model.close()
        output = self.log.read_text(errors="replace")[-2000:].strip()
        shutil.rmtree(self.root)
        World._in_use = False
        if isinstance(error, TrialError) and output:
            raise TrialError(f"{error}\nThe program's output ended with:\n{output}") from error

    def replace_model(self, model: Model) -> None:
        self.model.close()
        self.model = model
        self.settings["provider"]["trial"]["options"]["baseURL"] = model.url

    def environment(self) -> dict[str, str]:
        # Both Sprag and OpenCode read this variable.
        return {**self.variables, "OPENCODE_CONFIG_CONTENT": json.dumps(self.settings)}

    def spawn(
        self,
        *arguments: str,
        stdin: Stream = subprocess.DEVNULL,
        stdout: Stream = None,
        stderr: Stream = None,
        through: Sequence[str] = (),
    ) -> subprocess.Popen[bytes]:
        """Starts the binary in the repository, by way of the command `through`. Output goes to `log` by default."""
        # A function to run in the child makes the start slower, and some trials time that.
        is_raised = resource.getrlimit(resource.RLIMIT_NOFILE)[0] > _USUAL_FILE_LIMIT
        with self.log.open("ab") as log:
            process = subprocess.Popen(
                [*self.through, *through, self.binary, *arguments],
                cwd=self.repo,
                env=self.environment(),
                stdin=stdin,
                stdout=log if stdout is None else stdout,
                stderr=log if stderr is None else stderr,
                preexec_fn=use_usual_file_limit if is_raised else None,
            )
        self._started.append(process)
        return process

    def serve(self, server: socketserver.BaseServer) -> None:
        """On a thread, until the world is left."""
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        self.held.enter_context(server)
        self.held.callback(server.shutdown)

    def install(self, name: str, script: str) -> Path:
        """Puts a shell script first on the `PATH`."""
        program = self.root / "bin" / name
        program.parent.mkdir(exist_ok=True)
        program.write_text(f"#!/bin/sh\n{script}\n")
        program.chmod(0o755)
        self.variables["PATH"] = f"{program.parent}{os.pathsep}{self.variables['PATH']}"
        return program

    def git(self, *arguments: str) -> str:
        ran = subprocess.run(["git", *arguments], cwd=self.repo, env=self.variables, capture_output=True, text=True)
        require(ran.returncode == 0, f"git {arguments[0]} failed: {ran.stderr}")
        return ran.stdout

    def commit(self) -> None:
        self.git("add", "--all")
        self.git("commit", "--quiet", "--message=Add files")

    def text(self, name: str) -> str | None:
        path = self.repo / name
        return path.read_text() if path.exists() else None


def _settings(model_url: str) -> dict[str, Any]:
    provider = {
        "npm": "@ai-sdk/openai-compatible",
        "options": {"baseURL": model_url, "apiKey": "key-of-the-scripted-model"},
        "models": {"scripted": {"limit": {"context": _WINDOW_TOKENS, "output": 32_000}}},
    }
    return {"model": "trial/scripted", "enabled_providers": ["trial"], "provider": {"trial": provider}}


def use_usual_file_limit() -> None:
    """The program is tried under the soft limit on open files that most users have."""
    _, most = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (min(_USUAL_FILE_LIMIT, most), most))
