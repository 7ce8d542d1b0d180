"""The changes that commands make, and taking them back."""

from typing import Any

from trials.limits.attempt import LONGEST_S, Attempt
from trials.limits.case import MIB, WHOLE, Case
from trials.limits.cases.outcomes import TAKEN
from trials.limits.cases.tools import logged_diff


def revert(it: Attempt) -> tuple[int, Any]:
    """Takes back every turn, by OpenCode's route."""
    first = it.get(f"/session/{it.session}/message")[0]["info"]["id"]
    return it.client.request("POST", f"/session/{it.session}/revert", {"messageID": first}, within_s=LONGEST_S)


def undo(it: Attempt, command: str) -> str:
    """The answer to undoing a command, and some of the files that are then left."""
    it.call("bash", command=command)
    status, answer = revert(it)
    return f"{status} {answer!s:.200} left: {[path.name for path in it.folder.rglob('*') if path.is_file()]}"


def undo_removal(it: Attempt, size: int) -> str:
    """Of files of this size in all."""
    whole, rest = divmod(size, 8 * MIB)
    return undo(it.crowded(whole, "many", bytes(8 * MIB)).given({"many/rest": bytes(rest)}), "rm -r many")


def undo_among(it: Attempt, entries: int) -> str:
    """Three of them are `.gitignore`, `many` and the command's own file. The rest are ignored, so none is read."""
    # Moving the last size's files is much quicker than making them.
    for earlier in [*it.folder.parent.glob("*/many")]:
        earlier.rename(it.folder / "many")
    it.given({".gitignore": "[0-9]*"}).crowded(entries - 3, "many").call("bash", command="touch new")
    return it.request("POST", f"/sessions/{it.session}/undo", {})


def merge(it: Attempt, lines: int) -> str:
    """The answer to undoing an edit of a file's first line, after the user has changed its last."""
    middle = "".join(f"{line}\n" for line in range(lines - 2))
    it.given({"f": f"old\n{middle}old\n"}).call("bash", command="sed -i 1s/old/new/ f")
    return it.given({"f": f"new\n{middle}mine\n"}).request("POST", f"/sessions/{it.session}/undo", {})


def whole_diff(it: Attempt, size: int) -> str:
    """The end of the artifact."""
    return str(it.get(f"/artifacts/{logged_diff(it, size)['patch_artifact']}")[-200:])


# fmt: off
CASES: list[Case[Attempt]] = [
    Case("A file that a command changes", 16 * MIB, 256 * MIB, "left.*big", r"left: \[\]|\A4",
         lambda it, n: undo(it.given({"big": bytes(n)}), "rm big")),
    Case("A file of empty lines that a command changes", 16 * MIB, 256 * MIB, TAKEN, "409.*16 MiB",
         lambda it, n: undo(it.given({"big": "\n" * n}), "printf x 1<> big")),
    Case("Bytes copied before a command", 256 * MIB, 2048 * MIB, "200.*left.*rest", "409.*never copied", undo_removal),
    Case("Files in a tracked workspace", 500_000, 550_000, "'new'.*'untracked': False", "'untracked': True",
         undo_among, margin=1),
    Case("Depth of tracked folders", 100, 900, r"left: \[\]", "left.*deep",
         lambda it, n: undo(it, f"mkdir -p {'a/' * n}; touch {'a/' * n}deep")),
    Case("Lines in a file to merge", 200_000, 1_000_000, TAKEN, "409.*conflict", merge),
    Case("A diff", MIB, 15 * MIB, WHOLE, "diff cut here", whole_diff, margin=200),
]
# fmt: on
