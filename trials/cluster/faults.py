"""One case for each row of the table of faults in docs/cluster.md."""

import contextlib
import signal
import socket
import socketserver
import threading

from trials.checks import require, wait_for
from trials.cluster import network
from trials.cluster.pool import MOVE_PATIENCE_S, Cluster, Machine
from trials.play import Play
from trials.script import shell, use


def _in_long_command(cluster: Cluster, *flags: str) -> Play:
    """A task that has one result, and is in the middle of its second command."""
    witness = cluster.witness
    play = cluster.add(
        "t",
        shell(f"{witness.effect('first')}; echo kept > a"),
        shell(f"{witness.held('second')}; echo late > b"),
        shell(f"{witness.effect('third')}; cat a b > c"),
        flags=flags,
    )
    witness.wait("second")
    return play


def _require_true_result(cluster: Cluster, play: Play) -> None:
    require(cluster.result("t", "c") == "kept\nlate\n", "the running command's file should be there")
    require("seen second" in play.results()[play.call_id(1, 0)], "the model should have its true result")
    cluster.require_no_doubles()


def _require_moved(cluster: Cluster, play: Play, to: Machine) -> None:
    wait_for("the task to go on", lambda: play.attempts(2) or cluster.witness.doubled(), within_s=MOVE_PATIENCE_S)
    cluster.require_no_doubles()
    require(cluster.result("t", "c") == "kept\n", "the files should be those of the last result")
    require("unknown" in play.results()[play.call_id(1, 0)], "the model should be told that the outcome is unknown")
    require(cluster.witness.wait("third") == to.host.address, "the task should have gone on elsewhere")
    cluster.require_no_doubles()


def restart(cluster: Cluster) -> None:
    """A worker restarts promptly, and collects the running command's true result"""
    first = cluster.machine()
    play = _in_long_command(cluster)
    cluster.machine()
    first.kill_sprag()
    cluster.witness.release("second")
    first.start()
    _require_true_result(cluster, play)


def lost(cluster: Cluster) -> None:
    """A machine is lost, and its task goes on elsewhere with its files, its own commits and its undo"""
    first, witness = cluster.machine(), cluster.witness
    odd = "mkdir -p empty deep/er; printf 'x\\r\\n' > deep/er/crlf; chmod 750 deep/er/crlf; ln -s deep link"
    ignored = "echo note.txt > .gitignore; echo ignored > note.txt; git mv README.md OLD.md; git commit -qm Own"
    look = "find . -name .git -prune -o -printf '%p %m %y\\n' | sort; cat note.txt deep/er/crlf; git log -1 --format=%s"
    play = cluster.add(
        "t",
        use("write", filePath="written.txt", content="by the tool\n"),
        shell(f"{odd}; {ignored}"),
        shell(f"{look}; git status --short; pwd"),
        shell(f"{witness.held('long')}; echo late > late"),
        shell(f"{look}; git status --short; pwd"),
    )
    witness.wait("long")
    second = cluster.machine()
    first.lose()
    require(cluster.result("t", "written.txt") == "by the tool\n", "the result should have the first machine's work")
    before, unknown, after = (play.results()[play.call_id(step, 0)] for step in (2, 3, 4))
    require(before == after and str(second.home) in after, f"the restored tree differs:\n{before}\n---\n{after}")
    require("unknown" in unknown, f"the open call should be unknown, not {unknown}")
    require("Own" in cluster.origin.git("log", "--format=%s", "task/t"), "the agent's own commit should be kept")
    cluster.require_no_doubles()

    session = cluster.row("t")["session_id"]
    cluster.sprag("session", "undo", session)
    require("written.txt" not in cluster.tasks.sprag("diff", "t"), "`diff` should show the undo at once")
    wait_for("the undo", lambda: "written.txt" not in cluster.origin.git("ls-tree", "--name-only", "task/t"))


def hold(cluster: Cluster) -> None:
    """With --on-unknown hold, the task waits for a person instead"""
    first = cluster.machine()
    play = _in_long_command(cluster, "--on-unknown=hold")
    second = cluster.machine()
    first.lose()
    cluster.sprag("task", "wait", code=3)
    require("lost with its machine" in cluster.row("t")["activity"], "its row should say why it waits")
    require(play.attempts(2) == 0, "the model should not have been asked yet")
    cluster.sprag("task", "resume", "t")
    _require_moved(cluster, play, second)


def frozen(cluster: Cluster) -> None:
    """A worker is frozen. Its task moves, and when it thaws it ends its commands"""
    first = cluster.machine()
    play = _in_long_command(cluster)
    second = cluster.machine()
    first.signal(signal.SIGSTOP)
    _require_moved(cluster, play, second)
    first.signal(signal.SIGCONT)
    wait_for("the old worker to end its command", lambda: not first.processes(b"curl"))
    wait_for("it to free its folder", lambda: not list(first.folder.glob("ses_*")), every_s=0.1)


def cut_off(cluster: Cluster) -> None:
    """A worker is cut off one way. Its task moves, and the result that it then writes is refused"""
    first, witness = cluster.machine(), cluster.witness
    play = cluster.add(
        "t",
        shell("echo kept > a"),
        shell(f"{witness.held('second')}; echo late > b"),
        shell(f"{witness.held('third')}; cat a b > c"),
    )
    witness.wait("second")
    second = cluster.machine()
    network.cut(cluster.postgres.host, first.host)
    witness.wait("third")
    witness.release("second")
    network.mend(cluster.postgres.host, first.host)
    wait_for("the old process to leave", lambda: not first.processes(b"\0cluster\0work\0"))
    witness.release("third")
    _require_moved(cluster, play, second)


def temporal_down(cluster: Cluster) -> None:
    """Temporal is down. Running work goes on, and nothing new is acknowledged"""
    cluster.machine()
    play = _in_long_command(cluster)
    cluster.temporal.crash()
    said = cluster.sprag("task", "add", "--id=new", "anything", code=1)
    require("Temporal" in said and [row["id"] for row in cluster.tasks.rows()] == ["t"], f"`add` said {said}")
    require("Temporal" in cluster.sprag("cluster", "status", code=1), "`status` should name the fault")
    cluster.witness.release("second")
    _require_true_result(cluster, play)

    more = cluster.world.model.stage(shell("echo more > d"), *play.script[-1:])
    require("is stored" in cluster.sprag("task", "send", "t", more.prompt, code=1), "`send` should say what it did")
    cluster.temporal.restart()
    require(cluster.result("t", "d") == "more\n", "the sweep should pick up what was not signalled")


def postgres_down(cluster: Cluster) -> None:
    """PostgreSQL is down. The running command finishes, no effect starts, and all goes on afterwards"""
    first = cluster.machine()
    play = _in_long_command(cluster)
    cluster.machine()
    cluster.postgres.crash()
    cluster.witness.release("second")
    wait_for("the command to finish", lambda: list(first.folder.glob("ses_*/work/*/t/checkout/b")))
    require("PostgreSQL" in cluster.sprag("task", "list", code=1), "a command should name the fault")
    # Long enough for Temporal to give the attempt up.
    wait_for("the attempt to time out", lambda: "TIMEOUT_TYPE_HEARTBEAT" in cluster.temporal.histories(), every_s=2)
    require("third" not in cluster.witness.effects, "no effect should start without PostgreSQL")
    cluster.postgres.restart()
    _require_true_result(cluster, play)


def lost_reply(cluster: Cluster) -> None:
    """The reply to every commit is lost once, and each is read back"""
    proxy = _ForgetfulProxy(cluster)
    cluster.world.variables["SPRAG_POSTGRES_URL"] = proxy.url
    cluster.machine()
    play = _in_long_command(cluster)
    cluster.witness.release("second")
    _require_true_result(cluster, play)
    stored = int(cluster.postgres.sql("SELECT count(*) FROM sprag.appends"))
    require(proxy.lost >= stored > 10, f"{proxy.lost} replies were lost of {stored} commits")


def delivery(cluster: Cluster) -> None:
    """A machine dies just before origin takes its push, and another just after. The branch is pushed once"""
    hooks, witness = cluster.origin.folder / "hooks", cluster.witness
    for hook, name, code in [("pre-receive", "before", 1), ("post-receive", "after", 0)]:
        (hooks / hook).write_text(f"#!/bin/sh\nmkdir {name} 2>/dev/null || exit 0\n{witness.held(name)}\nexit {code}\n")
        (hooks / hook).chmod(0o755)
    machine = cluster.machine()
    cluster.add("t", shell(f"{witness.effect('only')}; echo result > a"))
    for name in "before", "after":
        witness.wait(name)
        machine.lose()
        witness.release(name)
        machine = cluster.machine()
    require(cluster.result("t", "a") == "result\n", "the result should be on origin")
    require(cluster.origin.pushes("task/t") == 1, "the branch should have moved once")
    require(cluster.origin.git("rev-parse", "task/t").strip() == cluster.row("t")["commit"], "to the logged commit")
    cluster.require_no_doubles()


class _ForgetfulProxy(socketserver.ThreadingTCPServer):
    """Lets each new commit through to PostgreSQL, and closes the connection instead of passing on the reply."""

    daemon_threads = True

    def __init__(self, cluster: Cluster) -> None:
        super().__init__((network.HUB, 0), _Relay)
        self.target = cluster.postgres.host.address
        self.url = cluster.postgres.url.replace(self.target, f"{network.HUB}:{self.server_address[1]}")
        self.seen: set[bytes] = set()
        self.lost = 0
        cluster.world.serve(self)


class _Relay(socketserver.BaseRequestHandler):
    server: _ForgetfulProxy

    def handle(self) -> None:
        is_mute = threading.Event()
        with socket.create_connection((self.server.target, 5432)) as database, contextlib.suppress(OSError):
            threading.Thread(target=self._replies, args=[database, is_mute], daemon=True).start()
            while sent := self.request.recv(1 << 20):
                commit = sent.partition(b"sprag.append(")[2][:400]
                if commit and commit not in self.server.seen:
                    self.server.seen.add(commit)
                    self.server.lost += 1
                    is_mute.set()
                database.sendall(sent)

    def _replies(self, database: socket.socket, is_mute: threading.Event) -> None:
        with contextlib.suppress(OSError):
            while (reply := database.recv(1 << 20)) and not is_mute.is_set():
                self.request.sendall(reply)
            self.request.shutdown(socket.SHUT_RDWR)
