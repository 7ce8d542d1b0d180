"""Requests to the server, and the schemas in them."""

import base64

from trials.limits.case import MIB, nested, text
from trials.limits.session import ServedSession, on_server, words

PNG = b"\x89PNG\r\n\x1a\n"


def attach_file(it: ServedSession, content: str | bytes, times: int = 1) -> str:
    """Why a message with this file is refused, or else what the model is sent."""
    part = {"type": "file", "mime": "text/plain", "url": (it.given({"f": content}).folder / "f").as_uri()}
    answer = it.note([part] * times)
    return it.prompt() if answer.startswith("200") else answer


def attach_data(it: ServedSession, content: bytes, times: int) -> str:
    url = f"data:text/plain;base64,{base64.b64encode(content).decode()}"
    return it.note([{"type": "file", "mime": "text/plain", "url": url}] * times)


def send_json(it: ServedSession, value: str) -> str:
    return it.request("POST", f"/session/{it.id}/fork", f'{{"x":{value}}}'.encode())


def send_schema(it: ServedSession, **schema: object) -> str:
    return it.note([words("Hello")], format={"type": "json_schema", "schema": schema})


def chain(links: int) -> dict[str, object]:
    """A schema whose references lead from one to the next."""
    definitions = {f"{link}": {"allOf": [{"$ref": f"#/$defs/{link + 1}"}]} for link in range(links)}
    return {"type": "object", "$ref": "#/$defs/0", "$defs": {**definitions, f"{links}": {}}}


def outgrow_window(it: ServedSession) -> str:
    """What the model is sent after messages that fill its window a hundred times."""
    it.configured(provider={"trial": {"models": {"scripted": {"limit": {"context": 200_000, "output": 1000}}}}})
    for _ in range(60):
        it.note([words(text(MIB))])
    return it.prompt()


def untracked_diff(it: ServedSession) -> str:
    it.world.git("-C", str(it.folder), "init")
    it.world.git("-C", str(it.folder), "commit", "--allow-empty", "--message=Begin")
    return f"{len(it.get(f'/vcs/diff?directory={it.folder}'))} files"


# fmt: off
CASES = [
    on_server("A body of 256 MiB", "413.*MiB", lambda it: it.post(b'{"text": "x"}'.ljust(256 * MIB))),
    on_server("A body of 16 million values", "413.*values", lambda it: send_json(it, f"[{'0,' * 16_000_000}0]")),
    on_server("A body nested 400,000 deep", "400.*recursion limit", lambda it: send_json(it, nested(400_000))),
    on_server("An address of 16 MiB", r"\A4(14|31)", lambda it: it.request("GET", f"/global/health?{text(16 * MIB)}")),
    on_server("50,000 attachments", "400.*attachments", lambda it: attach_data(it, b"x", times=50_000)),
    # JSON spells a control character with six bytes.
    on_server("Attachments that take 138 MiB as JSON", "400.*over the limit",
              lambda it: attach_data(it, b"\1" * (23 * MIB // 3), times=3)),
    on_server("An attached text of 256 MiB", r"\A(?!.*xEND).*Continue with offset",
              lambda it: attach_file(it, text(256 * MIB, "x" * 999 + "\n"))),
    on_server("An attached image of 256 MiB", "400.*MiB", lambda it: attach_file(it, PNG.ljust(256 * MIB))),
    on_server("100 attached PDFs of 5 MiB", "400.*MiB", lambda it: attach_file(it, b"%PDF-".ljust(5 * MIB), times=100)),
    on_server("A history of 60 MiB to compact", "this summary", outgrow_window),
    on_server("A schema with 20,000 references", "400.*(references|MiB)", lambda it: send_schema(it, **chain(20_000))),
    # A repetition compiles to about 32 bytes.
    on_server("A schema's pattern that compiles to 64 GiB", "400.*schema cannot be used",
              lambda it: send_schema(it, pattern=f"(x{{{64 * MIB}}}){{32}}y+")),
    on_server("1,000 patterns that compile to 64 MiB each", "400.*schema cannot be used",
              lambda it: send_schema(it, anyOf=[{"pattern": f"x{{{2 * MIB}}}{n}+"} for n in range(1000)])),
    on_server("`/vcs/diff` of 10,000 untracked files of 4 MiB", r"\A\d{4} files",
              lambda it: untracked_diff(it.crowded(10_000, content=text(4 * MIB, "x" * 1023 + "\n")))),
]
# fmt: on
