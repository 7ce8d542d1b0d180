"""The limits of `sprag session import`."""

import json
import subprocess
from collections.abc import Sequence
from typing import Any

from trials.checks import PATIENCE_S, require, time_limit
from trials.limits.case import KIB, MIB, Case, text
from trials.limits.invocation import Invocation
from trials.limits.part import Part
from trials.world import World

_TIME = {"created": 1_700_000_000_000}


class Importer:
    """The ways in for an export. Each returns what came of it as text."""

    def __init__(self, world: World) -> None:
        self._world = world
        self._file = world.root / "export.json"

    def fill(self, size: int) -> str:
        """Messages of 1 MiB, and spaces for the rest."""
        # This limit is as large as the usual cap.
        self._world.through = ["prlimit", f"--data={2048 * MIB}"]
        head, _, tail = _export(messages=["MESSAGES"]).partition('"MESSAGES"')
        with self._file.open("w") as file:
            file.write(head)
            for turn in range(size // MIB - 1):
                file.write(("," if turn else "") + json.dumps(_message(turn, text(MIB))))
            file.write(tail.ljust(size - file.tell()))
        return self._import()

    def turns(self, count: int) -> str:
        return self.bring(_export(messages=[_message(turn, "Hello") for turn in range(count)]))

    def sessions(self, count: int) -> str:
        """Sprag's own export of a session with one subagent, in which that subagent is repeated."""
        self.bring(_export())
        self.bring(_export(id="ses_child", parentID="ses_past"))
        export = self._exported()
        parent, child = export["sessions"]
        Invocation(self._world, "session", "delete", parent["id"]).finish()
        export["sessions"] = [parent, *({**child, "id": f"ses_{n}"} for n in range(count - 1))]
        return self.bring(json.dumps(export))

    def title(self, title: str) -> str:
        ending = self.bring(_export(title=title))
        require(ending.endswith("status 0"), ending)
        return str(self._exported()["sessions"][0]["title"])

    def bring(self, export: str) -> str:
        self._file.write_text(export)
        return self._import()

    def _import(self) -> str:
        return Invocation(self._world, "session", "import", str(self._file)).finish()

    def _exported(self) -> Any:
        """The latest session."""
        process = self._world.spawn("session", "export", "--format=json", stdout=subprocess.PIPE)
        with time_limit(process, PATIENCE_S):
            output = process.communicate()[0]
        require(process.returncode == 0, f"an export exited with {process.returncode}")
        return json.loads(output)


def _export(messages: Sequence[object] = (), **info: str) -> str:
    """As OpenCode writes it."""
    return json.dumps({"info": {"id": "ses_past", "title": "Past", "time": _TIME, **info}, "messages": messages})


def _message(turn: int, words: str) -> object:
    return {"info": {"role": "user", "id": f"msg_{turn}", "time": _TIME}, "parts": [{"type": "text", "text": words}]}


TAKEN = r"\AImported.*status 0"

# fmt: off
CASES: list[Case[Importer]] = [
    Case("Import: an export", 512 * MIB, 1024 * MIB, TAKEN, "over 512 MiB",
         Importer.fill),
    Case("Import: sessions", 10_000, 50_000, TAKEN, "1 to 10000 sessions",
         Importer.sessions),
    Case("Import: turns of a session", 20_000, 200_000, TAKEN, "over 20000 turns",
         Importer.turns),
    Case("Import: bytes before the JSON", 4 * KIB, 64 * MIB, TAKEN, "not an export",
         lambda it, n: it.bring(text(n) + _export())),
    Case("Import: a title", 1000, 8 * MIB, r"\Aé{997}END\Z", r"\Aé{998}(EN|éé)\Z",
         lambda it, n: it.title(text(n, "é"))),
]
# fmt: on

PART = Part(Importer, CASES)
