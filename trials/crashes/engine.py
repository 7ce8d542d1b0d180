"""The engine's scenarios.

A scenario does some work through a trace, recovers as the manual says, and checks the result. It returns the number of
commands whose outcome was rightly reported as unknown.
"""

import signal
import subprocess
from pathlib import Path

from trials.checks import PATIENCE_S, require, time_limit
from trials.crashes import history
from trials.crashes.chores import Errand, append, create, move, patch
from trials.crashes.conversation import ASKS, Conversation
from trials.crashes.remains import tree
from trials.crashes.service import Service
from trials.crashes.trap import Trace
from trials.world import World


def turn(world: World, trace: Trace) -> int:
    """An acknowledged turn, and a second one queued behind it. The crash must not keep them from being undone."""
    errands = two_turns(world, world.repo)
    before, service = tree(world.repo), Service(world, trace.through)
    conversation = converse(service, world.repo, errands)
    service.stop()
    unknown = sum(errand.verify(supervisor_died=trace.kills_supervisor) for errand in errands)
    require(unknown <= 1, f"one supervisor's death left {unknown} commands unknown")

    conversation.service = Service(world)
    # A supervisor that died may have left a file's fate open, but its journal has what was there before.
    undo_and_redo(conversation, world.repo, before, len(errands), unattributed=bool(unknown))
    conversation.verify()
    conversation.service.stop()
    return unknown


def run(world: World, trace: Trace) -> int:
    """`sprag run`, sent twice with one message id."""
    errand = Errand(world.model, [create(world.repo)], [append(world.repo, "one")])
    for through in (trace.through, []):
        process = world.spawn("run", "--message-id=job", errand.play.prompt, stdout=subprocess.PIPE, through=through)
        with time_limit(process, PATIENCE_S):
            answer = process.communicate()[0].decode()
        if not (through and process.returncode == -signal.SIGKILL):
            ended = (process.returncode, answer.strip())
            require(ended == (0, errand.play.answer), f"`run` ended with {ended}")
    history.verify(errand.play)
    return errand.verify()


def undo(world: World, trace: Trace) -> int:
    """An undo and a redo of a turn that wrote, changed and deleted files, by tools and by a command."""
    errand = Errand(world.model, [create(world.repo), patch(world.repo), append(world.repo, "one"), move(world.repo)])
    before, service = tree(world.repo), Service(world)
    conversation = converse(service, world.repo, [errand])
    service.stop()
    conversation.service = Service(world, trace.through)
    undo_and_redo(conversation, world.repo, before, turns=1)
    conversation.verify()
    conversation.service.stop()
    return errand.verify()


def two_turns(world: World, folder: Path) -> list[Errand]:
    first = Errand(world.model, [create(folder), append(folder, "one")], [patch(folder)], [append(folder, ASKS)])
    return [first, Errand(world.model, [append(folder, "queued"), move(folder)])]


def converse(service: Service, folder: Path, errands: list[Errand]) -> Conversation:
    conversation = Conversation(service, folder)
    for errand in errands:
        conversation.send(errand.play)
    endings = conversation.finish()
    require(endings == [{"kind": "answered"}] * len(errands), f"the turns ended as {endings}")
    history.verify(*(errand.play for errand in errands))
    return conversation


def undo_and_redo(
    conversation: Conversation, folder: Path, before: dict[str, str | None], turns: int, *, unattributed: bool = False
) -> None:
    for direction, goal in [("undo", before), ("redo", tree(folder))]:
        for _ in range(turns):
            start = tree(folder)
            while not conversation.rewind(direction, unattributed=unattributed):
                require(tree(folder) == start, f"an unrecorded {direction} changed {start} into {tree(folder)}")
        require(tree(folder) == goal, f"the {direction} should have left {goal}, but left {tree(folder)}")
