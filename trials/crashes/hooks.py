"""Scenarios with hooks, each of which notes every time that it runs."""

import json
import subprocess
from collections import Counter

from trials import family
from trials.checks import PATIENCE_S, require, wait_for
from trials.crashes import history
from trials.crashes.conversation import Conversation
from trials.crashes.service import Service
from trials.crashes.task import task
from trials.crashes.trap import Trace
from trials.script import DONE, shell
from trials.world import World


def _set(world: World, **commands: str) -> None:
    """Each command finds its input in `$input`."""
    note = f'read -r input; printf "%s\\n" "$input" >> {world.root}/heard'
    world.settings["hooks"] = {
        event: [{"hooks": [{"type": "command", "command": f"{note}; {command}"}]}]
        for event, command in commands.items()
    }


def _heard(world: World) -> list[dict[str, object]]:
    path = world.root / "heard"
    return [json.loads(line) for line in path.read_text().splitlines()] if path.exists() else []


def turn(world: World, trace: Trace) -> int:
    """A guard lets one command pass and refuses the next. Other hooks hear of the prompt, the result and the answer."""
    guard = 'case $input in *forbidden*) echo "no-$((6 * 7))" >&2; exit 2 ;; esac'
    _set(world, UserPromptSubmit="true", PreToolUse=guard, PostToolUse="echo checked >&2; exit 2", Stop="true")
    play = world.model.stage(shell("echo x >> tally"), shell("echo x >> forbidden"), DONE, record=True)
    service = Service(world, trace.through)
    conversation = Conversation(service, world.repo)
    conversation.send(play)
    (ending,) = conversation.finish()
    service.stop()

    runs = Counter((it["hook_event_name"], it.get("tool_use_id")) for it in _heard(world))
    require(max(runs.values(), default=0) <= 1, f"doubled effect: hooks ran {runs}")
    require(world.text("forbidden") is None, "a command ran that its guard refuses")
    history.verify(play)
    told, tally = list(history.results(play).values()), world.text("tally")
    warnings = [
        warning for it in conversation.payloads("hooks_finished") for warning in it["verdict"].get("warnings", [])
    ]
    unknown = sum("unknown" in text for text in warnings) + sum("outcome is unknown" in text for text in told)
    require(unknown <= trace.kills_supervisor, f"{unknown} verdicts or outcomes are unknown: {warnings}")
    if unknown:
        require(tally is None or not told[0].startswith("A hook refused"), "a refused command ran")
        is_guard = any("PreToolUse" in text for text in warnings)
        require(not is_guard or any("verdict is unknown" in text for text in told), f"the model was told {told}")
        require(not any("UserPromptSubmit" in text for text in warnings) or not told, "an unchecked prompt was sent")
    else:
        is_whole = (ending, len(runs), tally) == ({"kind": "answered"}, 5, "x\n")
        require(is_whole, f"the turn ended as {ending}, with the tally {tally!r}, after the hooks {runs}")
        require(told[0].count("checked") == 1 and "no-42" in told[1], f"the model was told {told}")
    return unknown


def rewake(world: World, trace: Trace) -> int:
    """A hook that outlasts its turn, and wakes the session."""
    _set(world, PostToolUse='until [ -e .git/go ]; do sleep 0.02; done; echo "late-$((6 * 7))" >&2; exit 2')
    world.settings["hooks"]["PostToolUse"][0]["hooks"][0]["asyncRewake"] = True
    play = world.model.stage(shell("true"), DONE, record=True)
    service = Service(world, trace.through)
    conversation = Conversation(service, world.repo)
    conversation.send(play)
    conversation.finish()
    (world.repo / ".git/go").touch()
    conversation.wait(lambda: len(conversation.payloads("turn_finished")) >= 2)
    service.stop()

    conversation.service = Service(world)
    conversation.wait(conversation.is_idle)
    conversation.service.stop()
    history.verify(play)
    reports = max((request.body for request in play.requests if request.body), key=len).count(b"late-42")
    runs, turns = len(_heard(world)), len(conversation.payloads("turn_finished"))
    require((runs, reports, turns) == (1, 1, 2), f"the hook ran {runs} times, with {reports} reports in {turns} turns")
    return 0


def notification(world: World, trace: Trace) -> int:
    """A task that lands, and a hook that is told of it."""
    _set(world, Notification="true")
    unknown = task(world, trace)
    # A worker that is killed after the task's end leaves its notification to the next command that lists tasks.
    wait_for(
        "the notification",
        lambda: world.spawn("task", "list", stdout=subprocess.DEVNULL).wait(PATIENCE_S) == 0 and _heard(world),
    )
    wait_for("every process to end", lambda: not family.living())
    world.spawn("task", "list", stdout=subprocess.DEVNULL).wait(PATIENCE_S)
    kinds = Counter(it["notification_type"] for it in _heard(world))
    require(kinds["task_landed"] == 1 and max(kinds.values()) == 1, f"the hook was told {kinds}")
    return unknown
