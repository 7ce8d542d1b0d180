"""Language servers."""

import json
import re
from typing import Any

from trials.limits import peer
from trials.limits.attempt import Attempt
from trials.limits.case import CUT, KIB, MIB, WHOLE, Case, text
from trials.limits.cases.outcomes import ALL, only
from trials.limits.cases.tools import patch


def served(it: Attempt, servers: int = 1, **script: object) -> Attempt:
    """The first server is for `.0` files, and so on."""
    command = peer.command("language", script, it.folder)
    peers = {f"peer{server}": {"command": command, "extensions": [f".{server}"]} for server in range(servers)}
    return it.configured(lsp=peers)


def diagnose(it: Attempt, *errors: str, content: str = "x", chatter: int = 0) -> str:
    """What the model is told of writing a file in which these errors are found."""
    return served(it, errors=errors, chatter=chatter).call("write", filePath="f.0", content=content)


def kept_errors(it: Attempt, errors: int) -> str:
    """Those that are shown, and those that are only counted."""
    told = diagnose(it, *["x"] * errors)
    return f"{told.count('f.0:') + sum(map(int, re.findall('and ([0-9]+) more', told)))} of {errors}"


def add_files(it: Attempt, files: int) -> str:
    return it.call("apply_patch", patchText=patch("\n".join(f"*** Add File: {file}.0\n+x" for file in range(files))))


def outline(it: Attempt, *files: str) -> str:
    """Asks about each file, which opens it. The model is told this of the last."""
    it.given(dict.fromkeys(files, "x"))
    return [it.call("lsp", operation="symbols", filePath=file) for file in files][-1]


def start_servers(it: Attempt, servers: int) -> str:
    outline(served(it, servers), *(f"f.{server}" for server in range(servers)))
    return f"{len(it.get(f'/lsp?directory={it.folder}'))} of {servers}"


def open_files(it: Attempt, files: int) -> str:
    outline(served(it), *(f"{file}.0" for file in range(files)))
    heard = heard_by_peer(it)
    return f"{heard['textDocument/didOpen'] - heard.get('textDocument/didClose', 0)} of {files}"


def change_files(it: Attempt, files: int) -> str:
    """How many of a command's new files a running server hears of."""
    outline(served(it), "f.0")
    it.call("bash", command=f"seq {files} | xargs touch")
    # It has read all that came before by the time it answers.
    outline(it, "f.0")
    return f"{heard_by_peer(it)['changes']} of {files}"


def heard_by_peer(it: Attempt) -> Any:
    return json.loads((it.folder / "heard.json").read_text())


# fmt: off
CASES: list[Case[Attempt]] = [
    Case("Language servers at once", 16, 40, ALL, only(16), start_servers),
    Case("Language server: open files", 32, 100, ALL, only(32), open_files),
    Case("Language server: a file", 2 * MIB, 15 * MIB, WHOLE, CUT,
         lambda it, n: diagnose(it, "END", content="x" * n)),
    Case("Language server: files checked", 10, 1000, ALL, only(10),
         lambda it, n: f"{add_files(served(it, errors=['END']), n).count('END')} of {n}"),
    Case("Language server: changed files", 10_000, 30_000, ALL, only(10_000), change_files),
    Case("Language server: errors shown", 20, 100_000, WHOLE, CUT,
         lambda it, n: diagnose(it, *["x"] * (n - 1), "END")),
    Case("Language server: errors kept", 1000, 10_000, ALL, only(1000), kept_errors),
    Case("Language server: an error's words", 400, 30 * MIB, WHOLE, r"\A(?!.*END).*xxx",
         lambda it, n: diagnose(it, text(n))),
    Case("Language server: places shown", 200, 50_000, ALL, only(200),
         lambda it, n: f"{outline(served(it, places=n), 'f.0').count('f.0:')} of {n}"),
    Case("Language server: a message", 32 * MIB, 128 * MIB, "xxx", r"\A(?!.*xxx)",
         lambda it, n: diagnose(it, text(n)), margin=KIB),
    Case("Language server: messages in a row", 10_000, 1_000_000, WHOLE, "flood",
         lambda it, n: diagnose(it, "END", chatter=n), margin=5),
]
# fmt: on
