"""Settings, instructions, agents, commands and skills."""

import json
from pathlib import Path

from trials.limits.attempt import Attempt
from trials.limits.case import KIB, MIB, WHOLE, Case, text
from trials.limits.cases.outcomes import ALL, only
from trials.limits.cases.requests import nested

KEY_IN_FILE = {"provider": {"unused": {"options": {"apiKey": "{file:f}"}}}}


def agent(front_matter: str = "", body: str = "", folder: str = "") -> dict[str, str]:
    return {f".sprag/agents/{folder}big.md": f"---\ndescription: END\n{front_matter}\n---\n{body}"}


def instruct(it: Attempt, size: int) -> str:
    """With eight files of this size in all."""
    files = {f"{file}.md": "x" * (size // 8) for file in range(7)} | {"last.md": text(size - size // 8 * 7)}
    return it.given(files).configured(instructions=["*.md"]).prompt()


def give_tokens(it: Attempt, count: int) -> str:
    """Only the user's own settings can."""
    settings = {"server": {"tokens": {f"{name}": f"token{name}" for name in range(count)}}}
    path = it.server.world.home / ".config/sprag/sprag.json"
    outcome = it.given({str(path): json.dumps(settings)}).prompt()
    path.unlink()
    return outcome


def fill_in(it: Attempt, size: int) -> str:
    """The start of a command's prompt. Only the first of its 1,024 placeholders has an argument."""
    it.configured(command={"big": {"template": "Say $1" + " $2" * 1023}})
    it.request("POST", f"/session/{it.session}/command", {"command": "big", "arguments": text(size // 1024)})
    return f"{it.get(f'/session/{it.session}/message')[0]['parts'][0]['text']:.20}"


def warnings(it: Attempt, folder: Path) -> int:
    """How many the server has logged of what lies under a folder, once a session has been opened there."""
    it.new_session()
    return it.server.world.log.read_text().count(f"{folder}/")


def unknown_keys(it: Attempt, keys: int, name: str = "unknown") -> Attempt:
    return it.configured(**{f"{name}{key}": 0 for key in range(keys)})


def warn_in_all(it: Attempt, count: int) -> str:
    """The server keeps counting from one size to the next."""
    for batch in range(0, count, 50):
        unknown_keys(it, min(50, count - batch), f"batch{batch}_").new_session()
    return f"{warnings(it, it.server.world.root)} of {count}"


# fmt: off
CASES: list[Case[Attempt]] = [
    Case("A settings file", 4 * MIB, 256 * MIB, "Carry out", "400.*4 MiB",
         lambda it, n: it.given({"sprag.json": "{}".ljust(n)}).prompt()),
    Case("Nesting of a settings file", 512, 1_000_000, "Carry out", "400.*sprag.json",
         lambda it, n: it.given({"sprag.json": f'{{"x":{nested(n - 1)}}}'}).prompt()),
    Case("A `{file:}`", 4 * MIB, 256 * MIB, "Carry out", "400.*4 MiB",
         lambda it, n: it.given({"f": text(n), "sprag.json": json.dumps(KEY_IN_FILE)}).prompt()),
    Case("A substituted string", 4 * MIB, 1024 * MIB, "Carry out", "400.*4 MiB",
         lambda it, n: it.given({"f": text(8 * KIB)}).configured(provider={"unused": {"options": {
             "apiKey": "x" * (n % (8 * KIB)) + "{file:f}" * (n // (8 * KIB))}}}).prompt()),
    Case("`server.tokens`", 1000, 100_000, "Carry out", "400.*1000 tokens", give_tokens),
    Case("An instruction file", 64 * KIB, 256 * MIB, "xEND", r"\A(?!.*xEND).*xxx",
         lambda it, n: it.given({"AGENTS.md": text(n)}).prompt()),
    Case("Instructions in all", 256 * KIB, 256 * MIB, "xEND", r"\A(?!.*xEND).*Cut here", instruct),
    Case("Instruction files", 500, 5000, "xEND", r"\A(?!.*xEND).*Carry out",
         lambda it, n: it.given({f"{f:04}.md": "x" for f in range(n - 1)} | {
             "last.md": "xEND", "sprag.json": '{"instructions": ["*.md"]}'}).prompt()),
    Case("Entries that a glob of instructions searches", 100_000, 200_000, "Carry out", "over 100000 files",
         lambda it, n: it.crowded(n, "many").configured(instructions=["many/*.md"]).prompt()),
    Case("Depth of an agent's file", 8, 500, "big: END", r"\A(?!.*big: END).*Carry out",
         lambda it, n: it.given(agent(folder="a/" * n)).prompt(), margin=1),
    Case("Entries in a folder of agents", 100_000, 200_000, "big: END", r"\A(?!.*big: END).*Carry out",
         lambda it, n: it.crowded(n - 1, ".sprag/agents").given(agent()).prompt()),
    Case("An agent's file", 4 * MIB, 256 * MIB, "big: END", r"\A(?!.*big: END).*Carry out",
         lambda it, n: it.given(agent(body=text(n))).prompt(), margin=100),
    Case("Its front matter", 64 * KIB, 3 * MIB, "big: END", "400.*64 KiB",
         lambda it, n: it.given(agent(f"color: {text(n)}")).prompt(), margin=100),
    Case("Its front matter, of nested lists", 64 * KIB, 3 * MIB, "Carry out", "400.*64 KiB",
         lambda it, n: it.given(agent(f"color: {nested(n // 2)}")).prompt(), margin=100),
    Case("A command's file", 4 * MIB, 256 * MIB, "'name': 'big'", r"\A200(?!.*'big')",
         lambda it, n: it.given({".sprag/commands/big.md": text(n)}).request("GET", f"/command?directory={it.folder}")),
    Case("A skill's file", 4 * MIB, 256 * MIB, WHOLE, "no such|not exist",
         lambda it, n: it.given({".sprag/skills/big/SKILL.md": text(n)}).call("skill", name="big")),
    Case("A command's arguments, times its placeholders", 16 * MIB, 4096 * MIB, "Say xxx", r"Say \$1",
         fill_in, margin=KIB),
    Case("Warnings about settings", 50, 100_000, ALL, only(50),
         lambda it, n: f"{warnings(unknown_keys(it, n), it.folder)} of {n}"),
    Case("Warnings about commands' files", 50, 5000, ALL, only(50),
         lambda it, n: f"{warnings(it.given({f'.sprag/commands/{f}.md': '' for f in range(n)}), it.folder)} of {n}"),
    Case("Different warnings in a server's log", 1000, 5000, ALL, only(1000), warn_in_all),
]
# fmt: on
