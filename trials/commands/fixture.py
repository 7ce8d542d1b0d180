"""Make the data of format 1 that crates/sprag/tests/it/format_1 opens. Run it with a build of commit 12d5d9d."""

import argparse
import json
import shutil
import signal
import subprocess
import tarfile
import threading
import time
from pathlib import Path

from trials.checks import PATIENCE_S, require, wait_for
from trials.gated import Gated
from trials.native import Session
from trials.play import Play
from trials.script import DONE, Reply, shell, use, write
from trials.server import Server
from trials.world import World

# The stored data names this folder. The test replaces it with its own.
_ROOT = Path("/tmp/sprag-format-1")
_ARCHIVE = Path(__file__).parents[2] / "crates/sprag/tests/it/format_1/stored.tar.gz"
# It needs a stored copy for `modified` and `untracked`, and git's blobs for `committed`, `deleted` and `tool`.
_UPHEAVAL = (
    "for name in committed modified untracked; do echo command >> $name; done; rm deleted; chmod +x tool; "
    r"mkdir new; printf '\0\377' > new/binary; ln -s committed link"
)


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--out", type=Path, default=_ARCHIVE, help="default: the test's archive")


def run(options: argparse.Namespace) -> None:
    # The gate's hook names the program, so that must have a neutral path too.
    (_ROOT / "bin").mkdir(parents=True)
    with World(Path(shutil.copy(options.bin, _ROOT / "bin/sprag")), _ROOT) as world:
        maker = _Maker(world)
        maker.history()
        maker.undo()
        maker.held()
        maker.receipt()
        maker.gate()
        maker.waiting()
        maker.cut_off()
        maker.pack(options.out)


class _Maker:
    """Each case has a folder of its own, and the first prompt of its session starts with its name in brackets."""

    def __init__(self, world: World) -> None:
        self._world = world
        self._server = Server(world)
        self._sessions: dict[str, str] = {}

    def history(self) -> None:
        """Finished turns with a subagent, an artifact and a compaction; their snapshot and their export."""
        session = self._open("history")
        survey = self._stage(shell("echo surveyed"), Reply(tokens=["The survey is done."]))
        self._perform(session, "history", _task(survey.prompt), shell("yes line | head -n 30000"))
        session.post("compact")
        self._perform(session, "after the summary")
        (_ROOT / "snapshot.json").write_text(json.dumps(session.snapshot()))
        (_ROOT / "export.json").write_text(self._sprag("session", "export", session.id, "--format=json"))

    def undo(self) -> None:
        """Three turns that changed files, of which the last has been undone."""
        folder = self._repository("undo")
        session = self._open("undo")
        edited = str(folder / "edited")
        edit = use("edit", filePath=edited, oldString="two", newString="TWO")
        self._perform(session, "edit", use("read", filePath=edited), edit, write(folder / "written", "written\n"))
        self._perform(session, "command", shell(f"{_UPHEAVAL}; git commit -qm Change committed"))
        self._perform(session, "undone", write(folder / "undone", "undone\n"))
        session.post("undo")

    def held(self) -> None:
        """A `sprag run` that was killed while it waited for the model."""
        folder = self._folder("held")
        play = self._stalling()
        process = self._world.spawn("run", f"--dir={folder}", "--message-id=held-1", f"[held] {play.prompt}")
        wait_for("the second request", lambda: play.attempts(1))
        process.kill()
        process.wait()
        listed = self._server.client.get("/sessions")["sessions"]
        self._sessions["held"] = next(each["id"] for each in listed if each["directory"] == str(folder))
        require(Session(self._server.client, self._sessions["held"]).message("held-1")["state"] == "held", "not held")
        (_ROOT / "held.txt").write_text(f"[held] {play.prompt}")

    def receipt(self) -> None:
        play = self._stage(shell("echo once >> tally"), Reply(tokens=["The receipt's answer."]))
        folder = self._folder("receipt")
        self._sprag("run", f"--dir={folder}", "--via=sprag", "--auto", "--message-id=receipt-1", play.prompt)
        play.verify()
        (_ROOT / "receipt.txt").write_text(play.prompt)

    def gate(self) -> None:
        """A run that waits for a decision on its review."""
        finding = {"severity": "warning", "action": "ask-user", "file": "change", "description": "Is this wanted?"}
        review = self._stage(use("StructuredOutput", findings=[finding], summary="One doubt"))
        commands = {"test": "test -f change", "lint": "true"}
        gated = Gated(self._world, {"commands": commands, "review": {"instructions": review.prompt}})
        require(gated.push(), "the push was refused")
        ending = wait_for("the run to wait", gated.ending)
        require(ending.startswith("waiting") and "Is this wanted?" in ending, ending)

    def waiting(self) -> None:
        """Turns that wait for a permission, for a subagent's permission, and for the answer to a question."""
        asking = shell("touch asked; echo once >> tally")
        session = self._open("permission")
        self._send(session, "permission", self._stage(asking, DONE))
        session.request()

        session = self._open("subagent")
        self._send(session, "subagent", self._stage(_task(f"[child] {self._stage(asking, DONE).prompt}"), DONE))
        session.request()

        question = {"question": "Which?", "header": "Choice", "options": [{"label": "A", "description": "The first"}]}
        play = self._stage(use("question", questions=[question]), DONE)
        client, place = self._server.client, f"?directory={self._folder('question')}"
        self._sessions["question"] = client.post(f"/session{place}", {"title": "A question"})["id"]
        parts = [{"type": "text", "text": f"[question] {play.prompt}"}]
        client.post(f"/session/{self._sessions['question']}/prompt_async{place}", {"parts": parts})
        wait_for("the question", lambda: client.get(f"/question{place}"))

    def cut_off(self) -> None:
        """Kills the server while one turn waits for the model, with another queued, and one for its command."""
        session, play = self._open("acknowledged"), self._stalling()
        self._send(session, "acknowledged", play)
        wait_for("the second request", lambda: play.attempts(1))
        self._send(session, "queued", self._stage(DONE))

        self._repository("uncollected")
        session = self._open("uncollected")
        pause = "echo once >> ../started; until [ -e ../go ]; do sleep 0.01; done"
        self._send(session, "uncollected", self._stage(shell(f"{pause}; {_UPHEAVAL}; echo finished; exit 7"), DONE))
        wait_for("the command", (_ROOT / "started").exists)
        self._server.stop(signal.SIGKILL)
        (_ROOT / "go").touch()
        records = list((self._world.data / "sprag/spool").glob(f"{session.id}@*.record"))
        wait_for("its status", lambda: any("ended_at" in record.read_text() for record in records))
        wait_for("its supervisor to end", lambda: not any(records[0].parent.glob(f"{session.id}@*.control")))

    def pack(self, archive: Path) -> None:
        index = {"made_at": time.time_ns() // 1_000_000, "sessions": self._sessions}
        (_ROOT / "index.json").write_text(json.dumps(index))

        def neutral(entry: tarfile.TarInfo) -> tarfile.TarInfo | None:
            is_left_out = entry.name in ("bin/sprag", "output.log", "go") or entry.name.endswith(".sample")
            entry.uid, entry.gid, entry.uname, entry.gname = 0, 0, "", ""
            return None if is_left_out else entry

        with tarfile.open(archive, "w:gz") as packed:
            # The home comes first. A file that is born before a command's mark does not count as made by the command.
            for path in sorted(_ROOT.iterdir(), key=lambda path: (path != self._world.home, path)):
                packed.add(path, path.name, filter=neutral)

    def _folder(self, name: str) -> Path:
        (_ROOT / name).mkdir(exist_ok=True)
        return _ROOT / name

    def _repository(self, name: str) -> Path:
        folder = self._folder(name)
        for file in ("committed", "modified", "deleted", "tool"):
            (folder / file).write_text(f"{file}\n")
        (folder / "edited").write_text("one\ntwo\nthree\nfour\n")
        # Git's index vouches only for files that are older than it is.
        time.sleep(1.1)
        for arguments in (["init", "--initial-branch=main"], ["add", "--all"], ["commit", "--message=Add files"]):
            self._world.git("-C", str(folder), *arguments)
        (folder / "modified").write_text("modified\nby the user\n")
        (folder / "untracked").write_text("untracked\n")
        return folder

    def _open(self, name: str) -> Session:
        session = Session.open(self._server.client, self._folder(name))
        self._sessions[name] = session.id
        return session

    def _stage(self, *script: Reply) -> Play:
        return self._world.model.stage(*script)

    def _stalling(self) -> Play:
        return self._stage(shell("echo once >> tally"), Reply(tokens=["Half an ans"], stall=threading.Event()))

    def _send(self, session: Session, name: str, play: Play) -> str:
        return session.send(play, text=f"[{name}] {play.prompt}")

    def _perform(self, session: Session, name: str, *steps: Reply) -> None:
        play = self._stage(*steps, DONE)
        session.expect(self._send(session, name, play), "answered")
        play.verify()

    def _sprag(self, *arguments: str) -> str:
        process = self._world.spawn(*arguments, stdout=subprocess.PIPE)
        output = process.communicate(timeout=PATIENCE_S)[0].decode()
        require(process.returncode == 0, f"`{arguments[0]}` exited with {process.returncode}")
        return output


def _task(prompt: str) -> Reply:
    return use("task", description="A job", subagent_type="general", prompt=prompt)
