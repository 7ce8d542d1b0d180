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
    """Of a file that is one large hole."""
    with (it.given({"big": ""}).folder / "big").open("wb") as file:
        file.truncate(size)
    return undo(it, "rm big")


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
    Case("A file that a journal keeps", 4096 * MIB, 65536 * MIB, "left.*big", r"left: \[\]|\A4", undo_removal),
    Case("Lines in a file to merge", 200_000, 1_000_000, TAKEN, "409.*conflict", merge),
    Case("A diff", MIB, 15 * MIB, WHOLE, "diff cut here", whole_diff, margin=200),
]
# fmt: on
