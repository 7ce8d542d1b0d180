"""What a provider sends: replies, errors and lists of models."""

import json

from trials.limits.case import MIB, Case, sprag, text
from trials.limits.session import ServedSession, on_server
from trials.limits.website import Response, website
from trials.script import Call, Reply
from trials.world import World


def answer(it: ServedSession, reply: Reply, schema: object) -> str:
    """How a turn ends that allows no repair."""
    return it.reply(reply, format={"type": "json_schema", "schema": schema, "retryCount": 0})


def answer_in_text(it: ServedSession, content: str) -> str:
    return answer(it, Reply(tokens=[content]), {"type": "object", "required": ["x"]})


def doubling(levels: int) -> object:
    """A schema that nothing fits, with twice as many branches at each level."""
    definitions = {f"{level}": {"anyOf": [{"$ref": f"#/$defs/{level + 1}"}] * 2} for level in range(levels)}
    return {"type": "object", "$ref": "#/$defs/0", "$defs": {**definitions, f"{levels}": {"required": ["x"]}}}


def respond(world: World, status: int, body: str, npm: str = "@ai-sdk/openai-compatible") -> str:
    """How `sprag run` ends if this is the provider's response."""
    url = website(world, lambda _: Response([body.encode()], status, {"content-type": "text/event-stream"}))
    world.settings["provider"]["trial"] |= {"npm": npm, "options": {"baseURL": url, "apiKey": "unused-key"}}
    return sprag(world, "run", "Hello")


def many_values(world: World) -> str:
    return respond(world, 200, f'data: {{"choices":[],"more":[{"0," * 7_000_000}0]}}\n\n')


def many_blocks(world: World) -> str:
    """Chat Completions has no blocks, so this speaks as Anthropic does."""
    block = {"type": "content_block_start", "content_block": {"type": "text", "text": "x"}}
    events = "".join(f"data: {json.dumps({**block, 'index': index})}\n\n" for index in range(1_000_000))
    return respond(world, 200, events, npm="@ai-sdk/anthropic")


def list_models(world: World) -> str:
    world.variables["SPRAG_MODELS_URL"] = website(world, lambda _: Response([b"{}".ljust(256 * MIB)]))
    return sprag(world, "models", "--refresh")


# fmt: off
CASES = [
    on_server("An event of 128 MiB", "Error.*MiB", lambda it: it.reply(Reply(tokens=[text(128 * MIB)]))),
    on_server("A reply of 512 MiB", "Error.*MiB", lambda it: it.reply(Reply(tokens=[text(MIB)] * 512))),
    on_server("A reply with 100,000 calls", "Error.*calls",
              lambda it: it.reply(Reply(calls=[Call("none", {"n": n}) for n in range(100_000)]))),
    on_server("A call with 5 million values", "values",
              lambda it: it.call("todowrite", todos=[], more=[0] * 5_000_000)),
    on_server("An answer to a schema with 2^300 branches", "branches too much",
              lambda it: answer(it, Reply(calls=[Call("StructuredOutput", {})]), doubling(300))),
    on_server("An answer with 490,000 mistakes", "at /x/0",
              lambda it: answer(it, Reply(calls=[Call("StructuredOutput", {"x": ["x"] * 490_000})]),
                                {"type": "object", "properties": {"x": {"items": {"type": "number"}}}})),
    on_server("An answer with a million code fences", "StructuredOutputError",
              lambda it: answer_in_text(it, "```\n0\n```\n" * 1_000_000)),
    on_server("An answer with 200,000 brackets in its prose", "StructuredOutputError",
              lambda it: answer_in_text(it, "[no] " * 200_000)),
    on_server("An answer with 7 million values in its text", "StructuredOutputError.*values",
              lambda it: answer_in_text(it, f'{{"x":[{"0," * 7_000_000}0]}}')),
    Case("An event with 7 million values", "exit 1.*values", many_values),
    Case("A reply with a million blocks", "exit 1.*blocks", many_blocks),
    Case("An error of 256 MiB", r"\A(?!.*END)exit 1.*400", lambda world: respond(world, 400, text(256 * MIB))),
    Case("A list of models of 256 MiB", "exit 1.*MiB", list_models),
]
# fmt: on
