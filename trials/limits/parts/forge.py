"""The limits on a forge's answers, and on a pull request. The values are those of docs/forges.md."""

import json
import sys

from trials.checks import wait_for
from trials.gated import FINE, Gated, only
from trials.limits import gh
from trials.limits.case import CUT, KIB, MIB, WHOLE, Case, text
from trials.limits.part import Part
from trials.limits.wait import DAY, MINUTE, Look, Wait
from trials.world import World

_URL = "https://forge.invalid/owner/name"
_USUAL = {"checks": 1, "conclusion": "success", "answer_bytes": 0, "log_bytes": 0, "outages": 0, "delay_s": 0}


class Publisher:
    """A gate whose origin seems to be on a forge."""

    def __init__(self, world: World) -> None:
        self._world, self._folder = world, world.root / "forge"
        self._folder.mkdir()
        world.install("gh", f"exec '{sys.executable}' -IS '{gh.__file__}' '{self._folder}' \"$@\"")
        review = {"instructions": world.model.stage(FINE).prompt}
        self._gated = Gated(world, {"review": review, "auto_fix": {"ci": 0}, "ci": {"poll_seconds": 1}})
        world.git("remote", "set-url", "origin", _URL)
        world.git("config", f"url.{self._gated.origin}.insteadOf", _URL)

    def publish(self, **script: object) -> str:
        """How the run ends."""
        self._push(script)
        return wait_for("the run to end", self._gated.ending, every_s=0.1)

    def describe(self, subjects: list[str], field: str) -> str:
        """A field of the pull request for commits with these subjects."""
        self._world.git("reset", "--soft", "main")
        for subject in subjects:
            (self._folder / "message").write_text(subject)
            self._world.git("commit", "--allow-empty", f"--file={self._folder / 'message'}")
        self.publish(conclusion="failure")
        value = json.loads((self._folder / "pull.json").read_bytes())[field]
        return f"{len(value.encode())} bytes: {value}"

    def call(self) -> Look:
        self._push({"delay_s": DAY})
        wait_for("a call", (self._folder / "requests").exists)
        return self._gated.ending

    def watch(self, **script: object) -> Look:
        self._push(script)
        requests = self._folder / "requests"
        wait_for("a look", lambda: requests.exists() and "pulls/1" in requests.read_text())
        return self._gated.ending

    def _push(self, script: dict[str, object]) -> None:
        (self._folder / "script.json").write_text(json.dumps({**_USUAL, "origin": str(self._gated.origin), **script}))
        self._gated.push(only("review", "push"))


PASSED = r"\Apassed"

# fmt: off
CASES: list[Case[Publisher]] = [
    Case("Forge: an answer", 32 * MIB, 1024 * MIB, PASSED, r"\Awaiting.*over 32 MiB",
         lambda it, n: it.publish(answer_bytes=n)),
    Case("Forge: a listing", 5000, 1_000_000, PASSED, r"\Awaiting.*more than 50 pages",
         lambda it, n: it.publish(checks=n), margin=1),
    Case("Forge: failed lookups that it sits out", 5, 1000, PASSED, r"\Awaiting.*cannot look up",
         lambda it, n: it.publish(outages=n)),
    Case("Forge: failures with a log", 8, 4000, r"\A(?!.*Only the first).*START", "Only the first 8",
         lambda it, n: it.publish(checks=n, conclusion="failure")),
    Case("Forge: a log", 32 * KIB, 1024 * MIB, "START +END", "START.*bytes left out.*END",
         lambda it, n: it.publish(log_bytes=n, conclusion="failure")),
    Case("Forge: a title", 255, 16 * MIB, WHOLE, CUT + "255 bytes",
         lambda it, n: it.describe([text(n)], "title")),
    Case("Forge: a body", 64_000, 16 * MIB, WHOLE, CUT + r"(64000|63\d{3}) bytes.*cut short",
         lambda it, n: it.describe(["First", text(n)], "body"), margin=500),
]

WAITS: list[Wait[Publisher]] = [
    Wait("Forge: a call", 2 * MINUTE, r"\Awaiting.*timed out", Publisher.call),
    Wait("Forge: the first check", 5 * MINUTE, r"\Awaiting.*no check", lambda it: it.watch(conclusion="skipped")),
]
# fmt: on

PART = Part(Publisher, CASES, WAITS)
