"""The tools, other than `bash` and those that reach another program."""

from typing import Any

from trials.checks import wait_for
from trials.limits.attempt import Attempt
from trials.limits.case import CUT, KIB, MIB, WHOLE, Case, text
from trials.limits.cases.requests import PNG
from trials.script import DONE, use

TODO = {"content": "x", "status": "pending", "priority": "low"}
QUESTION = {"question": "Which?", "options": [{"label": "This"}, {"label": "That"}]}


def patch(lines: str) -> str:
    return f"*** Begin Patch\n{lines}\n*** End Patch"


def linked(it: Attempt, links: int) -> Attempt:
    """`link0` leads to a file by way of this many symlinks."""
    for number in range(links):
        (it.folder / f"link{number}").symlink_to(f"link{number + 1}")
    return it.given({f"link{links}": "END"})


def read_far(it: Attempt, size: int) -> str:
    """The second line of a file whose first is mostly a hole."""
    with (it.folder / "f").open("wb") as file:
        file.write(b"x" * 64 * KIB)
        file.seek(size - 4)
        file.write(b"\nEND")
    return it.call("read", filePath="f", offset=2)


def write_stale(it: Attempt, size: int) -> str:
    """Over a file that has changed since it was read."""
    it.given({"f": text(size)}).call("read", filePath="f")
    return it.given({"f": "changed"}).call("write", filePath="f", content="x")


def patch_hunks(it: Attempt, hunks: int) -> str:
    """Of a file of 1 MiB."""
    it.given({"f": "".join(f"{line:063}\n" for line in range(MIB // 64))})
    return it.call(
        "apply_patch",
        patchText=patch("*** Update File: f" + "".join(f"\n@@\n-{line:063}\n+x" for line in range(hunks))),
    )


def logged_diff(it: Attempt, size: int) -> Any:
    """The result of a call whose diff has about this size, with a sign before each line."""
    it.call("write", filePath="f", content=text(size * 63 // 64, "x" * 62 + "\n"))
    messages = it.get(f"/sessions/{it.session}")["messages"]
    return next(call["result"] for message in messages for call in message.get("calls", []))


def ask(it: Attempt, questions: int) -> str:
    """What the user is asked, or else what the model is told."""
    play = it.begin(use("question", questions=[QUESTION] * questions), DONE)
    return str(
        wait_for(
            "the questions", lambda: it.get(f"/question?directory={it.folder}") or (play.attempts(1) and play.results())
        )
    )


# fmt: off
CASES: list[Case[Attempt]] = [
    Case("`read`: lines", 2000, 20_000_000, WHOLE, "offset 2001",
         lambda it, n: it.given({"f": "\n" * (n - 1) + "END"}).call("read", filePath="f")),
    Case("`read`: a result", 50 * KIB, 64 * MIB, WHOLE, "Continue with offset",
         lambda it, n: it.given({"f": text(n, "x" * 999 + "\n")}).call("read", filePath="f"), margin=2 * KIB),
    Case("`read`: a line", 2000, 256 * MIB, WHOLE, CUT,
         lambda it, n: it.given({"f": text(n)}).call("read", filePath="f")),
    Case("`read`: how far it goes", 1024 * MIB, 2**40, WHOLE, CUT, read_far),
    Case("`read`: a file whose hash is kept", 8 * MIB, 16 * MIB, "since", r"\Achanged f", write_stale),
    Case("`read`: an image", 5 * MIB, 256 * MIB, r"\A(?!.*MiB)", "over 5 MiB",
         lambda it, n: it.given({"f.png": PNG.ljust(n)}).call("read", filePath="f.png")),
    Case("`read`: entries of a folder", 100_000, 200_000, r"\A100000: ", "ends before|has 100000 lines",
         lambda it, n: it.crowded(n, "many").call("read", filePath="many", offset=n)),
    Case("Symlinks in a path", 40, 2000, WHOLE, "loop|symbolic links",
         lambda it, n: linked(it, n).call("read", filePath="link0")),
    Case("`grep`: a pattern", 4096, 15 * MIB, "Nothing found", "over 4096 bytes",
         lambda it, n: it.call("grep", pattern=text(n))),
    Case("`grep`: a pattern, compiled", 10 * MIB, 2**40, "Nothing found", "limit",
         lambda it, n: it.call("grep", pattern=f"x{{{n // 1024}}}{{32}}"), margin=8 * MIB),
    Case("`grep`: results", 100, 5_000_000, "END", CUT,
         lambda it, n: it.given({"f": "x\n" * (n - 1) + "xEND"}).call("grep", pattern="x")),
    Case("`grep`: a line shown", 400, 30 * MIB, WHOLE, "x …",
         lambda it, n: it.given({"f": text(n + 3)}).call("grep", pattern="x"), margin=4),
    Case("`grep`: a line searched", 32 * MIB, 256 * MIB, WHOLE, CUT,
         lambda it, n: it.given({"f": "x" * n + "\nEND"}).call("grep", pattern="EN"), margin=KIB),
    Case("`glob`: a pattern, of nested braces", 4096, 15 * MIB, "Nothing found|nest", "over 4096 bytes",
         lambda it, n: it.call("glob", pattern=("{" * (n // 2)).ljust(n, "}"))),
    Case("`glob`: results", 100, 10_000, r"\A(?!.* of )", r"100 of",
         lambda it, n: it.given({f"f{file}": "" for file in range(n)}).call("glob", pattern="f*")),
    Case("`edit`: a file", 16 * MIB, 256 * MIB, "changed f", "16 MiB",
         lambda it, n: it.given({"f": text(n)}).call("edit", filePath="f", oldString="END", newString="FIN")),
    Case("`edit`: lines of a file", 1_000_000, 16_000_000, "changed f", "1000000 lines",
         lambda it, n: it.given({"f": text(n + 2, "\n")}).call("edit", filePath="f", oldString="END", newString="FIN")),
    Case("`edit`: what `replaceAll` makes", 16 * KIB, 15 * MIB, "changed f", "16 MiB",
         lambda it, n: it.given({"f": "y" * KIB}).call(
             "edit", filePath="f", oldString="y", newString=text(n), replaceAll=True)),
    Case("`write`: the file that it replaces", 16 * MIB, 256 * MIB, "changed f", "16 MiB",
         lambda it, n: it.given({"f": text(n)}).call("write", filePath="f", content="x")),
    Case("`write`: lines", 1_000_000, 5_000_000, "changed f", "1000000 lines",
         lambda it, n: it.given({"f": "x\r\n"}).call("write", filePath="f", content="\n" * n)),
    Case("`write`: its diff in the log", 64 * KIB, 15 * MIB, "xEND.*artifact': None", "left out.*artifact': '",
         lambda it, n: str(logged_diff(it, n)), margin=200),
    Case("`apply_patch`: a patch", 4 * MIB, 15 * MIB, "created f", "too large",
         lambda it, n: it.call("apply_patch", patchText=patch(f"*** Add File: f\n+{text(n)}")), margin=100),
    Case("`apply_patch`: lines of a file", 1_000_000, 16_000_000, "changed f", "1000000 lines",
         lambda it, n: it.given({"f": text(n + 2, "\n")}).call(
             "apply_patch", patchText=patch("*** Update File: f\n-END\n+FIN"))),
    Case("`apply_patch`: the files that it changes", 64 * MIB, 256 * MIB, "deleted", "too large",
         lambda it, n: it.given({f"{f}": bytes(4 * MIB) for f in range(n // (4 * MIB))}).call(
             "apply_patch", patchText=patch("\n".join(f"*** Delete File: {f}" for f in range(n // (4 * MIB))))),
         margin=4 * MIB),
    Case("`apply_patch`: hunks in a file of 1 MiB", 512, 16_000, "changed f", "too many hunks", patch_hunks),
    Case("`apply_patch`: files named", 50, 1000, r"\A(?!.*in all)", "files in all",
         lambda it, n: it.call("apply_patch", patchText=patch("\n".join(f"*** Add File: {f}\n+x" for f in range(n))))),
    Case("`todowrite`: items", 200, 50_000, "Saved", "at most 200",
         lambda it, n: it.call("todowrite", todos=[TODO] * n)),
    Case("`question`: questions", 20, 50_000, "Which", "1 to 20", ask),
]
# fmt: on
