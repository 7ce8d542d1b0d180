"""Calls whose effects can be counted on the disk."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from trials.checks import require
from trials.crashes.history import results
from trials.model import Model
from trials.script import DONE, Call, Reply, shell, use, write


@dataclass(frozen=True)
class Chore:
    name: str
    call: Call
    times: Callable[[], int]
    """How often it has happened."""


def append(folder: Path, name: str) -> Chore:
    command = shell(f"echo {name} >> tally; echo ran-{name}", shows=f"ran-{name}\n[Exit code 0]")
    return Chore(f"the command {name}", command.calls[0], lambda: _lines(folder / "tally").count(name))


def move(folder: Path) -> Chore:
    """Makes the file that it needs."""
    (folder / "source").write_text("moved\n")
    command = shell("mkdir target && mv source target/ && echo ran-move", shows="ran-move\n[Exit code 0]")
    return Chore("the move", command.calls[0], lambda: _lines(folder / "target/source").count("moved"))


def create(folder: Path) -> Chore:
    path = folder / "new/folder/notes.txt"
    call = replace(write(path, "note\n").calls[0], shows="notes.txt")
    return Chore("the write", call, lambda: _lines(path).count("note"))


def patch(folder: Path) -> Chore:
    """Makes the files that it needs."""
    for name in ("first", "second", "doomed"):
        (folder / name).write_text("old\n")
    updates = "".join(f"*** Update File: {name}\n@@\n old\n+new\n" for name in ("first", "second"))
    text = f"*** Begin Patch\n{updates}*** Add File: third\n+new\n*** Delete File: doomed\n*** End Patch"

    def times() -> int:
        counts = [_lines(folder / name).count("new") for name in ("first", "second", "third")]
        require(len({*counts, int(not (folder / "doomed").exists())}) == 1, f"the patch was applied in part: {counts}")
        return counts[0]

    return Chore("the patch", use("apply_patch", "changed first", patchText=text).calls[0], times)


class Errand:
    """One turn. Each of `steps` is a reply, with a call for each of its chores."""

    def __init__(self, model: Model, *steps: Sequence[Chore], last: Reply = DONE) -> None:
        self._steps = steps
        replies = [Reply(tokens=["Next."], calls=[chore.call for chore in step]) for step in steps]
        self.play = model.stage(*replies, last, record=True)

    def verify_at_most_once(self) -> None:
        for chore in (chore for chores in self._steps for chore in chores):
            require(chore.times() <= 1, f"doubled effect: {chore.name} happened {chore.times()} times")

    def verify(self, *, supervisor_died: bool = False) -> int:
        """Each chore happened once, and the model knows. Returns how many commands were rightly left unknown."""
        self.verify_at_most_once()
        told, unknown = results(self.play), 0
        for step, chores in enumerate(self._steps):
            for index, chore in enumerate(chores):
                result, times = told.get(self.play.call_id(step, index), "nothing"), chore.times()
                if times == 1 and chore.call.shows in result:
                    continue
                is_excused = supervisor_died and chore.call.tool == "bash" and "outcome is unknown" in result
                require(is_excused, f"{chore.name} happened {times} times, and the model was told {result!r:.300}")
                unknown += 1
        return unknown


def _lines(path: Path) -> list[str]:
    return path.read_text().splitlines() if path.exists() else []
