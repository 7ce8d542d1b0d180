"""The limits of the first run, and of the trial request that it shares with `sprag doctor --online`."""

import os
from collections.abc import Callable

from trials.checks import wait_for
from trials.limits.case import MIB, Case
from trials.limits.invocation import Invocation
from trials.limits.model_server import ModelServer, listing
from trials.limits.part import Part
from trials.limits.wait import MINUTE, Look, Wait
from trials.terminal import CTRL_D
from trials.world import World


class Newcomer:
    """The ways in for a server's answer, which return the output, and the ways to keep the dialogue waiting."""

    def __init__(self, world: World) -> None:
        self._world, self._server = world, ModelServer(world)

    def first_run(self, *answers: str) -> Invocation:
        """Types the server's address and the answers ahead, and gives up at any further question."""
        self._world.settings = {}
        keyboard, device = os.openpty()
        self._world.held.callback(os.close, keyboard)
        os.write(keyboard, "\n".join([self._server.url, *answers, CTRL_D]).encode())
        login = Invocation(self._world, "auth", "login", stdin=device)
        os.close(device)
        return login

    def doctor(self) -> Invocation:
        self._world.settings["provider"]["trial"]["options"]["baseURL"] = self._server.url
        return Invocation(self._world, "doctor", "--online")

    def choose(self, models: str) -> str:
        """Types the name `last`, whether that is shown or not."""
        self._server.models = models
        return self.first_run("last").finish().partition("or URL: ")[2]

    def refuse(self, times: int, start: Callable[["Newcomer"], Invocation]) -> str:
        self._server.refusals = times
        ending = start(self).finish()
        return f"Asked {self._server.asked} times: {ending}"

    def stall_list(self) -> Look:
        self._server.models = None
        return self.first_run().ending

    def stall_reply(self, start: Callable[["Newcomer"], Invocation]) -> Look:
        self._server.reply = None
        invocation = start(self)
        wait_for("the trial request", lambda: self._server.asked)
        return invocation.ending


# fmt: off
CASES: list[Case[Newcomer]] = [
    Case("First run: a list of models", 16 * MIB, 256 * MIB, "2  last.*last works", "over 16 MiB.*by name.*last works",
         lambda it, n: it.choose(listing(["first", "last"]).rjust(n))),
    # Far past it, the list is still within 16 MiB.
    Case("First run: models shown", 20, 900_000, "20  last\nModel.*last works", r"20  19\n +and \d+ more.*last works",
         lambda it, n: it.choose(listing([*map(str, range(n - 1)), "last"]))),
    Case("First run: retries of the trial request", 0, 100, r"\AAsked 1 .*only works", r"\AAsked 1 .*Busy.*Next: retry",
         lambda it, n: it.refuse(n, Newcomer.first_run)),
    Case("`doctor`: retries of the trial request", 0, 100, r"\AAsked 1 .*answered in", r"\AAsked 1 .*Busy.*status 1",
         lambda it, n: it.refuse(n, Newcomer.doctor)),
]

WAITS: list[Wait[Newcomer]] = [
    Wait("First run: a list of models", 10, r"(?s)Cannot reach.*timed out.*Which provider", Newcomer.stall_list),
    Wait("First run: the trial request", MINUTE, r"(?s)within 60s.*Next: retry",
         lambda it: it.stall_reply(Newcomer.first_run)),
    Wait("`doctor`: the trial request", MINUTE, r"(?s)within 60s.*status 1",
         lambda it: it.stall_reply(Newcomer.doctor)),
]
# fmt: on

PART = Part(Newcomer, CASES, WAITS)
