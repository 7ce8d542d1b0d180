"""Plays one piece of work through one program, and keeps every request."""

import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass

from trials.agents import Agent
from trials.checks import require, time_limit
from trials.model import BYTES_PER_TOKEN, Model
from trials.play import Play
from trials.script import DONE, Reply
from trials.tokens.prompts import Cache, Prompt
from trials.wire import PromptSize
from trials.world import World

_TASK = "Find out what is wrong in this project, and fix it without changing its public names."
_LIMIT = {"context": 128_000, "output": 32_000}
# Words from each program's request for a summary.
_SUMMARY_REQUESTS = ("Write the new summary", "CONTEXT CHECKPOINT COMPACTION", "<template>\n## Objective")


@dataclass(frozen=True)
class Step:
    reply: Reply
    facts: Sequence[str]
    """What the model needs from the result, as regular expressions."""


Work = Callable[[World, Agent, float], list[Step]]
"""Puts its files in the world, and returns the steps for this program at this scale."""


@dataclass(frozen=True)
class Replay:
    prompts: list[Prompt]
    """Of every request, also those for a summary."""
    uncached_bytes: list[int]
    """Of each prompt."""
    summaries: int
    facts: int
    lost_facts: list[str]


def replay(agent: Agent, work: Work, scale: float) -> Replay:
    with World(agent.binary) as world:
        steps = work(world, agent, scale)
        model = _Recorder([*(step.reply for step in steps), DONE])
        world.replace_model(model)
        world.settings["provider"]["trial"]["models"]["scripted"]["limit"] = _LIMIT
        process = world.spawn(*agent.run_arguments(world, _TASK))
        with time_limit(process):
            require(process.wait() == 0, f"{agent.name} exited with {process.returncode}")
        require(model.steps == len(steps) + 1, f"{agent.name} asked for {model.steps} of {len(steps) + 1} steps")
    lost = []
    for index, step in enumerate(steps):
        call = model.play.call_id(index, 0)
        result = next((prompt.results[call] for prompt in model.prompts if call in prompt.results), "")
        lost += [fact for fact in step.facts if not re.search(fact, result)]
    summaries, facts = len(model.prompts) - model.steps, sum(len(step.facts) for step in steps)
    return Replay(model.prompts, model.uncached_bytes, summaries, facts, lost)


def _summary(steps: int) -> Reply:
    """No two are the same, or one would be in the cache. OpenCode 2 asks again unless it finds one of its headings."""
    return Reply(tokens=["## Objective\n", *[f"- After {steps} steps, this module is sound.\n"] * 80])


class _Recorder(Model):
    """Keeps its own place in the script, since a compaction may drop every cue. Requests must come one at a time."""

    def __init__(self, script: Sequence[Reply]) -> None:
        super().__init__("127.0.0.1")
        self.play = self.stage(*script)
        self.prompts: list[Prompt] = []
        self.uncached_bytes: list[int] = []
        self.steps = 0
        self._cache = Cache()

    def position(self, body: bytes) -> tuple[Play, int]:
        prompt = Prompt.parse(body)
        self.prompts.append(prompt)
        self.uncached_bytes.append(len(prompt.text) - self._cache.add(prompt.text))
        if any(phrase in prompt.last_message for phrase in _SUMMARY_REQUESTS):
            return self.stage(_summary(self.steps)), 0
        self.steps += 1
        return self.play, min(self.steps, len(self.play.script)) - 1

    def size_of(self, body: bytes) -> PromptSize:
        size = len(self.prompts[-1].text)
        return PromptSize(size // BYTES_PER_TOKEN, (size - self.uncached_bytes[-1]) // BYTES_PER_TOKEN)
