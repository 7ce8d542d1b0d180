"""What OpenCode's routes list and show."""

import functools
from concurrent.futures import ThreadPoolExecutor
from typing import Any

from trials.checks import wait_for
from trials.limits.attempt import Attempt
from trials.limits.case import CUT, KIB, MIB, WHOLE, Case, text
from trials.limits.cases.commands import watch
from trials.limits.cases.outcomes import ALL, only
from trials.limits.cases.undo import revert
from trials.script import DONE, shell

LINE = "x" * 1023 + "\n"


def list_sessions(it: Attempt, sessions: int, query: str = "", title: str = "A session") -> str:
    # Sessions that are made together share a sync.
    with ThreadPoolExecutor(8) as pool:
        list(pool.map(lambda _: it.new_session(title=title), range(sessions - 1)))
    return f"{len(it.get(f'/session?directory={it.folder}&{query}'))} of {sessions}"


def find(it: Attempt, query: str) -> Any:
    return it.get(f"/find/file?directory={it.folder}&dirs=false&query={query}")


def working_diff(it: Attempt, untracked: bool = True) -> Any:
    """The folder becomes a repository in which all its files are new."""
    git = functools.partial(it.server.world.git, "-C", str(it.folder))
    git("init")
    git("commit", "--allow-empty", "--message=Begin")
    if not untracked:
        git("add", "--all")
    return it.get(f"/vcs/diff?directory={it.folder}")


def patched(files: Any) -> str:
    return f"{sum(bool(file['patch']) for file in files)} of {len(files)}"


def make_files(it: Attempt, calls: int, files: int, size: int) -> Attempt:
    """One turn, in which each call makes this many files."""
    copies = [shell(f"for file in $(seq {files}); do cp f {call}-$file; done") for call in range(calls)]
    it.given({"f": text(size, LINE)}).turn(it.stage(*copies, DONE))
    return it


def revert_diff(it: Attempt, size: int) -> str:
    calls = size // (32 * KIB)
    _, session = revert(make_files(it, calls, 1, 32 * KIB))
    return f"{session['revert']['diff'].count('END')} of {calls}"


def live_output(it: Attempt, size: int) -> str:
    events = watch(it, f"/event?directory={it.folder}", size).events

    def shown() -> str | None:
        parts = (event.data["properties"].get("part", {}) for event in events)
        outputs = (part.get("state", {}).get("metadata", {}).get("output", "") for part in parts)
        return next((output for output in outputs if output.endswith("END")), None)

    return f"{len(wait_for('the end of the output', shown))} of {size}"


def remember(it: Attempt, folders: int) -> str:
    """What is said of a folder that became a repository after it was first seen, once this many have been."""
    (it.folder / ".git").mkdir()
    for folder in range(folders - 1):
        (other := it.folder / f"../{it.folder.name}-{folder}").mkdir()
        it.get(f"/path?directory={other}")
    return f"worktree: {it.get(f'/path?directory={it.folder}')['worktree']}"


# fmt: off
CASES: list[Case[Attempt]] = [
    Case("`GET /session` without `limit`", 100, 1000, ALL, only(100), list_sessions),
    Case("`GET /session` without `limit`, of the longest titles", 100, 120, ALL, only(100),
         lambda it, n: list_sessions(it, n, title=text(MIB - 100))),
    Case("`limit` of `GET /session`", 10_000, 11_000, ALL, only(10_000),
         lambda it, n: list_sessions(it, n, f"limit={n}")),
    Case("`limit` of a file search", 200, 2000, WHOLE, CUT,
         lambda it, n: it.given({f"f{file}": "" for file in range(n - 1)} | {"f-the-longest-END": ""}).request(
             "GET", f"/find/file?directory={it.folder}&query=f&dirs=false&limit={n}")),
    Case("A file search without `limit`", 10, 2000, ALL, only(10),
         lambda it, n: f"{len(find(it.crowded(n), ''))} of {n}"),
    # Only the query's last letter rules the file out.
    Case("A file search's query", 200, 60_000, r"\[\]", "xxx",
         lambda it, n: str(find(it.given({"x" * 250: ""}), "x" * (n - 1) + "y"))),
    Case("Git's output for `/vcs/diff`", 8 * MIB, 128 * MIB, WHOLE, r"\A(?!.*END).*xxx",
         lambda it, n: working_diff(it.given({"f": text(n)}), untracked=False)[0]["patch"], margin=KIB),
    Case("Untracked files in `/vcs/diff`", 5000, 100_000, ALL, only(5000),
         lambda it, n: f"{len(working_diff(it.crowded(n)))} of {n}"),
    Case("Untracked files in `/vcs/diff`, of 4 MiB each", 5000, 10_000, ALL, only(5000),
         lambda it, n: f"{len(working_diff(it.crowded(n, content=text(4 * MIB, LINE))))} of {n}"),
    Case("Untracked files with patches", 200, 5000, ALL, only(200),
         lambda it, n: patched(working_diff(it.crowded(n, content="x")))),
    # The patch that crosses either limit is still shown.
    Case("Patches in a session's diff", 4 * MIB, 128 * MIB, ALL, only(16),
         lambda it, n: patched(make_files(it, 1, n // (256 * KIB), 256 * KIB).get(f"/session/{it.session}/diff")),
         margin=256 * KIB),
    Case("The diff of a revert", 256 * KIB, 4 * MIB, ALL, only(8), revert_diff, margin=32 * KIB),
    Case("Live output of a command", 30_000, 256 * KIB, ALL, only(30_000), live_output),
    Case("Folders whose repository is remembered", 1000, 5000, r"worktree: /\Z", "worktree: /.", remember, margin=2),
]
# fmt: on
