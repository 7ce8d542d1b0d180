"""The limits on the life of a gate's run and of its worker. The values are those of docs/gate.md."""

import contextlib
import dataclasses
import fcntl
import os
import signal
from pathlib import Path

from trials import family
from trials.checks import wait_for
from trials.gated import FINE, Gated, only
from trials.limits.case import KIB, MIB, Case
from trials.limits.part import Part
from trials.limits.wait import DAY, MINUTE, Look, Wait
from trials.script import Reply
from trials.world import World


class Runner:
    def __init__(self, world: World) -> None:
        self._world = world
        # The sandbox lets a test command write to the cache.
        self._begun = world.home / ".cache/begun"
        self._begun.parent.mkdir(exist_ok=True)
        self._hang = f"echo > '{self._begun}'; exec sleep {DAY}"

    def repeat(self, runs: int) -> str:
        """The ids of the runs that are kept, of so many."""
        gated = Gated(self._world, {})
        for run in range(runs):
            gated.push("wait", only(), branch=f"topic-{run}")
        wait_for("the last worker to end", lambda: not family.living())
        return f"{len(gated.sprag('list', '--json').splitlines())} of {runs} are kept"

    def race(self, moves: int) -> str:
        """How a run ends if somebody pushes to origin's branch during so many of its reviews."""

        def move() -> None:
            if len(review.requests) <= moves:
                origin = ["-C", str(gated.origin)]
                commit = self._world.git(*origin, "commit-tree", "-p", "topic", "-m", "Move on", "topic^{tree}")
                self._world.git(*origin, "update-ref", "refs/heads/topic", commit.strip())

        review = self._world.model.stage(dataclasses.replace(FINE, on_request=move))
        gated = Gated(self._world, {"review": {"instructions": review.prompt}})
        self._world.git("push", "origin", "main:topic")
        gated.push("wait", only("review", "push"))
        return wait_for("the run to end", gated.ending)

    def kill(self, deaths: int) -> str:
        """The state of a run after so many of its workers were killed in one step."""
        gated = self._hanging_test()
        for _ in range(deaths):
            if gated.ending():
                break
            worker = self._worker(gated)
            os.kill(worker, signal.SIGKILL)
            os.waitpid(worker, 0)
        return gated.ending() or "running"

    def babble(self, size: int) -> str:
        """How a run ends if the connection to origin prints so much."""
        gated = self._by_ssh(f"yes | head -c {size} >&2")
        gated.push("wait", only())
        return wait_for("the run to end", gated.ending)

    def admission(self) -> Look:
        gated = Gated(self._world, {})
        lock = gated.folder() / "lock"
        fcntl.flock(self._world.held.enter_context(lock.open("a")), fcntl.LOCK_EX)
        push = gated.start_push()
        wait_for("the hook to open the lock", lambda: any(_has_open(pid, lock) for pid in family.living()))
        return self._world.last_words(push)

    def agent(self) -> Look:
        review = self._world.model.stage(Reply(tokens=["x"] * 100_000, pace_s=0.02))
        gated = Gated(self._world, {"review": {"instructions": review.prompt}})
        gated.push()
        wait_for("the review to begin", lambda: review.requests)
        return gated.ending

    def git(self) -> Look:
        return self._hanging_git().ending

    def cancel(self) -> Look:
        """Git does not hear of a cancel."""
        self._hanging_git()
        return self._world.last_words(self._world.spawn("gate", "respond", "abort"))

    def stop(self) -> Look:
        """Of a worker that is frozen."""
        os.kill(self._worker(self._hanging_test()), signal.SIGSTOP)
        return self._world.last_words(self._world.spawn("gate", "respond", "abort"))

    def _hanging_test(self) -> Gated:
        gated = Gated(self._world, {"commands": {"test": self._hang}})
        gated.push(only("test"))
        wait_for("the test to begin", self._begun.exists)
        return gated

    def _hanging_git(self) -> Gated:
        gated = self._by_ssh(self._hang)
        gated.push(only())
        wait_for("git to connect", self._begun.exists)
        return gated

    def _by_ssh(self, first: str) -> Gated:
        """A script plays ssh, and does this before it serves origin."""
        gated, ssh = Gated(self._world, {}), self._world.root / "ssh"
        ssh.write_text(f'{first}\nexec sh -c "$2"\n')
        self._world.git("config", "core.sshCommand", f"sh '{ssh}'")
        self._world.git("config", "ssh.variant", "simple")
        self._world.git("remote", "set-url", "origin", f"localhost:{gated.origin}")
        return gated

    def _worker(self, gated: Gated) -> int:
        def named() -> int | None:
            pids = (int(file.read_text() or 0) for file in gated.folder().glob("runs/*/pid"))
            return next((pid for pid in pids if pid in family.living()), None)

        return wait_for("a worker", named)


def _has_open(pid: int, path: Path) -> bool:
    with contextlib.suppress(FileNotFoundError, ProcessLookupError):
        return path in map(Path.readlink, Path(f"/proc/{pid}/fd").iterdir())
    return False


# fmt: off
CASES: list[Case[Runner]] = [
    Case("Gate: runs kept", 200, 260, "200 of 200", "200 of", Runner.repeat),
    Case("Gate: returns to `rebase`", 3, 100, r"\Apassed", r"\Awaiting.*moved 3 times", Runner.race),
    Case("Gate: deaths of a worker", 10, 100, r"\Arunning", r"\Afailed.*more than 10 times", Runner.kill),
    Case("Gate: the output of git", 64 * MIB, 4096 * MIB, r"\Apassed", "over 64 MiB", Runner.babble, margin=KIB),
]

WAITS: list[Wait[Runner]] = [
    Wait("Gate: another push", 2 * MINUTE, "another push still holds", Runner.admission),
    Wait("Gate: an agent's task", 30 * MINUTE, "time", Runner.agent),
    Wait("Gate: a git command", 30 * MINUTE, "over 30 minutes", Runner.git),
    Wait("Gate: a cancelled step", 20, "cancelled", Runner.cancel, true_clock=True),
    Wait("Gate: a worker that does not stop", MINUTE, "does not stop", Runner.stop, true_clock=True),
]
# fmt: on

PART = Part(Runner, CASES, WAITS)
