"""The model's replies, the rounds of a turn, subagents and titles."""

from trials.checks import wait_for
from trials.limits.attempt import SILENCE, Attempt, words
from trials.limits.case import CUT, KIB, MIB, WHOLE, Case, text
from trials.limits.cases.outcomes import ALL, ANSWERED, only, settled
from trials.limits.cases.scribe import scribe
from trials.script import DONE, Call, Reply, shell, use


def hear(it: Attempt, answer: str) -> str:
    """What the model is told of a subagent's answer."""
    return it.call("task", prompt=it.stage(Reply(tokens=[answer])).prompt, subagent_type="general")


def delegate(it: Attempt, depth: int) -> str:
    """What it is told of its call for a subagent at this depth."""
    plays = [it.stage(Reply(tokens=["END"]))]
    for _ in range(depth):
        plays.append(it.stage(use("task", prompt=plays[-1].prompt, subagent_type="deep"), DONE))
    it.configured(agent={"deep": {"mode": "subagent", "permission": {"task": "allow"}}}).turn(plays[-1])
    return str(next(play for play in plays[1:] if play.requests).results())


def fan_out(it: Attempt, subagents: int) -> str:
    """How many begin while none ends."""
    errands = [it.stage(SILENCE) for _ in range(subagents)]
    it.begin(Reply(calls=[Call("task", {"prompt": errand.prompt, "subagent_type": "general"}) for errand in errands]))
    return f"{settled(lambda: sum(bool(errand.requests) for errand in errands), 8)} of {subagents}"


def repeat(it: Attempt, command: str, rounds: int) -> str:
    """How many rounds run, and how the turn ends."""
    play = it.stage(*[shell(command)] * rounds, DONE)
    ending = it.configured(permission="allow").turn(play)
    return f"{sum(request.step < rounds for request in play.requests)} of {rounds}: {ending}"


def name_session(it: Attempt, message: str = "Hello", title: str = "A title") -> str:
    """What the model is shown of a first message, and the title that the session then has."""
    with scribe(it, title) as heard:
        path = f"/session/{it.new_session()}"
        it.client.post(f"{path}/message", {"parts": [words(message)]})
        wait_for("the title", lambda: it.get(path)["title"].startswith(title[:7]))
        return f"{heard[0]} {it.get(path)['title']}"


def first_line(it: Attempt, message: str) -> str:
    """The title of a session that no model has named."""
    path = f"/session/{it.new_session()}"
    it.client.post(f"{path}/message", {"parts": [words(message)], "noReply": True})
    return str(it.get(path)["title"])


# fmt: off
CASES: list[Case[Attempt]] = [
    Case("One event of a stream", 16 * MIB, 128 * MIB, ANSWERED, "16 MiB",
         lambda it, n: it.reply(Reply(tokens=[text(n)])), margin=MIB),
    Case("One reply", 32 * MIB, 512 * MIB, ANSWERED, "32 MiB",
         lambda it, n: it.reply(Reply(tokens=[text(MIB)] * (n // MIB) + ["x" * (n % MIB)])), margin=10 * KIB),
    Case("Calls in a reply", 1024, 100_000, ANSWERED, "1024",
         lambda it, n: it.reply(Reply(calls=[Call("none", {"n": call}) for call in range(n)]))),
    Case("Values in a call's arguments", 500_000, 5_000_000, "Saved", "values",
         lambda it, n: it.call("todowrite", todos=[], more=[0] * n), margin=10),
    Case("Rounds with the same results", 10, 1000, ALL, f"{only(10)}.*same",
         lambda it, n: repeat(it, "true", n)),
    Case("Rounds with different results", 50, 1000, ALL, f"{only(50)}.*same",
         lambda it, n: repeat(it, "echo >> f; wc -l f", n)),
    Case("A subagent's answer", 64 * KIB, 15 * MIB, WHOLE, CUT,
         lambda it, n: hear(it, text(n))),
    Case("Depth of subagents", 4, 50, WHOLE, CUT, delegate),
    Case("Subagents at once", 8, 1000, ALL, only(8), fan_out),
    Case("A title by the model", 100, 15 * MIB, WHOLE, CUT,
         lambda it, n: name_session(it, title=text(n))),
    Case("What it is shown of the message", 4000, 8 * MIB, WHOLE, CUT,
         lambda it, n: name_session(it, message=text(n))),
    Case("A first line as a title", 80, 8 * MIB, WHOLE, r"\A(?!.*END)xxx",
         lambda it, n: first_line(it, text(n))),
]
# fmt: on
