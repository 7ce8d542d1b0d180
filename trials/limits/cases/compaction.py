"""What a compaction shows the model that sums up, and what it keeps."""

from trials.limits.attempt import Attempt, words
from trials.limits.case import MIB, Case, text
from trials.limits.cases.outcomes import ALL, only
from trials.limits.cases.scribe import SCRIBE, WINDOW_TOKENS, scribe
from trials.limits.cases.tools import TODO
from trials.script import DONE

WINDOW = 3 * WINDOW_TOKENS
"""In bytes, as Sprag guesses them."""
UNCUT, ABRIDGED = r"\A(?!.*x \[…\] x).*xEND", r"x \[…\] x"
UNCOMPACTED, COMPACTED = r"\A(?!.*this summary).*yyy", "this summary"
KEPT, DROPPED = "this summary.*xEND", r"\A(?!.*xEND).*this summary"
# A message this long is never among the recent steps, nor is any before it.
LONG = "y" * 100_000


def say(it: Attempt, *messages: str) -> Attempt:
    for message in messages:
        it.note([words(message)])
    return it


def compact(it: Attempt, summary: str = "A summary", refusals: int = 0, window: int = WINDOW_TOKENS) -> list[str]:
    """The requests for a summary."""
    with scribe(it, summary, refusals, window) as heard:
        it.request("POST", f"/session/{it.session}/summarize", SCRIBE)
    return heard


def afterwards(it: Attempt, summary: str = "A summary", refusals: int = 0, window: int = WINDOW_TOKENS) -> str:
    """What the model is sent after a compaction."""
    compact(it, summary, refusals, window)
    play = it.stage(DONE)
    it.turn(play, model="trial/scripted")
    return play.last_body.decode()


def after_call(it: Attempt, tool: str, **arguments: object) -> Attempt:
    it.call(tool, **arguments)
    return say(it, LONG, "Last")


def recent(it: Attempt, tokens: int, window: int, earlier: int) -> str:
    """Whether a message of this many tokens is kept, after one of `earlier` tokens."""
    return afterwards(say(it, "y" * 3 * earlier, text(3 * tokens), "Last"), window=window)


def pages(it: Attempt, count: int) -> str:
    """No two of the messages fit in one page."""
    return f"{len(compact(say(it, *['y' * (WINDOW // 3)] * count)))} of {count}"


def outgrow(it: Attempt, tokens: int, **compaction: object) -> str:
    """The next request, with a window of 200,000 tokens of which the history takes this many."""
    models = {"small": {"limit": {"context": WINDOW_TOKENS, "output": 32_000}}}
    it.configured(provider={"trial": {"models": models}}, compaction=compaction)
    play = say(it, "y" * 3 * tokens).stage(DONE)
    it.turn(play, model="trial/small")
    return play.last_body.decode()


# fmt: off
CASES: list[Case[Attempt]] = [
    # The margin is for the system prompt and the tools.
    Case("Compaction: a history that leaves the reserve", 168_000, 2_000_000, UNCOMPACTED, COMPACTED,
         outgrow, margin=5000),
    Case("Compaction: one that leaves the largest `reserved`", 100_000, 2_000_000, UNCOMPACTED, COMPACTED,
         lambda it, n: outgrow(it, n, reserved=190_000), margin=5000),
    Case("Compaction: the summary", WINDOW // 8, 15 * MIB, UNCUT, ABRIDGED,
         lambda it, n: afterwards(say(it, LONG), summary=text(n)), margin=1),
    Case("Compaction: the first message", WINDOW // 20, 8 * MIB, UNCUT, ABRIDGED,
         lambda it, n: afterwards(say(it, text(n), LONG, "Last")), margin=1),
    Case("Compaction: the latest message", WINDOW // 20, 8 * MIB, UNCUT, ABRIDGED,
         lambda it, n: afterwards(say(it, "First", text(n))), margin=1),
    Case("Compaction: the open todos", WINDOW // 20, 8 * MIB, UNCUT, ABRIDGED,
         lambda it, n: afterwards(after_call(it, "todowrite", todos=[TODO | {"content": text(n)}])), margin=20),
    Case("Compaction: changed files", WINDOW // 20, MIB, r"\A(?!.*\[…\]).*Files changed", r"Files changed.*\[…\]",
         lambda it, n: afterwards(after_call(it, "bash", command=f"seq -f %099g {n // 100} | xargs touch")),
         margin=100),
    Case("Compaction: recent steps, in tokens", 20_000, 2_000_000, KEPT, DROPPED,
         lambda it, n: recent(it, n, window=200_000, earlier=200_000), margin=100),
    Case("Compaction: recent steps, in a window of 50,000", 10_000, 19_000, KEPT, DROPPED,
         lambda it, n: recent(it, n, window=50_000, earlier=200_000), margin=100),
    Case("Compaction: recent steps, after 30,000 tokens", 10_000, 19_000, KEPT, DROPPED,
         lambda it, n: recent(it, n, window=200_000, earlier=30_000), margin=100),
    Case("Compaction: a call", 1000, 8 * MIB, UNCUT, ABRIDGED,
         lambda it, n: compact(after_call(it, "none", x=text(n)))[0], margin=10),
    Case("Compaction: its result", 2000, 30_000, UNCUT, ABRIDGED,
         lambda it, n: compact(after_call(it.given({"f": text(n)}), "bash", command="cat f"))[0], margin=20),
    Case("Compaction: a page", WINDOW // 2, 8 * MIB, UNCUT, ABRIDGED,
         lambda it, n: compact(say(it, text(n)))[0], margin=10),
    Case("Compaction: pages", 16, 200, ALL, only(16), pages),
    Case("Compaction: halvings", 6, 1000, COMPACTED, UNCOMPACTED,
         lambda it, n: afterwards(say(it, LONG), refusals=n)),
]
# fmt: on
