"""The files, commands and web pages that tools meet, and undoing what they did."""

import json
from pathlib import Path

from trials.limits.case import CUT, GIB, KIB, MIB, crowd, text
from trials.limits.requests import PNG
from trials.limits.session import ServedSession, on_server
from trials.limits.website import Response, website


def read_notebook(it: ServedSession, cells: object) -> str:
    return it.given({"f.ipynb": json.dumps({"cells": cells})}).call("read", filePath="f.ipynb")


def with_sparse_file(it: ServedSession, size: int) -> ServedSession:
    """Its first line is mostly a hole, which takes no space, and its second is `END`."""
    with (it.folder / "f").open("wb") as file:
        file.write(b"x" * 64 * KIB)
        file.seek(size - 4)
        file.write(b"\nEND")
    return it


def edit(it: ServedSession, content: str, old: str = "END", new: str = "FIN") -> str:
    return it.given({"f": content}).call("edit", filePath="f", oldString=old, newString=new, replaceAll=True)


def patch(it: ServedSession, lines: str) -> str:
    return it.call("apply_patch", patchText=f"*** Begin Patch\n{lines}\n*** End Patch")


def patch_every_line(it: ServedSession, count: int) -> str:
    lines = [f"{line:063}" for line in range(count)]
    hunks = "".join(f"\n@@\n-{line}\n+x" for line in lines)
    return patch(it.given({"f": "\n".join(lines)}), f"*** Update File: f{hunks}")


def delete_by_patch(it: ServedSession, files: int, size: int) -> str:
    return patch(it.crowded(files, content=bytes(size)), "\n".join(f"*** Delete File: {n}" for n in range(files)))


def saved_output(it: ServedSession, size: int) -> str:
    """The artifact of a command that prints this much, without the filler."""
    result = it.call("bash", command=f"yes | head -c {size}; printf END")
    return Path(result.rpartition(" is in ")[2]).read_text().replace("y\n", "")


def judge(it: ServedSession, command: str) -> str:
    """The command is denied unless it can be read as nothing but `echo`."""
    return it.configured(permission={"bash": {"*": "deny", "echo *": "allow"}}).call("bash", command=command)


def fetch(it: ServedSession, response: Response) -> str:
    url = website(it.world, lambda _: response)
    return it.configured(permission={"private_network": "allow"}).call("webfetch", url=url)


def page(content: str) -> Response:
    return Response([content.encode()], headers={"content-type": "text/html"})


def undo_removal(it: ServedSession) -> str:
    it.call("bash", command="rm f")
    return it.request("POST", f"/sessions/{it.id}/undo", {})


def undo_with_merge(it: ServedSession, lines: int) -> str:
    """Undoes an edit of a file's first line, after the user has changed its last."""
    middle = "".join(f"{line}\n" for line in range(lines))
    it.given({"f": f"old\n{middle}old\n"}).call("bash", command="sed -i 1s/old/new/ f")
    return it.given({"f": f"new\n{middle}mine\n"}).request("POST", f"/sessions/{it.id}/undo", {})


# fmt: off
CASES = [
    on_server("`read`: a notebook of 3 million values", "cells", lambda it: read_notebook(it, crowd(1_500_000))),
    on_server("`read`: 20 million lines", "Continue with offset",
              lambda it: it.given({"f": "\n" * 20_000_000}).call("read", filePath="f")),
    on_server("`read`: a line of 256 MiB", CUT, lambda it: it.given({"f": text(256 * MIB)}).call("read", filePath="f")),
    on_server("`read`: the end of a file of 1 TiB", "ends before|has 1 line",
              lambda it: with_sparse_file(it, 1024 * GIB).call("read", filePath="f", offset=2)),
    on_server("`read`: an image of 256 MiB", r"over \d+ MiB",
              lambda it: it.given({"f.png": PNG.ljust(256 * MIB)}).call("read", filePath="f.png")),
    on_server("`read`: a folder of 200,000 files", "Continue with offset",
              lambda it: it.crowded(200_000, "many").call("read", filePath="many")),
    on_server("`grep`: a pattern that compiles to 1 TiB", "limit",
              lambda it: it.call("grep", pattern=f"x{{{GIB}}}{{32}}")),
    on_server("`grep`: 5 million matches", "of 5000000",
              lambda it: it.given({"f": "x\n" * 5_000_000}).call("grep", pattern="x")),
    on_server("`grep`: a line of 256 MiB", "Nothing found",
              lambda it: it.given({"f": "x" * 256 * MIB + "\nEND"}).call("grep", pattern="END")),
    on_server("`glob`: 7 million nested braces", r"over \d+ bytes",
              lambda it: it.call("glob", pattern="{" * 7_000_000 + "}" * 7_000_000)),
    on_server("`edit`: a file of 256 MiB", r"\d+ MiB", lambda it: edit(it, text(256 * MIB))),
    on_server("`edit`: a file of 16 million lines", r"\d+ lines", lambda it: edit(it, text(16_000_000, "\n"))),
    on_server("`edit`: replacements that add up to 15 GiB", r"\d+ MiB",
              lambda it: edit(it, "y" * KIB, old="y", new=text(15 * MIB))),
    on_server("`write`: over a file of 256 MiB", r"\d+ MiB",
              lambda it: it.given({"f": text(256 * MIB)}).call("write", filePath="f", content="x")),
    on_server("`apply_patch`: files of 256 MiB in all", "too large", lambda it: delete_by_patch(it, 64, 4 * MIB)),
    on_server("`apply_patch`: 16,000 hunks", "too many hunks", lambda it: patch_every_line(it, 16_000)),
    on_server("`bash`: 1 GiB of output", "bytes left out.*END", lambda it: saved_output(it, GIB)),
    on_server("`bash`: a line nested a million deep", "denie",
              lambda it: judge(it, "( " * 1_000_000 + "echo" + " )" * 1_000_000)),
    on_server("`bash`: a million commands in a line", "denie",
              lambda it: judge(it, ";".join(f"echo {n}" for n in range(1_000_000)))),
    on_server("`webfetch`: endless redirects", "redirect",
              lambda it: fetch(it, Response(status=302, headers={"location": "/again"}))),
    on_server("`webfetch`: a page of 256 MiB", r"\d+ MiB", lambda it: fetch(it, page(text(256 * MIB)))),
    on_server("`webfetch`: a million tags", CUT, lambda it: fetch(it, page(f"xxx{'<wbr>' * 1_000_000}END"))),
    on_server("`webfetch`: 5,000 nested elements", "END", lambda it: fetch(it, page("<div>" * 5000 + "END"))),
    on_server("Undo: a removed file of 64 GiB", r"\A409.*'f'", lambda it: undo_removal(with_sparse_file(it, 64 * GIB))),
    on_server("Undo: a merge of a million lines", "409.*conflict", lambda it: undo_with_merge(it, 1_000_000)),
]
# fmt: on
