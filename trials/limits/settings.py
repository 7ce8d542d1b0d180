"""Settings, instructions, agents and commands."""

from trials.limits.case import KIB, MIB, nested, text
from trials.limits.session import ServedSession, on_server

WITHOUT_AGENT = r"\A(?!.*big: END).*Carry out"


def with_agent(it: ServedSession, front_matter: str = "", body: str = "") -> ServedSession:
    return it.given({".sprag/agents/big.md": f"---\ndescription: END\n{front_matter}\n---\n{body}"})


def substitute(it: ServedSession, size: int, times: int) -> str:
    provider = {"unused": {"options": {"apiKey": "{file:f}" * times}}}
    return it.given({"f": text(size)}).configured(provider=provider).prompt()


def fill_template(it: ServedSession) -> str:
    """The start of a command's prompt."""
    it.configured(command={"big": {"template": "Say $1" + " $2" * 1023}})
    it.request("POST", f"/session/{it.id}/command", {"command": "big", "arguments": text(4 * MIB)})
    return f"{it.get(f'/session/{it.id}/message')[0]['parts'][0]['text']:.20}"


# fmt: off
CASES = [
    on_server("A settings file of 256 MiB", "400.*MiB",
              lambda it: it.given({"sprag.json": "{}".ljust(256 * MIB)}).prompt()),
    on_server("A settings file nested a million deep", "400.*sprag.json",
              lambda it: it.given({"sprag.json": f'{{"x":{nested(1_000_000)}}}'}).prompt()),
    on_server("A `{file:}` of 256 MiB", "400.*MiB", lambda it: substitute(it, 256 * MIB, times=1)),
    on_server("Substitutions that add up to 1 GiB", "400.*MiB", lambda it: substitute(it, 8 * KIB, times=128 * KIB)),
    on_server("An instruction file of 256 MiB", r"\A(?!.*xEND).*xxx",
              lambda it: it.given({"AGENTS.md": text(256 * MIB)}).prompt()),
    on_server("A glob of instructions over 200,000 files", r"over \d+ files",
              lambda it: it.crowded(200_000, "many").configured(instructions=["many/*.md"]).prompt()),
    on_server("An agent's file of 256 MiB", WITHOUT_AGENT, lambda it: with_agent(it, body=text(256 * MIB)).prompt()),
    on_server("Front matter nested a million deep", "400.*KiB",
              lambda it: with_agent(it, f"color: {nested(1_000_000)}").prompt()),
    on_server("Arguments of 4 MiB for 1,024 placeholders", r"Say \$1", fill_template),
]
# fmt: on
