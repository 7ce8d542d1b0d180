"""The gate's limits on what is pushed, and on what its agents say. The values are those of docs/gate.md."""

from collections.abc import Mapping, Sequence

from trials.gated import FINE, Gated, only
from trials.limits.case import CUT, KIB, MIB, WHOLE, Case, text
from trials.limits.part import Part
from trials.script import Reply, shell, use
from trials.world import World


class Pusher:
    """The ways in for an input. Each returns what came of it as text."""

    def __init__(self, world: World) -> None:
        self._world = world

    def intend(self, intent: str) -> str:
        return self._push(Gated(self._world, {}), f"intent={intent}", only())

    def crowd(self, runs: int) -> str:
        """The last push, of so many whose tests do not end."""
        gated = Gated(self._world, {"commands": {"test": "sleep 3600"}})
        return [self._push(gated, only("test"), branch=f"topic-{run}") for run in range(runs)][-1]

    def change(self, files: Mapping[str, str]) -> str:
        """What the reviewer is sent."""
        review = self._world.model.stage(FINE)
        gated = Gated(self._world, {"review": {"instructions": review.prompt}})
        (self._world.repo / "change").unlink()
        for name, content in files.items():
            (self._world.repo / name).write_text(content)
        self._world.commit()
        ending = self._push(gated, "wait", only("review"))
        return review.last_body.decode() or ending

    def find(self, descriptions: Sequence[str]) -> str:
        """Whether a review with these findings is taken."""
        findings = [{"severity": "info", "action": "no-op", "description": each} for each in descriptions]
        review = self._world.model.stage(use("StructuredOutput", findings=findings), FINE)
        ending = self._push(Gated(self._world, {"review": {"instructions": review.prompt}}), "wait", only("review"))
        return f"sent back, then {ending}" if review.attempts(1) else ending

    def fix(self, summary: str) -> str:
        """The subject of the commit."""
        fix = self._world.model.stage(shell("touch fixed"), use("StructuredOutput", summary=summary))
        gated = Gated(self._world, {"commands": {"test": f"test -f fixed || ! echo {fix.prompt}"}})
        self._push(gated, "wait", only("test"))
        return str(gated.status()["fixes"])

    def say(self, size: int) -> str:
        """The end of the log of an agent that says so much."""
        chatter = [Reply(tokens=[text(MIB, "x" * 99 + "\n")], calls=shell(f": {n}").calls) for n in range(size // MIB)]
        review = self._world.model.stage(*chatter, Reply(tokens=["Over"], calls=FINE.calls))
        gated = Gated(self._world, {"review": {"instructions": review.prompt}})
        self._push(gated, only("review"))
        gated.sprag("wait")
        return gated.sprag("logs", "review")[-200:]

    def print(self, size: int) -> str:
        """The log of a command that prints so much."""
        gated = Gated(self._world, {"commands": {"test": f"yes | head -c {size - 3}; printf EN; printf D"}})
        self._push(gated, only("test"))
        gated.sprag("wait")
        return gated.sprag("logs", "test")

    def set(self, **settings: object) -> str:
        return self._push(Gated(self._world, {"commands": {"test": "true"}, **settings}), "wait", only("test"))

    def _push(self, gated: Gated, *options: str, branch: str = "topic") -> str:
        self._world.log.write_text("")
        passed = gated.push(*options, branch=branch)
        return "taken" if passed else self._world.log.read_text()


TAKEN = r"\Ataken"

# fmt: off
CASES: list[Case[Pusher]] = [
    Case("Gate: an intent", 32 * KIB, 63 * KIB, TAKEN, "32 KiB",
         lambda it, n: it.intend(text(n))),
    Case("Gate: active runs", 32, 64, TAKEN, "32 runs are active",
         lambda it, n: it.crowd(n)),
    Case("Gate: a diff in a prompt", 120_000, 64 * MIB, "xEND", r"\A(?!.*xEND).*It is cut here",
         lambda it, n: it.change({"f": text(n)}), margin=KIB),
    Case("Gate: files named in a prompt", 300, 10_000, r"\A(?!.*and \d+ more).*<diff>", r"and \d+ more",
         lambda it, n: it.change({f"{file}": "" for file in range(n)})),
    Case("Gate: findings", 100, 50_000, TAKEN, "sent back, then taken",
         lambda it, n: it.find([f"{finding}" for finding in range(n)])),
    Case("Gate: a finding's description", 4000, 15 * MIB, TAKEN, "sent back, then taken",
         lambda it, n: it.find([text(n)])),
    Case("Gate: a fix's subject", 72, 15 * MIB, WHOLE, CUT + ".*xxx",
         lambda it, n: it.fix(text(n - len("sprag(test): ")))),
    Case("Gate: a step's log", 16 * MIB, 30 * MIB, "Over", r"\A(?!.*Over).*xxx",
         lambda it, n: it.say(n), margin=MIB),
    Case("Gate: a command's output in the log", 256 * KIB, 1024 * MIB, r"\A(?!.*goes on).*END", "goes on.*END",
         lambda it, n: it.print(n)),
    Case("Gate: a number of fixes", 10, 2**64, TAKEN, "auto_fix",
         lambda it, n: it.set(auto_fix={"test": n})),
    Case("Gate: a time in the settings", 7 * 24 * 3600, 2**64, TAKEN, "command_timeout_seconds",
         lambda it, n: it.set(command_timeout_seconds=n)),
]
# fmt: on

PART = Part(Pusher, CASES)
