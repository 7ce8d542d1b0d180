"""Schemas, and the answers that must fit them."""

from collections.abc import Sequence

from trials.limits.attempt import Attempt
from trials.limits.case import KIB, MIB, WHOLE, Case, text
from trials.limits.cases.outcomes import ANSWERED, TAKEN
from trials.limits.cases.requests import HELLO
from trials.script import Call, Reply

ANSWER = Reply(calls=[Call("StructuredOutput", {})])
NEEDS_X = {"type": "object", "required": ["x"]}


def chain(links: int) -> object:
    """A schema whose references lead from one to the next."""
    definitions = {f"{link}": {"allOf": [{"$ref": f"#/$defs/{link + 1}"}]} for link in range(links - 1)}
    return {"type": "object", "$ref": "#/$defs/0", "$defs": {**definitions, f"{links - 1}": {}}}


def doubling(levels: int) -> object:
    """A schema that nothing fits, with twice as many branches at each level."""
    definitions = {f"{level}": {"anyOf": [{"$ref": f"#/$defs/{level + 1}"}] * 2} for level in range(levels)}
    return {"type": "object", "$ref": "#/$defs/0", "$defs": {**definitions, f"{levels}": {"required": ["x"]}}}


def answer(it: Attempt, reply: Reply, schema: object) -> str:
    """How a turn ends that allows no repair."""
    return it.reply(reply, format={"type": "json_schema", "schema": schema, "retryCount": 0})


def write(it: Attempt, content: str) -> str:
    """Likewise, for an answer in text."""
    return answer(it, Reply(tokens=[content]), NEEDS_X)


def list_mistakes(it: Attempt, items: Sequence[object], schema: object) -> str:
    """For an answer with these items, each of which must fit the schema."""
    whole = {"type": "object", "properties": {"x": {"items": schema}}}
    return answer(it, Reply(calls=[Call("StructuredOutput", {"x": items})]), whole)


def repair(it: Attempt, repairs: int) -> str:
    replies = [Reply(calls=[Call("StructuredOutput", {name: 0})]) for name in [*map(str, range(repairs)), "x"]]
    return it.turn(it.stage(*replies), format={"type": "json_schema", "schema": NEEDS_X})


# fmt: off
CASES: list[Case[Attempt]] = [
    Case("A schema", MIB, 31 * MIB, TAKEN, "400.*1 MiB",
         lambda it, n: it.note([HELLO], format={"type": "json_schema", "schema": {"title": text(n)}}), margin=12),
    Case("References in a schema", 1000, 20_000, ANSWERED, "400.*references",
         lambda it, n: it.reply(ANSWER, format={"type": "json_schema", "schema": chain(n)})),
    Case("Patterns in a schema", 1000, 10_000, TAKEN, "400.*patterns",
         lambda it, n: it.note([HELLO], format={"type": "json_schema", "schema": {
             "anyOf": [{"pattern": f"^[a-z]{{90}}{pattern}$"} for pattern in range(n)]
         }})),
    # A repetition compiles to about 32 bytes.
    Case("A pattern in a schema, compiled", 64 * MIB, 2**36, TAKEN, "400.*schema cannot be used",
         lambda it, n: it.note([HELLO], format={"type": "json_schema", "schema": {
             "pattern": f"(x{{{n // 1024}}}){{32}}y+"}}), margin=48 * MIB),
    Case("Each of 1,000 patterns, compiled", 64 * KIB, 64 * MIB, TAKEN, "400.*schema cannot be used",
         lambda it, n: it.note([HELLO], format={"type": "json_schema", "schema": {
             "anyOf": [{"pattern": f"x{{{n // 32}}}{pattern}+"} for pattern in range(1000)]}}), margin=48 * KIB),
    Case("Levels of a schema, each with twice the branches", 13, 300, "anyOf", "branches too much",
         lambda it, n: answer(it, ANSWER, doubling(n))),
    Case("Branches followed to list mistakes", 50_000, 490_000, "at /x/0", "branches too much",
         lambda it, n: list_mistakes(it, [0] * n, {"allOf": [{"type": "string"}]}), margin=1),
    Case("Mistakes in one repair", 8, 490_000, WHOLE, r"\A(?!.*END).*at /x/7",
         lambda it, n: list_mistakes(it, ["x"] * (n - 1) + ["END"], {"type": "number"})),
    Case("Repairs of an answer", 20, 2**32 - 1, TAKEN, "400.*20 times",
         lambda it, n: it.note([HELLO], format={"type": "json_schema", "schema": {}, "retryCount": n})),
    Case("Repairs without `retryCount`", 2, 100, ANSWERED, "StructuredOutputError", repair),
    Case("Code fences in an answer", 1000, 1_000_000, ANSWERED, "StructuredOutputError",
         lambda it, n: write(it, "```\n0\n```\n" * (n - 1) + '```\n{"x": 0}\n```')),
    Case("Places in an answer's prose", 1000, 200_000, ANSWERED, "StructuredOutputError",
         lambda it, n: write(it, "[no] " * (n - 1) + '{"x": 0}')),
    Case("Values in an answer's text", 500_000, 7_000_000, ANSWERED, "500000 values",
         lambda it, n: write(it, f'{{"x":[{"0," * n}0]}}'), margin=4),
]
# fmt: on
