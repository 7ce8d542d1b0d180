"""Commands: their output, their supervisors, and the lines that rules can read."""

import contextlib
import functools
from collections.abc import Callable
from pathlib import Path

from trials import family
from trials.checks import wait_for
from trials.client import Subscription
from trials.limits.attempt import SILENCE, Attempt, words
from trials.limits.case import CUT, KIB, MIB, WHOLE, Case, text
from trials.limits.cases.outcomes import ALL, only, settled
from trials.script import shell


def judge(it: Attempt, command: str) -> str:
    """What the model is told of a command, which is denied unless it can be read as nothing but `echo`."""
    return it.configured(permission={"bash": {"*": "deny", "echo *": "allow"}}).call("bash", command=command)


def filler(size: int) -> str:
    """A command that prints this many bytes."""
    return f"yes | head -c {size}"


def surround(it: Attempt, before: int, after: int) -> str:
    """What it is told of an output with a word between this many bytes."""
    return it.call("bash", command=f"{filler(before)}; printf END; {filler(after)}")


def artifact(it: Attempt, before: int, after: int) -> str:
    """What is kept of that output, without the filler."""
    return Path(surround(it, before, after).rpartition(" is in ")[2]).read_text().replace("y\n", "")


def watch(it: Attempt, stream: str, size: int) -> Subscription:
    """Follows a command that prints this much and then stays, so that no result takes the place of its live output."""
    subscription = it.server.world.held.enter_context(contextlib.closing(Subscription(it.client, stream)))
    it.given({"f": text(size)}).begin(shell("cat f; sleep 600"))
    return subscription


def live_pieces(it: Attempt, size: int) -> Callable[[], list[int]]:
    """A look at their sizes so far."""
    events = watch(it, f"/sessions/{it.session}/events", size).events
    return lambda: [len(event.data["payload"]["text"]) for event in events if event.data["type"] == "call_output"]


def live_total(it: Attempt, size: int) -> str:
    pieces = live_pieces(it, size)
    return f"{settled(lambda: sum(pieces()), 256 * KIB)} of {size}"


def live_piece(it: Attempt, size: int) -> str:
    return f"{wait_for('live output', live_pieces(it, size))[0]} of {size}"


def keep_supervisors(it: Attempt, turns: int) -> str:
    """How many stay, of turns that have each run a command and now wait for the model."""
    plays = [it.stage(shell("true"), SILENCE) for _ in range(turns)]
    sessions = [it.new_session(title="A turn") for _ in plays]
    for session, play in zip(sessions, plays, strict=True):
        it.client.post(f"/session/{session}/prompt_async", {"parts": [words(play.prompt)]})
        wait_for("the command to end", functools.partial(play.attempts, 1))
    # The family is the server, and each supervisor with the parent that holds its scope.
    wait_for("the oldest to end", lambda: len(family.living()) <= 1 + 2 * 16)
    outcome = f"{len(family.living()) // 2} of {turns}"
    for session in sessions:
        it.request("DELETE", f"/sessions/{session}")
    return outcome


# fmt: off
CASES: list[Case[Attempt]] = [
    Case("`bash`: the timeout asked for", 6 * 3600 * 1000, 2**64 - 1, WHOLE, "at most 21600000",
         lambda it, n: it.call("bash", command="echo END", timeout=n)),
    Case("`bash`: paths in `writable`", 32, 400_000, WHOLE, "at most 32",
         lambda it, n: it.call("bash", command="echo END", writable=["."] * n)),
    Case("`bash`: output", 30_000, 1024 * MIB, r"\A(?!.*More of)", "More of the output",
         lambda it, n: it.call("bash", command=f"yes | head -c {n}")),
    Case("`bash`: the start that the model sees", 10_000, MIB, WHOLE, CUT,
         lambda it, n: surround(it, n - 3, MIB)),
    Case("`bash`: the end that it sees", 20_000, MIB, WHOLE, CUT,
         lambda it, n: surround(it, MIB, n - 3)),
    Case("`bash`: the start in the artifact", 8 * MIB, 1024 * MIB, WHOLE, r"\A(?!.*END).*bytes left out",
         lambda it, n: artifact(it, n - 3, 2 * MIB)),
    Case("`bash`: the end in the artifact", MIB, 1024 * MIB, WHOLE, r"\A(?!.*END).*bytes left out",
         lambda it, n: artifact(it, 9 * MIB, n - 3)),
    Case("`bash`: live output", 256 * KIB, 64 * MIB, ALL, only(256 * KIB), live_total),
    Case("`bash`: one piece of it", 16 * KIB, 64 * MIB, ALL, only(16 * KIB), live_piece),
    Case("Supervisors that wait", 16, 50, ALL, only(16), keep_supervisors),
    Case("Nesting of a command line", 48, 1_000_000, WHOLE, "denie",
         lambda it, n: judge(it, "( " * n + "echo END" + " )" * n), margin=2),
    Case("Commands in a line", 2000, 1_000_000, WHOLE, "denie",
         lambda it, n: judge(it, ";".join(f"echo {command}" for command in range(n - 1)) + ";echo END")),
    Case("A command line", 4 * MIB, 15 * MIB, WHOLE, "denie",
         lambda it, n: judge(it, "echo END #".ljust(n, "x")), margin=100),
]
# fmt: on
